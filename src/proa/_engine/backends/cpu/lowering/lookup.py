"""Lookups, their checks, and random bits."""

from __future__ import annotations

import math

from proa._engine.backends.cpu import executor, host
from proa._engine.backends.cpu.commands import Entry, Launch, View
from proa._engine.backends.cpu.kernels import lookup, random
from proa._engine.backends.cpu.lowering.context import Context, lowers
from proa._engine.backends.cpu.lowering.loops import tasks_for
from proa._engine.ir import dtypes
from proa._engine.ir.graph import Op
from proa._engine.ir.symbols import largest, maximum, present


def _sizes(x: View, axis: int) -> tuple[int, int, int]:
    return math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])


@lowers("take")
def _take(context: Context, op: Op, x: View, index: View) -> View:
    out, (outer, size, width) = context.result(op.outputs[0]), _sizes(x, op.attrs["axis"])
    block = maximum(1, 8192 // width)
    blocks = -(-index.size // block)
    arguments = {"x": context.dense(x), "index": context.dense(index), "out": out}
    sizes = {"size": size, "width": width, "count": index.size, "block": block, "blocks": blocks}
    tasks = tasks_for(outer * blocks, outer * index.size * maximum(width, 16) * 4)
    context.launch(Launch(lookup.take(x.dtype, width == 1), outer * blocks, tasks, arguments | sizes))
    return out


def _owners(width: int) -> int:
    """Among how many units the rows of a result are dealt out. Each reads all indices, so narrow rows have one."""
    return 1 << (host.thread_count() - 1).bit_length() if largest(width) >= 16 else 1


@lowers("propagate")
def _propagate(context: Context, op: Op, start: View, x: View, source: View, target: View, weight: View) -> View:
    (rows, heads, width), weight = x.shape, context.stored(weight)
    by_edge, by_head = (stride * x.dtype.itemsize for stride in weight.strides)
    arguments = {"x": context.dense(x), "source": context.dense(source), "target": context.dense(target)}
    arguments |= {"weight": weight, "out": context.copied(start)}
    owners, kernel = _owners(heads * width), lookup.propagate(x.dtype, op.attrs["how"], width == 1)
    sizes = {"rows": rows, "size": start.shape[0], "count": source.size, "heads": heads, "width": width}
    sizes |= {"owners": owners, "weight_by_edge": by_edge, "weight_by_head": by_head}
    context.launch(Launch(kernel, owners, tasks_for(owners, source.size * heads * width * 4), arguments | sizes))
    return arguments["out"]


@lowers("scatter")
def _scatter(context: Context, op: Op, x: View, index: View, parts: View) -> View:
    arguments = {"index": context.dense(index), "parts": context.dense(parts), "out": context.copied(x)}
    outer, size, width = _sizes(x, op.attrs["axis"])
    owners = _owners(width) if present(outer) < host.thread_count() else 1
    sizes = {"size": size, "width": width, "count": index.size, "owners": owners}
    kernel, tasks = lookup.scatter(x.dtype, width == 1, op.attrs["add"]), tasks_for(outer * owners, parts.size * 4)
    context.launch(Launch(kernel, outer * owners, tasks, arguments | sizes))
    return arguments["out"]


@lowers("first_occurrence")
def _first_occurrence(context: Context, op: Op, ids: View) -> View:
    out, size = context.result(op.outputs[0]), op.attrs["size"]
    arguments = {"ids": context.dense(ids), "seen": context.empty([size], dtypes.int64), "out": out}
    context.launch(Launch(lookup.first_occurrence(), 1, 1, {**arguments, "count": ids.size, "size": size}))
    return out


@lowers("check_range")
def _check_range(context: Context, op: Op, index: View) -> View:
    index, attrs = context.dense(index), op.attrs
    arguments = {
        "index": index, "count": index.size, "low": attrs["low"], "high": attrs["high"], "number": context.checks,
        "ignore": attrs["ignore"] or 0, "ignores": int(attrs["ignore"] is not None),
        "table": Entry(index=executor.TABLE),
    }  # fmt: skip
    context.checks += 1
    context.launch(Launch(lookup.check_range(), 1, 1, arguments, can_fail=True))
    return index


@lowers("random_bits")
def _random_bits(context: Context, op: Op, key: View, draw: View) -> View:
    assert not key.is_stored and not draw.is_stored, "a key and a draw are numbers"
    out = context.result(op.outputs[0])
    units = -(-out.size // random.UNIT)
    arguments = {"key": key, "draw": draw, "count": out.size, "out": out}
    context.launch(Launch(random.random_bits(), units, tasks_for(units, out.size * 30), arguments))
    return out


@lowers("random_rows")
def _random_rows(context: Context, op: Op, key: View, draw: View, starts: View) -> View:
    assert not key.is_stored and not draw.is_stored, "a key and a draw are numbers"
    out, rows = context.result(op.outputs[0]), starts.size
    arguments = {"key": key, "draw": draw, "starts": context.dense(starts), "size": op.attrs["size"], "out": out}
    context.launch(Launch(random.random_rows(), rows, tasks_for(rows, out.size * 30), arguments))
    return out
