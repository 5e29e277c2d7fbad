"""Views, which only change strides, and the ops that are copies between views."""

from __future__ import annotations

import itertools
from typing import cast

from proa._engine.backends.cpu.commands import POSITIONS, Entry, View
from proa._engine.backends.cpu.lowering.context import Context, lowers
from proa._engine.ir.graph import Op
from proa._engine.ir.spec import reshaped_strides


@lowers("reshape")
def _reshape(context: Context, op: Op, x: View) -> View:
    (spec,), shape = op.inputs, op.outputs[0].shape
    strides = reshaped_strides(x.shape, x.strides, shape)
    if strides is None:
        x = context.copied(x, None if reshaped_strides(spec.shape, spec.strides, shape) is None else spec.order)
        strides = reshaped_strides(x.shape, x.strides, shape)
        assert strides is not None
    return x.restrided(shape, strides)


@lowers("transpose")
def _transpose(context: Context, op: Op, x: View) -> View:
    return x.permuted(op.attrs["perm"])


@lowers("broadcast")
def _broadcast(context: Context, op: Op, x: View) -> View:
    return x.broadcast(op.attrs["shape"])


@lowers("iota")
def _iota(context: Context, op: Op) -> View:
    return View(POSITIONS, op.attrs["dtype"], (op.attrs["size"],), (1,))


@lowers("slice")
def _slice(context: Context, op: Op, x: View, *starts: View) -> View:
    for start, (axis, size, step) in zip(starts, op.attrs["window"]):
        assert not start.is_stored, "the start of a slice is a number that was checked against the bounds"
        x = x.sliced(axis, cast("int | Entry", start.source), size, step)
    return x


def _pieces(x: View, axis: int, sizes: list[int]) -> list[View]:
    return [x.sliced(axis, start, size) for start, size in zip(itertools.accumulate(sizes, initial=0), sizes)]


@lowers("split")
def _split(context: Context, op: Op, x: View) -> list[View]:
    return _pieces(x, op.attrs["axis"], list(op.attrs["sizes"]))


@lowers("concat")
def _concat(context: Context, op: Op, *parts: View) -> View:
    out, axis = context.result(op.outputs[0]), op.attrs["axis"]
    for target, part in zip(_pieces(out, axis, [part.shape[axis] for part in parts]), parts):
        context.copy(target, part)
    return out


@lowers("update_slice")
def _update_slice(context: Context, op: Op, x: View, part: View, *starts: View) -> View:
    out = context.copied(x, op.outputs[0].order)
    context.copy(_slice(context, op, out, *starts), part, add=op.attrs["add"])
    return out
