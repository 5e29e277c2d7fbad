"""Describes a product to the tile kernels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.codegen import elements
from proa._engine.backends.cpu.codegen.values import Type
from proa._engine.backends.cpu.commands import Launch, View
from proa._engine.backends.cpu.kernels import tiles
from proa._engine.backends.cpu.kernels.rows import row_product
from proa._engine.backends.cpu.kernels.tiles import STRIP
from proa._engine.backends.cpu.lowering import loops
from proa._engine.backends.cpu.lowering.context import Context
from proa._engine.backends.cpu.lowering.packing import packed_ahead, packed_once, packing_of_a
from proa._engine.backends.cpu.lowering.tables import batch_table, is_consecutive, offsets
from proa._engine.backends.cpu.lowering.tiling import blocking_for, ceil_div, tile_table, tiling_for
from proa._engine.ir.spec import Shape

_WORTH_SHARING = 8000  # vector multiply-adds
# A deep product with a small result is summed in parts. These fix the order of that sum, and must never change.
PART_DEPTH, _MAX_PARTS, _MAX_PARTIALS = 1024, 64, 1 << 19
_SMALL_MATRIX = 4096  # elements, below which a launch costs more than packing
_ROW_BLOCK = 4096  # columns, whose sums stay in the first-level cache
_ONE_BATCH = np.zeros(3, np.int64)


def _strip(context: Context, a: View, row_axes: slice, count: int, columns: int, threads: int) -> int:
    """The rows that are finished together. Fewer of them let few strips divide more evenly among the threads."""
    rows = math.prod(a.shape[row_axes])
    is_few = threads > 1 and rows > STRIP and count * rows < 32 * STRIP * threads
    # Sums down the columns and folded rows go by whole strips, and a transposed A is copied best in them.
    is_free = not context.sums_columns and columns > loops.NARROW and not is_consecutive(a, row_axes, 1)
    return STRIP // 4 if is_few and is_free else STRIP


def part_depth(batches: int, rows: int, columns: int, depth: int) -> int:
    """How many terms each partial sum of a product takes."""
    parts = max(1, min(depth // PART_DEPTH, _MAX_PARTS, _MAX_PARTIALS // (batches * rows * columns)))
    return ceil_div(ceil_div(depth, parts), 16) * 16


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
    parts, out = ceil_div(depth, part), c
    if parts > 1:
        partials = context.empty([parts, *c.shape], dtype)
        out = partials.restrided(c.shape, partials.strides[1:])

    if rows == 1 and _multiply_row(context, a, b, out, batch, part):
        if parts > 1:
            loops.add_up(context, partials, c)
        return None
    tiling, threads = tiling_for(dtype, rows, columns, depth), host.thread_count()
    lanes, itemsize = tiling.vector.lanes, dtype.itemsize
    if a.dtype.is_half and not (is_consecutive(a, row_axes, lanes) or is_consecutive(a, a_depth, lanes)):
        a = context.widened(a)
    if batches * rows * ceil_div(columns, lanes) * depth < _WORTH_SHARING:
        threads = 1
    strip = _strip(context, a, row_axes, batches * parts, columns, threads)
    blocking = blocking_for(batches * parts, rows, columns, min(depth, part), tiling, strip, threads, host.l2_bytes())
    group_rows, column_block, depth_block = blocking
    access = (
        "unit"
        if b.strides[-1] == 1 or columns == 1
        else "transposed"
        if is_consecutive(b, b_depth, lanes)
        else "strided"
    )
    pack_b = tiles.pack(tiling.vector, b.dtype, tiling.vectors, access).address
    arguments: dict[str, Any] = {
        "a": a, "b": b, "c": out, "c_part": out.size * itemsize, "pack_b": pack_b, "then": 0, "then_at": 0,
        "a_rows": offsets(a, row_axes), "a_depth": offsets(a, a_depth), "c_rows": offsets(out, row_axes),
        "b_depth": offsets(b, b_depth), "b_stride": (b.strides[-1] if columns > 1 else 1) * b.dtype.itemsize,
        "batches": batch_table(a, b, out, batch_axes) if batches > 1 else _ONE_BATCH,
        "tiles": tile_table(
            host.target(), tiling, rows % tiling.rows, columns % tiling.columns,
            (rows >= tiling.rows, columns >= tiling.columns),
        ),
        "rows": rows, "columns": columns, "depth": depth, "parts": parts, "part_depth": part, "lanes": lanes,
        "tile_rows": tiling.rows, "tile_columns": tiling.columns, "strip": strip, "strips": ceil_div(rows, strip),
        "group_rows": group_rows, "groups": ceil_div(rows, group_rows), "depth_block": depth_block,
        "column_block": column_block, "column_blocks": ceil_div(columns, column_block),
        "private": 0, **packing_of_a(a, row_axes, tiling, column_block),
    }  # fmt: skip
    if batches == 1 and arguments["pack_a"] and is_consecutive(a, row_axes, lanes):
        arguments |= packed_ahead(context, arguments)
    if batches == 1 and (b.source in context.shared or b.source in context.invariant):
        arguments |= {"b": packed_once(context, b, tiling, arguments), "pack_b": 0}

    units = batches * parts * arguments["column_blocks"] * arguments["groups"]
    tasks = min(units, 64 * threads) if threads > 1 else 1
    launch = context.launch(
        Launch(tiles.product(itemsize), units, tasks, arguments, 2 * batches * rows * columns * depth)
    )
    if parts == 1:
        return launch
    loops.add_up(context, partials, c)
    return None


def _multiply_row(context: Context, a: View, b: View, out: View, batch: int, part: int) -> bool:
    """`multiply` for one row, unless the tiles suit better: the product is tiny, or a loop keeps `b` packed."""
    dtype, b_depth = out.dtype, slice(batch, -1)
    batches, columns, depth = math.prod(out.shape[:batch]), out.shape[-1], math.prod(b.shape[b_depth])
    if (
        not dtype.is_float
        or dtype.is_half
        or columns < 16
        or columns * depth < _SMALL_MATRIX
        or b.source in context.invariant
    ):
        return False
    lanes, is_transposed = host.target().vector_bytes // dtype.itemsize, b.strides[-1] != 1
    if is_transposed and not is_consecutive(b, b_depth, lanes):
        return False
    a, parts = context.widened(a) if a.dtype.is_half else a, ceil_div(depth, part)
    threads = host.thread_count() if batches * columns * depth >= lanes * _WORTH_SHARING else 1
    blocks = ceil_div(max(ceil_div(columns, _ROW_BLOCK) * batches * parts, threads), batches * parts)
    column_block = ceil_div(columns, 16 * (blocks + -blocks % threads if blocks > 1 else 1)) * 16
    arguments = {
        "a": a, "b": b, "c": out, "c_part": out.size * dtype.itemsize, "b_stride": b.strides[-1] * b.dtype.itemsize,
        "a_depth": offsets(a, slice(len(out.shape) - 1, None)), "b_depth": offsets(b, b_depth),
        "batches": batch_table(a, b, out, slice(batch)) if batches > 1 else _ONE_BATCH,
        "columns": columns, "depth": depth, "parts": parts, "part_depth": part, "column_block": column_block,
        "column_blocks": ceil_div(columns, column_block),
    }  # fmt: skip
    kernel = row_product(Type(elements.in_memory(dtype).element, lanes), b.dtype, is_transposed)
    units = batches * parts * ceil_div(columns, column_block)
    context.launch(
        Launch(kernel, units, min(units, 64 * threads) if threads > 1 else 1, arguments, 2 * batches * columns * depth)
    )
    return True


def offer_chain(context: Context, launch: Launch | None, batch: Shape, rows: Shape, column: int) -> None:
    """Let the next loop follow `launch`. The arguments say which axes of the op's result had which role."""
    if launch is not None:
        context.chain = loops.Chain(launch, list(batch), list(rows), column, launch.arguments["column_block"])
