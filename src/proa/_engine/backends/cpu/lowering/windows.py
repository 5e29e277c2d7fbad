"""Pooling, depthwise convolution and their gradients: builds the tables that the window kernels follow."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.commands import Launch, View
from proa._engine.backends.cpu.kernels import depthwise, windows
from proa._engine.backends.cpu.lowering import loops
from proa._engine.backends.cpu.lowering.context import Context, lowers
from proa._engine.ir.graph import Op
from proa._engine.ir.spec import Shape, channels_last, dense_strides, filter_order
from proa._engine.ir.symbols import ceil_div, is_none, is_several, late, maximum, minimum
from proa._engine.ir.taps import Taps

_CHUNK_PIXELS = 1024  # that one partial gradient of depthwise weights sums. It must be the same on every machine.


class _Word(NamedTuple):
    """How a word of an entry follows from it: for each axis, so much per input position and so much per tap."""

    by_index: Shape
    by_tap: Shape


class Row(NamedTuple):
    """Windows without gaps, the first of which begins `left` pixels before the input."""

    stride: int
    left: int
    is_reversed: bool = False  # the weights


def _lists(is_used: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One list of (first, second) for each row, in the format of the kernels' tables."""
    starts = len(is_used) + 1 + 2 * np.concatenate([[0], np.cumsum(is_used.sum(1))])
    return np.concatenate([starts, np.stack([first[is_used], second[is_used]], 1).ravel()]).astype(np.int64)


@functools.lru_cache(256)
def _table(axes: tuple[Taps, ...], offset: _Word, extra: _Word | None) -> np.ndarray:
    """The lists for all output positions of `axes` together. Without `extra`, the second word is the weight."""

    def joined(parts: Sequence[np.ndarray], start: Any, combine: Any) -> np.ndarray:
        total = np.full((1, 1), start)
        for part in parts:
            total = combine(total[:, None, :, None], part[None, :, None, :]).reshape(len(total) * len(part), -1)
        return total

    def words(word: _Word) -> np.ndarray:
        return joined([t.index * a + t.tap * b for t, a, b in zip(axes, word.by_index, word.by_tap)], 0, np.add)

    second = words(extra) if extra else joined([t.weight for t in axes], 1.0, np.multiply).view(np.int64)
    return _lists(joined([t.index >= 0 for t in axes], True, np.logical_and), words(offset), second)


def _table_of(rank: int, *items: Any) -> np.ndarray:
    """`_table` of flat arguments: the axes, and then the fields of each word."""
    axes, *fields = (items[start : start + rank] for start in range(0, len(items), rank))
    return _table(axes, _Word(*fields[:2]), _Word(*fields[2:]) if fields[2:] else None)


def _table_for(axes: Sequence[Taps], which: slice, offset: _Word, extra: _Word | None) -> Any:
    recipes = [axis.recipe for axis in axes[which]]
    if not recipes:
        return _table((), _Word((), ()), extra and _Word((), ()))
    return late(_table_of, len(recipes), *recipes, *(n for field in (*offset, *(extra or ())) for n in field[which]))


def _tables(axes: Sequence[Taps], offset: _Word, extra: _Word | None) -> dict[str, Any]:
    parts = {"lines": slice(-1), "columns": slice(-1, None)}
    return {name: _table_for(axes, which, offset, extra) for name, which in parts.items()}


def _in_bytes(strides: Sequence[int], view: View) -> Shape:
    return tuple(stride * view.dtype.itemsize for stride in strides)


def _by_pixel(view: View) -> _Word:
    return _Word(_in_bytes(view.strides[2:], view), (0,) * (len(view.shape) - 2))


def _by_position(view: View) -> _Word:
    rank = len(view.shape) - 2
    return _Word(dense_strides(view.shape[2:], range(rank)), (0,) * rank)


def _by_tap(weights: View) -> _Word:
    return _Word(*reversed(_by_pixel(weights)))


