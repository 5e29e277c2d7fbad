import math

import numpy as np
import pytest

import proa
from proa import nn
from proa.compat.paddle import _C_ops
from proa.nn import utils


@pytest.mark.parametrize("dtype", [proa.float16, proa.bfloat16, proa.float32, proa.float64], ids=str)
@pytest.mark.parametrize("has_master", [False, True])
def test_the_asgd_operator(dtype, has_master):
    param, grad, d, y = (proa.randn([3, 5]).astype(dtype) for _ in range(4))
    master = proa.randn([3, 5], "float64" if dtype is proa.float64 else "float32")
    w, g, total, oldest = (x.astype("float64").numpy() for x in (master if has_master else param, grad, d, y))
    _C_ops.asgd_(param, grad, proa.to_tensor([0.5]), d, y, proa.to_tensor([4]), master, has_master)
    total += g - oldest
    w -= total / 8
    for actual, expected in [(param, w), (d, total), (y, g), (grad, g)] + [(master, w)] * has_master:
        eps = proa.finfo(actual.dtype).eps
        np.testing.assert_allclose(actual.astype("float64").numpy(), expected, eps, 2 * eps)
    assert {param.dtype, d.dtype, y.dtype} == {dtype}
    with pytest.raises(ValueError, match=r"asgd_.*\[5\]"):
        _C_ops.asgd_(param, grad[0], proa.ones([1]), d, y, proa.ones([1]))


def with_gradients():
    """Parameters with a dense gradient, a row-sparse one and none, and all their gradients in one array."""
    dense, table = proa.create_parameter([2], "float32"), nn.Embedding(3, 1)
    ((dense * proa.to_tensor([3.0, -4.0])).sum() + table(proa.to_tensor([1, 1])).sum() * 6).backward()
    params = [dense, table.weight, proa.create_parameter([2], "float32")]
    return params, lambda: np.concatenate([param.grad.numpy().ravel() for param in params[:2]])


@pytest.mark.parametrize(("order", "norm"), [(2, 13), (1, 19), (math.inf, 12)])
@pytest.mark.parametrize("limit", [2.0, 50.0])
def test_clip_grad_norm(order, norm, limit):
    params, grads = with_gradients()
    assert utils.clip_grad_norm_(iter(params), limit, order).item() == pytest.approx(norm)
    np.testing.assert_allclose(grads(), np.array([3, -4, 0, 12, 0]) * min(limit / norm, 1), 1e-6)


def test_clip_grad_norm_can_refuse_an_infinite_norm():
    params, _ = with_gradients()
    params[0].grad[0] = math.inf
    with pytest.raises(RuntimeError, match="is inf"):
        utils.clip_grad_norm_(params, 1.0, error_if_nonfinite=True)
    assert utils.clip_grad_norm_(params[2], 1.0).item() == 0


def test_the_optimizer_sees_gradients_clipped_by_value():
    params, grads = with_gradients()
    before = params[1].numpy()
    utils.clip_grad_value_(params, 3.5)
    np.testing.assert_array_equal(grads(), [3, -3.5, 0, 3.5, 0])
    proa.optimizer.SGD(1.0, params).step()
    np.testing.assert_allclose(before - params[1].numpy(), [[0], [3.5], [0]], 1e-6)


def test_parameters_as_a_vector():
    params = nn.Conv2D(2, 3, 2).parameters()
    expected = np.concatenate([param.numpy().ravel() for param in params])
    vector = utils.parameters_to_vector(params)
    np.testing.assert_array_equal(vector.numpy(), expected)
    utils.vector_to_parameters(vector + 1, params)
    np.testing.assert_array_equal(np.concatenate([param.numpy().ravel() for param in params]), expected + 1)
    assert all(param.is_leaf and param.trainable for param in params)
    with pytest.raises(ValueError, match=r"27 elements.*\[26\]"):
        utils.vector_to_parameters(vector[1:], params)
