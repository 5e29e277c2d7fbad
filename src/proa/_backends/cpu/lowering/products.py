"""Describes a product to the tile kernels, and chooses its tiles and blocks."""

from __future__ import annotations

import functools
import heapq
import math
from typing import Any, NamedTuple

import numpy as np

from proa._backends.cpu import host
from proa._backends.cpu.codegen import elements
from proa._backends.cpu.codegen.values import Type
from proa._backends.cpu.commands import Launch, View
from proa._backends.cpu.kernels import tiles
from proa._backends.cpu.kernels.tiles import STRIP
from proa._backends.cpu.lowering import loops
from proa._backends.cpu.lowering.context import Context
from proa._ir.dtypes import DType
from proa._ir.spec import Shape

_WORTH_SHARING = 8000  # vector multiply-adds
# A deep product with a small result is summed in parts. These fix the order of that sum, and must never change.
PART_DEPTH, _MAX_PARTS, _MAX_PARTIALS = 1024, 64, 1 << 19
_MAX_PACKED_AHEAD = 8 << 20  # bytes, which stay in the last-level cache
_ONE_BATCH = np.zeros(3, np.int64)


class Tiling(NamedTuple):
    vector: Type
    rows: int
    vectors: int
    is_shallow: bool  # a tile is so small, or over so soon, that prefetching would cost more than it saves

    @property
    def columns(self) -> int:
        return self.vectors * self.vector.lanes


def _ceil(a: int, b: int) -> int:
    return -(-a // b)


@functools.lru_cache(1024)
def merged(shape: Shape, strides: Shape) -> tuple[tuple[int, int], ...]:
    """(size, stride) of each evenly spaced stretch."""
    runs: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides):
        if size > 1 and runs and runs[-1][1] == size * stride:
            runs[-1] = (runs[-1][0] * size, stride)
        elif size > 1:
            runs.append((size, stride))
    return tuple(runs)


def build_offsets(runs: tuple[tuple[int, int], ...], itemsize: int) -> np.ndarray:
    tables = [np.arange(size, dtype=np.int64) * (stride * itemsize) for size, stride in runs or [(1, 0)]]
    return functools.reduce(np.add.outer, tables).ravel()


_small_offsets = functools.lru_cache(256)(build_offsets)


def offsets(view: View, axes: slice) -> np.ndarray:
    """The byte offset of each element of some axes, in row-major order."""
    build = _small_offsets if math.prod(view.shape[axes]) <= 4096 else build_offsets
    return build(merged(view.shape[axes], view.strides[axes]), view.dtype.itemsize)


def _batch_table(a: View, b: View, c: View, axes: slice) -> np.ndarray:
    return np.array([offsets(view, axes) for view in (a, b, c)]).T.copy()


def _is_consecutive(view: View, axes: slice, lanes: int) -> bool:
    """Whether these axes are consecutive in memory within each group of `lanes`."""
    runs = merged(view.shape[axes], view.strides[axes])
    return bool(runs) and runs[-1][1] == 1 and (len(runs) == 1 or runs[-1][0] % lanes == 0)


def _rows_share_cache_sets(a: View, axes: slice) -> bool:
    """A tile's rows then evict each other from the first-level cache."""
    runs = merged(a.shape[axes], a.strides[axes])
    return bool(runs) and runs[-1][1] * a.dtype.itemsize % 4096 == 0


def _tiling(dtype: DType, rows: int, columns: int, depth: int) -> Tiling:
    target, element = host.target(), elements.in_memory(dtype)
    lanes = target.vector_bytes // max(dtype.itemsize, 4)
    if 2 * columns <= lanes and target.vector_bytes > 16:
        lanes //= 2
    needed, is_cached = _ceil(columns, lanes), rows * columns * dtype.itemsize <= 2 * host.l2_bytes()
    is_shallow = target.registers < 32 or columns <= 16 or (depth <= 32 and (columns <= 32 or is_cached))
    widest = 2 if target.registers < 32 else 4
    vectors = min(needed, 3 if needed in (5, 6, 9) else 4, widest)
    # A last tile of one row takes as long as a whole one, so narrow tiles stretch to take that row in.
    height = 6 if vectors == widest else 9 if 2 * vectors <= widest and 8 < rows < STRIP and rows % 8 == 1 else 8
    return Tiling(Type(element.element, lanes), height, vectors, is_shallow)


