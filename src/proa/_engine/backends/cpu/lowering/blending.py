"""Weighted sums of rows, and their two gradients."""

from __future__ import annotations

from typing import Any

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.commands import Launch, View
from proa._engine.backends.cpu.kernels import blending
from proa._engine.backends.cpu.lowering.context import Context, lowers
from proa._engine.backends.cpu.lowering.loops import tasks_for
from proa._engine.ir.graph import Op
from proa._engine.ir.symbols import maximum

_NARROW = 4  # channels. It decides the order of a sum, so it must be the same on every machine.
_BLOCK = 64  # outputs


def _launch(context: Context, kernel: Any, x: View, tables: dict[str, View], units: int, **arguments: Any) -> None:
    (count, taps), width = tables["index"].shape, x.shape[1]
    arguments |= {"x": context.dense(x), "count": count, "taps": taps, "width": width}
    for name, table in tables.items():
        arguments[name] = table = context.stored(table)
        arguments[f"{name}_by_output"], arguments[f"{name}_by_tap"] = (s * table.dtype.itemsize for s in table.strides)
    tasks = tasks_for(units, count * taps * maximum(width, 16) * 4)
    context.launch(Launch(kernel(x.dtype, int(width) if width <= _NARROW else 0), units, tasks, arguments))


@lowers("blend")
def _blend(context: Context, op: Op, x: View, index: View, weight: View) -> View:
    out, tables, units = context.result(op.outputs[0]), {"index": index, "weight": weight}, -(-index.shape[0] // _BLOCK)
    _launch(context, blending.blend, x, tables, units, out=out, size=x.shape[0], block=_BLOCK)
    return out


@lowers("blend_rows_grad")
def _rows_grad(context: Context, op: Op, y: View, index: View, weight: View) -> View:
    out, tables, size = context.result(op.outputs[0]), {"index": index, "weight": weight}, op.attrs["size"]
    block = -(-size // host.thread_count())
    _launch(context, blending.rows_grad, y, tables, -(-size // block), out=out, size=size, block=block)
    return out


@lowers("blend_weight_grad")
def _weight_grad(context: Context, op: Op, x: View, index: View, y: View) -> View:
    out, units = context.result(op.outputs[0]), -(-index.shape[0] // _BLOCK)
    arguments = {"y": context.dense(y), "size": x.shape[0], "block": _BLOCK}
    _launch(context, blending.weight_grad, x, {"index": index, "out": out}, units, **arguments)
    return out