def _channel_blocks(view: View) -> tuple[int, bool]:
    """How many vectors of channels to carry at once, and whether the last is partial."""
    lanes = host.target().vector_bytes // max(view.dtype.itemsize, 4)
    needed = ceil_div(view.shape[1], lanes)
    return next(count for count in (4, 3, 2, 1) if needed % count == 0), view.shape[1] % lanes != 0


def _images(context: Context, x: View) -> View:
    """`x` with its channels consecutive."""
    return x if x.is_stored and x.strides[1] == 1 else context.dense(x, channels_last(len(x.shape)))


def _launch(context: Context, mode: str, x: View, out: View, axes: Sequence[Taps], **arguments: Any) -> None:
    lines = math.prod(out.shape[2:-1])
    arguments |= {"x": x, "x_image": x.strides[0] * x.dtype.itemsize, "out": out}
    arguments |= {"line_count": lines, "width": out.shape[-1], "channels": out.shape[1]}
    units, taps = out.shape[0] * lines, math.prod(axis.example.width for axis in axes)
    tasks = loops.tasks_for(units, units * out.shape[-1] * maximum(out.shape[1], 16) * (4 + 4 * taps))
    launch = Launch(windows.window(mode, out.dtype, *_channel_blocks(out)), units, tasks, arguments)
    context.launch(launch, "overlap-add" if mode == "sum" else "")


@lowers("resample")
def _resample(context: Context, op: Op, x: View) -> View:
    x, out, axes = _images(context, x), context.result(op.outputs[0]), op.attrs["windows"]
    _launch(context, "weigh", x, out, axes, **_tables(axes, _by_pixel(x), None))
    return out


@lowers("max_pool")
def _max_pool(context: Context, op: Op, x: View) -> list[View]:
    x, (out, where), axes = _images(context, x), map(context.result, op.outputs), op.attrs["windows"]
    _launch(context, "max", x, out, axes, other=where, **_tables(axes, _by_pixel(x), _by_position(x)))
    return [out, where]


@lowers("max_pool_grad")
def _max_pool_grad(context: Context, op: Op, y: View, where: View) -> View:
    out, axes = context.result(op.outputs[0]), op.attrs["windows"]
    if all(axis.transposed.pitch for axis in axes):
        for index, axis in enumerate(axes, 2):  # what no window reaches
            covered = minimum(axis.size * axis.transposed.pitch, axis.outputs)
            context.fill(out.sliced(index, covered, axis.outputs - covered), 0)
        _unpool(context, y, where, out, [axis.transposed for axis in axes])
        return out
    y, where = _images(context, y), _images(context, where)
    tables = _tables(axes, _by_pixel(y), _by_pixel(where))
    _launch(context, "route", y, out, axes, other=where, other_image=where.strides[0] * 4, **tables)
    return out


def _unpool(context: Context, y: View, where: View, out: View, axes: Sequence[Taps]) -> None:
    y, where = (context.dense(view, channels_last(len(y.shape))) for view in (y, where))
    lines = math.prod(y.shape[2:-1])
    arguments: dict[str, Any] = {"y": y, "where": where, "out": out, "out_image": out.strides[0] * out.dtype.itemsize}
    arguments |= {"line_count": lines, "width": y.shape[-1], "channels": y.shape[1]}
    arguments |= _tables(axes, _by_pixel(out), _by_position(out))
    units, work = y.shape[0] * lines, out.size // out.shape[1] * maximum(out.shape[1], 16) * 6
    kernel = windows.unpool(out.dtype, *_channel_blocks(out))
    context.launch(Launch(kernel, units, loops.tasks_for(units, work), arguments))