@functools.lru_cache(1024)
def _tile_table(
    target: host.Target, tiling: Tiling, last_rows: int, last_columns: int, used: tuple[bool, bool]
) -> np.ndarray:
    """The kernels for whole tiles and for those at the right edge, the bottom edge and the corner."""
    heights = [tiling.rows * used[0], last_rows]
    widths = [tiling.columns * used[1], last_columns]
    lanes = tiling.vector.lanes

    def edge(rest: int) -> int:
        # Some CPUs run a 512-bit operation as two halves, so there a half that is not needed is saved.
        return rest and (lanes // 2 if lanes == 16 and rest <= 8 else lanes)

    return np.array(
        [
            tiles.tile(tiling.vector, height, _ceil(width, lanes), edge(width % lanes), tiling.is_shallow).address
            if height and width
            else 0
            for height in heights
            for width in widths
        ],
        np.int64,
    )


@functools.lru_cache(1024)
def _blocking(
    count: int, rows: int, columns: int, depth: int, tiling: Tiling, strip: int, threads: int, l2: int
) -> tuple[int, ...]:
    """The rows of a group, the columns of a block and its depth, for `count` products. They affect only speed."""
    budget = min(l2 // 2, 768 << 10) // tiling.vector.itemsize  # elements of packed B
    panels, strips = _ceil(columns, tiling.columns), _ceil(rows, strip)
    deepest = tiles.MAX_DEPTH_BLOCK * 4 // max(tiling.vector.itemsize, 4)
    depth_block = (
        depth if depth <= deepest and depth * min(columns, 128) <= budget else min(max(budget // 256, 128), deepest)
    )
    depth_block = _ceil(_ceil(depth, _ceil(depth, depth_block)), 16) * 16
    widest = max(1, min(budget // depth_block, 1024) // tiling.columns)
    fewest, choices = _ceil(panels, widest), []
    for width in {_ceil(panels, blocks) * tiling.columns for blocks in range(fewest, fewest + 2 * threads)}:
        blocks = _ceil(columns, width)
        # With one depth block, a thread packs B once for all its strips. With more, once for each group.
        for groups in [strips] if depth <= depth_block else range(1, min(strips, 2 * threads) + 1):
            height = _ceil(strips, groups) * strip
            packs = _ceil(rows, height) if depth > depth_block else min(strips, _ceil(threads, count * blocks))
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


def _strip(context: Context, a: View, row_axes: slice, count: int, columns: int, threads: int) -> int:
    """The rows that are finished together. Fewer of them let few strips divide more evenly among the threads."""
    rows = math.prod(a.shape[row_axes])
    is_few = threads > 1 and rows > STRIP and count * rows < 32 * STRIP * threads
    # Sums down the columns and folded rows go by whole strips, and a transposed A is copied best in them.
    is_free = not context.sums_columns and columns > loops.NARROW and not _is_consecutive(a, row_axes, 1)
    return STRIP // 4 if is_few and is_free else STRIP


def part_depth(batches: int, rows: int, columns: int, depth: int) -> int:
    """How many terms each partial sum of a product takes."""
    parts = max(1, min(depth // PART_DEPTH, _MAX_PARTS, _MAX_PARTIALS // (batches * rows * columns)))
    return _ceil(_ceil(depth, parts), 16) * 16


def multiply(context: Context, a: View, b: View, c: View, batch: int) -> Launch | None:
    """c[batch..., rows..., n] = sum of a[batch..., rows..., depth...] * b[batch..., depth..., n].

    `batch` counts the leading axes, and c is consecutive along n. The result is the launch that finishes c,
    if a loop can follow it. Where c is float32, a and b may be 16-bit floats.
    """
    a, b, dtype = context.stored(a), context.stored(b), c.dtype
    batch_axes, row_axes = slice(batch), slice(batch, len(c.shape) - 1)
    a_depth, b_depth = slice(len(c.shape) - 1, None), slice(batch, -1)
    batches, rows = math.prod(c.shape[batch_axes]), math.prod(c.shape[row_axes])
    columns, depth = c.shape[-1], math.prod(b.shape[b_depth])
    if not depth:
        context.fill(c, 0)
        return None
    part = part_depth(batches, rows, columns, depth)
    parts, out = _ceil(depth, part), c
    if parts > 1:
        partials = context.empty([parts, *c.shape], dtype)
        out = partials.restrided(c.shape, partials.strides[1:])

    tiling, threads = _tiling(dtype, rows, columns, depth), host.thread_count()
    lanes, itemsize = tiling.vector.lanes, dtype.itemsize
    if a.dtype.is_half and not (_is_consecutive(a, row_axes, lanes) or _is_consecutive(a, a_depth, lanes)):
        a = context.widened(a)
    if batches * rows * _ceil(columns, lanes) * depth < _WORTH_SHARING:
        threads = 1
    strip = _strip(context, a, row_axes, batches * parts, columns, threads)
    blocking = _blocking(batches * parts, rows, columns, min(depth, part), tiling, strip, threads, host.l2_bytes())
    group_rows, column_block, depth_block = blocking
    access = (
        "unit"
        if b.strides[-1] == 1 or columns == 1
        else "transposed"
        if _is_consecutive(b, b_depth, lanes)
        else "strided"
    )
    pack_b = tiles.pack(tiling.vector, b.dtype, tiling.vectors, access).address
    arguments: dict[str, Any] = {
        "a": a, "b": b, "c": out, "c_part": out.size * itemsize, "pack_b": pack_b, "then": 0, "then_at": 0,
        "a_rows": offsets(a, row_axes), "a_depth": offsets(a, a_depth), "c_rows": offsets(out, row_axes),
        "b_depth": offsets(b, b_depth), "b_stride": (b.strides[-1] if columns > 1 else 1) * b.dtype.itemsize,
        "batches": _batch_table(a, b, out, batch_axes) if batches > 1 else _ONE_BATCH,
        "tiles": _tile_table(
            host.target(), tiling, rows % tiling.rows, columns % tiling.columns,
            (rows >= tiling.rows, columns >= tiling.columns),
        ),
        "rows": rows, "columns": columns, "depth": depth, "parts": parts, "part_depth": part, "lanes": lanes,
        "tile_rows": tiling.rows, "tile_columns": tiling.columns, "strip": strip, "strips": _ceil(rows, strip),
        "group_rows": group_rows, "groups": _ceil(rows, group_rows), "depth_block": depth_block,
        "column_block": column_block, "column_blocks": _ceil(columns, column_block),
        "private": 0, **_packing_of_a(a, row_axes, tiling, column_block),
    }  # fmt: skip
    if batches == 1 and arguments["pack_a"] and _is_consecutive(a, row_axes, lanes):
        arguments |= _packed_ahead(context, arguments)
    if batches == 1 and (b.source in context.shared or b.source in context.invariant):
        arguments |= {"b": _packed_once(context, b, tiling, arguments), "pack_b": 0}

    units = batches * parts * arguments["column_blocks"] * arguments["groups"]
    tasks = min(units, 64 * threads) if threads > 1 else 1
    launch = context.launch(
        Launch(tiles.product(itemsize), units, tasks, arguments, 2 * batches * rows * columns * depth)
    )
    if parts == 1:
        return launch
    loops.reduce(context, 0, ("sum", partials, c.restrided([1, *c.shape], [0, *c.strides])))
    return None


def _packing_of_a(a: View, row_axes: slice, tiling: Tiling, column_block: int) -> dict[str, Any]:
    """The kernel that copies a strip of A, if the tiles should not read it in place, and the tables of that copy."""
    vector, depth_axes, must = tiling.vector, slice(row_axes.stop, None), a.dtype.is_half
    runs, lanes, line = merged(a.shape[depth_axes], a.strides[depth_axes]), vector.lanes, tiles.SPACED_A_ROW
    is_scattered = bool(runs) and abs(runs[-1][1]) * vector.itemsize >= 512 and math.prod(a.shape[depth_axes]) >= 32
    is_crowded = column_block >= 8 * tiling.columns and _rows_share_cache_sets(a, row_axes)
    rows: tuple[tuple[int, int], ...]
    if (must or is_scattered) and _is_consecutive(a, row_axes, lanes):
        kernel, rows, step = tiles.pack_strip, ((STRIP // lanes, line * lanes), (lanes, 1)), lanes
    elif (must or is_crowded) and _is_consecutive(a, depth_axes, lanes):
        kernel, rows, step = tiles.pack_rows, ((STRIP, line),), 1
    else:
        return {"pack_a": 0, "packed_rows": 0, "packed_depth": 0}
    return {
        "pack_a": kernel(vector, a.dtype).address,
        "packed_rows": _small_offsets(rows, vector.itemsize),
        "packed_depth": _small_offsets(((tiles.MAX_DEPTH_BLOCK, step),), vector.itemsize),
    }


def _packed_ahead(context: Context, product: dict[str, Any]) -> dict[str, Any]:
    """Pack a transposed A once, not for each column block, if that pays. Gives the arguments that then change."""
    rows, depth, strips, dtype = product["rows"], product["depth"], product["strips"], product["c"].dtype
    blocks, lanes, line = _ceil(depth, tiles.MAX_DEPTH_BLOCK), product["lanes"], tiles.SPACED_A_ROW
    out = context.empty([blocks, strips, STRIP * line], dtype)
    if product["column_blocks"] < 3 or out.source.nbytes > _MAX_PACKED_AHEAD:
        return {}
    arguments = {name: product[name] for name in ("a", "a_rows", "a_depth", "pack_a", "rows", "depth", "strips")}
    arguments |= {"out": out, "strip_bytes": STRIP * line * dtype.itemsize}
    units = blocks * strips
    context.launch(Launch(tiles.pack_strips(), units, loops.tasks_for(units, rows * depth * 4), arguments), "pack")
    return {
        "a": out,
        "a_rows": build_offsets(((_ceil(rows, lanes), line * lanes), (lanes, 1)), dtype.itemsize),
        "a_depth": build_offsets(((blocks, out.strides[0]), (tiles.MAX_DEPTH_BLOCK, lanes)), dtype.itemsize),
        "pack_a": 0,
    }


def _packed_once(context: Context, b: View, tiling: Tiling, product: dict[str, Any]) -> View:
    if context.outer is not None and b.source in context.invariant:
        context.outer.name = context.name
        context = context.outer
    if (b, tiling) not in context.packed:
        panels = _ceil(product["columns"], tiling.columns)
        dtype = product["c"].dtype
        out = context.packed[b, tiling] = context.empty([panels, product["depth"], tiling.columns], dtype)
        arguments = {name: product[name] for name in ("b", "b_depth", "depth", "columns", "b_stride", "tile_columns")}
        arguments |= {"out": out, "pack": product["pack_b"], "panel": out.strides[0] * dtype.itemsize}
        context.launch(Launch(tiles.pack_whole(), panels, loops.tasks_for(panels, out.size * 4), arguments), "pack")
    return context.packed[b, tiling]


def offer_chain(context: Context, launch: Launch | None, batch: Shape, rows: Shape, column: int) -> None:
    """Let the next loop follow `launch`. The arguments say which axes of the op's result had which role."""
    if launch is not None:
        context.chain = loops.Chain(launch, list(batch), list(rows), column, launch.arguments["column_block"])
