"""Decides when the operands of a product are copied into the layout that its tiles read best."""

from __future__ import annotations

import math
from typing import Any

from proa._engine.backends.cpu.commands import Launch, View
from proa._engine.backends.cpu.kernels import tiles
from proa._engine.backends.cpu.kernels.tiles import STRIP
from proa._engine.backends.cpu.lowering import loops
from proa._engine.backends.cpu.lowering.context import Context
from proa._engine.backends.cpu.lowering.tables import is_consecutive, merged, small_offsets
from proa._engine.backends.cpu.lowering.tiling import Tiling
from proa._engine.ir.symbols import ceil_div, is_none, largest

_MAX_PACKED_AHEAD = 8 << 20  # bytes, which stay in the last-level cache


def _rows_share_cache_sets(a: View, axes: slice) -> bool:
    """A tile's rows then evict each other from the first-level cache."""
    runs = merged(a.shape[axes], a.strides[axes])
    return bool(runs) and is_none(runs[-1][1] * a.dtype.itemsize % 4096)


def packing_of_a(a: View, row_axes: slice, tiling: Tiling, column_block: int) -> dict[str, Any]:
    """The kernel that copies a strip of A, if the tiles should not read it in place, and the tables of that copy."""
    vector, depth_axes, must = tiling.vector, slice(row_axes.stop, None), a.dtype.is_half
    runs, lanes, line = merged(a.shape[depth_axes], a.strides[depth_axes]), vector.lanes, tiles.SPACED_A_ROW
    is_deep = largest(math.prod(a.shape[depth_axes])) >= 32
    is_scattered = bool(runs) and abs(largest(runs[-1][1])) * vector.itemsize >= 512 and is_deep
    is_crowded = largest(column_block) >= 8 * tiling.columns and _rows_share_cache_sets(a, row_axes)
    rows: tuple[tuple[int, int], ...]
    if (must or is_scattered) and is_consecutive(a, row_axes, lanes):
        kernel, rows, step = tiles.pack_strip, ((STRIP // lanes, line * lanes), (lanes, 1)), lanes
    elif (must or is_crowded) and is_consecutive(a, depth_axes, lanes):
        kernel, rows, step = tiles.pack_rows, ((STRIP, line),), 1
    else:
        return {"pack_a": 0, "packed_rows": 0, "packed_depth": 0}
    return {
        "pack_a": kernel(vector, a.dtype),
        "packed_rows": small_offsets(rows, vector.itemsize),
        "packed_depth": small_offsets(((tiles.MAX_DEPTH_BLOCK, step),), vector.itemsize),
    }


def packed_ahead(context: Context, product: dict[str, Any]) -> dict[str, Any]:
    """Pack a transposed A once, not for each column block, if that pays. Gives the arguments that then change."""
    rows, depth, strips, dtype = product["rows"], product["depth"], product["strips"], product["c"].dtype
    blocks, lanes, line = ceil_div(depth, tiles.MAX_DEPTH_BLOCK), product["lanes"], tiles.SPACED_A_ROW
    out = context.empty([blocks, strips, STRIP * line], dtype)
    if largest(product["column_blocks"]) < 3 or largest(out.storage.nbytes) > _MAX_PACKED_AHEAD:
        return {}
    arguments = {name: product[name] for name in ("a", "a_rows", "a_depth", "pack_a", "rows", "depth", "strips")}
    arguments |= {"out": out, "strip_bytes": STRIP * line * dtype.itemsize}
    units = blocks * strips
    context.launch(Launch(tiles.pack_strips(), units, loops.tasks_for(units, rows * depth * 4), arguments), "pack")
    return {
        "a": out,
        "a_rows": context.tables.of_runs((((ceil_div(rows, lanes), line * lanes), (lanes, 1)), dtype.itemsize)),
        "a_depth": context.tables.of_runs((((blocks, out.strides[0]), (tiles.MAX_DEPTH_BLOCK, lanes)), dtype.itemsize)),
        "pack_a": 0,
    }


def packed_once(context: Context, b: View, tiling: Tiling, product: dict[str, Any]) -> View:
    if context.outer is not None and b.source in context.invariant:
        context.outer.name = context.name
        context = context.outer
    if (b, tiling) not in context.packed:
        launch = packing_of_b(context, tiling, product)
        context.packed[b, tiling] = context.launch(launch, "pack").arguments["out"]
    return context.packed[b, tiling]


def packing_of_b(context: Context, tiling: Tiling, product: dict[str, Any]) -> Launch:
    """The launch that packs all of B, into its argument "out"."""
    panels, dtype = ceil_div(product["columns"], tiling.columns), product["c"].dtype
    out = context.empty([panels, product["depth"], tiling.columns], dtype)
    arguments = {name: product[name] for name in ("b", "b_depth", "depth", "columns", "b_stride", "tile_columns")}
    arguments |= {"out": out, "pack": product["pack_b"], "panel": out.strides[0] * dtype.itemsize}
    return Launch(tiles.pack_whole(), panels, loops.tasks_for(panels, out.size * 4), arguments, name="pack for good")
