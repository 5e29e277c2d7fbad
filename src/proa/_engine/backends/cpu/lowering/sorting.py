"""Sorting, and the suppression of boxes."""

from __future__ import annotations

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.commands import Launch, View
from proa._engine.backends.cpu.kernels import sorting
from proa._engine.backends.cpu.lowering.context import Context, lowers
from proa._engine.backends.cpu.lowering.loops import tasks_for
from proa._engine.ir.dtypes import int64
from proa._engine.ir.graph import Op
from proa._engine.ir.symbols import assume, ceil_div, less


@lowers("argsort")
def _argsort(context: Context, op: Op, x: View) -> View:
    (spec,), axis = op.outputs, op.attrs["axis"]
    order = (*(other for other in range(spec.ndim) if other != axis), axis)
    out, size, count = context.empty(spec.shape, int64, order), x.shape[axis], spec.shape[axis]
    rows = spec.size // count
    arguments = {
        "x": context.dense(x, order),
        "out": out,
        "size": size,
        "count": count,
        "flip": -op.attrs["descending"],
    }
    if assume(less(count, sorting.FEW + 1)):
        context.launch(Launch(sorting.first_few(x.dtype), rows, tasks_for(rows, rows * size * 64), arguments))
    else:
        block = ceil_div(rows, host.thread_count())
        units = ceil_div(rows, block)
        arguments |= {"rows": rows, "block": block, "spare": context.empty([units, size, 4], int64)}
        context.launch(Launch(sorting.by_digits(x.dtype), units, tasks_for(units, rows * size * 400), arguments))
    return context.dense(out)


@lowers("survivors")
def _survivors(context: Context, op: Op, boxes: View, threshold: View, eta: View, most: View) -> View:
    assert not (threshold.is_stored or eta.is_stored or most.is_stored), "the settings are numbers"
    out, count = context.result(op.outputs[0]), boxes.shape[0]
    arguments = {"boxes": context.dense(boxes), "kept": context.empty([5, count], boxes.dtype), "out": out}
    settings = {"count": count, "threshold": threshold, "eta": eta, "most": most, "margin": op.attrs["margin"]}
    context.launch(Launch(sorting.survivors(boxes.dtype), 1, 1, arguments | settings))
    return out
