"""Images of bytes, for data pipelines. It is called directly, on one thread, so a forked worker can use it."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable

from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import I32, I64, PTR, Type, Val

_BYTE = Type("i8")


@generated
def _bilinear(depth: int) -> Builder:
    """In 11-bit fixed point. A tap is four int32: two places and their weights. `wide` holds two rows of int32.

    The first `inner` outputs of a row have three channels, and are neither its last nor read its last pixel.
    """
    code = Builder((PTR, I64, I64, PTR, I64, PTR, I64, I64, PTR, PTR))
    image, pitch, groups, down, height, across, width, inner, wide, out = code.parameters
    count, lanes, held = width * groups * depth, code.lanes(I32), code.stack(16)
    held[0], held[1] = code.value(-1, I64), code.value(-1, I64)

    def taps(row: Val, x: Val) -> tuple[list[Val], Val, Val]:
        *columns, left, right = (code.load(I32, across + (x * 16 + 4 * field)) for field in range(4))
        return [image + (row * pitch + column.resize("i64") * groups * depth) for column in columns], left, right

    for y in code.range(height):
        *rows, upper, lower = (code.load(I32, down + (y * 16 + 4 * field)) for field in range(4))
        places = [row.resize("i64") for row in rows]
        halves = [wide + (row & 1) * count * 4 for row in places]  # The two are equal or adjacent.
        for row, half in zip(places, halves):
            with code.when(code.load(I64, held + (row & 1) * 8).ne(row)):
                code.store(held + (row & 1) * 8, row)
                for x in code.range(inner):  # a whole pixel, and a byte of the next
                    ends, left, right = taps(row, x)
                    a, b = (code.load(Type("i8", 4), end).resize("i32", signed=False) for end in ends)
                    code.store(half + x * 12, (a * left.splat(4) + b * right.splat(4)) >> 4)
                for x in code.range(inner, width):
                    ends, left, right = taps(row, x)
                    for group in code.range(groups):
                        for at in (group * depth + channel for channel in range(depth)):
                            a, b = (code.load(_BYTE, end + at).resize("i32", signed=False) for end in ends)
                            code.store(half + (x * groups * depth + at) * 4, (a * left + b * right) >> 4)
        for at, mask in code.vectors(count, lanes):
            a, b = (code.load(Type("i32", lanes), half + at * 4, mask) for half in halves)
            total = (((a * upper.splat(lanes)) >> 16) + ((b * lower.splat(lanes)) >> 16) + 2) >> 2
            code.store(out + (y * count + at), total.resize("i8"), mask)
    return code


@functools.cache
def bilinear(depth: int) -> Callable[..., None]:
    """For pixels of `groups` times `depth` channels."""
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(_bilinear(depth).address)
