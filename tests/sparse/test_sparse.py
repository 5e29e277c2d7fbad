import copy

import numpy as np
import pytest
import recorded
from sparse import sparse_cases
from sparse.sparse_cases import dense

import proa as paddle
from proa import sparse

RECORDED = recorded.read(sparse_cases.__file__)


@pytest.mark.parametrize("name", sparse_cases.CASES)
def test_as_paddle(name):
    recorded.check(sparse_cases.CASES[name](), RECORDED[name])


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("kinds", ["sd", "ds", "ss"])
@pytest.mark.parametrize("is_csr", [False, True])
def test_products_and_their_gradients(batch, kinds, is_csr):
    x, y, seed = dense(*batch, 3, 5), dense(*batch, 5, 4, seed=1), dense(*batch, 3, 4, seed=2).exp()
    a, b, g = x.numpy(), y.numpy(), seed.numpy()
    operands = [
        own if kind == "d" else own.to_sparse_csr() if is_csr else own.to_sparse_coo(own.ndim)
        for own, kind in zip((x, y), kinds)
    ]
    for operand in operands:
        operand.stop_gradient = False
    (product := (operands[0] @ operands[1]).to_dense()).backward(seed)
    np.testing.assert_allclose(product.numpy(), a @ b, atol=1e-5)
    for operand, kind, array, wanted in zip(operands, kinds, (a, b), (g @ b.swapaxes(-1, -2), a.swapaxes(-1, -2) @ g)):
        np.testing.assert_allclose(operand.grad.numpy(), wanted * (kind == "d" or array != 0), atol=1e-5)


def test_masked_and_added_products():
    x, y, mask = dense(3, 5), dense(5, 4, seed=1), dense(3, 4, seed=2)
    product = x.numpy() @ y.numpy()
    found = sparse.masked_matmul(x, y, mask.to_sparse_csr())
    np.testing.assert_allclose(found.numpy(), product * (mask.numpy() != 0), atol=1e-6)
    found = sparse.addmm(mask, x.to_sparse_csr(), y, 2.0, 3.0)
    np.testing.assert_allclose(found.numpy(), 2 * mask.numpy() + 3 * product, atol=1e-5)
    np.testing.assert_allclose(sparse.mv(x.to_sparse_coo(2), y[:, 0]).numpy(), product[:, 0], atol=1e-6)


def test_a_copy_is_sparse_and_its_own():
    x = dense(3, 4).to_sparse_csr()
    twin = copy.deepcopy(x)
    twin.values().zero_()
    assert twin.is_sparse_csr() and x.values().abs().min() > 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sparse.sparse_coo_tensor([[0, 3]], [1, 2], [3]), r"index 3 on axis 0 is out of range \[0, 3\)"),
        (lambda: sparse.sparse_coo_tensor([[0, 1]], [1], [3]), "2 places"),
        (lambda: sparse.sparse_csr_tensor([0, 2, 1], [0], [1], [2, 2]), "crows must rise"),
        (lambda: paddle.exp(dense(2, 2).to_sparse_coo(2)), "got a sparse one"),
        (lambda: sparse.sin(dense(2, 2)), "expected a sparse tensor"),
    ],
)
def test_misuse(make, message):
    with pytest.raises((IndexError, ValueError, TypeError), match=message):
        make()
