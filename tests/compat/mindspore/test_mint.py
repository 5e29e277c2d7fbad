import numpy as np
import pytest
import recorded
from compat.mindspore import group_cases, mint_cases

import proa.compat.mindspore as ms
from proa.compat.mindspore import boost, mint, nn, ops


@pytest.mark.parametrize("call", mint_cases.CASES)
def test_as_pytorch(call):
    recorded.check(mint_cases.result(call), recorded.read(mint_cases.__file__)[call])


@pytest.mark.parametrize("name", group_cases.CASES)
def test_groups_as_mindspore(name):
    recorded.check(group_cases.CASES[name](), recorded.read(group_cases.__file__)[name])


def test_a_changed_setting_takes_effect():
    weight = ms.Parameter(ms.Tensor([1.0]), "w")
    optimizer = mint.optim.SGD([weight], 0.5)
    optimizer((ms.Tensor([1.0]),))
    optimizer.param_groups[0].update(lr=0.25, weight_decay=2.0)
    optimizer((ms.Tensor([1.0]),))
    assert weight.tolist() == [0]


def test_the_padding_row_is_not_trained():
    table = mint.nn.Embedding(3, 2, padding_idx=1)
    (grad,) = ms.grad(lambda: table(ms.Tensor([1, 2, 2])).sum(), None, table.trainable_params())()
    assert (grad.tolist(), table.weight[1].tolist()) == ([[0, 0], [0, 0], [2, 2]], [0, 0])


def test_draws_have_their_ranges():
    ms.set_seed(0)
    assert set(mint.randint(3, (99,)).tolist()) == {0, 1, 2} and set(mint.randint(1, 3, size=(99,)).tolist()) == {1, 2}
    assert abs(float(mint.normal(5.0, 0.1, (999,)).mean()) - 5) < 0.02 < float(mint.randn(9, 9).std())


def test_accumulation_steps_with_the_mean():
    weight = ms.Parameter(ms.Tensor([0.0]), "w")
    accumulation, seen = boost.GradientAccumulation(2, nn.SGD([weight], 1.0)), []
    for grad in 2.0, 4.0, 10.0, 10.0:
        accumulation(0, (ms.Tensor([grad]),))
        seen.append(float(weight))
    assert seen == [0, -3, -3, -13]


def test_sparse_types():
    dense = np.array([[0, 2, 0], [0, 0, 0], [3, 0, 4]], "float32")
    csr = ms.Tensor(dense).to_csr()
    assert (csr.indptr.tolist(), csr.indices.tolist()) == ([0, 1, 1, 3], [1, 0, 2])
    np.testing.assert_array_equal((csr.to_coo() * ms.Tensor(dense)).to_dense().asnumpy(), dense**2)
    np.testing.assert_array_equal(csr.mm(ms.Tensor(dense)).asnumpy(), dense @ dense)
    halved = ops.MultitypeFuncGraph("halved")
    halved.register("Tensor")(lambda x: x / 2)
    halved.register("RowTensor")(lambda x: ms.RowTensor(x.indices, x.values / 2, x.dense_shape))
    assert halved(ms.RowTensor(ms.Tensor([1]), ms.Tensor([[4.0]]), (2, 1))).to_dense().tolist() == [[0], [2]]
