"""Schedules against Paddle 3.3.1, and across a save."""

import numpy as np
import pytest

import proa as paddle
from proa.optimizer import SGD, lr

EPOCHS = [0, 2, 7, 19]
PADDLE = [
    (lambda: lr.NoamDecay(64, 5, 2.0), [0.0, 0.0447214, 0.0944911, 0.0573539]),
    (lambda: lr.PiecewiseDecay([2, 9], [0.1, 0.2, 0.3]), [0.1, 0.2, 0.2, 0.3]),
    (lambda: lr.NaturalExpDecay(0.5, 0.1), [0.5, 0.409365, 0.248293, 0.0747843]),
    (lambda: lr.InverseTimeDecay(0.5, 0.1), [0.5, 0.416667, 0.294118, 0.172414]),
    (lambda: lr.PolynomialDecay(0.5, 9, 0.01, 2.0), [0.5, 0.30642, 0.0341975, 0.01]),
    (lambda: lr.PolynomialDecay(0.5, 6, cycle=True), [0.5, 0.333367, 0.208392, 0.104246]),
    (lambda: lr.LinearWarmup(lr.CosineAnnealingDecay(0.5, 6), 4, 0, 0.5), [0.0, 0.25, 0.25, 0.25]),
    (lambda: lr.ExponentialDecay(0.5, 0.9), [0.5, 0.405, 0.239148, 0.0675426]),
    (lambda: lr.MultiStepDecay(0.5, [2, 9], 0.5), [0.5, 0.25, 0.25, 0.125]),
    (lambda: lr.StepDecay(0.5, 3, 0.5), [0.5, 0.5, 0.125, 0.0078125]),
    (lambda: lr.LambdaDecay(0.5, lambda t: 0.9**t), [0.5, 0.405, 0.239148, 0.0675426]),
    (lambda: lr.CosineAnnealingDecay(0.5, 6, 0.1), [0.5, 0.4, 0.126795, 0.126795]),
    (lambda: lr.MultiplicativeDecay(0.5, lambda t: 1 - t / 50), [0.5, 0.4704, 0.277081, 0.00601153]),
    (lambda: lr.OneCycleLR(0.5, 20), [0.02, 0.185836, 0.475247, 0.0001]),
    (lambda: lr.OneCycleLR(0.5, 21, 10, 0.01, 0.3, "linear", True), [0.05, 0.219811, 0.35566, 0.0142553]),
    (lambda: lr.CyclicLR(0.1, 0.5, 3, 5, "triangular2"), [0.1, 0.366667, 0.18, 0.2]),
    (lambda: lr.CyclicLR(0.1, 0.5, 3, mode="exp_range", exp_gamma=0.9), [0.1, 0.316, 0.163773, 0.118011]),
    (lambda: lr.LinearLR(0.5, 8, 0.2, 0.9), [0.1, 0.1875, 0.40625, 0.45]),
    (lambda: lr.CosineAnnealingWarmRestarts(0.5, 3, 2, 0.1), [0.5, 0.2, 0.2, 0.126795]),
]


def rates(schedule, count):
    found = []
    for _ in range(count):
        found.append(schedule())
        schedule.step()
    return found


@pytest.mark.parametrize("make, expected", PADDLE)
def test_follows_paddle_and_resumes(make, expected):
    unbroken, first, second = rates(make(), 20), make(), make()
    np.testing.assert_allclose([unbroken[epoch] for epoch in EPOCHS], expected, rtol=1e-5, atol=1e-12)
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
