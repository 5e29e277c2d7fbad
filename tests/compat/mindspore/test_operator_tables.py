"""MindSpore's operators, methods and `numpy`, against NumPy, closed forms and MindSpore 2.10."""

import numpy as np
import pytest
import recorded
from compat.mindspore import detection_cases

import proa.compat.mindspore as ms
from proa.compat.mindspore import Tensor, ops
from proa.compat.mindspore import numpy as mnp

X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
K = np.array([[0, 2, 1], [1, 1, 0]], "int32")
IMAGE = np.arange(16, dtype="float32").reshape(1, 1, 4, 4)


def floats(*rows):
    return np.array(rows, "float32")


def ints(*rows):
    return np.array(rows, "int32")


CASES = {
    "split by count": (lambda x: ops.Split(2, 2)(x)[1], X[..., 2:]),
    "split by size": (lambda x: ops.split(x, 3, 2)[1], X[..., 3:]),
    "split as in 1.x": (lambda x: ops.split(x, axis=2, output_num=2)[1], X[..., 2:]),
    "other spelling": (lambda x: ops.stack([x, x], dim=1), np.stack([X, X], 1)),
    "gather": (lambda x: ops.Gather()(x, K, 1), X[:, K]),
    "gather by batch": (lambda x: ops.gather(x, K, 1, 1), np.stack([X[0, K[0]], X[1, K[1]]])),
    "strided slice": (lambda x: ops.StridedSlice(1, 2, 0, 0, 4)(x, (1, 1, 3), (2, 2, 4), (1, 1, 1)), X[:, 1:, 3]),
    "pad": (lambda x: ops.pad(x, (1, 2), "reflect"), np.pad(X, [(0, 0), (0, 0), (1, 2)], "reflect")),
    "argmax": (lambda x: ops.Argmax(1)(x), X.argmax(1).astype("int32")),
    "sort": (lambda x: ops.Sort(1, True)(x)[1], np.argsort(-X, 1).astype("int32")),
    "unique": (lambda x: ops.unique(Tensor(ints(3, 1, 3)))[1], ints(0, 1, 0)),
    "running total": (lambda x: ops.CumSum(True)(x, 1), X.cumsum(1) - X),
    "epsilon in the root": (lambda x: ops.L2Normalize(0, 0.04)(floats(0.03, 0.04)), floats(0.15, 0.2)),
    "whole quotient": (lambda x: ops.RealDiv()(ints(-7, 7), 2), ints(-3, 3)),
    "remainder": (lambda x: ops.Mod()(x, 0.7), np.fmod(X, np.float32(0.7))),
    "repeated index": (lambda x: ops.ScatterNd()(ints([1], [1]), floats(2, 3), (2,)), floats(0, 5)),
    "dropped segment": (lambda x: ops.UnsortedSegmentSum()(floats(1, 2, 4), ints(1, -1, 1), 2), floats(0, 5)),
    "nearest": (lambda x: ops.ResizeNearestNeighbor((3, 3), True)(IMAGE), IMAGE[:, :, [0, 2, 3]][..., [0, 2, 3]]),
    "bilinear": (lambda x: ops.ResizeBilinear((1, 8))(IMAGE)[0, 0, 0], floats(0, 0.5, 1, 1.5, 2, 2.5, 3, 3)),
    "swap": (lambda x: x.transpose(0, 2), X.swapaxes(0, 2)),
    "max with an index": (lambda x: x.max(1)[1], X.argmax(1)),
    "max alone": (lambda x: x.max(axis=1), X.max(1)),
    "deviation": (lambda x: x.std(1), X.std(1)),
    "repeat": (lambda x: x.repeat(2, axis=1), X.repeat(2, 1)),
    "arange": (lambda x: mnp.arange(3), ints(0, 1, 2)),
    "where": (lambda x: mnp.where(x > 0, x, 0), np.maximum(X, 0)),
    "norm": (lambda x: mnp.norm(x, axis=1), np.linalg.norm(X, axis=1)),
    "vmap": (lambda x: ops.vmap(ops.mul, (1, None), 1)(x, x[:, 0]), X * X[:, :1]),
    "jacobian": (lambda x: ops.jacrev(ops.square)(x[0, 0]), np.diag(2 * X[0, 0])),
    "inserted gradient": (lambda x: ms.grad(ops.InsertGradientOf(lambda g: 3 * g))(x), np.full_like(X, 3)),
    "gather's gradient": (lambda x: ms.grad(lambda w: ops.gather(w, K, 0))(x[0, 0]), floats(2, 3, 1, 0)),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_value_and_dtype(name):
    function, expected = CASES[name]
    result = function(Tensor(X)).asnumpy()
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize("name", detection_cases.CASES)
def test_boxes_and_regions_are_mindspores(name):
    recorded.check(detection_cases.CASES[name](), recorded.read(detection_cases.__file__)[name])


def test_older_methods(release_2_0):
    matrix = Tensor(X[0])
    np.testing.assert_array_equal(matrix.max(1).asnumpy(), X[0].max(1))
    np.testing.assert_array_equal(matrix.transpose(0, 1).asnumpy(), X[0])
    np.testing.assert_array_equal(matrix.repeat(2, 1).asnumpy(), X[0].repeat(2, 1))


def test_an_update_writes_the_weight_and_its_state():
    weight, velocity = ms.Parameter(floats(1, 2), "weight"), ms.Parameter(floats(1, 0), "velocity")
    ops.ApplyMomentum()(weight, velocity, 0.1, Tensor(floats(1, 1)), 0.5)
    np.testing.assert_allclose([weight.asnumpy(), velocity.asnumpy()], [[0.85, 1.9], [1.5, 1]], rtol=1e-6)


def test_a_seeded_operator_has_its_own_stream():
    first, second = ops.StandardNormal(seed=3), ops.StandardNormal(seed=3)
    draws = [operator((4,)).tolist() for operator in (first, first, second)]
    assert draws[0] == draws[2] != draws[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.Gather()(x, Tensor([5]), 0), "out of range"),
        (lambda x: ops.Slice()(x, (0, 0, 3), (1, 1, 2)), "does not fit"),
        (lambda x: ops.max_pool2d(x, 2, dilation=2), "dilation"),
        (lambda x: ops.mean(x, axis=0, dim=1), "axis or dim, not both"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, IndexError, TypeError, NotImplementedError), match=message):
        call(Tensor(X))
