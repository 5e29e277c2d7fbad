"""Reductions, and the softmaxes and norms that are built on them."""

import numpy as np
from engine.core.primitives.table import (
    ANY,
    SPECIAL_PAIRS,
    WIDE_FLOATS,
    Case,
    Misuse,
    between,
    indices,
    normal,
    typed,
    values,
)

from proa._engine.core.primitives.losses import softmax_cross_entropy
from proa._engine.core.primitives.movement import concat
from proa._engine.core.primitives.normalization import log_softmax, logsumexp, normalize, softmax
from proa._engine.core.primitives.reduction import max_, min_, prod, sum_
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError

_BOX, _NEAR_ONE, _INF = normal(3, 5, 19), between(0.7, 1.4, 3, 5, 19), np.inf
_AXES = {"rows": (2,), "columns": (0, 1), "apart": (0, 2)}
_EXTREME_LOGITS = values([[1e4, 0, -1e4], [-_INF, 1, 2], [-1e4, -1e4, -1e4], [_INF, 0, 1], [np.nan, 0, 1], [-_INF] * 3])
_LABELS = indices([[0], [18], [7]])


def _pairs(rng, dtype):
    return np.stack([make(rng, dtype) for make in SPECIAL_PAIRS], 1)


def _reductions():
    for primitive in (sum_, prod, max_, min_):
        x = _NEAR_ONE if primitive is prod else _BOX
        for label, axes in _AXES.items():
            yield Case(primitive, label, [x], axes=axes, dtypes=WIDE_FLOATS if label == "apart" else ANY)
        yield Case(primitive, "special", [_pairs], axes=(1,), dtypes=ANY, derivatives=0)
        yield Case(primitive, "size-1", [normal(3, 1)], axes=(1,), exact=True)


def _softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def _cross_entropy(x, label):
    return -np.log(np.take_along_axis(_softmax(x, 1), label, 1))


def _norm(label, x, affine, axes, **options):
    def expect(x, weight, bias):
        mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
        return [weight * (x - mean) / (variance + 1e-3) ** 0.5 + bias, mean, variance]

    return Case(normalize, label, [x, affine, affine], axes=axes, epsilon=1e-3, expect=expect, **options)


CASES = [
    *_reductions(),
    Case(sum_, "no-axes", [normal()], axes=(), exact=True),
    Case(sum_, "empty", [normal(3, 0)], axes=(1,), dtypes=ANY, exact=True),
    Case(sum_, "past-16-bit-precision", [values([1] * 3000)], axes=(0,), exact=True, derivatives=0),
    Case(prod, "empty", [normal(3, 0)], axes=(1,), dtypes=ANY, exact=True),
    Case(prod, "zeros", [values([[2, 3, 4], [2, 0, 4], [0, 3, 0], [0, 0, 0]])], axes=(1,), exact=True),
    Case(max_, "tied", [normal(5)], through=lambda x: max_(concat(x, x, x, axis=0), axes=(0,)), exact=True),
    Case(softmax, "rows", [_BOX], axis=2, expect=lambda x: _softmax(x, 2)),
    Case(softmax, "columns", [_BOX], axis=1, expect=lambda x: _softmax(x, 1)),
    Case(softmax, "extreme", [_EXTREME_LOGITS], axis=1, derivatives=0),
    Case(softmax, "empty", [normal(3, 0)], axis=1),
    Case(log_softmax, "rows", [_BOX], axis=2, expect=lambda x: np.log(_softmax(x, 2))),
    Case(log_softmax, "columns", [_BOX], axis=0, dtypes=WIDE_FLOATS),
    Case(log_softmax, "extreme", [_EXTREME_LOGITS], axis=1, derivatives=0),
    Case(logsumexp, "apart", [_BOX], axes=(0, 2), expect=lambda x: np.log(np.exp(x).sum((0, 2), keepdims=True))),
    Case(logsumexp, "extreme", [_EXTREME_LOGITS], axes=(1,), derivatives=0),
    _norm("layer", _BOX, normal(19), (2,)),
    _norm("batch", _BOX, normal(19), (0, 1)),
    _norm("planar-batch", _BOX, normal(5, 1), (0, 2), dtypes=WIDE_FLOATS),
    _norm("far-from-zero", normal(50, 3, shift=30), normal(3), (0,), dtypes=WIDE_FLOATS),
    _norm("one-element", normal(1, 3), normal(3), (0,), dtypes=WIDE_FLOATS),
    Case(softmax_cross_entropy, "rows", [normal(3, 19), _LABELS], axis=1, expect=_cross_entropy),
    Case(softmax_cross_entropy, "middle", [normal(1, 4, 3), indices([[[0, 3, 1]]])], axis=1, expect=_cross_entropy),
    Case(softmax_cross_entropy, "extreme", [_EXTREME_LOGITS, indices([[2]] * 6)], axis=1, derivatives=0),
]

_INTEGERS = typed(dtypes.int32, normal(3, 19))
MISUSES = [
    Misuse(max_, "empty", [normal(3, 0)], ShapeError, r"max.*\[1\].*\[3, 0\]", axes=(1,)),
    Misuse(min_, "empty", [normal(0, 3)], ShapeError, r"min.*\[0\].*\[0, 3\]", axes=(0,)),
    Misuse(softmax, "integer", [_INTEGERS], DTypeError, "softmax.*int32", axis=1),
    Misuse(logsumexp, "integer", [_INTEGERS], DTypeError, "logsumexp.*int32", axes=(1,)),
    Misuse(normalize, "integer", [_INTEGERS] * 3, DTypeError, "norm.*int32", axes=(1,), epsilon=1e-5),
    Misuse(softmax_cross_entropy, "integer", [_INTEGERS, _LABELS], DTypeError, "cross_entropy.*int32", axis=1),
]
