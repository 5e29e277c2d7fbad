"""Images of bytes, for data pipelines. They are called directly, on one thread, so a forked worker can use them."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterator

from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import F32, I32, I64, PTR, Type, Val

_BYTE = Type("i8")
_RUN = 16  # pixels
_LUMA = 0.299, 0.587, 0.114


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


def _runs(code: Builder, count: Val) -> Iterator[tuple[Val, int]]:
    """A loop over pixels that is emitted twice: several at a time, and then the rest singly."""
    whole = count & -_RUN
    for at in code.range(0, whole, _RUN):
        yield at, _RUN
    for at in code.range(whole, count):
        yield at, 1


@generated
def _packed(step: int, mirrors: bool) -> Builder:
    code = Builder((PTR, I64, I64, I64, PTR))
    image, pitch, height, width, out = code.parameters
    for y in code.range(height):
        for x, count in _runs(code, width):
            run = code.load(
                Type("i8", count * step), image + (y * pitch + (width - count - x if mirrors else x) * step)
            )
            order = range(count)[::-1] if mirrors else range(count)
            picks = [pixel * step + channel for pixel in order for channel in range(3)]
            code.store(out + (y * width + x) * 3, run.shuffle(run, picks))
    return code


def _floats(code: Builder, pixels: Val, count: int) -> Val:
    return code.load(Type("i8", count * 3), pixels).resize("i32", signed=False).convert("sitofp", "float")


def _grey(levels: Val) -> Val:
    red, green, blue = (levels.shuffle(levels, range(at, levels.type.lanes, 3)) * _LUMA[at] for at in range(3))
    return red + green + blue


@generated
def _grey_sum() -> Builder:
    code = Builder((PTR, I64, PTR))
    image, size, out = code.parameters
    totals = {count: code.variable(0.0, Type("double", count)) for count in (_RUN, 1)}
    for at, count in _runs(code, size):
        totals[count].value = totals[count].value + _grey(_floats(code, image + at * 3, count)).resize("double")
    code.store(out, sum((totals[_RUN].value.lane(lane) for lane in range(_RUN)), totals[1].value.lane(0)))
    return code


@generated
def _blended(with_grey: bool) -> Builder:
    code = Builder((PTR, I64, PTR, PTR))
    image, size, numbers, out = code.parameters
    factor, rest = code.load(F32, numbers), code.load(F32, numbers + 4)
    for at, count in _runs(code, size):
        levels, added = _floats(code, image + at * 3, count), rest.splat(count * 3)
        if with_grey:
            grey = _grey(levels) * rest.splat(count)
            added = grey.shuffle(grey, [lane // 3 for lane in range(count * 3)])
        mixed = levels * factor.splat(count * 3) + added + 0.5
        mixed = code.select(mixed > 0.0, mixed, 0.0)
        mixed = code.select(mixed < 255.0, mixed, 255.0)
        code.store(out + at * 3, mixed.convert("fptosi", "i32").resize("i8"))
    return code


@generated
def _planes() -> Builder:
    code = Builder((PTR, I64, I64, PTR, PTR))
    images, count, size, tables, out = code.parameters
    for image in code.range(count):
        for channel in range(3):
            source, plane = images + (image * size * 3 + channel), out + (image * 3 + channel) * size * 4
            for first, run in _runs(code, size):
                for at in (first + lane for lane in range(run)):
                    level = code.load(_BYTE, source + at * 3).resize("i64", signed=False)
                    code.store(plane + at * 4, code.load(I32, tables + (level * 4 + channel * 1024)))
    return code


@functools.cache
def packed(step: int, mirrors: bool) -> Callable[..., None]:
    """Copies the first three of each pixel's `step` bytes, perhaps from right to left."""
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(_packed(step, mirrors).address)


@functools.cache
def grey_sum() -> Callable[..., None]:
    """Sums the grey levels of RGB pixels into a float64."""
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(_grey_sum().address)


@functools.cache
def blended(with_grey: bool) -> Callable[..., None]:
    """For two float32 a and b, rounds a * level + b, or a * level + b * the pixel's grey level."""
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(_blended(with_grey).address)


@functools.cache
def planes() -> Callable[..., None]:
    """Turns images [H, W, 3] into [3, H, W], through a table of 256 words for each channel."""
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(_planes().address)
