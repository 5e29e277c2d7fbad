"""What shares its memory on the CPU build of MindSpore 2.10 does so here."""

import numpy as np
import pytest

from proa.compat import mindspore as ms
from proa.compat.mindspore import context, nn, ops


def ones():
    return np.ones((2, 3), np.float32)


SHARES = [
    ms.Tensor,
    ops.stop_gradient,
    lambda x: x.astype(ms.float32),
    lambda x: x.data,
    lambda x: x.split(1)[0],
    lambda x: x.reshape(3, 2),
]


@pytest.mark.parametrize("mode", [ms.PYNATIVE_MODE, ms.GRAPH_MODE])
@pytest.mark.parametrize("kind", [ms.Tensor, ms.Parameter])
@pytest.mark.parametrize("share", SHARES)
def test_tensors_that_share(share, kind, mode, monkeypatch):
    monkeypatch.setattr(context._state, "mode", mode)
    y = share(x := kind(ones()))
    x[0, 0], y[0, 1] = 5, 7
    assert x.asnumpy()[0].tolist() == y.asnumpy().ravel()[:3].tolist() == [5, 7, 1]


@pytest.mark.parametrize("copy", [ms.Parameter, lambda x: x.copy(), lambda x: x[0].asnumpy(), np.array])
def test_copies(copy):
    y = copy(x := ms.Tensor(ones()))
    x[0, 0] = 5
    assert float(y.max()) == 1


def test_pruning_through_one_array_while_training():
    dense = nn.Dense(2, 1, weight_init="ones", has_bias=False)
    step, weight = nn.TrainOneStepCell(dense, nn.SGD(dense.trainable_params(), 0.25)), dense.weight.asnumpy()
    outputs = []
    for _ in range(3):
        weight[0, 0] = 0
        outputs.append(float(step(ms.Tensor(ones()[:1, :2]))))
    assert outputs == [1, 0.75, 0.5] and weight.tolist() == [[-0.25, 0.25]]


def test_set_data_leaves_the_old_elements_to_those_that_shared_them():
    parameter = ms.Parameter(ones())
    array, tensor = parameter.asnumpy(), ms.Tensor(parameter)
    parameter.set_data(ms.Tensor(ones() * 0))
    assert (array.sum(), float(tensor.sum()), float(parameter.sum())) == (6, 6, 0)


@pytest.mark.parametrize("make", [ms.Tensor.from_numpy, lambda array: ms.Parameter(ms.Tensor.from_numpy(array))])
def test_from_numpy(make):
    x = make(array := ones())
    array *= 2
    x[0, 0] = 5
    assert float(x.sum()) == array.sum() == 15


def test_for_a_device_the_array_is_a_copy(monkeypatch):
    monkeypatch.setattr(context._state, "device_target", "Ascend")
    (x := ms.Tensor(ones())).asnumpy()[...] = 0
    assert float(x.sum()) == 6
