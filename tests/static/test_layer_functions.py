"""The layers of `static.nn` that have no test of their own elsewhere."""

import numpy as np
import pytest
import support

import proa
from proa import static

X = np.random.RandomState(0).uniform(0, 1, (2, 4, 3, 3)).astype("float32")
ROWS = X.reshape(2, -1)


def normalized(groups):
    parts = X.reshape(2, groups, -1)
    return ((parts - parts.mean(2, keepdims=True)) / np.sqrt(parts.var(2, keepdims=True) + 1e-5)).reshape(X.shape)


def ones():
    return proa.nn.initializer.Constant(1.0)


CASES = {
    "layer_norm": (static.nn.layer_norm, normalized(1)),
    "group_norm": (lambda x: static.nn.group_norm(x, 2), normalized(2)),
    "instance_norm": (static.nn.instance_norm, normalized(4)),
    "prelu": (lambda x: static.nn.prelu(-x, "element"), -0.25 * X),
    "conv3d": (lambda x: static.nn.conv3d(x.unsqueeze(2), 1, 1, param_attr=ones()), X.sum(1)[:, None, None]),
    "conv2d_transpose": (lambda x: static.nn.conv2d_transpose(x, 1, 3, param_attr=ones()), X.sum(1)[:, None]),
    "bilinear_tensor_product": (
        lambda x: static.nn.bilinear_tensor_product(x.flatten(1), x.flatten(1), 1, param_attr=ones()),
        ROWS.sum(1, keepdims=True) ** 2,
    ),
    "sparse_embedding": (
        lambda x: static.nn.sparse_embedding(x.flatten(1)[:, :1].astype("int64"), [3, 5], param_attr=ones()),
        np.ones((2, 5)),
    ),
    "continuous_value_model": (
        lambda x: static.nn.continuous_value_model(x.flatten(1), x.flatten(1)[:, :2]),
        np.column_stack([np.log1p(ROWS[:, 0]), np.log1p(ROWS[:, 1]) - np.log1p(ROWS[:, 0]), ROWS[:, 2:]]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_equals_numpy(name, run):
    layer, expected = CASES[name]
    with support.backend("reference"):
        (result,) = run(layer(static.data("x", [None, 4, 3, 3])), x=X)
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)
