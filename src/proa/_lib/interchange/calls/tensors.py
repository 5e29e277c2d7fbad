"""Making, shaping and reducing tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine.ir import dtypes
from proa._lib.interchange.builder import Builder
from proa._lib.interchange.graph import Value
from proa._lib.trees import leaves


def _full(b: Builder, shape: Any, fill_value: Any, **_: Any) -> Value:
    return b.full(b.integers(shape), fill_value, b.wanted[0].dtype, b.wanted[0].shape)


def _full_like(b: Builder, x: Any, fill_value: Any, **_: Any) -> Value | None:
    return _full(b, b.sizes(x), fill_value) if isinstance(x, Value) else None


def _arange(b: Builder, start: Any, end: Any, step: Any, dtype: Any) -> Value | None:
    bounds = (0, start, step) if end is None else (start, end, step)
    if not leaves(bounds, Value):
        return None
    is_whole = not any(n.dtype.is_float if isinstance(n, Value) else n % 1 for n in bounds)
    wide = dtypes.int64 if is_whole else dtypes.float64
    counted = b.op("arange", [b.number(n, wide) for n in bounds], wide, b.wanted[0].shape, dtype=wide)
    return b.cast(counted, b.wanted[0].dtype)


def _linspace(b: Builder, start: Any, stop: Any, num: Any, dtype: Any) -> Value | None:
    if not leaves((start, stop, num), Value):
        return None
    dtype = b.wanted[0].dtype
    ends = [b.unsqueeze(b.number(n, kind), 0) for n, kind in ((start, dtype), (stop, dtype), (num, dtypes.int32))]
    return b.last("linspace", *ends, dtype=dtype)


def _eye(b: Builder, num_rows: Any, num_columns: Any, dtype: Any) -> Value:
    rows, columns = (b.arange(b.integer(n)) for n in (num_rows, num_rows if num_columns is None else num_columns))
    return b.cast(b.binary("equal", b.unsqueeze(rows, 1), columns), b.wanted[0].dtype)


def _to_tensor(b: Builder, data: Any, **_: Any) -> Value | None:
    """Of a tensor, or of a list that has some."""
    dtype = b.wanted[0].dtype
    if isinstance(data, Value):
        return b.cast(data, dtype)
    if not leaves(data, Value):
        return None
    parts = [_to_tensor(b, item) or b.cast(b.constant(np.array(item, dtype.numpy)), dtype) for item in data]
    rank = max(part.ndim for part in parts)
    parts = [b.unsqueeze(part, *range(rank + 1 - part.ndim)) for part in parts]
    return b.concat(parts, 0)


def _reshape(b: Builder, x: Value, shape: Any) -> Value | None:
    if leaves(shape, str | dtypes.DType | np.dtype | type):  # `view` takes a dtype too
        return None
    return b.last("reshape", x, b.integers(shape))


def _flatten(b: Builder, x: Value, start_axis: int, stop_axis: int) -> Value | None:
    return b.last("flatten", x, start_axis=start_axis % x.ndim, stop_axis=stop_axis % x.ndim) if x.ndim else None


def _squeeze(b: Builder, x: Value, axis: Any) -> Value | None:
    """Along an axis of any size it is not known whether that goes, so the result says."""
    if axis is None or leaves(axis, Value) or not x.ndim:
        return None
    axes = sorted({each % x.ndim for each in leaves(axis)})
    sure, maybe = ([each for each in axes if x.shape[each] in sizes] for sizes in ((1,), (1, -1)))
    return next((b.squeeze(x, *some) for some in (sure, maybe) if x.ndim - len(some) == b.wanted[0].ndim), None)


def _split(b: Builder, x: Value, num_or_sections: Any, axis: Any) -> Any:
    if isinstance(axis, Value):
        return None
    parts = [each.another() for each in b.wanted]
    if isinstance(num_or_sections, int):
        return b.add("split_with_num", [x, axis % x.ndim], [parts], num=num_or_sections)[0]
    return b.add("split", [x, b.integers(num_or_sections), axis % x.ndim], [parts])[0]


def _unbind(b: Builder, input: Value, axis: int) -> Any:
    return [b.entry(input, axis % input.ndim, place) for place in range(len(b.wanted))]


def _joined(kind: str, b: Builder, x: Any, axis: Any) -> Value | None:
    if isinstance(axis, Value) or not isinstance(x, list | tuple) or not all(isinstance(part, Value) for part in x):
        return None
    parts, rank = [b.cast(part, b.wanted[0].dtype) for part in x], b.wanted[0].ndim
    if any(part.ndim != rank - (kind == "stack") for part in parts):
        return None
    return b.last("concat", parts, axis % rank) if kind == "concat" else b.last("stack", parts, axis=axis % rank)


def _meshgrid(b: Builder, args: Any, indexing: str) -> Any:
    axes = leaves(args)
    if indexing != "ij" or any(axis.ndim != 1 for axis in axes):
        return None
    return b.add("meshgrid", [axes], [[each.another() for each in b.wanted]])[0]


def _repeated(b: Builder, x: Value, repeats: Any, axis: Any, output_size: Any) -> Value | None:
    x, axis = (b.reshape(x, [-1]), 0) if axis is None else (x, axis % x.ndim)
    if not isinstance(repeats, Value):
        return b.last("repeat_interleave", x, repeats=int(repeats), axis=axis, output_size=-1)
    counts = b.expand(b.cast(repeats, dtypes.int64), [b.size(x, axis)])
    return b.last("repeat_interleave_with_tensor_index", x, counts, axis=axis, output_size=-1)


def _roll(b: Builder, x: Value, shifts: Any, axis: Any) -> Value | None:
    return None if axis is None else b.last("roll", x, b.integers(shifts), axis=[n % x.ndim for n in leaves(axis)])


def _pad(
    b: Builder, x: Value, pad: Any, mode: str, value: Any, data_format: str | None, pad_from_left_axis: bool
) -> Value | None:
    widths = b.integers(pad)
    if isinstance(value, Value):
        return None
    if mode == "constant" and len(widths) == 2 * x.ndim and not isinstance(pad, Value):
        pairs = list(zip(widths[::2], widths[1::2]))[:: 1 if pad_from_left_axis else -1]
        if not leaves(widths, Value):
            paddings = leaves(pairs)
            return b.last("pad", x, float(value), paddings=paddings) if min(paddings, default=-1) >= 0 else None
        sizes = [b.plus(size, b.plus(*pair)) for size, pair in zip(b.sizes(x), pairs)]
        ends = [b.plus(size, pair[0]) for size, pair in zip(b.sizes(x), pairs)]
        return b.assigned(b.full(sizes, value, x.dtype), x, range(x.ndim), [p[0] for p in pairs], ends, [1] * x.ndim)
    if not 3 <= x.ndim <= 5 or len(widths) != 2 * (x.ndim - 2) or any(isinstance(n, int) and n < 0 for n in widths):
        return None
    is_last = (data_format or "NC.").upper().endswith("C")
    added = range(2 - is_last, 7 - is_last - x.ndim)
    wide = b.unsqueeze(x, *added)
    shape = [size if axis in (0, 4 if is_last else 1) else -1 for axis, size in enumerate(wide.shape)]
    attrs = {"mode": mode, "pad_value": float(value), "data_format": "NDHWC" if is_last else "NCDHW"}
    return b.squeeze(b.op("pad3d", [wide, widths + [0] * (6 - len(widths))], x.dtype, shape, **attrs), *added)


def _clip(b: Builder, x: Value, min: Any, max: Any) -> Value | None:
    if x.dtype is not b.wanted[0].dtype or any(bound.ndim for bound in leaves((min, max), Value)):
        return None
    if x.dtype is dtypes.float32 and not leaves((min, max), Value) and None not in (min, max):
        return b.same("clip", x, float(min), float(max))
    for kind, bound in ("maximum", min), ("minimum", max):
        x = x if bound is None else b.binary(kind, x, b.number(bound, x.dtype))
    return x


def _mean(b: Builder, x: Value, axis: Any, keepdim: bool, dtype: Any) -> Value | None:
    if leaves(axis, Value) or x.dtype is not b.wanted[0].dtype or not x.dtype.is_float or not x.ndim:
        return None
    return b.reduce(
        "mean", x, sorted(n % x.ndim for n in leaves([] if axis is None else axis)) or range(x.ndim), keepdim
    )


def _extreme(kind: str, b: Builder, x: Value, axis: Any, keepdim: bool, dtype: Any) -> Value | None:
    if not isinstance(axis, int) or x.dtype is dtypes.bool_ or not x.ndim:
        return None
    return b.last(kind, x, axis % x.ndim, keepdims=bool(keepdim), flatten=False, dtype=b.wanted[0].dtype)


def _cumsum(b: Builder, x: Value, axis: Any, dtype: Any) -> Value | None:
    if not x.ndim or isinstance(axis, Value):
        return None
    x, axis = (b.reshape(x, [-1]), 0) if axis is None else (x, axis % x.ndim)
    return b.last("cumsum", b.cast(x, b.wanted[0].dtype), axis, flatten=False, exclusive=False, reverse=False)


def _cumprod(b: Builder, x: Value, dim: Any, dtype: Any) -> Value | None:
    if not x.ndim or dim is None:
        return None
    return b.last("cumprod", b.cast(x, b.wanted[0].dtype), dim=dim % x.ndim, exclusive=False, reverse=False)


def _topk(b: Builder, x: Value, k: Any, axis: Any, largest: bool, sorted: bool) -> Any:
    if not x.ndim:
        return None
    outputs, axis = [each.another() for each in b.wanted], (-1 if axis is None else axis) % x.ndim
    return b.add("topk", [x, b.integer(k)], outputs, axis=axis, largest=bool(largest), sorted=True)


def _sorted(place: int, b: Builder, x: Value, axis: int, descending: bool, stable: bool) -> Any:
    if not x.ndim or x.dtype is dtypes.bool_:
        return None
    outputs = [x.another(), Value(dtypes.int64, x.shape)]
    return b.add("argsort", [x], outputs, axis=axis % x.ndim, descending=bool(descending), stable=True)[place]


def _unique(b: Builder, x: Value, axis: Any, dtype: Any, sorted: bool, **returned: bool) -> Any:
    outputs = [b.wanted[0].another(), *(Value(dtypes.as_dtype(dtype), (-1,)) for _ in range(3))]
    attrs = dict.fromkeys(returned, True) | {"axis": [] if axis is None else [axis], "dtype": dtypes.as_dtype(dtype)}
    b.add("unique", [x], outputs, **attrs, is_sorted=True)
    return [value for value, is_wanted in zip(outputs, [True, *returned.values()]) if is_wanted]


def _matmul(b: Builder, x: Any, y: Any, transpose_x: bool, transpose_y: bool) -> Value | None:
    if not all(isinstance(item, Value) and item.dtype is b.wanted[0].dtype for item in (x, y)):
        return None
    return b.last("matmul", x, y, transpose_x=bool(transpose_x), transpose_y=bool(transpose_y))


def _uniform(b: Builder, shape: Any, min: Any = 0.0, max: Any = 1.0, seed: int = 0, **_: Any) -> Value | None:
    return None if seed else b.last("uniform", b.integers(shape), min, max, dtype=b.wanted[0].dtype, seed=0)


def _randint(b: Builder, low: Any, high: Any, shape: Any, **_: Any) -> Value | None:
    low, high = (0, low) if high is None else (low, high)
    if leaves((low, high), Value):
        return None
    return b.last("randint", b.integers(shape), low=int(low), high=int(high), dtype=b.wanted[0].dtype)


def _plain(kind: str) -> Callable[..., Value | None]:
    def rule(b: Builder, x: Any, **attrs: Any) -> Value | None:
        return (
            b.last(kind, x, **attrs) if isinstance(x, Value) and x.dtype.is_float and not leaves(attrs, Value) else None
        )

    return rule


_DIRECT = """
    acos acosh asin asinh atan atanh cosh sinh tan log2 log10 rsqrt reciprocal square isnan isinf isfinite erfinv lgamma
    digamma inverse tril triu
