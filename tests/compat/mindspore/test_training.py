import numpy as np
import pytest
import recorded
from compat.mindspore import training_cases

import proa.compat.mindspore as ms
from proa.compat.mindspore import Parameter, Tensor, nn, ops

RECORDED = recorded.read(training_cases.__file__)


@pytest.mark.parametrize("call", training_cases.OPTIMIZERS)
def test_rules(call):
    recorded.check(training_cases.stepped(call), RECORDED[call], 2e-5, 1e-5)


@pytest.mark.parametrize(
    ("arrange", "expected"),
    [
        (list, [0.95, 1]),
        (lambda p: [{"params": p}], [0.95, 0.95]),
        (lambda p: [{"params": p, "weight_decay": 0}], [1, 1]),
    ],
)
def test_decay_reaches_the_right_parameters(arrange, expected):
    params = [Parameter(1.0, "c"), Parameter(1.0, "bn.gamma")]
    nn.Momentum(arrange(params), 0.1, 0.0, 0.5)((Tensor(0.0), Tensor(0.0)))
    assert [p.item() for p in params] == pytest.approx(expected)


def test_state_names_and_an_assigned_rate():
    w = Parameter(1.0, "w")
    names = "global_step learning_rate w beta1_power beta2_power moment1.w moment2.w"
    assert list(nn.Adam([w]).parameters_dict()) == names.split()
    optimizer = nn.SGD([w], 0.1)
    optimizer((Tensor(1.0),))
    ops.assign(optimizer.learning_rate, 0.5)
    optimizer((Tensor(1.0),))
    assert w.item() == pytest.approx(0.4)


def test_a_list_of_rates_runs_out():
    optimizer = nn.SGD([Parameter(1.0, "w")], [0.1])
    for _ in range(2):  # The last rate serves once more.
        optimizer((Tensor(1.0),))
    assert optimizer.parameters[0].item() == pytest.approx(0.8)
    with pytest.raises(Exception, match="run out"):
        optimizer((Tensor(1.0),))
        optimizer.parameters[0].item()


@pytest.mark.parametrize("counts_itself", [False, True])
def test_a_users_optimizer(counts_itself):
    class Own(nn.Optimizer):
        def construct(self, grads):
            grads, rate = self.scale_grad(self.decay_weight(grads)), self.get_lr()
            if counts_itself:
                self.assignadd(self.global_step, self.global_step_increase_tensor)
            return self.hyper_map(lambda p, g: ops.assign_sub(p, rate * g), self.parameters, grads)

    w = Parameter(1.0, "w")
    optimizer = Own([1.0, 2.0, 9.0], [w], 0.5, 10.0)
    for expected in (-0.5, -2.0):
        optimizer((Tensor(10.0),))
        assert w.item() == pytest.approx(expected)


@pytest.mark.parametrize("call", training_cases.SCHEDULES)
def test_schedules(call):
    recorded.check(training_cases.rates(call), RECORDED[call], 1e-5, 1e-8)


class Product(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = Parameter(1.0)

    def construct(self, x):
        return self.w * x


@pytest.mark.parametrize("dtype", [ms.float32, ms.float16])
def test_the_dynamic_scale(dtype):
    net, manager = Product(), ms.DynamicLossScaleManager(4, 2, 2)
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.0)
    step, steps = nn.TrainOneStepWithLossScaleCell(net, optimizer, manager.get_update_cell()), "gggggbgggbbbb"
    step.to_float(dtype)
    results = [step(Tensor(1.0 if kind == "g" else np.inf)) for kind in steps]
    assert [scale.item() for *_, scale in results] == [4, 8, 8, 16, 16, 8, 8, 16, 16, 8, 4, 2, 1]
    assert [flag.item() for _, flag, _ in results] == [kind == "b" for kind in steps]
    assert (net.w.item(), optimizer.global_step.item()) == (pytest.approx(0.2), 8)


def test_the_functional_scaler():
    scaler, seen = ms.amp.DynamicLossScaler(4, 2, 2), []
    for value in (1.0, 1.0, 1.0, np.nan, 1.0, 1.0):
        scaler.adjust(ms.amp.all_finite((Tensor(value),)))
        seen.append(scaler.scale(Tensor(1.0)).item())
    assert seen == [4, 8, 8, 4, 4, 8]


def test_float16_gradients_overflow_and_lamb_waits():
    net = Product().to_float(ms.float16)
    step = nn.TrainOneStepWithLossScaleCell(net, nn.Lamb(net.trainable_params(), 0.01))
    assert (step(Tensor(100.0), Tensor([1024.0]))[1].item(), net.w.item()) == (True, 1)
    assert (step(Tensor(100.0), Tensor([8.0]))[1].item(), net.w.item()) == (False, pytest.approx(0.99))


def test_steps_agree_with_numpy():
    rng = np.random.default_rng(0)
    x, y, w = (rng.standard_normal(shape).astype("f") for shape in [(4, 3), (4, 2), (2, 3)])
    net = nn.Dense(3, 2, Tensor(w), has_bias=False)
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params(), 0.1, loss_scale=8.0), 8.0
    )
    for _ in range(4):
        gap = x @ w.T - y
        assert step(Tensor(x), Tensor(y)).item() == pytest.approx((gap**2).mean(), rel=1e-5)
        w = w - 0.1 * gap.T @ x / 4
