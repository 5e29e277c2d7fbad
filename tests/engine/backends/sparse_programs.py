"""Seeded random programs that follow tables of indices."""

import numpy as np
from support import tensor

from proa._engine.core.primitives import blending
from proa._engine.core.primitives.edges import propagate
from proa._engine.core.primitives.quantized import quantized_product
from proa._engine.ir.dtypes import float32, float64, int64


def blends(s):
    size, count, taps = s.size(1, 7, 100), s.size(1, 65, 130, 3001), s.pick(1, 4, 4, 8, 9)
    width, dtype = s.pick(1, 3, 4, 5, 17, 33, 70), s.pick(float32, float32, float64)
    ids = s.rng.integers(-2, size + 2, (count, taps))
    ids = np.where(s.rng.random(ids.shape) < 0.05, s.pick(2**62, -(2**63), 2**32, -(2**32)), ids)
    index, weight = tensor(ids, s.order(2)), s.operand(ids.shape, dtype)
    x, y = s.operand((size, width), dtype), s.operand((count, width), dtype)
    return [
        s.apply(blending.blend, x, index, weight),
        s.apply(blending.blend_rows_grad, y, index, weight, size=size),
        s.apply(blending.blend_weight_grad, x, index, y),
    ]


def messages(s):
    rows, size, count = s.size(1, 7, 100), s.size(1, 9, 300), s.size(1, 65, 3001)
    row, dtype = (s.pick(1, 1, 3), s.pick(1, 5, 16, 33)), s.pick(float32, float32, float64, int64)
    source, target = (tensor(s.rng.integers(-2, end + 2, count)) for end in (rows, size))
    start, x, weight = (s.operand(shape, dtype) for shape in ((size, *row), (rows, *row), (count, row[0])))
    return [s.apply(propagate, start, x, source, target, weight, how=s.pick("add", "add", "maximum", "minimum"))]


def quantized_products(s):
    (own, nbytes), groups, parts, blocks = s.pick((2, 64), (4, 32)), s.pick(1, 5, 200), s.pick(1, 3), s.pick(1, 2)
    codes = tensor(s.rng.integers(-128, 128, (groups, parts * blocks, own, nbytes), np.int8))
    x, scale = s.operand((s.pick(1, 1, 5), parts * blocks * 64), float32), s.operand((parts, groups * own), float32)
    return [s.apply(quantized_product, x, codes, scale)]
