"""Looks for values on which Winograd's algorithm could be told from the direct one.

Its rounding errors have the scale of a whole tile, and it leaves no sum exact. So it needs tiles whose pixels are of
one scale, and filters whose results nobody expects to be exact. Each kernel sets the word `verdict` if it finds others.
"""

from __future__ import annotations

import functools
import operator

from proa._backends.cpu.codegen import elements
from proa._backends.cpu.codegen.builder import Builder
from proa._backends.cpu.codegen.jit import generated
from proa._backends.cpu.codegen.values import F32, I32, Type, Val
from proa._backends.cpu.kernels.winograd import BLOCK
from proa._ir.dtypes import DType

# Magnitudes are compared as the bits of float32, where a NaN is the largest and a difference is a ratio.
_HUGE = (127 + 50) << 23  # 2**50: the product of two larger numbers may overflow in a transform
_SPREAD = 6 << 23  # a factor of 64
_LAST_DIGITS = (1 << 19) - 1


def _magnitude(x: Val) -> Val:
    return x.convert("bitcast", "i32") & 0x7FFFFFFF


def _is_inexact(code: Builder, x: Val) -> Val:
    """False for whole numbers, and for fractions such as 3/16."""
    return (x.convert("bitcast", "i32") & _LAST_DIGITS).ne(0) & code.intrinsic("floor", x).ne(x)


@generated
def filters(dtype: DType) -> Builder:
    """Objects to a 3x3 filter that is uniform, exact, or has a zero or a huge tap. A unit is `width` filters."""
    code = Builder()
    lanes, (width, plane) = code.lanes(F32), code.integers("width plane")
    for unit in code.units():
        for column, mask in code.vectors(width, lanes):
            first = code.pointer("w") + (unit * width + column) * dtype.itemsize
            taps = [elements.load(code, dtype, first + plane * tap, lanes, mask) for tap in range(9)]
            varies = functools.reduce(operator.or_, [tap.ne(taps[0]) for tap in taps[1:]])
            is_inexact = functools.reduce(operator.or_, [_is_inexact(code, tap) for tap in taps])
            is_ordinary = functools.reduce(operator.and_, [(_magnitude(tap) - 1).below(_HUGE) for tap in taps])
            is_odd = ~(varies & is_inexact & is_ordinary)
            with code.when(code.any(is_odd if mask is None else is_odd & mask)):
                code.pointer("verdict")[0] = 1
    return code


@generated
def pixel_scales(dtype: DType) -> Builder:
    """Each pixel's largest magnitude, whose last bit says whether a channel is inexact. A unit is one line."""
    code = Builder()
    vector, (height, width) = Type("i32", code.lanes(F32)), code.integers("height width")
    for unit in code.units():
        image, row = code.split(unit, height)
        line = code.pointer("x") + image * code.integer("image") + row * code.integer("line")
        for column in code.range(width):
            pixel = line + column * code.integer("pixel")
            largest, is_inexact = code.variable(0, vector), code.variable(0, vector)
            for channel, mask in code.vectors(code.integer("channels"), vector.lanes):
                x = elements.load(code, dtype, pixel + channel * dtype.itemsize, vector.lanes, mask)
                largest.value = code.max(largest.value, _magnitude(x))
                is_inexact.value = code.select(_is_inexact(code, x), code.value(1, vector), is_inexact.value)
            scale = code.call(f"llvm.vector.reduce.smax.{vector.suffix}", I32, largest.value) & -2
            mark = code.any(is_inexact.value.ne(0)).resize("i32", signed=False)
            code.store(code.pointer("scales") + (unit * width + column) * 4, scale | mark)
    return code


@generated
def tiles() -> Builder:
    """Objects to a tile whose `scales` are huge or far apart, and to an image that is all exact but not all zeros."""
    code = Builder()
    height, width, side, top, left = code.integers("height width side top left")
    for image in code.units():
        scales, seen = code.pointer("scales") + image * height * width * 4, code.variable(0, I32)
        for y in code.range(-top, code.integer("down") * BLOCK - top, BLOCK):
            for x in code.range(-left, code.integer("across") * BLOCK - left, BLOCK):
                least, most = code.variable(_HUGE, I32), code.variable(0, I32)
                for row in code.range(code.max(y, 0), code.min(y + side, height)):
                    for column in code.range(code.max(x, 0), code.min(x + side, width)):
                        scale = code.load(I32, scales + (row * width + column) * 4)
                        least.value, most.value = code.min(least.value, scale), code.max(most.value, scale)
                        seen.value |= scale
                with code.when((most.value > _HUGE) | (most.value - least.value > _SPREAD)):
                    code.pointer("verdict")[0] = 1
        with code.when(seen.value.ne(0) & (seen.value & 1).eq(0)):
            code.pointer("verdict")[0] = 1
    return code
