"""Schedules against Paddle 3.3.1, and across a save."""

import pytest
import recorded
from optimizer import lr_cases
from optimizer.lr_cases import made, rates

import proa as paddle
from proa.optimizer import SGD, lr

RECORDED = recorded.read(lr_cases.__file__)


@pytest.mark.parametrize("call", lr_cases.CALLS)
def test_follows_paddle_and_resumes(call):
    unbroken, first, second = rates(made(call), 20), made(call), made(call)
    recorded.check(unbroken, RECORDED[call], 1e-9, 1e-12)
    rates(first, 7)
    second.set_state_dict(first.state_dict())
    assert rates(second, 13) == unbroken[7:]


def test_warmup_resumes_its_inner_schedule():
    first, second = (lr.LinearWarmup(lr.StepDecay(0.5, 2, 0.1), 2, 0, 0.5) for _ in range(2))
    assert rates(first, 3) == [0, 0.25, 0.5]
    second.set_state_dict(first.state_dict())
    assert rates(second, 4) == pytest.approx([0.5, 0.05, 0.05, 0.005])


def test_plateau():
    schedule, seen = lr.ReduceOnPlateau(1.0, factor=0.5, patience=1, cooldown=1, min_lr=0.3), []
    for metric in [3, 2, 2, 2, 2, 2, 2, 2, 2, 2]:
        schedule.step(paddle.to_tensor(float(metric)))
        seen.append(schedule())
    assert seen == [1, 1, 1, 0.5, 0.5, 0.5, 0.3, 0.3, 0.3, 0.3]


def test_a_subclass_is_asked_once_a_step():
    class Halving(lr.LRScheduler):
        def get_lr(self):
            return self.last_lr / 2

    schedule, weight = Halving(2.0), paddle.to_tensor(0.0, stop_gradient=False)
    opt = SGD(schedule, [weight])
    weight.backward()
    for _ in range(3):
        opt.step()
        schedule.step()
    assert (float(weight), opt.get_lr()) == (-1.75, 0.125)
    with pytest.raises(RuntimeError, match="scheduler"):
        opt.set_lr(0.1)


@pytest.mark.parametrize(
    "make, text",
    [
        (lambda: lr.StepDecay(0.1, 0), "step_size"),
        (lambda: lr.ExponentialDecay(-1, 0.5), "learning_rate"),
        (lambda: lr.MultiStepDecay(0.1, [3, 2]), "milestones"),
        (lambda: lr.PiecewiseDecay([1, 2], [0.1, 0.2]), "values"),
        (lambda: lr.OneCycleLR(0.1, 5, last_epoch=5), "total_steps=5"),
    ],
)
def test_bad_arguments(make, text):
    with pytest.raises(ValueError, match=text):
        make()