def filtered(context: Context, x: View, w: View, out: View, axes: Sequence[Taps], row: Row | None) -> None:
    """Depthwise convolution, or with transposed `axes` its input's gradient. `row` describes a plain last axis."""
    x, w = _images(context, context.widened(x)), context.dense(context.widened(w), filter_order(len(w.shape)))
    taps, itemsize = w.shape[-1], x.dtype.itemsize
    if row is None or row.stride > 2 or taps > depthwise.MAX_TAPS or not out.dtype.is_float or is_none(x.size):
        _launch(context, "filter", x, out, axes, other=w, **_tables(axes, _by_pixel(x), _by_tap(w)))
        return
    lines, channels, width = math.prod(out.shape[2:-1]), out.shape[1], out.shape[-1]
    along = w.sliced(len(w.shape) - 1, taps - 1, taps, -1) if row.is_reversed else w
    arguments = {
        "x": x, "x_image": x.strides[0] * itemsize, "x_pixel": x.strides[-1] * itemsize, "x_width": x.shape[-1],
        "other": along, "tap_step": along.strides[-1] * itemsize, "left": row.left,
        "lines": _table_for(axes, slice(-1), _by_pixel(x), _by_tap(w)), "out": out, "line_count": lines,
        "width": width, "channels": channels, "strip": width, "then": 0, "then_at": 0,
    }  # fmt: skip
    units, count = out.shape[0] * lines, math.prod(w.shape[2:])
    tasks = loops.tasks_for(units, units * width * maximum(channels, 16) * (4 + 2 * count))
    kernel = depthwise.filter_line(out.dtype, taps, row.stride, _channel_blocks(out)[1])
    launch = context.launch(Launch(kernel, units, tasks, arguments, 2 * out.size * count))
    *batch, last = (0, *range(2, len(out.shape)))
    context.chain = loops.Chain(launch, batch, [last], 1, channels)


def overlap_add(context: Context, patches: View, out: View, axes: Sequence[Taps], pixel: Shape, tap: Shape) -> None:
    """Add up `patches` [image, *pixels, *taps, channel], whose strides are `pixel` and `tap`."""
    offset = _Word(_in_bytes(pixel, patches), _in_bytes(tap, patches))
    _launch(context, "sum", patches, out, axes, **_tables(axes, offset, offset))


@functools.lru_cache(256)
def _lists_by_tap(axis: Taps, x_step: int, y_step: int) -> np.ndarray:
    index = axis.index.T
    return _lists(index >= 0, index * x_step, np.broadcast_to(np.arange(axis.outputs), index.shape) * y_step)


def filter_grad(context: Context, x: View, y: View, out: View, axes: Sequence[Taps]) -> None:
    """The gradient of depthwise weights. `y` is dense."""
    x, y = _images(context, context.widened(x)), context.widened(y)
    last, itemsize = axes[-1], x.dtype.itemsize
    channels, taps, lines = y.shape[1], math.prod(out.shape[2:]), math.prod(y.shape[2:-1])
    rows, chunk = y.shape[0] * lines, ceil_div(_CHUNK_PIXELS, y.shape[-1])
    chunk = minimum(chunk, ceil_div(rows, 4))
    partials = context.empty([-(-rows // chunk), taps * channels], x.dtype)
    arguments = {
        "x": x, "x_image": x.strides[0] * itemsize, "y": y, "y_line": y.shape[-1] * channels * itemsize,
        "lines": _table_for(axes, slice(-1), _by_pixel(x), _by_tap(out)),
        "columns": late(_lists_by_tap, last.recipe, x.strides[-1] * itemsize, channels * itemsize),
        "line_count": lines, "channels": channels, "chunk": chunk, "rows": rows,
        "taps": taps, "line_taps": out.shape[-1],
    }  # fmt: skip
    units = partials.shape[0]
    target = out.restrided([1, taps * channels], [0, 1])
    arguments["out"] = partials if is_several(units) else target
    kernel = windows.filter_grad(x.dtype, *_channel_blocks(y))
    context.launch(Launch(kernel, units, loops.tasks_for(units, 3 * y.size * taps), arguments, 2 * y.size * taps))
    if is_several(units):
        loops.reduce(context, 0, ("sum", partials, target))
