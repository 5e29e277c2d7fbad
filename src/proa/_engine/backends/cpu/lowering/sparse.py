"""Products with an operand that is mostly zeros, as a gradient is once it has passed a max pooling.

They give the very bits of `products.multiply`, so the choice between the two may go by anything.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.commands import Launch, View
from proa._engine.backends.cpu.kernels import sparse
from proa._engine.backends.cpu.kernels.loops import Step
from proa._engine.backends.cpu.lowering import loops, products, tables
from proa._engine.backends.cpu.lowering.context import Context
from proa._engine.ir.dtypes import float32
from proa._engine.ir.graph import Node, Var
from proa._engine.ir.symbols import is_several, largest, late, minimum, varies

_MIN_RUN = 24  # consecutive columns: fewer leave too few chains to hide the latency of a multiply-add
_MAX_VECTORS = 13


def is_mostly_zero(var: Var, producers: Mapping[Var, Node], reach: int = 6) -> bool:
    """Whether `var` is the gradient of a max pooling, perhaps scaled or masked by an activation's."""
    node = producers.get(var)
    if node is None or not reach:
        return not varies(var.constant) and var.constant == 0
    if node.op.name == "max_pool_grad":
        return 7 * largest(node.inputs[0].spec.size) <= 2 * largest(var.spec.size)
    if node.op.name == "where":
        return all(is_mostly_zero(source, producers, reach - 1) for source in node.inputs[1:])
    has_zeros = (is_mostly_zero(source, producers, reach - 1) for source in node.inputs)
    return all(has_zeros) if node.op.name == "add" else node.op.name in ("multiply", "cast") and any(has_zeros)


def suits(d: View, depth_axes: int) -> bool:
    """Whether `multiply` can take `d`, and gains by it."""
    runs = tables.merged(d.shape[depth_axes:], d.strides[depth_axes:])
    has_long_runs = bool(runs) and runs[-1][1] == 1 and not varies(runs[-1][0]) and runs[-1][0] >= _MIN_RUN
    return has_long_runs and d.dtype is float32 and d.is_stored and d.storage.nbytes < 2**31


def number_to_skip(context: Context, d: View) -> View:
    """Zero. But where `d` holds an infinity or NaN, zeros do matter, and it is NaN, which equals nothing."""
    flat, result = context.dense(d, d.order).restrided([d.size], [1]), context.empty([1], float32)
    steps = [Step("load", float32), Step("subtract", float32, (0, 0)), Step("sum", float32, (1,))]
    loops.emit(context, loops.Nest(flat.shape, (0,), steps, {0: flat}, [(2, result)], (0,)), part="finite")
    return result


def _segments(d: View, depth_axes: int) -> tuple[Any, int, int]:
    """The kernel's table, its length, and the vectors that each segment takes."""
    *outer, (run, _) = tables.merged(d.shape[depth_axes:], d.strides[depth_axes:])
    lanes = host.target().vector_bytes // 4
    count = -(-run // (_MAX_VECTORS * lanes))
    table = late(_segment_table, run, count, lanes, *itertools.chain(*outer))
    return table, math.prod([size for size, _ in outer]) * count, -(-run // (count * lanes))


def _segment_table(run: int, count: int, lanes: int, *outer: int) -> np.ndarray:
    cuts = [run * index // count for index in range(count + 1)]
    table = [
        (start + first * 4, (index * run + first) * 4, (end - first - lanes) * 4)
        for index, start in enumerate(tables.build_offsets(tuple(zip(outer[::2], outer[1::2])), 4).tolist())
        for first, end in itertools.pairwise(cuts)
    ]
    return np.array(table, np.int64)


def multiply(context: Context, s: View, d: View, c: View, skipped: View) -> None:
    """c[m, columns...] = sum of s[m, k] * d[depth..., columns...], where k counts through the depth axes."""
    (rows, depth), depth_axes = s.shape, len(d.shape) - len(c.shape) + 1
    columns, (segments, count, vectors) = math.prod(c.shape[1:]), _segments(d, depth_axes)
    part_depth, parts = products.depth_parts(1, rows, columns, depth)
    is_direct = not is_several(parts) and c.is_dense(range(len(c.shape)))
    out = c if is_direct else context.empty([parts, *c.shape] if is_several(parts) else c.shape, float32)
    groups = -(-rows // sparse.MAX_ROWS)
    groups = minimum(rows, groups + -(groups * parts) % host.thread_count())
    group_rows = -(-rows // groups)
    # What a block reads of one segment should stay in the first-level cache. Windows overlap, and so read less.
    depth_block = 128 if depth_axes > 1 else 64
    arguments: dict[str, Any] = {
        "s": s, "s_row": s.strides[0] * 4, "s_depth": s.strides[1] * 4, "skipped": skipped,
        "d": d, "d_depth": context.tables.of(slice(depth_axes), d),
        "segments": segments, "segment_count": count,
        "c": out, "c_row": columns * 4, "c_part": c.size * 4, "rows": rows, "depth": depth, "part_depth": part_depth,
        "group_rows": group_rows, "groups": -(-rows // group_rows), "depth_block": depth_block,
    }  # fmt: skip
    units = parts * arguments["groups"]
    context.launch(Launch(sparse.product(vectors), units, loops.tasks_for(units, c.size * depth), arguments), "sparse")
    if is_several(parts):
        loops.add_up(context, out, c)
    elif not is_direct:
        context.copy(c, out)
