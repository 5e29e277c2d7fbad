"""Looks for values on which Winograd's algorithm could be told from the direct one.

Its rounding errors have the scale of a whole tile, and it leaves no sum exact. So it needs tiles whose pixels are of
one scale, and filters whose results nobody expects to be exact. Each kernel sets the word `verdict` if it finds others.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from proa._engine.backends.cpu.codegen import elements
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import F32, I32, Type, Val
from proa._engine.ir.dtypes import DType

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
def exact_image(dtype: DType) -> Builder:
    """Objects if all `count` elements are exact. It stops at the first that is not."""
    code = Builder()
    place = code.variable(0)
    with code.forever() as loop:
        with code.when(place.value.eq(code.integer("count"))):
            code.pointer("verdict")[0] = 1
        code.leave(loop, place.value.eq(code.integer("count")))
        code.leave(
            loop, _is_inexact(code, elements.load(code, dtype, code.pointer("x") + place.value * dtype.itemsize))
        )
        place.value += 1
    return code


class Tile:
    """Part of the kernel that transforms a tile. Objects if its pixels' largest magnitudes are huge or far apart."""

    def __init__(self, code: Builder, are_inside: Sequence[Val], lanes: int) -> None:
        self.code, self.are_inside = code, are_inside
        self.scales = [code.variable(0, Type("i32", lanes)) for _ in are_inside]

    def see(self, pixel: int, channels: Val) -> None:
        self.scales[pixel].value = self.code.max(self.scales[pixel].value, _magnitude(channels))

    def judge(self) -> None:
        code, scales = self.code, [scale.value for scale in self.scales]
        most = code.call(f"llvm.vector.reduce.smax.{scales[0].type.suffix}", I32, functools.reduce(code.max, scales))
        least = (most - _SPREAD).splat(scales[0].type.lanes)
        are_small = [is_inside & ~code.any(scale >= least) for is_inside, scale in zip(self.are_inside, scales)]
        with code.when(functools.reduce(operator.or_, are_small, most > _HUGE)):
            code.pointer("verdict")[0] = 1
