"""Describes a product to the tile kernels."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.codegen import elements
from proa._engine.backends.cpu.codegen.jit import Kernel
from proa._engine.backends.cpu.codegen.values import Type
from proa._engine.backends.cpu.commands import Launch, View
from proa._engine.backends.cpu.kernels import tiles
from proa._engine.backends.cpu.kernels.rows import row_product
from proa._engine.backends.cpu.kernels.tiles import STRIP
from proa._engine.backends.cpu.lowering import loops
from proa._engine.backends.cpu.lowering.context import Context
from proa._engine.backends.cpu.lowering.packing import packed_ahead, packed_once, packing_of_a, packing_of_b
from proa._engine.backends.cpu.lowering.tables import is_consecutive
from proa._engine.backends.cpu.lowering.tiling import blocking_for, tile_tables, tiling_for
from proa._engine.ir.dtypes import DType
from proa._engine.ir.spec import Shape
from proa._engine.ir.symbols import (
    alike,
    assume,
    ceil_div,
    is_none,
    is_several,
    largest,
    late,
    less,
    maximum,
    minimum,
    select,
    varies,
)

_WORTH_SHARING = 8000  # vector multiply-adds
# A deep product with a small result is summed in parts. These fix the order of that sum on every machine.
PART_DEPTH, _MAX_PARTS, _MAX_PARTIALS = 1024, 64, 1 << 19
_SMALL_MATRIX = 4096  # elements, below which a launch costs more than packing
_MANY_ROWS = 2048  # beside which packing the other side costs nothing to speak of
_ROW_BLOCK = 4096  # columns, whose sums stay in the first-level cache
_ONE_BATCH = np.zeros(3, np.int64)


class _Sizes(NamedTuple):
    batch: int  # how many leading axes the `batches` take
    batches: int
    rows: int
    columns: int
    depth: int
    part: int  # the depth of each of the `parts`
    parts: int


def _strip(context: Context, a: View, row_axes: slice, count: int, columns: int, threads: int) -> int:
    """The rows that are finished together. Fewer of them let few strips divide more evenly among the threads."""
    rows, columns = largest(math.prod(a.shape[row_axes])), largest(columns)
    is_few = threads > 1 and rows > STRIP and largest(count) * rows < 32 * STRIP * threads
    # Sums down the columns and folded rows go by whole strips, and a transposed A is copied best in them.
    is_free = not context.sums_columns and columns > loops.NARROW and not is_consecutive(a, row_axes, 1)
    return STRIP // 4 if is_few and is_free else STRIP


def depth_parts(batches: int, rows: int, columns: int, depth: int) -> tuple[int, int]:
    """How many terms each partial sum of a product takes, and how many such sums there are."""
    parts = minimum(minimum(depth // PART_DEPTH, _MAX_PARTS), _MAX_PARTIALS // (batches * rows * columns))
    # One part is added up to the same bits, so only a product that is far from needing more is guarded.
    is_far = 3 * largest(depth) < 4 * PART_DEPTH or largest(_MAX_PARTIALS // (batches * rows * columns)) < 2
    if is_far and assume(less(parts, 2)):
        return ceil_div(depth, 16) * 16, 1
    part = ceil_div(ceil_div(depth, maximum(parts, 1)), 16) * 16
    return part, 1 if not varies(depth) and depth < 2 * PART_DEPTH else ceil_div(depth, part)


def multiply(context: Context, a: View, b: View, c: View, batch: int) -> Launch | None:
    """c[batch..., rows..., n] = sum of a[batch..., rows..., depth...] * b[batch..., depth..., n].

    `batch` counts the leading axes, and c is consecutive along n. The result is the launch that finishes c,
    if a loop can follow it. Where c is float32, a and b may be 16-bit floats.
    """
    a, b = context.stored(a), context.stored(b)
    batches, rows = math.prod(c.shape[:batch]), math.prod(c.shape[batch:-1])
    columns, depth = c.shape[-1], math.prod(b.shape[batch:-1])
    if is_none(depth):
        context.fill(c, 0)
        return None
    sizes, out = _Sizes(batch, batches, rows, columns, depth, *depth_parts(batches, rows, columns, depth)), c
    if is_several(sizes.parts):
        partials = context.empty([sizes.parts, *c.shape], c.dtype)
        out = partials.restrided(c.shape, partials.strides[1:])
    launch = None
    if _suits_row_kernel(context, b, c.dtype, sizes):
        _multiply_row(context, a, b, out, sizes)
    else:
        launch = _multiply_tiles(context, a, b, out, sizes)
    if not is_several(sizes.parts):
        return launch
    loops.add_up(context, partials, c)
    return None


def _operands(context: Context, a: View, b: View, out: View, sizes: _Sizes) -> dict[str, Any]:
    """The arguments that both kernels take."""
    return {
        "a": a, "b": b, "c": out, "c_part": out.size * out.dtype.itemsize,
        "a_depth": context.tables.of(slice(len(out.shape) - 1, None), a),
        "b_depth": context.tables.of(slice(sizes.batch, -1), b),
        "b_stride": (b.strides[-1] if is_several(sizes.columns) else 1) * b.dtype.itemsize,
        "batches": context.tables.of(slice(sizes.batch), a, b, out) if is_several(sizes.batches) else _ONE_BATCH,
        "columns": sizes.columns, "depth": sizes.depth, "parts": sizes.parts, "part_depth": sizes.part,
    }  # fmt: skip


def _launch(
    context: Context, kernel: Kernel, blocks: int, work: int, arguments: dict[str, Any], sizes: _Sizes
) -> Launch:
    """With `blocks` units for each batch entry and depth part."""
    units, flops = sizes.batches * sizes.parts * blocks, 2 * sizes.batches * sizes.rows * sizes.columns * sizes.depth
    tasks = loops.tasks_worth(units, work // (_WORTH_SHARING // 2), 64)
    return context.launch(Launch(kernel, units, tasks, arguments, flops))


def _up_to_two_tiles(size: int, tile: int) -> int:
    return minimum(size, size % tile + tile)


def _may_come_packed(context: Context, b: View, sizes: _Sizes) -> bool:
    """Whether `b` is an input that outlives the plan, as weights do where nothing updates them, and is worth a copy."""
    if b.storage.input is None or b.storage.input in context.spare or context.outer is not None:
        return False
    if is_several(sizes.batches) or b.shifts or varies(*b.shape, *b.strides, b.offset):
        return False
    return sizes.depth * sizes.columns > _SMALL_MATRIX and (varies(sizes.rows) or sizes.rows < _MANY_ROWS)


def _multiply_tiles(context: Context, a: View, b: View, out: View, sizes: _Sizes) -> Launch:
    (batch, batches, rows, columns, depth, part, parts), dtype = sizes, out.dtype
    row_axes, a_depth, b_depth = slice(batch, len(out.shape) - 1), slice(len(out.shape) - 1, None), slice(batch, -1)
    is_kept = _may_come_packed(context, b, sizes)
    tiling, threads = tiling_for(dtype, rows, columns, depth, is_kept=is_kept), host.thread_count()
    lanes, itemsize, tile = tiling.vector.lanes, dtype.itemsize, (tiling.rows, tiling.columns)
    if a.dtype.is_half and not (is_consecutive(a, row_axes, lanes) or is_consecutive(a, a_depth, lanes)):
        a = context.widened(a)
    work = batches * rows * ceil_div(columns, lanes) * depth
    if not varies(work) and work < _WORTH_SHARING:
        threads = 1
    strip = _strip(context, a, row_axes, batches * parts, columns, threads)
    blocking = blocking_for(batches * parts, rows, columns, minimum(depth, part), tiling, strip, threads)
    group_rows, column_block, depth_block = blocking
    access = (
        "unit"
        if not is_several(columns) or alike(b.strides[-1], 1)
        else "transposed"
        if is_consecutive(b, b_depth, lanes)
        else "strided"
    )
    pack_b = tiles.pack(tiling.vector, b.dtype, tiling.vectors, access)
    arguments: dict[str, Any] = _operands(context, a, b, out, sizes) | {
        "pack_b": pack_b, "then": 0, "then_at": 0,
        "a_rows": context.tables.of(row_axes, a), "c_rows": context.tables.of(row_axes, out),
        "tiles": late(tile_tables(host.target(), tiling), *map(_up_to_two_tiles, (rows, columns), tile)),
        "rows": rows, "lanes": lanes,
        "tile_rows": tiling.rows, "tile_columns": tiling.columns, "strip": strip, "strips": ceil_div(rows, strip),
        "group_rows": group_rows, "groups": ceil_div(rows, group_rows), "depth_block": depth_block,
        "column_block": column_block, "column_blocks": ceil_div(columns, column_block),
        "private": 0, **packing_of_a(a, row_axes, tiling, column_block),
    }  # fmt: skip
    if not is_several(batches) and arguments["pack_a"] and is_consecutive(a, row_axes, lanes):
        arguments |= packed_ahead(context, arguments)
    if not is_several(batches) and (b.source in context.shared or b.source in context.invariant):
        arguments |= {"b": packed_once(context, b, tiling, arguments), "pack_b": 0}
    blocks = arguments["column_blocks"] * arguments["groups"]
    launch = _launch(context, tiles.product(itemsize, tiling.streams), blocks, work, arguments, sizes)
    if is_kept and arguments["pack_b"]:
        launch.packing = packing_of_b(context, tiling, arguments)
    return launch


def _suits_row_kernel(context: Context, b: View, dtype: DType, sizes: _Sizes) -> bool:
    """For one row of floats, unless the product is tiny, a loop keeps `b` packed, or `b` is strided both ways."""
    if is_several(sizes.rows) or not dtype.is_float or dtype.is_half or b.source in context.invariant:
        return False
    size = sizes.columns * sizes.depth
    if (not varies(sizes.columns) and sizes.columns < 16) or (not varies(size) and size < _SMALL_MATRIX):
        return False
    return b.strides[-1] == 1 or is_consecutive(b, slice(sizes.batch, -1), host.target().vector_bytes // dtype.itemsize)


def _multiply_row(context: Context, a: View, b: View, out: View, sizes: _Sizes) -> None:
    columns, count, lanes = sizes.columns, sizes.batches * sizes.parts, host.target().vector_bytes // out.dtype.itemsize
    work = sizes.batches * columns * sizes.depth // lanes
    threads = select(less(work, _WORTH_SHARING), 1, host.thread_count())
    wanted = maximum(ceil_div(columns, _ROW_BLOCK), ceil_div(threads, count))
    column_block = ceil_div(columns, 16 * select(less(1, wanted), wanted + -wanted % threads, 1)) * 16
    blocks = ceil_div(columns, column_block)
    arguments = _operands(context, context.widened(a) if a.dtype.is_half else a, b, out, sizes)
    arguments |= {"column_block": column_block, "column_blocks": blocks}
    kernel = row_product(Type(elements.in_memory(out.dtype).element, lanes), b.dtype, b.strides[-1] != 1)
    _launch(context, kernel, blocks, work, arguments, sizes)


def offer_chain(context: Context, launch: Launch | None, batch: Shape, rows: Shape, column: int) -> None:
    """Let the next loop follow `launch`. The arguments say which axes of the op's result had which role."""
    if launch is not None:
        context.chain = loops.Chain(launch, list(batch), list(rows), column, launch.arguments["column_block"])
