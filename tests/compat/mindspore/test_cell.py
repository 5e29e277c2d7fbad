import copy
import pickle

import numpy as np
import pytest

import proa.compat.mindspore as ms
from proa.compat.mindspore import Parameter, ParameterTuple, Tensor, nn


class Parts(nn.Cell):
    def __init__(self):
        super().__init__()
        self.a, self.b = Parameter([1.0], name="own"), Parameter([1.0])
        self.list = nn.CellList([nn.Dense(1, 1, has_bias=False)])
        self.list.append(nn.Dense(1, 1, has_bias=False))
        self.seq = nn.SequentialCell(nn.ReLU(), nn.BatchNorm1d(1))
        self.tuple = ParameterTuple([Parameter([1.0], name="q")])


def test_names():
    rest = ["b", "q", "list.0.weight", "list.1.weight"]
    rest += [f"seq.1.{name}" for name in ("moving_mean", "moving_variance", "gamma", "beta")]
    assert list(nn.WithLossCell(Parts(), nn.MSELoss()).parameters_dict()) == ["own", *rest]
    outer = nn.Cell()
    outer.n = Parts()
    assert list(outer.parameters_dict()) == [f"n.{name}" for name in ["a", *rest]]
    assert [path for path, _ in outer.cells_and_names()][:4] == ["", "n", "n.list", "n.list.0"]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_has_its_own_members(duplicate):
    net = Parts()
    twin = duplicate(net)
    twin._cells["seq"] = replacement = nn.ReLU()
    twin.b += 1
    assert (twin.seq is replacement, len(net.seq), twin.b.item(), net.b.item()) == (True, 2, 2, 1)


@pytest.mark.parametrize("is_old", [False, True])
def test_moving_variance(is_old, request):
    if is_old:
        request.getfixturevalue("release_2_0")
    norm = nn.BatchNorm1d(1)
    norm(Tensor([[1.0], [3.0]]))
    assert norm.moving_mean.item() == 0
    norm.set_train()(Tensor([[1.0], [3.0]]))
    assert (norm.moving_mean.item(), norm.moving_variance.item()) == pytest.approx((0.2, 1.0 if is_old else 1.1))


@pytest.mark.parametrize(("dropout", "kept"), [(nn.Dropout(0.8), 0.8), (nn.Dropout(p=0.8), 0.2)])
def test_dropout(dropout, kept):
    y = dropout.set_train()(ms.ops.ones(4000)).asnumpy()
    assert (y.max(), (y > 0).mean()) == pytest.approx((1 / kept, kept), abs=0.03)


def test_hooks():
    cell, seen = nn.Dense(1, 1, 2.0, "zeros"), []
    cell(Tensor([[1.0]]))
    handles = [
        cell.register_forward_pre_hook(lambda _, inputs: inputs[0] + 1),
        cell.register_forward_hook(lambda _, inputs, output: output * 5),
        cell.register_backward_hook(lambda _, dx, dy: seen.append((dx[0].item(), dy[0].item()))),
    ]
    value, grad = ms.value_and_grad(lambda x: cell(x) * 3)(Tensor([[1.0]]))
    assert (value.item(), grad.item(), seen) == (60, 30, [(30, 3)])
    for handle in handles:
        handle.remove()
    assert cell(Tensor([[1.0]])).item() == 2


@pytest.mark.parametrize(
    ("level", "inside"), [("O0", ms.float32), ("O1", ms.float32), ("O2", ms.float16), ("O3", ms.float16)]
)
def test_amp_levels(level, inside):
    net, seen = nn.SequentialCell(nn.Dense(1, 1, 1.0001, "zeros"), nn.BatchNorm1d(1, eps=0.0), nn.ReLU()), []
    net[2].register_forward_hook(lambda _, inputs, output: seen.append(output.dtype))
    net = ms.amp.auto_mixed_precision(net, level)
    y, grad = ms.value_and_grad(net, None, net[0].weight)(Tensor([[1.0]]))
    assert (seen, y.dtype, grad.dtype, net[0].weight.dtype) == ([inside], ms.float32, ms.float32, ms.float32)
    assert (y.item() == 1, grad.item()) == (level != "O0", 1)


def test_an_array_is_refused_by_name():
    with pytest.raises(TypeError, match=r"Dense: expected a mindspore\.Tensor, got ndarray"):
        nn.Dense(1, 1)(np.ones((1, 1), "f"))


def test_compiled_code_may_cast_none_and_not_use_it():
    def detect(x, labels, is_training):
        labels = ms.ops.Cast()(labels, ms.int32)
        return x + labels if is_training else x * 2

    x = ms.Tensor([1.0])
    assert ms.jit(detect)(x, None, False).tolist() == [2]  # as in MindSpore 2.0.0
    for function, is_training in (ms.jit(detect), True), (detect, False):
        with pytest.raises(TypeError, match="None"):
            function(x, None, is_training)
