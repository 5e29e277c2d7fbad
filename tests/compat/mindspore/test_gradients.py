import numpy as np
import pytest

import proa.compat.mindspore as ms
from proa.compat.mindspore import Parameter, ParameterTuple, Tensor, nn, ops


def numbers(tree):
    return tuple(map(numbers, tree)) if isinstance(tree, tuple) else tree.item()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, 15),
        ({"get_all": True}, (15, 10)),
        ({"get_by_list": True}, (6, 0)),
        ({"get_all": True, "get_by_list": True, "sens_param": True}, ((30, 20), (12, 0))),
    ],
)
def test_grad_operation(flags, expected):
    weights = ParameterTuple([Parameter(5.0, "w"), Parameter(1.0, "unused")])
    args = [Tensor(2.0), Tensor(3.0), Tensor(2.0)][: 2 + flags.get("sens_param", 0)]
    assert numbers(ops.GradOperation(**flags)(lambda x, y: x * y * weights[0], weights)(*args)) == expected


def test_functional_forms():
    w, x = Parameter(3.0, "w"), Tensor(2.0)
    assert numbers(ms.value_and_grad(lambda x: (x * w, x * x), 0, w, has_aux=True)(x)) == ((6, 4), (3, 2))
    assert ms.get_grad(ms.grad(lambda x: x * w, 0, [w], return_ids=True)(x), w).item() == 2
    assert ms.grad(lambda x: x * ops.stop_gradient(x))(x).item() == 2
    assert ms.grad(lambda: w, None, w)().item() == 1
    assert numbers(ms.jvp(lambda x: x * x, x, Tensor(5.0))) == (4, 20)
    pull_back = ms.vjp(lambda x: x * x, x)[1]
    assert [numbers(pull_back(Tensor(v))) for v in (1.0, 2.0)] == [(4,), (8,)]


def test_nesting():
    w, x = Parameter(3.0, "w"), Tensor(2.0)
    assert ms.grad(ms.grad(ms.grad(lambda x: x**4)))(x).item() == 48
    assert ms.grad(lambda x: x * ms.grad(lambda y: x + y)(x))(x).item() == 1
    assert ms.grad(lambda: ms.grad(lambda y: w * y * y)(x) ** 2, None, w)().item() == 96
    assert ms.grad(lambda: ms.grad(lambda y: w * w * y, None, w)(w * 2), None, w)().item() == 24


def test_dense_to_the_second_order():
    dense, x = nn.Dense(2, 1, Tensor([[1.0, 2.0]]), "zeros"), Tensor([[3.0, 4.0]])
    penalty = ms.grad(lambda: (ms.grad(lambda y: dense(y) ** 2)(x)).sum(), None, dense.weight)()
    assert penalty.tolist() == [[2 * 3 * 3 + 22, 2 * 4 * 3 + 22]]


def test_what_is_kept_from_an_earlier_step_is_a_constant():
    w, kept = Parameter(3.0, "w"), [Tensor(1.0)]

    def step():
        kept.append(kept[-1] * w + w)
        return kept[-1]

    assert [ms.grad(step, None, w)().item() for _ in range(3)] == [2, 7, 22]


def test_inference_is_not_on_the_tape():
    net, x = nn.Dense(1, 1), Tensor([[1.0]])
    value, _ = ms.value_and_grad(net, None, net.trainable_params())(x)
    assert value._tensor._node is net(x)._tensor._node is None


def test_bprop():
    class Doubled(nn.Cell):
        def construct(self, x, y):
            return x * y, x

        def bprop(self, x, y, out, dout):
            return 2 * dout[0] * y + dout[1], out[0]

    assert numbers(ms.grad(lambda x, y: Doubled()(x, y)[0] * 5, (0, 1))(Tensor(2.0), Tensor(3.0))) == (30, 6)


class Noisy(nn.Cell):
    def __init__(self):
        super().__init__()
        self.norm, self.dropout, self.w = nn.BatchNorm1d(1), nn.Dropout(), Parameter(1.0)

    def construct(self, x):
        return (self.dropout(self.norm(x) ** 2) * self.w).sum()


class OwnStep(nn.Cell):
    def __init__(self, network):
        super().__init__(auto_prefix=False)
        self.network, self.weights = network, ParameterTuple([network.w])
        self.grad = ops.GradOperation(get_by_list=True, sens_param=True)

    def construct(self, x):
        loss = self.network(x)
        return loss, self.grad(self.network, self.weights)(x, ops.Fill()(ops.DType()(loss), loss.shape, 1.0))[0]


@pytest.mark.parametrize(
    ("mode", "set_grad", "passes"),
    [(ms.PYNATIVE_MODE, True, 1), (ms.GRAPH_MODE, False, 1), (ms.PYNATIVE_MODE, False, 2)],
)
def test_a_training_cell_runs_its_network_once(mode, set_grad, passes):
    ms.set_context(mode=mode)
    net, x = Noisy().set_grad(set_grad), Tensor(np.linspace(0, 2, 64, dtype="f")[:, None])
    step = OwnStep(net).set_train()
    for count in (1, 2, 3):
        loss, grad = step(x)
        assert (loss.item() == pytest.approx(grad.item())) == (passes == 1)
        assert net.norm.moving_mean.item() == pytest.approx(1 - 0.9 ** (count * passes))


def test_a_kept_run_is_not_used_once_something_has_changed():
    net, x = nn.Dense(1, 1, 2.0, "zeros").set_grad().set_train(), Tensor([[1.0]])
    net(x)
    assert ms.grad(net, None, net.weight)(x * 3).item() == 3
    net(x)
    net.weight.set_data(5.0)
    assert ms.grad(net)(x).item() == 5


@pytest.mark.parametrize(("mode", "expected"), [(ms.PYNATIVE_MODE, 0), (ms.GRAPH_MODE, 3)])
def test_a_frozen_weight_that_is_asked_for(mode, expected):
    ms.set_context(mode=mode)
    w = Parameter(1.0, "w", requires_grad=False)
    assert ms.grad(lambda: w * 3, None, w)().item() == expected


@pytest.mark.parametrize("scale", [1.0, 1e5])
def test_float_status(scale):
    status = ops.NPUAllocFloatStatus()()
    ops.NPUClearFloatStatus()(status)
    ms.grad(lambda x: x.astype(ms.float16).astype(ms.float32) * scale)(Tensor(1.0))
    ops.NPUGetFloatStatus()(status)
    assert bool(status.sum() >= 1) == (scale > 65504)


def test_the_label_of_the_loss_on_logits_has_a_gradient():
    logits, labels = ms.Tensor([0.5, -2.0]), ms.Tensor([1.0, 0.25])
    found = ms.grad(nn.BCEWithLogitsLoss("sum"), 1)(logits, labels)
    np.testing.assert_allclose(found.asnumpy(), [-0.5, 2.0], 1e-6)
