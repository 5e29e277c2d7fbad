"""ONNX nodes for arithmetic and shapes. A rule gets the builder, its outputs, inputs and attributes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine.ir import dtypes
from proa._lib.interchange.graph import Value
from proa._lib.onnx.builder import Builder, code_of

Outputs = list[Any]

_SAME = {
    "abs": "Abs", "acos": "Acos", "acosh": "Acosh", "asin": "Asin", "asinh": "Asinh", "atan": "Atan", "atanh": "Atanh",
    "ceil": "Ceil", "cos": "Cos", "cosh": "Cosh", "erf": "Erf", "exp": "Exp", "floor": "Floor", "isinf": "IsInf",
    "isnan": "IsNaN", "log": "Log", "logical_not": "Not", "reciprocal": "Reciprocal", "sigmoid": "Sigmoid",
    "sign": "Sign",
    "sin": "Sin", "sinh": "Sinh", "sqrt": "Sqrt", "tan": "Tan", "tanh": "Tanh", "relu": "Relu", "softsign": "Softsign",
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "elementwise_pow": "Pow", "maximum": "Max",
    "minimum": "Min", "equal": "Equal", "less_than": "Less", "less_equal": "LessOrEqual", "greater_than": "Greater",
    "greater_equal": "GreaterOrEqual", "logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "where": "Where",
    "bmm": "MatMul", "assign": "Identity", "share_data": "Identity", "numel": "Size", "shape64": "Shape",
}  # fmt: skip
_REDUCTIONS = {"sum": "Sum", "mean": "Mean", "prod": "Prod", "max": "Max", "min": "Min", "any": "Max", "all": "Min"}


def _same(kind: str, b: Builder, out: Outputs, *inputs: Value) -> str:
    return b(kind, *inputs)


def _bitwise(name: str, b: Builder, out: Outputs, *inputs: Value) -> str:
    return b(name if out[0].dtype is dtypes.bool_ else f"Bitwise{name}", *inputs)


def _remainder(b: Builder, out: Outputs, x: Value, y: Value) -> str:
    if not x.dtype.is_float:
        return b("Mod", x, y)
    rest, zero = b("Mod", x, y, fmod=1), b.number(0, x.dtype)
    return b("Where", b("Less", b("Mul", b("Sign", rest), b("Sign", y)), zero), b("Add", rest, y), rest)


def _floor_divide(b: Builder, out: Outputs, x: Value, y: Value) -> str:
    quotient = b("Div", b("Sub", x, _remainder(b, out, x, y)), y)
    return b("Round", quotient) if x.dtype.is_float else quotient


def _in_double(formula: Callable[[Builder, str, str], str]) -> Callable[..., str]:
    """In float64, where adding or taking away 1 loses next to nothing of a narrower float."""
    return lambda b, out, x: b.cast(formula(b, b.cast(x, dtypes.float64), b.number(1, dtypes.float64)), x.dtype)


def _scale(b: Builder, out: Outputs, x: Value, scale: Any, bias: float = 0.0, bias_after_scale: bool = True) -> str:
    steps, result = [("Mul", scale, 1), ("Add", bias, 0)], b.of(x)
    for kind, number, neutral in steps if bias_after_scale else steps[::-1]:
        result = (
            result
            if not isinstance(number, Value) and number == neutral
            else b(kind, result, b.number(number, x.dtype))
        )
    return result


def _round(b: Builder, out: Outputs, x: Value, decimals: int = 0) -> str:
    scale = b.number(10.0**decimals, x.dtype)
    return b("Div", b("Round", b("Mul", x, scale)), scale) if decimals else b("Round", x)


def fixed(item: Any, what: str) -> Any:
    if isinstance(item, Value) or (isinstance(item, list) and any(isinstance(part, Value) for part in item)):
        raise NotImplementedError(f"its {what} is a tensor")
    return item


def _reduce(kind: str, b: Builder, out: Outputs, x: Value, axis: Any = (), keepdim: bool = False, **more: Any) -> str:
    axes = range(x.ndim) if more.get("reduce_all") or not fixed(axis, "axis") else axis
    wide = dtypes.int32 if out[0].dtype is dtypes.bool_ else out[0].dtype
    result = b.reduce(f"Reduce{kind}", x if x.dtype is wide else b.cast(x, wide), axes, keepdim)
    return result if wide is out[0].dtype else b.cast(result, out[0].dtype)


def _extreme(kind: str, b: Builder, out: Outputs, x: Value, axis: Any, keepdims: bool, flatten: bool, **_: Any) -> str:
    given, axis = (b("Reshape", x, b.ints([-1])), 0) if flatten else (x, int(fixed(axis, "axis")))
    found = b(kind, given, axis=axis, keepdims=int(keepdims))
    return b.cast(b("Reshape", found, b.ints(out[0].shape)) if flatten else found, out[0].dtype)


def _cumsum(b: Builder, out: Outputs, x: Value, axis: Any, flatten: bool, exclusive: bool, reverse: bool) -> str:
    given, axis = (b("Reshape", x, b.ints([-1])), 0) if flatten else (x, axis)
    return b("CumSum", given, b.number(axis), exclusive=int(exclusive), reverse=int(reverse))


def _matmul(b: Builder, out: Outputs, x: Value, y: Value, transpose_x: bool = False, transpose_y: bool = False) -> str:
    sides = [
        b("Transpose", side, perm=[*range(side.ndim - 2), side.ndim - 1, side.ndim - 2])
        if flips and side.ndim > 1
        else side
        for side, flips in ((x, transpose_x), (y, transpose_y))
    ]
    return b("MatMul", *sides)


def _topk(b: Builder, out: Outputs, x: Value, k: Any, axis: int, largest: bool, **_: Any) -> list[str]:
    return b.many("TopK", 2, x, b.ints([k]), axis=axis, largest=int(largest))


def _unique(b: Builder, out: Outputs, x: Value, axis: Any, **_: Any) -> list[str]:
    values, *rest = b.many("Unique", 4, x, **({"axis": axis[0]} if axis else {}))
    return [values, *(b.cast(name, value.dtype) for name, value in zip(rest, out[1:]))]


def _full(b: Builder, out: Outputs, value: Any, shape: Any, **_: Any) -> str:
    return b("Expand", b.number(value, out[0].dtype), shape if isinstance(shape, str) else b.ints(shape))


def _expand(b: Builder, out: Outputs, x: Value, shape: Any) -> str:
    sizes = b.ints(
        [1 if isinstance(size, int) and size < 0 else size for size in shape] if isinstance(shape, list) else shape
    )
    return b(
        "Expand",
        x,
        sizes if isinstance(shape, list) and not any(isinstance(n, Value) for n in shape) else b("Abs", sizes),
    )


def _tile(b: Builder, out: Outputs, x: Value, times: Any) -> str:
    rank, count = out[0].ndim, times.shape[0] if isinstance(times, Value) else len(times)
    return b(
        "Tile", b.unsqueeze(x, *range(rank - x.ndim)), b("Concat", b.ints([1] * (rank - count)), b.ints(times), axis=0)
    )


def _flatten(b: Builder, out: Outputs, x: Value, start_axis: int, stop_axis: int) -> str:
    start, stop = (axis % max(x.ndim, 1) for axis in (start_axis, stop_axis))
    rest = [size if size >= 0 else b.size(x, axis) for axis, size in enumerate(x.shape) if axis > stop]
    return b("Reshape", x, b.ints([*[0] * start, out[0].shape[start], *rest]))


def _squeeze(b: Builder, out: Outputs, x: Value, axes: Any) -> str:
    axes = [axis % x.ndim for axis in fixed(axes, "axis")] or range(x.ndim)
    sure, maybe = ([axis for axis in axes if x.shape[axis] in sizes] for sizes in ((1,), (1, -1)))
    dropped = sure if x.ndim - len(sure) == out[0].ndim else maybe
    return b("Squeeze", x, b.ints(dropped)) if dropped else b.of(x)


def _unsqueeze(b: Builder, out: Outputs, x: Value, axes: Any) -> str:
    return functools.reduce(b.unsqueeze, fixed(axes, "axis"), b.of(x))


def _split(b: Builder, out: Outputs, x: Value, sections: Any, axis: Any) -> list[list[str]]:
    axis, sizes = int(fixed(axis, "axis")), b.ints(sections)
    if isinstance(sections, Value) or any(isinstance(size, int) and size < 0 for size in sections):
        rest = b("Sub", b.size(x, axis), b("Add", b.reduce("ReduceSum", sizes, [0]), b.number(1)))
        sizes = b("Where", b("Less", sizes, b.number(0)), rest, sizes)
    return [b.many("Split", len(out[0]), x, sizes, axis=axis)]


def _split_evenly(b: Builder, out: Outputs, x: Value, axis: Any, num: int) -> list[list[str]]:
    axis = int(fixed(axis, "axis"))
    return [b.many("Split", num, x, axis=axis, **({"num_outputs": num} if b.opset >= 18 else {}))]


def _slice(
    b: Builder, out: Outputs, x: Any, starts: Any, ends: Any, axes: Any, decrease_axis: Any = (), **_: Any
) -> str:
    if len(axes) == len(decrease_axis) == 1:
        return b("Gather", x, b.number(starts if isinstance(starts, Value) else starts[0]), axis=axes[0])
    part = b("Slice", x, b.ints(starts), b.ints(ends), b.ints(axes))
    return b("Squeeze", part, b.ints(decrease_axis)) if decrease_axis else part


def _strided(b: Builder, out: Outputs, x: Any, starts: Any, ends: Any, steps: Any, axes: Any) -> str:
    first, last = b.ints(starts), b.ints(ends)
    if min(fixed(steps, "step")) < 0:  # Stepping back from before the first element, ONNX would find that element.
        is_before = b("Less", b("Add", first, b("Gather", b("Shape", x), b.ints(axes))), b.number(0))
        last = b("Where", b("And", is_before, b.constant(np.array(steps) < 0)), b.number(0), last)
    return b("Slice", x, first, last, b.ints(axes), b.ints(steps))


def _flip(b: Builder, out: Outputs, x: Value, axis: Any) -> str:
    return b(
        "Slice", x, *(b.ints([number] * len(axis)) for number in (-1, -(2**62))), b.ints(axis), b.ints([-1] * len(axis))
    )


def _roll(b: Builder, out: Outputs, x: Any, shifts: Any, axis: Any) -> Any:
    for shift, each in zip(fixed(shifts, "list of shifts") if isinstance(shifts, Value) else shifts, axis):
        size = b.size(x, each)
        x = b("Gather", x, b("Mod", b("Sub", b.count(size), b.number(shift)), size), axis=each)
    return x


def _set(
    b: Builder, out: Outputs, x: Value, part: Any, *bounds: Any, axes: Any, decrease_axes: Any, none_axes: Any
) -> str:
    if none_axes:
        raise NotImplementedError("it assigns to an index with None in it")
    numbered = b("Reshape", b.count(b("Size", x)), b("Shape", x))
    places, flat = _strided(b, out, numbered, *bounds, axes=axes), b.ints([-1])  # type: ignore[misc]
    places = b("Squeeze", places, b.ints(decrease_axes)) if decrease_axes else places
    parts = (b("Reshape", each, flat) for each in (x, places, b("Expand", part, b("Shape", places))))
    return b("Reshape", b("ScatterElements", *parts), b("Shape", x))


def _scatter(b: Builder, out: Outputs, x: Value, index: Value, updates: Value, overwrite: bool) -> str:
    places = b("Reshape", b.cast(index, dtypes.int64), b.ints([-1, 1]))
    if not overwrite:
        cleared = b("ScatterND", x, places, b("Expand", b.number(0, x.dtype), b("Shape", updates)))
        return b("ScatterND", cleared, places, updates, reduction="add")
    # Of several writes to one place the last must win, and ONNX leaves that open.
    rows = b.count(b("Size", places))
    blank = b("Expand", b.number(0), b.ints([b.size(x, 0)]))
    last = b("Gather", b("ScatterElements", blank, flat := b("Reshape", places, b.ints([-1])), rows), flat)
    return b("ScatterND", x, places, b("Gather", updates, last))


def _put_along(b: Builder, out: Outputs, *inputs: Value, axis: int, reduce: str, include_self: bool = True) -> str:
    if reduce not in ("assign", "add") or not include_self:
        raise NotImplementedError(f"it has reduce={reduce!r} and include_self={include_self}")
    return b("ScatterElements", *inputs, axis=axis, **({"reduction": "add"} if reduce == "add" else {}))


def _triangle(is_lower: bool, b: Builder, out: Outputs, x: Value, diagonal: int) -> str:
    rows, columns = b("Add", b.unsqueeze(b.count(b.size(x, -2)), 1), b.number(diagonal)), b.count(b.size(x, -1))
    return b("Where", b("LessOrEqual" if is_lower else "GreaterOrEqual", columns, rows), x, b.number(0, x.dtype))


def _meshgrid(b: Builder, out: Outputs, axes: list[Value]) -> list[list[str]]:
    shape, places = b("Concat", *(b("Shape", axis) for axis in axes), axis=0), range(len(axes))
    return [[b("Expand", b.unsqueeze(axis, *(n for n in places if n != own)), shape) for own, axis in enumerate(axes)]]


def spread(b: Builder, counts: Any) -> str:
    """0, 1, 2 and so on, each as often as `counts` says."""
    ends = b("CumSum", b.cast(counts, dtypes.int64), b.number(0))
    places = b.unsqueeze(b.count(b.reduce("ReduceSum", b.cast(counts, dtypes.int64), [0], 0)), 1)
    return b.reduce("ReduceSum", b.cast(b("GreaterOrEqual", places, ends), dtypes.int64), [1], 0)


def _repeated(b: Builder, out: Outputs, x: Value, repeats: Any, axis: int, **_: Any) -> str:
    if isinstance(repeats, Value):
        return b("Gather", x, spread(b, repeats), axis=axis)
    places = b("Div", b.count(b("Mul", b.size(x, axis), b.number(repeats))), b.number(repeats))
    return b("Gather", x, places, axis=axis)


def _pad(b: Builder, out: Outputs, x: Value, value: Any, paddings: Any) -> str:
    return b("Pad", x, b.ints([*paddings[::2], *paddings[1::2]]), b.number(value, x.dtype))


def _pad3d(b: Builder, out: Outputs, x: Value, paddings: Any, mode: str, pad_value: float, data_format: str) -> str:
    if mode == "circular" and b.opset < 19:
        raise NotImplementedError("circular padding needs opset 19")
    order = [6, 6, 4, 2, 0, 6, 6, 5, 3, 1] if data_format == "NCDHW" else [6, 4, 2, 0, 6, 6, 5, 3, 1, 6]
    widths = b("Gather", b("Concat", b.ints(paddings), b.ints([0]), axis=0), b.ints(order))
    return b(
        "Pad", x, widths, b.number(pad_value, x.dtype), mode={"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    )


def _linspace(b: Builder, out: Outputs, start: Any, stop: Any, count: Any, dtype: Any) -> str:
    first, last, steps = (b.number(n, dtypes.float64) for n in (start, stop, count))
    step = b("Div", b("Sub", last, first), b("Max", b("Sub", steps, one := b.number(1, dtypes.float64)), one))
    return b.cast(b("Add", first, b("Mul", b.cast(b.count(count), dtypes.float64), step)), dtype)


def _array_write(b: Builder, out: Outputs, array: Value, x: Value, index: Any) -> str:
    place = b.number(index)
    longer, graphs = b("SequenceInsert", array, x, place), {}
    for side in ("then_branch", "else_branch"):
        with b.inner():
            result = b("SequenceErase", longer, b("Add", place, b.number(1))) if side == "then_branch" else longer
            graphs[side] = b.graph([], [(result, array)])
    return b("If", b("Less", place, b("SequenceLength", array)), **graphs)


RULES: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_same, kind) for name, kind in _SAME.items()},
    **{name: functools.partial(_reduce, kind) for name, kind in _REDUCTIONS.items()},
    **{f"bitwise_{name.lower()}": functools.partial(_bitwise, name) for name in ("And", "Or", "Xor", "Not")},
    "not_equal": lambda b, out, x, y: b("Not", b("Equal", x, y)),
    "isfinite": lambda b, out, x: b("Not", b("Or", b("IsInf", x), b("IsNaN", x))),
    "trunc": lambda b, out, x: b("Mul", b("Sign", x), b("Floor", b("Abs", x))),
    "square": lambda b, out, x: b("Mul", x, x),
    "rsqrt": lambda b, out, x: b("Reciprocal", b("Sqrt", x)),
    "log2": lambda b, out, x: b("Div", b("Log", x), b.number(np.log(2), x.dtype)),
    "log10": lambda b, out, x: b("Div", b("Log", x), b.number(np.log(10), x.dtype)),
    "expm1": _in_double(lambda b, wide, one: b("Sub", b("Exp", wide), one)),
    "log1p": _in_double(lambda b, wide, one: b("Log", b("Add", wide, one))),
    "pow": lambda b, out, x, y: b("Pow", x, b.number(y, x.dtype)),
    "clip": lambda b, out, x, low, high: b("Clip", x, b.number(low, x.dtype), b.number(high, x.dtype)),
    "add_n": lambda b, out, parts: b("Sum", *parts),
    "cast": lambda b, out, x, dtype: b.cast(x, dtype),
    "shape": lambda b, out, x: b.cast(b("Shape", x), out[0].dtype),
    "argsort": lambda b, out, x, axis, descending, **_: _topk(b, out, x, b.size(x, axis), axis, descending),
    "einsum": lambda b, out, operands, equation: b("Einsum", *operands, equation=equation),
    "full": lambda b, out, shape, value, **_: _full(b, out, value, shape),
    "full_like": lambda b, out, x, value, **_: _full(b, out, value, b("Shape", x)),
    "full_int_array": lambda b, out, value, **_: b.ints(value),
    "assign_value": lambda b, out, shape, dtype, values, **_: b.constant(
        np.array(values).astype(dtype.numpy).reshape(shape)
    ),
    "arange": lambda b, out, *bounds, dtype, **_: b("Range", *(b.number(n, dtype) for n in bounds)),
    "one_hot": lambda b, out, x, n: b.cast(
        b("Equal", b.unsqueeze(b.cast(x, dtypes.int64), -1), b.count(n)), out[0].dtype
    ),
    "reshape": lambda b, out, x, shape: b("Reshape", x, b.ints(shape)),
    "transpose": lambda b, out, x, perm: b("Transpose", x, perm=[axis % x.ndim for axis in perm]),
    "concat": lambda b, out, parts, axis: b("Concat", *parts, axis=int(fixed(axis, "axis"))),
    "stack": lambda b, out, parts, axis: b("Concat", *(b.unsqueeze(part, axis) for part in parts), axis=axis),
    "gather": lambda b, out, x, index, axis: b(
        "Gather", x, b("Reshape", index, b.ints([-1])) if index.ndim > 1 else index, axis=int(fixed(axis, "axis"))
    ),
    "index_select": lambda b, out, x, index, axis: b("Gather", x, index, axis=axis),
    "gather_nd": lambda b, out, x, index: b("GatherND", x, b.cast(index, dtypes.int64)),
    "take_along_axis": lambda b, out, x, index, axis: b("GatherElements", x, index, axis=axis),
    "scatter_nd_add": lambda b, out, x, index, parts: b(
        "ScatterND", x, b.cast(index, dtypes.int64), parts, reduction="add"
    ),
    "masked_select": lambda b, out, x, mask: b("Compress", x, b("Reshape", mask, b.ints([-1]))),
    "nonzero": lambda b, out, x: b("Transpose", b("NonZero", x)),
    "create_array": lambda b, out, **_: b("SequenceEmpty", dtype=code_of(out[0].dtype)),
    "array_length": lambda b, out, array: b.ints([b("SequenceLength", array)]),
    "array_read": lambda b, out, array, index: b("SequenceAt", array, b.number(index)),
    "array_pop": lambda b, out, array, index: [
        b(kind, array, b.number(index)) for kind in ("SequenceErase", "SequenceAt")
    ],
    "array_to_tensor": lambda b, out, array, axis, use_stack: b(
        "ConcatFromSequence", array, axis=axis, new_axis=int(use_stack)
    ),
    "argmax": functools.partial(_extreme, "ArgMax"), "argmin": functools.partial(_extreme, "ArgMin"),
    "tril": functools.partial(_triangle, True), "triu": functools.partial(_triangle, False),
    "remainder": _remainder, "floor_divide": _floor_divide, "scale": _scale, "round": _round, "cumsum": _cumsum,
    "matmul": _matmul, "topk": _topk, "unique": _unique, "full_with_tensor": _full, "expand": _expand, "tile": _tile,
    "flatten": _flatten, "squeeze": _squeeze, "unsqueeze": _unsqueeze, "split": _split, "split_with_num": _split_evenly,
    "slice": _slice, "strided_slice": _strided, "flip": _flip, "roll": _roll, "set_value_with_tensor": _set,
    "scatter": _scatter, "meshgrid": _meshgrid, "repeat_interleave": _repeated, "pad": _pad, "pad3d": _pad3d,
    "put_along_axis": _put_along,
    "repeat_interleave_with_tensor_index": _repeated, "linspace": _linspace, "array_write_": _array_write,
}  # fmt: skip
