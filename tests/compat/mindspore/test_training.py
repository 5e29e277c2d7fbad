import numpy as np
import pytest

import proa.compat.mindspore as ms
from proa.compat.mindspore import Parameter, Tensor, nn, ops

# The weights after three steps on MindSpore 2.10.
STEPS = [
    (lambda p: nn.SGD(p, 0.1, 0.9, 0.2, 0.1), [0.706861, -1.61876, -0.038]),
    (lambda p: nn.SGD(p, 0.1, 0.9, nesterov=True, loss_scale=4.0), [0.890808, -1.9127, 0.341675]),
    (lambda p: nn.Momentum(p, [0.1, 0.2, 0.3], 0.9, 0.1, 8.0), [0.78493, -1.679063, 0.377375]),
    (lambda p: nn.Adam(p, 0.1, eps=0.01, weight_decay=0.1), [0.796025, -1.80129, 0.315412]),
    (lambda p: nn.Adam(p, 0.1, use_amsgrad=True), [0.707683, -1.775545, 0.287086]),
    (lambda p: nn.Adam(p, 0.1, use_nesterov=True), [0.519121, -1.699472, 0.218222]),
    (lambda p: nn.AdamWeightDecay(p, 0.1, weight_decay=0.1), [-0.219873, -1.07819, -0.316981]),
    (lambda p: nn.AdaMax(p, 0.1, eps=0.01), [0.759916, -1.813503, 0.32053]),
    (lambda p: nn.Adagrad(p, 0.1, 0.1, weight_decay=0.1), [0.765731, -1.882342, 0.420488]),
    (lambda p: nn.Adadelta(p), [0.987928, -1.99727, 0.49783]),
    (lambda p: nn.RMSProp(p, 0.1, momentum=0.5), [0.749914, -1.821599, 0.216655]),
    (lambda p: nn.RMSProp(p, centered=True), [0.804, -1.911698, 0.367726]),
    (lambda p: nn.FTRL(p, learning_rate=0.1, l2=0.1), [0.042022, -1.284112, 0.339097]),
    (lambda p: nn.FTRL(p, learning_rate=0.1, weight_decay=0.1), [0.148528, -1.379939, 0.341336]),
    (lambda p: nn.Momentum([{"params": p, "grad_centralization": True}], 0.1, 0.9), [0.7147, -1.712, -0.037]),
    (lambda p: nn.ProximalAdagrad(p, learning_rate=0.1, l1=0.1, l2=0.1), [0.691243, -1.83387, 0.401005]),
    (lambda p: nn.ASGD(p, lambd=0.1, t0=1.0), [0.793466, -1.852928, 0.338581]),
    (lambda p: nn.Rprop(p), [0.636, -1.78, 0.28]),
    (lambda p: nn.Momentum(p, 0.1, 0.9, nn.ExponentialDecayLR(0.5, 0.5, 1), 2.0), [0.667148, -1.476453, 0.2315]),
    (lambda p: nn.SGD(p, nn.CosineDecayLR(0.0, 0.1, 2)), [0.94, -1.885, 0.275]),
]


@pytest.mark.parametrize(("make", "expected"), STEPS)
def test_rules(make, expected):
    params = [Parameter([[1.0, -2.0]], "w"), Parameter([0.5], "bn.gamma")]
    optimizer = make(params)
    for t in range(3):
        optimizer((Tensor([[0.3 * (t + 1), -1 + t * 0.7]]), Tensor([2 - t * 1.5])))
    assert [*params[0].tolist()[0], params[1].item()] == pytest.approx(expected, abs=2e-5)
    assert optimizer.global_step.tolist() == [3]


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
    optimizer((Tensor(1.0),))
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


SCHEDULES = [
    (nn.ExponentialDecayLR(0.1, 0.5, 2, True), [0.1, 0.05, 0.025]),
    (nn.NaturalExpDecayLR(0.1, 0.5, 2), [0.1, 0.022313, 0.008209]),
    (nn.NaturalExpDecayLR(0.1, 0.5, 2, True), [0.1, 0.036788, 0.013534]),
    (nn.InverseDecayLR(0.1, 0.5, 2), [0.1, 0.057143, 0.044444]),
    (nn.PolynomialDecayLR(0.1, 0.01, 3, 2.0, True), [0.1, 0.01, 0.0125]),
    (nn.PolynomialDecayLR(0.1, 0.01, 3, 2.0), [0.1, 0.01, 0.01]),
    (nn.natural_exp_decay_lr(0.1, 0.5, 4, 1, 2), [0.1, 0.060653, 0.036788, 0.022313]),
    (nn.natural_exp_decay_lr(0.1, 0.5, 4, 1, 2, True), [0.1, 0.1, 0.036788, 0.036788]),
    (nn.inverse_decay_lr(0.1, 0.5, 4, 1, 2, True), [0.1, 0.1, 0.066667, 0.066667]),
    (nn.exponential_decay_lr(0.1, 0.5, 4, 2, 2), [0.1, 0.1, 0.070711, 0.070711]),
    (nn.polynomial_decay_lr(0.1, 0.01, 5, 1, 2, 2.0, True), [0.1, 0.0325, 0.01, 0.015625, 0.01]),
    (nn.warmup_lr(0.1, 4, 1, 2), [0.0, 0.05, 0.1, 0.1]),
    (nn.cosine_decay_lr(0.0, 0.1, 4, 1, 2), [0.1, 0.05, 0.0, 0.0]),
]


@pytest.mark.parametrize(("schedule", "expected"), SCHEDULES)
def test_schedules(schedule, expected):
    rates = schedule if isinstance(schedule, list) else [schedule(Tensor(s, ms.int32)).item() for s in (0, 3, 5)]
    assert rates == pytest.approx(expected, abs=1e-6)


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
