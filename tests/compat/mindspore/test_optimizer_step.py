"""What MindSpore's optimizers need of the core's step: shared state, and settings that stay in the graph."""

import numpy as np
import pytest

from proa.compat.mindspore import Parameter, Tensor, nn

GRAD = np.array([[1.0, -2.0, 0.5], [3.0, 0.25, -1.0]], "f")


class Weighted(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = Parameter(Tensor(np.ones_like(GRAD)), "w")

    def construct(self, x):
        return (self.w * x).sum()


def state_of(optimizer):
    return {name: each.tolist() for name, each in optimizer.parameters_dict().items()}


@pytest.mark.parametrize("kind", [nn.Adam, nn.AdaMax, nn.AdaFactor])
def test_an_overflow_leaves_no_trace_in_the_state(kind):
    def trained(*batches):
        net = Weighted()
        optimizer = kind(net.trainable_params(), nn.ExponentialDecayLR(0.1, 0.5, 1))
        step = nn.TrainOneStepWithLossScaleCell(net, optimizer, Tensor(4.0))
        for batch in batches:
            step(Tensor(batch))
        return state_of(optimizer)

    state = trained(GRAD, GRAD * np.inf, GRAD + 1)
    assert state == trained(GRAD, GRAD + 1)
    assert state["global_step"] == [2]


def test_adafactor_agrees_with_numpy():
    net, w, rows, columns, mean = Weighted(), np.ones((2, 3)), 0, 0, 0
    optimizer = nn.AdaFactor(net.trainable_params(), weight_decay=0.5)
    for t in (1, 2, 3):
        grad, keep = GRAD**t, 1 - t**-0.8
        optimizer((Tensor(grad),))
        rows, columns = keep * rows + (1 - keep) * (grad**2).sum(1), keep * columns + (1 - keep) * (grad**2).sum(0)
        update, rate = grad / np.sqrt(np.outer(rows, columns) / rows.sum()), 0.01 * np.sqrt((w**2).mean())
        mean = 0.9 * mean + 0.1 * rate * update / max(1, np.sqrt((update**2).mean()))
        w = w * (1 - 0.5 * rate) - mean
    np.testing.assert_allclose(net.w.asnumpy(), w, atol=1e-6)


def test_a_gradient_that_does_not_fit_is_named_and_changes_nothing():
    optimizer = nn.Adam([Parameter([1.0], "first"), Parameter([1.0, 2.0], "second")])
    optimizer((Tensor([1.0]), Tensor([1.0, 1.0])))
    before = state_of(optimizer)
    with pytest.raises(ValueError, match=r"second is .* fit its gradient"):
        optimizer((Tensor([1.0]), Tensor([1.0])))
    assert state_of(optimizer) == before


def test_a_switch_that_is_assigned_takes_effect():
    w = Parameter(0.0, "w")
    optimizer = nn.SGD([w], 1.0, 0.5)
    optimizer((Tensor(1.0),))
    optimizer.nesterov = True
    optimizer((Tensor(1.0),))
    assert w.item() == -1 - (1 + 0.5 * 1.5)


def _adam_by_hand(o, w, g, lr):
    o.beta1_power *= o.beta1
    o.beta2_power *= o.beta2
    o.opt(w, o.moment1[0], o.moment2[0], o.beta1_power, o.beta2_power, lr, o.beta1, o.beta2, o.eps, g)


@pytest.mark.parametrize(
    ("kind", "settings", "step"),
    [
        (nn.SGD, {"weight_decay": 0.1}, lambda o, w, g, lr: o.opt(w, g, lr, o.accum[0], o.momentum, o.stat[0])),
        (nn.SGD, {"momentum": 0.9}, lambda o, w, g, lr: o.opt[0](w, g, lr, o.accum[0], o.momentum, o.stat[0])),
        (nn.Momentum, {"momentum": 0.9}, lambda o, w, g, lr: o.opt(w, o.moments[0], lr, g, o.momentum)),
        (nn.Adam, {"use_nesterov": True}, _adam_by_hand),
        (nn.Adagrad, {}, lambda o, w, g, lr: o.opt(w, o.accum[0], lr, g)),
        (nn.ProximalAdagrad, {"l1": 0.1}, lambda o, w, g, lr: o.opt(w, o.accum[0], lr, o.l1, o.l2, g)),
        (nn.Adadelta, {}, lambda o, w, g, lr: o.opt(w, o.accum[0], o.accum_update[0], lr, o.rho, o.epsilon, g)),
        (nn.RMSProp, {}, lambda o, w, g, lr: o.opt(w, o.ms[0], o.moment[0], lr, g, o.decay, o.momentum, o.epsilon)),
        (nn.FTRL, {}, lambda o, w, g, lr: o.opt(w, o.moments[0], o.linear[0], g, lr, o.l1, o.l2, o.lr_power)),
    ],
)
def test_a_subclass_steps_with_the_inherited_operator(kind, settings, step):
    class Own(kind):
        def construct(self, gradients):
            step(self, self.parameters[0], gradients[0], self.get_lr())

    nets = Weighted(), Weighted()
    for net, each in zip(nets, (kind, Own)):
        optimizer = each(net.trainable_params(), learning_rate=0.1, **settings)
        for scale in 1, -2, 3:
            optimizer((Tensor(GRAD * scale),))
    np.testing.assert_allclose(nets[1].w.asnumpy(), nets[0].w.asnumpy(), rtol=1e-5)


def test_an_operator_that_would_not_be_called_is_refused():
    with pytest.raises(NotImplementedError, match="Override construct"):
        nn.Adam(Weighted().trainable_params()).opt = print
