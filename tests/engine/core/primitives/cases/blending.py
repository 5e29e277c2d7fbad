"""Weighted sums of rows, against products with the dense matrix; and maxima of regions."""

import numpy as np
from engine.core.primitives.table import WIDE_FLOATS, Case, normal, values

from proa._engine.core.primitives.blending import blend, blend_rows_grad, blend_weight_grad
from proa._engine.core.primitives.regions import region_argmax

_INDEX = np.array([[0, 4, 4], [-1, 2, 5], [3, 1, 0], [-7, 9, 2**40]])
_PICKS = (_INDEX[..., None] == np.arange(5)).astype(float)
_ROWS, _OUTPUTS, _WEIGHT = normal(5, 7), normal(4, 7), normal(4, 3)


def _index(rng, dtype):
    return _INDEX


CASES = [
    Case(
        blend,
        "rows",
        [_ROWS, _index, _WEIGHT],
        dtypes=WIDE_FLOATS,
        expect=lambda x, _, weight: np.einsum("ots,ot,sc->oc", _PICKS, weight, x),
    ),
    Case(
        blend_rows_grad,
        "rows",
        [_OUTPUTS, _index, _WEIGHT],
        dtypes=WIDE_FLOATS,
        expect=lambda y, _, weight: np.einsum("ots,ot,oc->sc", _PICKS, weight, y),
        size=5,
    ),
    Case(
        blend_weight_grad,
        "rows",
        [_ROWS, _index, _OUTPUTS],
        dtypes=WIDE_FLOATS,
        expect=lambda x, _, y: np.einsum("ots,sc,oc->ot", _PICKS, x, y),
    ),
    Case(
        region_argmax,
        "ties-and-empty",
        [
            values([[[1], [5], [2]], [[5], [0], [7]]]),
            lambda rng, dtype: np.array([[0, 2, 0, 2], [0, 9, 1, 3], [1, 1, 0, 3]]),
        ],
        dtypes=WIDE_FLOATS,
        derivatives=0,
        expect=lambda x, bounds: np.array([[1], [5], [-1]]),
    ),
]
