"""Primitives that read windows."""

import numpy as np
from engine.core.primitives.table import Case, Misuse, normal, typed, values

from proa._engine.core.primitives.pooling import max_pool, max_pool_grad, resample
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.taps import adaptive, sliding

_IMAGE = normal(2, 19, 5, 6)


def _overlapping(divisor):
    """3x3 windows, 2 apart, with one cell of padding."""
    return sliding(5, 3, 3, 2, (1, 1), 1, divisor), sliding(6, 3, 3, 2, (1, 1), 1, divisor)


def _over_windows(x, fill, reduce):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=fill)
    return reduce(np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2], axis=(4, 5))


def _maxima(x):
    top = _over_windows(x, -np.inf, np.max)
    return [top, (x.reshape(2, 19, 1, 1, 30) == top[..., None]).argmax(4).astype(np.int32)]


def _thirds(x):
    return np.stack([x[..., start:stop].mean(2) for start, stop in [(0, 3), (2, 5), (4, 7)]], 2)


_PAIRS, _TRIPLES = (sliding(10, 5, 2, 2, (0, 0)),), (sliding(5, 3, 3, 1, (0, 0)),)
_EDGES = values([[[1, 1, -np.inf, -np.inf, 2, np.nan, np.nan, np.inf, np.nan, np.nan]]])

CASES = [
    Case(
        resample,
        "inside",
        [_IMAGE],
        windows=_overlapping("inside"),
        expect=lambda x: _over_windows(x, np.nan, np.nanmean),
    ),
    Case(resample, "padded", [_IMAGE], windows=_overlapping("padded"), expect=lambda x: _over_windows(x, 0, np.mean)),
    Case(resample, "adaptive", [normal(2, 3, 7)], windows=(adaptive(7, 3),), expect=_thirds),
    Case(
        resample,
        "not-finite",
        [values([[[1, np.inf, 2, 4, np.nan, 0]]])],
        windows=(adaptive(6, 3),),
        derivatives=0,
        expect=lambda x: np.array([[[np.inf, 3, np.nan]]]),
    ),
    Case(max_pool, "overlapping", [_IMAGE], windows=_overlapping("one"), exact=True, expect=_maxima),
    Case(max_pool, "3d", [normal(1, 2, 4, 3, 5)], windows=(adaptive(4, 2), adaptive(3, 2), *_TRIPLES), exact=True),
    Case(
        max_pool,
        "ties-and-nan",
        [_EDGES],
        windows=_PAIRS,
        exact=True,
        derivatives=0,
        expect=lambda x: [x[..., [0, 2, 5, 6, 8]], np.array([[[0, 2, 5, 6, 8]]], np.int32)],
    ),
    Case(
        max_pool_grad,
        "shared-winner",
        [normal(1, 1, 3), typed(dtypes.int32, values([[[2, 2, 4]]]))],
        windows=(_TRIPLES[0].transposed,),
        expect=lambda y, where: y @ np.eye(5)[[2, 2, 4]],
    ),
]

MISUSES = [
    Misuse(max_pool, "only-padding", [normal(1, 1, 4)], ShapeError, "padding", windows=(sliding(4, 4, 2, 2, (2, 2)),)),
    Misuse(resample, "integer", [typed(dtypes.int32, _IMAGE)], DTypeError, "pool.*int32", windows=_overlapping("one")),
]
