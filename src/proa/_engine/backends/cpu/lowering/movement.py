"""Views, which only change strides, and the ops that are copies between views."""

from __future__ import annotations

import itertools
from typing import cast

from proa._engine.backends.cpu.commands import POSITIONS, Entry, Storage, View
from proa._engine.backends.cpu.lowering.context import Context, lowers
from proa._engine.ir.graph import Op
from proa._engine.ir.spec import Spec, reshaped_strides
from proa._engine.ir.symbols import is_several, largest, varies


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
    (spec,), axis, first = op.outputs, op.attrs["axis"], parts[0]
    is_appended = _can_grow(context, first, spec, axis)
    out = View.dense(Storage(spec.nbytes, extends=first.storage if is_appended else None), spec)
    if is_appended:
        context.extensible.remove(first.storage.input)
        context.extended.append(out.storage)
    for target, part in list(zip(_pieces(out, axis, [part.shape[axis] for part in parts]), parts))[is_appended:]:
        context.copy(target, part)
    return out


def _can_grow(context: Context, first: View, spec: Spec, axis: int) -> bool:
    """Whether `first` is an input that nothing else holds, with which the result begins in memory: a growing cache."""
    if not first.is_stored or first.storage.input not in context.extensible or not varies(first.shape[axis]):
        return False
    is_outermost = not any(is_several(spec.shape[other]) for other in spec.order[: spec.order.index(axis)])
    is_most = 2 * largest(first.shape[axis]) > largest(spec.shape[axis])
    return is_outermost and is_most and first.is_whole and first.is_dense(spec.order)


@lowers("update_slice")
def _update_slice(context: Context, op: Op, x: View, part: View, *starts: View) -> View:
    out = context.copied(x, op.outputs[0].order)
    context.copy(_slice(context, op, out, *starts), part, add=op.attrs["add"])
    return out
