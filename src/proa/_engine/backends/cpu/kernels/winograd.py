"""The transforms of Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), with vectors along the channels.

A 4x4 block of outputs is `OUTPUT @ (FILTER @ g @ FILTER.T * INPUT @ d @ INPUT.T) @ OUTPUT.T`: 36 products
in place of 144. The matrices interpolate at `_POINTS` and at infinity.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from proa._engine.backends.cpu.codegen import elements
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import F32, Type, Val
from proa._engine.backends.cpu.kernels import screening
from proa._engine.ir.dtypes import DType

Matrix = tuple[tuple[float, ...], ...]

BLOCK = 4
_POINTS = (0, 0.75, -0.75, 1.5, -1.5)  # These round several times better than the usual 1 and 2.


def transposed(matrix: Sequence[Sequence[float]]) -> Matrix:
    return tuple(zip(*matrix))


def _powers(count: int, scales: Sequence[float]) -> Matrix:
    finite = [tuple(point**power / scale for power in range(count)) for point, scale in zip(_POINTS, scales)]
    return (*finite, (0,) * (count - 1) + (1,))


def _with_roots(roots: Sequence[float]) -> tuple[float, ...]:
    return (*np.poly(roots)[::-1].tolist(), 0)[: len(_POINTS) + 1]


INPUT = (*(_with_roots([q for q in _POINTS if q != p]) for p in _POINTS), _with_roots(_POINTS))
FILTER = _powers(3, [math.prod(p - q for q in _POINTS if q != p) for p in _POINTS])
OUTPUT = transposed(_powers(BLOCK, [1] * len(_POINTS)))


def _weighted(code: Builder, terms: Sequence[tuple[float, Val]]) -> Val:
    (factor, total), *rest = sorted(terms, key=lambda term: term[0] != 1)
    total = total if factor == 1 else total * factor
    for factor, value in rest:
        total = total + value if factor == 1 else code.fma(value, factor, total)
    return total


def _times(code: Builder, matrix: Matrix, column: Sequence[Val]) -> list[Val]:
    """Opposite points give rows that differ only in the sign of every other term, so they share both halves."""
    results: list[Val] = []
    while len(results) < len(matrix):
        row, following = matrix[len(results)], matrix[len(results) + 1 : len(results) + 2]
        terms = [(a, b, x) for a, b, x in zip(row, following[0] if following else row, column) if a or b]
        same, opposite = [(a, x) for a, b, x in terms if a == b], [(a, x) for a, b, x in terms if a == -b]
        if same and opposite and len(same) + len(opposite) == len(terms):
            even, odd = _weighted(code, same), _weighted(code, opposite)
            results += even + odd, even - odd
        else:
            results.append(_weighted(code, [(a, x) for a, x in zip(row, column) if a]))
    return results


@generated
def transform(matrix: Matrix, source: str, target: str, dtype: DType, is_ragged: bool) -> Builder:
    """`matrix @ tile @ matrix.T` for each tile, between an "image" and "planes". A unit is one row of tiles.

    An image is [n, height, width, channels], where a tile begins every `BLOCK` pixels and zeros lie outside.
    Planes are [place in the tile, tile, channels]. The source is of `dtype`, and the target is float32.
    The tiles of a source image are screened on the way.
    """
    code = Builder()
    vector, inputs, outputs = Type("float", code.lanes(F32)), len(matrix[0]), len(matrix)
    channels, across = code.integers("channels across")
    for unit in code.units():
        image, tile_row = code.split(unit, code.integer("down"))
        for tile_column in code.range(across):

            def locate(name: str, kind: str, side: int, itemsize: int) -> list[list[tuple[Val, Val | None]]]:
                """The address of each place in the tile, and for an image whether it is inside."""
                start = code.pointer(name)
                if kind == "planes":
                    start += (unit * across + tile_column) * channels * itemsize  # noqa: B023
                    plane = code.integer(f"{name}.plane")
                    return [[(start + plane * (i * side + j), None) for j in range(side)] for i in range(side)]
                top, left = tile_row * BLOCK - code.integer("top"), tile_column * BLOCK - code.integer("left")  # noqa: B023
                height, width, line, pixel = code.integers("height width line pixel")
                start += image * code.integer("image")  # noqa: B023
                rows = [((top + i) * line, (top + i).below(height)) for i in range(side)]
                columns = [((left + j) * pixel, (left + j).below(width)) for j in range(side)]
                return [[(start + y + x, a & b) for x, b in columns] for y, a in rows]

            # Places outside the image read from, or write to, one vector of scratch: no branch is needed.
            zeros, sink = code.parameters[3] + 64, code.parameters[3] + 128
            code.store(zeros, code.value(0, vector))
            reads, writes = locate("x", source, inputs, dtype.itemsize), locate("y", target, outputs, 4)
            are_inside = [is_inside for row in reads for _, is_inside in row if is_inside is not None]
            tile = screening.Tile(code, are_inside, vector.lanes) if source == "image" else None
            for channel in code.range(0, channels, vector.lanes):
                mask = code.first_lanes(channels - channel, vector.lanes) if is_ragged else None

                def at(place: tuple[Val, Val | None], outside: Val, itemsize: int) -> Val:
                    address, is_inside = place[0] + channel * itemsize, place[1]  # noqa: B023
                    return address if is_inside is None else code.select(is_inside, address, outside)

                half: list[list[Val]] = []
                for row in reads:
                    loaded = [elements.load(code, dtype, at(p, zeros, dtype.itemsize), vector.lanes, mask) for p in row]
                    for pixel, channels_of_it in enumerate(loaded, len(half) * inputs):
                        if tile is not None:
                            tile.see(pixel, channels_of_it)
                    half.append(_times(code, matrix, loaded))
                for column, places in zip(zip(*half), zip(*writes)):
                    for value, place in zip(_times(code, matrix, column), places):
                        code.store(at(place, sink, 4), value, mask)
            if tile is not None:
                tile.judge()
    return code
