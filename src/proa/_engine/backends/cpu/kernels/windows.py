"""Kernels that combine a window of pixels, with vectors along the channels: pooling and depthwise convolution.

Each output line and each output column has a list of entries (input offset, extra word), and a window is
the product of the two lists. Padding, strides and direction are all in those tables.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from proa._engine.backends.cpu.codegen import elements
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import Type, Val
from proa._engine.ir.dtypes import DType


def entries(code: Builder, table: Val, index: Val) -> Iterator[tuple[Val, Val]]:
    """A table begins with the word at which each list starts; the lists hold pairs."""
    for word in code.range(table[index], table[index + 1], 2):
        yield table[word], table[word + 1]


def _masks(code: Builder, channel: Val, vector: Type, vectors: int, is_ragged: bool) -> list[Val | None]:
    left = code.integer("channels") - channel
    return [code.first_lanes(left - v * vector.lanes, vector.lanes) if is_ragged else None for v in range(vectors)]


@generated
def window(mode: str, dtype: DType, vectors: int, is_ragged: bool) -> Builder:
    """A unit is one output line of one image. By `mode`, the two extra words are:

    "sum": nothing. "weigh": float64 factors. "filter": offsets into the weights `other`.
    "max": the input position, which goes to `other`. "route": offsets into such positions.
    """
    code = Builder()
    x, out, lines, columns = code.pointers("x out lines columns")
    line_count, width, channels = code.integers("line_count width channels")
    lanes = code.lanes(elements.in_register(dtype))
    vector, positions, size = elements.in_register(dtype, lanes), Type("i32", lanes), dtype.itemsize
    for unit in code.units():
        image, line = code.split(unit, line_count)
        source = x + image * code.integer("x_image")
        for column in code.range(width):
            pixel = (unit * width + column) * channels
            for channel in code.range(0, channels, lanes * vectors):
                masks = _masks(code, channel, vector, vectors, is_ragged)
                totals = [code.variable(-math.inf if mode == "max" else 0, vector) for _ in masks]
                if mode == "max":
                    first = (lines[lines[line] + 1] + columns[columns[column] + 1]).resize("i32").splat(lanes)
                    places = [code.variable(first) for _ in masks]
                for line_offset, line_extra in entries(code, lines, line):
                    for offset, extra in entries(code, columns, column):
                        for v, (total, mask) in enumerate(zip(totals, masks)):
                            at = channel + v * lanes
                            value = elements.load(code, dtype, source + line_offset + offset + at * size, lanes, mask)
                            if mode == "sum":
                                total.value += value
                            elif mode == "weigh":
                                factor = line_extra.convert("bitcast", "double") * extra.convert("bitcast", "double")
                                total.value = code.fma(value, factor.resize(vector.element), total.value)
                            elif mode == "filter":
                                weights = code.pointer("other") + line_extra + extra + at * size
                                total.value = code.fma(value, code.load(vector, weights, mask), total.value)
                            elif mode == "max":
                                wins = ~(value <= total.value) & total.value.eq(total.value)  # NaN wins, and stays
                                total.value = code.select(wins, value, total.value)
                                places[v].value = code.select(wins, (line_extra + extra).resize("i32"), places[v].value)
                            else:
                                chosen = (
                                    code.pointer("other") + image * code.integer("other_image") + line_extra + extra
                                )
                                is_here = code.load(positions, chosen + at * 4, mask).eq(
                                    (line * width + column).resize("i32")
                                )
                                total.value += code.select(is_here, value, 0)
                for v, (total, mask) in enumerate(zip(totals, masks)):
                    at = pixel + channel + v * lanes
                    elements.store(code, dtype, out + at * size, total.value, mask)
                    if mode == "max":
                        code.store(code.pointer("other") + at * 4, places[v].value, mask)
    return code


@generated
def unpool(dtype: DType, vectors: int, is_ragged: bool) -> Builder:
    """The gradient of a maximum over windows that tile the image, so that each pixel of `y` is read only once.

    A unit is one line of `y`. The entries are those of the pooling: an offset in `out`, and its position.
    """
    code = Builder()
    y, where, lines, columns = code.pointers("y where lines columns")
    line_count, width, channels = code.integers("line_count width channels")
    lanes = code.lanes(elements.in_register(dtype))
    vector, positions, size = elements.in_register(dtype, lanes), Type("i32", lanes), dtype.itemsize
    for unit in code.units():
        image, line = code.split(unit, line_count)
        out = code.pointer("out") + image * code.integer("out_image")
        for column in code.range(width):
            for channel in code.range(0, channels, lanes * vectors):
                masks = _masks(code, channel, vector, vectors, is_ragged)
                starts = [(unit * width + column) * channels + channel + v * lanes for v in range(vectors)]
                # Adding zero turns -0.0 into 0.0, as the sum over overlapping windows does.
                grads = [elements.load(code, dtype, y + at * size, lanes, m) + 0 for at, m in zip(starts, masks)]
                chosen = [code.load(positions, where + at * 4, mask) for at, mask in zip(starts, masks)]
                for line_offset, line_position in entries(code, lines, line):
                    for offset, position in entries(code, columns, column):
                        here, place = (line_position + position).resize("i32"), out + line_offset + offset
                        for v, mask in enumerate(masks):
                            share = code.select(chosen[v].eq(here), grads[v], 0)
                            elements.store(code, dtype, place + (channel + v * lanes) * size, share, mask)
    return code


@generated
def filter_grad(dtype: DType, vectors: int, is_ragged: bool) -> Builder:
    """Partial gradients [unit, taps, channels] of depthwise weights. A unit is `chunk` lines of the batch.

    `lines` lists (offset in x, first tap's offset); `columns` lists, for each tap, (offset in x, offset in y).
    """
    code = Builder()
    x, y, lines, columns = code.pointers("x y lines columns")
    line_count, channels, chunk, taps = code.integers("line_count channels chunk taps")
    lanes = code.lanes(elements.in_register(dtype))
    vector, size = elements.in_register(dtype, lanes), dtype.itemsize
    for unit in code.units():
        out = code.pointer("out") + unit * taps * channels * size
        for index, mask in code.vectors(taps * channels, lanes):
            code.store(out + index * size, code.value(0, vector), mask)
        for row in code.range(unit * chunk, code.min((unit + 1) * chunk, code.integer("rows"))):
            image, line = code.split(row, line_count)
            for channel in code.range(0, channels, lanes * vectors):
                masks = _masks(code, channel, vector, vectors, is_ragged)
                grads = y + row * code.integer("y_line") + channel * size
                for line_offset, first_tap in entries(code, lines, line):
                    source = x + image * code.integer("x_image") + line_offset + channel * size
                    for tap in code.range(code.integer("line_taps")):
                        totals = [code.variable(0, vector) for _ in masks]
                        for x_offset, y_offset in entries(code, columns, tap):
                            for v, (total, mask) in enumerate(zip(totals, masks)):
                                value = code.load(vector, source + x_offset + v * lanes * size, mask)
                                grad = code.load(vector, grads + y_offset + v * lanes * size, mask)
                                total.value = code.fma(value, grad, total.value)
                        for v, (total, mask) in enumerate(zip(totals, masks)):
                            place = out + first_tap + (tap * channels + channel + v * lanes) * size
                            code.store(place, code.load(vector, place, mask) + total.value, mask)
    return code
