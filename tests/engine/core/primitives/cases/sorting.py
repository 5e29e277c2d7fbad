"""Primitives that put elements in order, and choose among boxes."""

import numpy as np
from engine.core.primitives.table import ANY, Case, normal, special

from proa._engine.core.primitives import sorting
from proa._engine.core.tensor import scalar
from proa._engine.ir import dtypes


def _sorted(label, x, axis, descending=False, count=None, is_finite=True):
    def by_python(array):
        def order(line):
            return sorted(range(len(line)), key=line.__getitem__, reverse=descending)[:count]

        return np.apply_along_axis(order, axis, array)

    options = {"dtypes": ANY, "exact": True, "derivatives": 0, "expect": by_python if is_finite else None}
    return Case(sorting.argsort, label, [x], axis=axis, descending=descending, count=count, **options)


def _boxes():
    corners = np.random.default_rng(0).integers(0, 30, (150, 2))
    sides = np.random.default_rng(1).integers(1, 12, (150, 2))
    return np.column_stack([corners, corners + sides, sides.prod(1)]).astype(np.float64)


def _by_pixels(boxes, threshold, eta, most):
    """Overlaps from the pixels that each box covers."""
    kept, covered = [], [{(x, y) for x in range(a, c) for y in range(b, d)} for a, b, c, d, _ in boxes.astype(int)]
    for index, own in enumerate(covered):
        if len(kept) != most and all(len(own & covered[k]) / len(own | covered[k]) <= threshold for k in kept):
            kept.append(index)
            threshold *= eta if threshold > 0.5 else 1
    return np.isin(np.arange(len(boxes)), kept)


def _suppressed(label, threshold, eta=1.0, most=-1):
    def function(boxes):
        numbers = scalar(threshold, dtypes.float64), scalar(eta, dtypes.float64), scalar(most, dtypes.int64)
        return sorting.survivors(boxes, *numbers, margin=0)

    return Case(
        sorting.survivors, label, [lambda rng, dtype: _boxes().astype(dtype.numpy)], through=function, exact=True,
        dtypes=(dtypes.float32, dtypes.float64), derivatives=0, expect=lambda x: _by_pixels(x, threshold, eta, most),
    )  # fmt: skip


CASES = [
    _sorted("columns", normal(4, 5, 7), 1),
    _sorted("long", normal(3, 700), 1),
    _sorted("long-descending", normal(300, 2), 0, True),
    _sorted("first-few", normal(3, 700), 1, True, 5),
    _sorted("first-many", normal(3, 700), 1, False, 65),
    _sorted("special", special, 0, is_finite=False),
    _sorted("special", special, 0, True, 2, is_finite=False),
    _sorted("special", lambda rng, dtype: np.tile(special(rng, dtype), 9), 0, True, is_finite=False),
    _suppressed("plain", 0.21),
    _suppressed("adaptive", 0.83, 0.98),
    _suppressed("most", 0.21, most=19),
]
