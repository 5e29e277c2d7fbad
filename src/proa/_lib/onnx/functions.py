"""Public functions that are written as a whole: those that take sizes from tensors, and those that ONNX has itself.

A rule is given the call's arguments by name, and returns None to leave the call to its primitives.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._lib.onnx.builder import Builder
from proa._lib.ops.support import frozen, is_channels_last, per_axis, window_padding
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves

_FAR = 2**62


class Site:
    """One call that is being written."""

    def __init__(self, builder: Builder, value: Callable[[Variable], str], result: Variable) -> None:
        self.b, self.value, self.result = builder, value, result

    def scalar(self, item: Any, dtype: DType = dtypes.int64) -> str:
        if isinstance(item, Variable):
            return self.b.cast(self.b("Reshape", self.value(item), self.b.ints([])), dtype)
        return self.b.number(item.item() if isinstance(item, np.generic) else item, dtype)

    def ints(self, items: Any) -> str:
        if isinstance(items, Variable):
            return self.b.cast(self.b("Reshape", self.value(items), self.b.ints([-1])), dtypes.int64)
        return self.b.ints([self.scalar(i) if isinstance(i, Variable) else operator.index(i) for i in leaves(items)])


def _full(site: Site, shape: Any, fill_value: Any, dtype: Any = None) -> str:
    return site.b("Expand", site.scalar(fill_value, site.result.dtype), site.ints(shape))


def _arange(site: Site, start: Any, end: Any, step: Any, dtype: Any) -> str | None:
    bounds = (0, start, step) if end is None else (start, end, step)
    if not leaves(bounds, Variable):
        return None
    is_whole = not any(n.dtype.is_float if isinstance(n, Variable) else n % 1 for n in bounds)
    counted = site.b("Range", *(site.scalar(n, dtypes.int64 if is_whole else dtypes.float64) for n in bounds))
    return site.b.cast(counted, site.result.dtype)


def _expand(site: Site, x: Variable, shape: Any) -> str:
    b, sizes = site.b, site.ints(shape)
    return b("Expand", site.value(x), b("Where", b("Less", sizes, b.number(0)), b.number(1), sizes))


def _tile(site: Site, x: Variable, repeat_times: Any) -> str | None:
    if not leaves(repeat_times, Variable) or isinstance(repeat_times, Variable):
        return None
    b, times = site.b, leaves(repeat_times)
    wide = b("Expand", site.value(x), b.ints([1] * site.result.ndim))
    return b("Tile", wide, site.ints([1] * (x.ndim - len(times)) + times))


def _indexed(site: Site, value: str, rank: int, index: Any) -> str | None:
    def is_integer(item: Any) -> bool:
        return type(item) is int or (isinstance(item, Variable) and item.dtype.is_integer and not item.ndim)

    b, items = site.b, list(index) if isinstance(index, tuple) else [index]
    if not all(item is None or item is ... or isinstance(item, slice) or is_integer(item) for item in items):
        return None
    if sum(isinstance(item, Variable) for item in items) > 1:
        return None
    skipped = rank - sum(item is not None and item is not ... for item in items)
    items = [part for item in items for part in ([slice(None)] * skipped if item is ... else [item])]
    axis = 0
    for item in items:
        if item is None:
            value = b("Unsqueeze", value, b.ints([axis]))
        elif not isinstance(item, slice):
            value, axis = b("Gather", value, site.scalar(item), axis=axis), axis - 1
        elif any(part is not None for part in (item.start, item.stop, item.step)):
            step = 1 if item.step is None else item.step
            # Stepping back from before the first element, Python finds nothing and ONNX finds that element.
            if isinstance(step, Variable) or (step < 0 and item.start is not None):
                return None
            start = item.start if item.start is not None else 0 if step > 0 else _FAR
            stop = item.stop if item.stop is not None else _FAR if step > 0 else -_FAR
            value = b("Slice", value, *(site.ints([part]) for part in (start, stop, axis, step)))
        axis += 1
    return value


def _setitem(site: Site, x: Variable, index: Any, value: Any) -> str | None:
    if not isinstance(value, Variable | int | float):
        return None
    b, whole, flat = site.b, site.value(x), site.b.ints([-1])
    numbered = b("Reshape", b("Range", b.number(0), b("Size", whole), b.number(1)), b("Shape", whole))
    if (places := _indexed(site, numbered, x.ndim, index)) is None:
        return None
    given = b.cast(site.value(value), x.dtype) if isinstance(value, Variable) else b.number(value, x.dtype)
    parts = (b("Reshape", part, flat) for part in (whole, places, b("Expand", given, b("Shape", places))))
    return b("Reshape", b("ScatterElements", *parts), b("Shape", whole))


def _resize(
    site: Site, x: Variable, size: Any, scale_factor: Any, mode: str, align_corners: bool, align_mode: int,
    data_format: str | None, **_: Any,
) -> str | None:  # fmt: skip
    """Whole factors, and linear interpolation to a size. Elsewhere runtimes round positions in ways of their own."""
    b, rank, is_linear = site.b, x.ndim - 2, mode in ("linear", "bilinear", "trilinear")
    if not (is_linear or (mode == "nearest" and not align_corners)) or (data_format or "NC")[1].upper() != "C":
        return None
    if size is None:
        factors = leaves(scale_factor)
        if not all(isinstance(factor, int | float) and factor % 1 == 0 for factor in factors):
            return None
        target = [b.constant(np.array([1, 1, *factors * (rank // len(factors))], np.float32))]
    elif is_linear and isinstance(size, list | tuple) and len(size) == rank:
        leading = b.ints([b.size(site.value(x), axis) for axis in (0, 1)])
        target = ["", b("Concat", leading, site.ints(size), axis=0)]
    else:
        return None
    grid = "align_corners" if align_corners else "pytorch_half_pixel" if is_linear and not align_mode else "asymmetric"
    return b(
        "Resize", site.value(x), "", *target, mode="linear" if is_linear else "nearest", nearest_mode="floor",
        coordinate_transformation_mode=grid,
    )  # fmt: skip


def _slice(site: Site, input: Variable, axes: Any, starts: Any, ends: Any) -> str:
    return site.b("Slice", site.value(input), site.ints(starts), site.ints(ends), site.ints(axes))


def _cumsum(site: Site, x: Variable, axis: Any, dtype: Any) -> str:
    b = site.b
    value = b.cast(site.value(x), site.result.dtype)
    if axis is None or not x.ndim:
        value, axis = b("Reshape", value, b.ints([-1])), 0
    total = b("CumSum", value, site.scalar(axis))
    return total if site.result.ndim else b("Reshape", total, b.ints([]))


def _pool(
    kind: str, site: Site, x: Variable, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool,
    data_format: str = "NCL", return_mask: bool = False, exclusive: bool = True, divisor_override: Any = None,
) -> str | None:  # fmt: skip
    if ceil_mode or return_mask or divisor_override or isinstance(padding, str):
        return None
    if leaves((kernel_size, stride, padding), Variable):
        return None
    b, rank = site.b, x.ndim - 2
    kernel = per_axis(kind, "kernel_size", kernel_size, rank)
    strides = kernel if stride is None else per_axis(kind, "stride", stride, rank)
    pads = window_padding(kind, frozen(padding), kernel, kernel, strides, data_format)
    is_last = is_channels_last(kind, data_format)
    overhangs = any(0 <= n < k - sum(pad) for n, k, pad in zip(x.shape[2 - is_last :], kernel, pads))
    if overhangs or any(before != after or before >= k for (before, after), k in zip(pads, kernel)):
        return None
    options = {} if kind == "MaxPool" else {"count_include_pad": int(not exclusive)}
    value = b("Transpose", site.value(x), perm=[0, rank + 1, *range(1, rank + 1)]) if is_last else site.value(x)
    value = b(kind, value, kernel_shape=kernel, strides=strides, pads=[pad for pad, _ in pads] * 2, **options)
    return b("Transpose", value, perm=[0, *range(2, rank + 2), 1]) if is_last else value


def _batch_norm(
    site: Site, x: Variable, running_mean: Any, running_var: Any, weight: Any, bias: Any, training: bool,
    momentum: float, epsilon: float, data_format: str, use_global_stats: bool | None,
) -> str | None:  # fmt: skip
    state = weight, bias, running_mean, running_var
    is_usual = all(item is not None and item.ndim == 1 and item.dtype is x.dtype for item in state)
    if not is_usual or is_channels_last("batch_norm", data_format):
        return None
    return site.b("BatchNormalization", *map(site.value, (x, *state)), epsilon=float(epsilon))


def _embedding(site: Site, x: Variable, weight: Variable, padding_idx: int | None, **_: Any) -> str:
    b, ids = site.b, site.b.cast(site.value(x), dtypes.int64)
    rows = b("Gather", site.value(weight), ids)
    if padding_idx is None:
        return rows
    padding = b("Mod", b.number(padding_idx), b.size(site.value(weight), 0))
    return b("Where", b("Unsqueeze", b("Equal", ids, padding), b.ints([-1])), b.number(0, weight.dtype), rows)


def _reshape(site: Site, x: Variable, shape: Any) -> str | None:
    if leaves(shape, str | dtypes.DType | np.dtype | type):  # `view` takes a dtype too
        return None
    return site.b("Reshape", site.value(x), site.ints(shape))


RULES: dict[str, Callable[..., str | None]] = {
    "shape": lambda site, input: site.b.cast(site.b("Shape", site.value(input)), site.result.dtype),
    "numel": lambda site, x: site.b("Size", site.value(x)),
    "full": _full,
    "zeros": functools.partial(_full, fill_value=0),
    "ones": functools.partial(_full, fill_value=1),
    "view": lambda site, x, shape_or_dtype: _reshape(site, x, shape_or_dtype),
    "arange": _arange, "reshape": _reshape, "expand": _expand, "tile": _tile, "slice": _slice, "cumsum": _cumsum,
    "Tensor.__getitem__": lambda site, x, index: _indexed(site, site.value(x), x.ndim, index),
    "Tensor.__setitem__": _setitem, "nn.functional.interpolate": _resize, "nn.functional.upsample": _resize,
    "nn.functional.batch_norm": _batch_norm, "nn.functional.embedding": _embedding,
    **{f"nn.functional.max_pool{rank}d": functools.partial(_pool, "MaxPool") for rank in (1, 2, 3)},
    **{f"nn.functional.avg_pool{rank}d": functools.partial(_pool, "AveragePool") for rank in (1, 2, 3)},
}  # fmt: skip
