"""Messages against a dense table of all of them, and quantised products against weights that are written out."""

import numpy as np
from engine.core.primitives.table import WIDE_FLOATS, Case, normal

from proa._engine.core.primitives.edges import propagate
from proa._engine.core.primitives.quantized import quantized_product
from proa._engine.ir import dtypes

_SOURCE, _TARGET = np.array([0, 2, 2, -1, 1, 0]), np.array([1, 1, 0, 0, 7, 0])
_PICKS = (_SOURCE[:, None] == np.arange(3)).astype(float)
_ARRIVES = (np.arange(4)[:, None] == _TARGET) & (_SOURCE >= 0)


def _combined(reduce, neutral):
    def expect(start, x, source, target, weight):
        sent = np.einsum("es,shw,eh->ehw", _PICKS, x, weight)
        return reduce(np.concatenate([start[:, None], np.where(_ARRIVES[..., None, None], sent, neutral)], 1), 1)

    return expect


def _whole(*shape):
    """Small integers, whose sums are exact."""
    return lambda rng, dtype: rng.integers(-9, 9, shape).astype(dtype.numpy)


def _quantized(bits):
    own, numbers = 16 // bits, np.random.default_rng(0).integers(0, 2**bits, (16 // bits, 2, 64))
    stored = numbers if bits == 8 else (numbers.reshape(own, 2, 2, 2, 16) * np.array([1, 16])[:, None]).sum(3)
    codes = stored.reshape(1, own, 2, -1).swapaxes(1, 2).astype(np.uint8).view(np.int8)
    return Case(
        quantized_product,
        f"{bits}-bits",
        [_whole(3, 128), lambda rng, dtype: codes, _whole(2, own)],
        dtypes=(dtypes.float32,),
        derivatives=0,
        expect=lambda x, _, scale: np.einsum(
            "rbk,cbk,bc->rc", x.reshape(3, 2, 64), numbers - 2 ** (bits - 1), scale
        ).astype("f"),
    )


CASES = [_quantized(8), _quantized(4)] + [
    Case(
        propagate,
        how,
        [normal(4, 2, 5), normal(3, 2, 5), lambda rng, dtype: _SOURCE, lambda rng, dtype: _TARGET, normal(6, 2)],
        dtypes=WIDE_FLOATS,
        expect=_combined(reduce, neutral),
        how=how,
    )
    for how, reduce, neutral in (("add", np.sum, 0), ("maximum", np.max, -np.inf), ("minimum", np.min, np.inf))
]