"""
RULES: dict[str, Callable[..., Any]] = {
    **{name: _plain(name) for name in _DIRECT.split()},
    "shape": lambda b, input: b.cast(b.op("shape64", [input], dtypes.int64, [input.ndim]), b.wanted[0].dtype),
    "numel": lambda b, x: b.op("numel", [x], dtypes.int64, []),
    "zeros": functools.partial(_full, fill_value=0),
    "ones": functools.partial(_full, fill_value=1),
    "zeros_like": functools.partial(_full_like, fill_value=0),
    "ones_like": functools.partial(_full_like, fill_value=1),
    "Tensor.new_zeros": lambda b, size, **_: _full(b, size, 0),
    "Tensor.new_ones": lambda b, size, **_: _full(b, size, 1),
    "Tensor.new_full": lambda b, size, fill_value, **_: _full(b, size, fill_value),
    "assign": lambda b, x, output: None if output is not None else _to_tensor(b, x),
    "view": lambda b, x, shape_or_dtype: _reshape(b, x, shape_or_dtype),
    "expand": lambda b, x, shape: b.last("expand", x, b.integers(shape)),
    "expand_as": lambda b, x, y: b.last("expand", x, b.sizes(y)),
    "tile": lambda b, x, repeat_times: b.last("tile", x, b.integers(repeat_times)),
    "chunk": lambda b, x, chunks, axis: _split(b, x, chunks, axis) if x.shape[axis] < 0 else None,
    "unstack": lambda b, x, axis, num: _unbind(b, x, axis),
    "flip": lambda b, x, axis: b.last("flip", x, axis=[n % x.ndim for n in leaves(axis)]) if x.ndim else x,
    "randn": lambda b, shape, **_: b.last(
        "gaussian", b.integers(shape), mean=0.0, std=1.0, seed=0, dtype=b.wanted[0].dtype
    ),
    "multinomial": lambda b, x, num_samples, replacement, **_: b.last(
        "multinomial", x, num_samples, replacement=replacement
    ),
    "randint": _randint, "concat": functools.partial(_joined, "concat"), "stack": functools.partial(_joined, "stack"),
    "argmax": functools.partial(_extreme, "argmax"), "argmin": functools.partial(_extreme, "argmin"),
    "sort": functools.partial(_sorted, 0), "argsort": functools.partial(_sorted, 1),
    "full": _full, "full_like": _full_like, "arange": _arange, "linspace": _linspace, "eye": _eye,
    "to_tensor": _to_tensor,
    "reshape": _reshape, "flatten": _flatten, "squeeze": _squeeze, "split": _split, "unbind": _unbind,
    "meshgrid": _meshgrid, "repeat_interleave": _repeated, "roll": _roll, "nn.functional.pad": _pad, "clip": _clip,
    "mean": _mean, "cumsum": _cumsum, "cumprod": _cumprod, "topk": _topk, "unique": _unique, "matmul": _matmul,
    "rand": _uniform, "uniform": _uniform,
}  # fmt: skip
