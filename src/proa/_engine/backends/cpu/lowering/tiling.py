"""Chooses the tiles and blocks of a product. They affect only its speed."""

from __future__ import annotations

import functools
import heapq
from collections.abc import Callable
from typing import NamedTuple

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.codegen import elements
from proa._engine.backends.cpu.codegen.jit import Kernel, table_of
from proa._engine.backends.cpu.codegen.values import Type
from proa._engine.backends.cpu.kernels import tiles
from proa._engine.backends.cpu.kernels.tiles import STRIP
from proa._engine.ir.dtypes import DType
from proa._engine.ir.symbols import ceil_div, largest, minimum, varies


class Tiling(NamedTuple):
    vector: Type
    rows: int
    vectors: int
    is_shallow: bool  # a tile is so small, or over so soon, that prefetching would cost more than it saves
    streams: bool = False  # see the product's kernel
    varies: tuple[bool, bool] = False, False  # the rows, and the columns: a few kernels then serve all edges

    @property
    def columns(self) -> int:
        return self.vectors * self.vector.lanes


def tiling_for(dtype: DType, rows: int, columns: int, depth: int, *, is_kept: bool) -> Tiling:
    """`is_kept` says that the right side may come packed."""
    target, element = host.target(), elements.in_memory(dtype)
    streams = is_kept and largest(rows) <= STRIP and largest(depth * columns) * dtype.itemsize > host.l2_bytes() // 8
    changing = varies(rows) and varies(columns), varies(columns)
    # Sizes that vary get the tiles of large ones, whose edges serve the small.
    rows, columns, depth = (max(largest(size), 256) if varies(size) else size for size in (rows, columns, depth))
    lanes = target.vector_bytes // max(dtype.itemsize, 4)
    if 2 * columns <= lanes and target.vector_bytes > 16:
        lanes //= 2
    needed, is_cached = ceil_div(columns, lanes), rows * columns * dtype.itemsize <= 2 * host.l2_bytes()
    is_shallow = not target.prefetches or columns <= 16 or (depth <= 32 and (columns <= 32 or is_cached))
    widest = target.tile_vectors
    vectors = min(needed, 3 if needed in (5, 6, 9) else 4, widest)
    # A last tile of one row takes as long as a whole one, so narrow tiles stretch to take that row in.
    height = 6 if vectors == widest else 9 if 2 * vectors <= widest and 8 < rows < STRIP and rows % 8 == 1 else 8
    return Tiling(Type(element.element, lanes), height, vectors, is_shallow, streams, changing)


@functools.cache
def tile_tables(target: host.Target, tiling: Tiling) -> Callable[[int, int], int]:
    """From the rows and columns of a product, each counted up to the end of its second tile, to its table's address."""

    @functools.cache
    def address(rows: int, columns: int) -> int:
        return table_of(_edges(tiling, rows, columns)).ctypes.data

    return address


def _edges(tiling: Tiling, rows: int, columns: int) -> tuple[Kernel | int, ...]:
    """The kernels for whole tiles and for those at the right edge, the bottom edge and the corner."""
    heights = [tiling.rows * (rows >= tiling.rows), rows % tiling.rows]
    widths = [tiling.columns * (columns >= tiling.columns), columns % tiling.columns]
    lanes = tiling.vector.lanes

    def kernel(height: int, width: int) -> Kernel:
        rest, is_short = width % lanes, tiling.varies[0] and height < tiling.rows
        # Some CPUs run a 512-bit operation as two halves, so there a half that is not needed is saved.
        edge = rest and (lanes // 2 if lanes == 16 and rest <= 8 else lanes)
        edge = lanes if tiling.varies[1] and width < tiling.columns else edge
        options = edge, tiling.is_shallow, tiling.streams, is_short
        return tiles.tile(tiling.vector, tiling.rows if is_short else height, ceil_div(width, lanes), *options)

    return tuple(height and width and kernel(height, width) for height in heights for width in widths)


def blocking_for(
    count: int, rows: int, columns: int, depth: int, tiling: Tiling, strip: int, threads: int
) -> tuple[int, ...]:
    """The rows of a group, the columns of a block and its depth, for `count` products. They affect only speed.

    Sizes that vary are cut into as many blocks as their largest so far, and into more where those would not fit.
    """
    budget = min(host.l2_bytes() // 2, 768 << 10) // tiling.vector.itemsize  # elements of packed B
    usual = [largest(size) for size in (count, rows, columns, depth)]
    group_rows, column_block, depth_block = _best_blocking(*usual, tiling, strip, threads, budget)
    if varies(rows) and usual[3] > depth_block:
        group_rows = ceil_div(ceil_div(rows, strip), ceil_div(usual[1], group_rows)) * strip
    deepest = depth_block
    if varies(depth):
        fitting = budget // max(column_block, 256 if varies(columns) else 0) // 16 * 16
        deepest = max(min(fitting, _deepest(tiling)), depth_block)
        depth_block = ceil_div(ceil_div(depth, ceil_div(depth, deepest)), 16) * 16
    if varies(columns):
        panels = ceil_div(ceil_div(columns, tiling.columns), ceil_div(usual[2], column_block))
        column_block = minimum(panels, max(1, min(budget // deepest, 1024) // tiling.columns)) * tiling.columns
    return group_rows, column_block, depth_block


def _deepest(tiling: Tiling) -> int:
    return tiles.MAX_DEPTH_BLOCK * 4 // max(tiling.vector.itemsize, 4)


@functools.lru_cache(1024)
def _best_blocking(
    count: int, rows: int, columns: int, depth: int, tiling: Tiling, strip: int, threads: int, budget: int
) -> tuple[int, ...]:
    panels, strips = ceil_div(columns, tiling.columns), ceil_div(rows, strip)
    deepest = _deepest(tiling)
    depth_block = (
        depth if depth <= deepest and depth * min(columns, 128) <= budget else min(max(budget // 256, 128), deepest)
    )
    depth_block = ceil_div(ceil_div(depth, ceil_div(depth, depth_block)), 16) * 16
    widest = max(1, min(budget // depth_block, 1024) // tiling.columns)
    fewest, choices = ceil_div(panels, widest), []
    for width in {ceil_div(panels, blocks) * tiling.columns for blocks in range(fewest, fewest + 2 * threads)}:
        blocks = ceil_div(columns, width)
        # With one depth block, a thread packs B once for all its strips. With more, once for each group.
        for groups in [strips] if depth <= depth_block else range(1, min(strips, 2 * threads) + 1):
            height = ceil_div(strips, groups) * strip
            packs = ceil_div(rows, height) if depth > depth_block else min(strips, ceil_div(threads, count * blocks))
            # In multiply-adds for each k: packing B, meeting A again, and rows of C that two cores fight over.
            overhead = 24 * packs * columns + 8 * rows * blocks + rows * (blocks - 1) * 4096 / depth
            busiest = _busiest(count, _pieces(columns, width), _pieces(rows, height), threads)
            choices.append((busiest + count * overhead / threads, height, width))
    return (*min(choices)[1:], depth_block)


def _pieces(total: int, size: int) -> list[int]:
    return [size] * (total // size) + [total % size] * (total % size > 0)


def _busiest(count: int, widths: list[int], heights: list[int], threads: int) -> float:
    """How many elements of C the thread that finishes last computes."""
    if count * len(widths) * len(heights) >= 16 * threads:
        return count * sum(widths) * sum(heights) / threads + widths[0] * heights[0] / 4
    loads = [0] * threads
    for size in [width * height for width in widths for height in heights] * count:
        heapq.heapreplace(loads, loads[0] + size)
    return max(loads)
