"""Operators for the engine's primitives. Any call without a rule of its own is written in these."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa._engine.core.primitive import Composite
from proa._engine.ir import dtypes
from proa._engine.ir.graph import Graph, Node, Var
from proa._engine.ir.symbols import Late, Symbol, is_none, present
from proa._lib.interchange.builder import FAR, Builder, Size, known
from proa._lib.interchange.graph import Value
from proa._lib.interchange.symbolic import VARIES, Data

_SAME = "abs sign relu floor ceil trunc sqrt exp expm1 log log1p sin cos tanh sigmoid erf bitwise_not"
_BINARY = """
    add subtract multiply divide floor_divide remainder maximum minimum equal not_equal less_than less_equal bitwise_and
    bitwise_or bitwise_xor
"""
_LOGICAL = {
    "add": "or", "maximum": "or", "bitwise_or": "or", "multiply": "and", "minimum": "and", "bitwise_and": "and",
    "bitwise_xor": "xor", "not_equal": "xor",
}  # fmt: skip
_ON_SIZES = {
    "add": "add",
    "quotient": "floor_divide",
    "remainder": "remainder",
    "minimum": "minimum",
    "maximum": "maximum",
}
_ON_FLOATS = {
    operator.add: "add", operator.sub: "subtract", operator.mul: "multiply", operator.truediv: "divide",
    operator.pow: "elementwise_pow",
}  # fmt: skip


def _shape(var: Var) -> list[int]:
    return [-1 if type(size) is Symbol else size for size in var.spec.shape]


class Lowering:
    """Writes graphs in which each symbol that is an input is the size of an axis of `values`."""

    def __init__(self, builder: Builder, graph: Graph, values: Sequence[Value]) -> None:
        self.b, self.in_range = builder, set[Value]()
        self.axes = {
            size.name: (value, axis)  # type: ignore[attr-defined]
            for var, value in zip(graph.inputs, values)
            for axis, size in enumerate(var.spec.shape)
            if type(size) is Symbol
        }

    def graph(self, graph: Graph, inputs: Sequence[Value], *, is_inner: bool = False) -> list[Value]:
        values: dict[Var, Any] = dict(zip(graph.inputs, inputs))

        def value(var: Var) -> Value:
            if var not in values:
                return self._constant(var)
            if values[var] is None:
                raise NotImplementedError("the positions of a pool's maxima have no counterpart")
            return values[var]

        for node in graph.nodes:
            results = self._node(node, list(map(value, node.inputs)))
            values.update(zip(node.outputs, [results] if isinstance(results, Value) else results))
        return [values[var] if is_inner and var in values else value(var) for var in graph.outputs]

    def size(self, item: Any) -> Size:
        b = self.b
        if type(item) is not Symbol:
            return int(item)
        if item.function == "input":
            return b.size(*self.axes[item.name])
        parts = list(map(self.size, item.operands))
        match item.function:
            case "product":
                return b.times(*parts)
            case "affine":
                return b.plus(b.times(*parts[:2]), parts[2]) if parts[2] else b.times(*parts[:2])
            case "less" | "equal":
                return b.cast(b.binary("equal" if item.function == "equal" else "less_than", *parts), dtypes.int64)
            case "select":
                return b.where(b.cast(b.number(parts[0]), dtypes.bool_), *parts[1:])
        return b.binary(_ON_SIZES[item.function], *parts)

    def sizes(self, var: Var) -> list[Size]:
        return list(map(self.size, var.spec.shape))

    def _number(self, item: Any, dtype: dtypes.DType) -> Value:
        if type(item) is not Late:
            return self.b.number(self.size(item) if type(item) is Symbol else item, dtype)
        if item.function is float:
            return self._number(item.operands[0], dtype)
        if item.function not in _ON_FLOATS:
            raise NotImplementedError(VARIES)
        parts = [self._number(part, dtypes.float64) for part in item.operands]
        return self.b.cast(self.b.binary(_ON_FLOATS[item.function], *parts), dtype)

    def _constant(self, var: Var) -> Value:
        if isinstance(var, Data):
            return self.b.constant(var.array)
        number = self._number(var.constant, var.spec.dtype)
        return self.b.full(self.sizes(var), number, number.dtype) if var.spec.ndim else number

    def _node(self, node: Node, inputs: list[Value]) -> Any:
        b, name = self.b, node.op.name
        if any(spec.dtype.is_complex for spec in (*node.op.inputs, *node.op.outputs)):
            raise NotImplementedError("it computes with complex numbers")
        if not isinstance(node.op.primitive, Composite):  # whose name may be that of a primitive
            if inputs and inputs[0].dtype is dtypes.bool_:
                if name in _LOGICAL or name == "bitwise_not":
                    return (
                        b.binary(f"logical_{_LOGICAL[name]}", *inputs) if inputs[1:] else b.same("logical_not", *inputs)
                    )
                if name in ("less_than", "less_equal"):
                    inputs = [b.cast(value, dtypes.int32) for value in inputs]
            if name in _SAME.split():
                return b.same(name, *inputs)
            if name in _BINARY.split():
                return b.binary(name, *inputs)
            if name in _RULES:
                return _RULES[name](self, node, *inputs, **node.op.attrs)
        if (expansion := node.op.expansion()) is None:
            raise NotImplementedError(f"it needs the operation {name!r}, which has no counterpart")
        return self.graph(expansion, inputs, is_inner=True)


def _check(low: Lowering, node: Node, index: Value, /, **attrs: Any) -> Value:
    """Other runtimes make their own checks."""
    if not attrs["low"] and attrs["ignore"] is None:
        low.in_range.add(index)
    return index


def _reshape(low: Lowering, node: Node, x: Value, shape: Any) -> Value:
    b, varying = low.b, [size for size in shape if type(size) is Symbol]
    if any(type(size) is int and not size for size in shape):  # which the operator takes for "as it is"
        return b.full(low.sizes(node.outputs[0]), 0, x.dtype)
    if [size for size in shape if size is not None and present(size) != 1] == list(
        node.inputs[0].spec.shape
    ) and varying:
        return b.unsqueeze(x, *(axis for axis, size in enumerate(shape) if present(size) == 1))
    return b.reshape(x, _shape(node.outputs[0]) if len(varying) == 1 else low.sizes(node.outputs[0]))


def _bounds(low: Lowering, node: Node, window: Any) -> list[tuple[int, Size, Size, int]]:
    b, found = low.b, []
    for (axis, size, step), var in zip(window, node.inputs[len(node.inputs) - len(window) :]):
        if var.constant is None:
            raise NotImplementedError("it slices where a tensor says")
        start, end = low.size(var.constant), low.size(var.constant + size * step)
        if step < 0:  # A negative end would count from the back.
            end = (
                (-FAR if end < 0 else end)
                if isinstance(end, int)
                else b.where(b.binary("less_than", end, 0), -FAR, end)
            )
        found.append((axis, start, end, step))
    return found


def _slice(low: Lowering, node: Node, x: Value, *_: Value, window: Any) -> Value:
    for bounds in _bounds(low, node, window):
        x = low.b.slice(x, *bounds)
    return x


def _update_slice(low: Lowering, node: Node, x: Value, part: Value, *_: Value, window: Any, add: bool) -> Value:
    b = low.b
    if any(is_none(size) for _, size, _ in window):
        return x
    part = b.binary("add", _slice(low, node, x, window=window), part) if add else part
    if not window:
        return b.expand(part, low.sizes(node.outputs[0]))
    return b.assigned(x, part, *zip(*_bounds(low, node, window)))


def _split(low: Lowering, node: Node, x: Value, axis: int, sizes: Any) -> Any:
    parts = [Value(x.dtype, tuple(_shape(var))) for var in node.outputs]
    return low.b.add("split", [x, list(map(low.size, sizes)), axis], [parts])[0]


def _is_inside(low: Lowering, node: Node, index: Value, axis: int) -> Value | None:
    """None if every index is."""
    b, size = low.b, node.inputs[0].spec.shape[axis]
    is_fixed = index.constant is not None and type(size) is int
    if index in low.in_range or (is_fixed and np.all((index.constant >= 0) & (index.constant < size))):  # type: ignore[operator]
        return None
    return b.binary("logical_and", b.binary("less_equal", 0, index), b.binary("less_than", index, low.size(size)))


def _take(low: Lowering, node: Node, x: Value, index: Value, axis: int) -> Value:
    b = low.b
    if (is_inside := _is_inside(low, node, index, axis)) is None:
        return b.gather(x, index, axis)
    taken = b.gather(x, b.binary("multiply", index, b.cast(is_inside, index.dtype)), axis)
    return b.where(b.unsqueeze(is_inside, *range(index.ndim, taken.ndim - axis)), taken, 0)


def _scatter(low: Lowering, node: Node, x: Value, index: Value, parts: Value, axis: int, add: bool) -> Value:
    b, sizes, dtype = low.b, low.sizes(node.inputs[0]), x.dtype
    wide = dtypes.int32 if dtype.itemsize < 4 and not dtype.is_float else dtype
    parts = b.moved(b.reshape(b.cast(parts, wide), [*sizes[:axis], -1, *sizes[axis + 1 :]]), axis, 0)
    rows = b.moved(b.cast(x, wide), axis, 0)
    if (is_inside := _is_inside(low, node, index, axis)) is not None:  # The others go to a row that is then dropped.
        index = b.where(is_inside, index, sizes[axis])
        rows = b.concat([rows, b.full([1, *sizes[:axis], *sizes[axis + 1 :]], 0, wide)], 0)
    if add:
        rows = b.same("scatter_nd_add", rows, b.reshape(index, [-1, 1]), parts)
    else:
        rows = b.same("scatter", rows, b.reshape(index, [-1]), parts, overwrite=True)
    return b.cast(b.moved(rows if is_inside is None else b.slice(rows, 0, 0, -1), 0, axis), dtype)


def _argsort(low: Lowering, node: Node, x: Value, axis: int, descending: bool, count: Any) -> Any:
    outputs = [Value(dtype, tuple(_shape(node.outputs[0]))) for dtype in (x.dtype, dtypes.int64)]
    if count is None:
        return low.b.add("argsort", [x], outputs, axis=axis, descending=descending, stable=True)[1]
    return low.b.add("topk", [x, low.size(count)], outputs, axis=axis, largest=descending, sorted=True)[1]


def _blend(low: Lowering, node: Node, x: Value, index: Value, weight: Value) -> Value:
    """Tap by tap, since all at once would be that many times the size of the result."""
    b, terms = low.b, []
    if not isinstance(taps := node.inputs[1].spec.shape[1], int):
        raise NotImplementedError("it blends a number of rows that varies")
    is_inside = b.binary("logical_and", b.binary("less_equal", 0, index), b.binary("less_than", index, b.size(x, 0)))
    index, weight = b.where(is_inside, index, 0), b.where(is_inside, weight, 0)
    for tap in range(taps):
        rows = b.gather(x, b.reshape(b.slice(index, 1, tap, tap + 1), [-1]), 0)
        terms.append(b.binary("multiply", rows, b.slice(weight, 1, tap, tap + 1)))
    return functools.reduce(functools.partial(b.binary, "add"), terms)


def _survivors(low: Lowering, node: Node, boxes: Value, threshold: Value, *_: Value, margin: int) -> Value:
    """Only MindIR has this one."""
    return low.b.add("survivors", [boxes, threshold], [Value(dtypes.bool_, boxes.shape[:1])])[0]


def convolution(b: Builder, x: Value, weight: Value, shape: Sequence[int], **attrs: Any) -> Value:
    """With `output_padding` it is transposed. The lists in `attrs` are for the axes that `x` has, one included."""
    is_last, shape = attrs["data_format"][-1] == "C", list(shape)
    if is_flat := x.ndim == 3:
        x, weight, shape = (
            b.unsqueeze(x, 2 - is_last),
            b.unsqueeze(weight, 2),
            [*shape[: 2 - is_last], 1, *shape[2 - is_last :]],
        )
        starts = {"strides": [1], "dilations": [1], "paddings": [0, 0], "output_padding": [0], "output_size": [1]}
        attrs |= {name: start + list(attrs[name]) for name, start in starts.items() if attrs.get(name)}
    space = "DHW"[5 - x.ndim :]
    attrs["data_format"], kind, inputs = (
        f"N{space}C" if is_last else f"NC{space}",
        f"conv{len(space)}d",
        list[Any]((x, weight)),
    )
    if attrs["paddings"][::2] == attrs["paddings"][1::2]:
        attrs["paddings"] = attrs["paddings"][::2]
    if "output_padding" in attrs:
        kind += "_transpose"
        inputs += [attrs.pop("output_size")] if x.ndim == 4 else []
    elif x.ndim == 4 and weight.shape[1] == 1 and attrs["groups"] > 1:
        kind = "depthwise_conv2d"
    result = b.op(kind, inputs, x.dtype, shape, **attrs)
    return b.squeeze(result, 2 - is_last) if is_flat else result


def _conv(low: Lowering, node: Node, x: Value, weight: Value, geometry: Any, size: Any = None) -> Value:
    attrs: dict[str, Any] = {
        "strides": list(geometry.stride), "dilations": list(geometry.dilation), "groups": geometry.groups,
        "paddings": [int(width) for pair in geometry.padding for width in pair], "padding_algorithm": "EXPLICIT",
    }  # fmt: skip
    if size is not None:
        axes = zip(
            size, *(var.spec.shape[2:] for var in node.inputs), geometry.stride, geometry.padding, geometry.dilation
        )
        rest = [int(total - (n - 1) * step + sum(pad) - gap * (k - 1) - 1) for total, n, k, step, pad, gap in axes]
        attrs |= {"output_padding": rest if any(rest) else [], "output_size": []}
    return convolution(low.b, x, weight, _shape(node.outputs[0]), data_format="NC.", **attrs)


def _windows(low: Lowering, node: Node, x: Value, windows: Any) -> Any:
    """Any windows of a fixed size, gathered one axis at a time."""
    b, is_sum = low.b, node.op.name == "resample"
    for axis, taps in enumerate(windows, 2):
        index = taps.index
        x = b.gather(x, b.constant(np.where(index < 0, index.max(1, keepdims=True), index).astype(np.int64)), axis)
        if is_sum:
            weight = np.where(index < 0, 0, taps.weight).reshape(*index.shape, *[1] * (len(windows) + 1 - axis))
            x = b.binary("multiply", x, b.constant(weight.astype(x.dtype.numpy)))
        x = b.reduce("sum" if is_sum else "max", x, [axis + 1])
    return [x, None]


def _scan(low: Lowering, node: Node, *inputs: Value, carries: int, sequences: int, reverse: bool, **_: Any) -> Any:
    b, body = low.b, node.op.primitive.body_graph(node.op)  # type: ignore[attr-defined]
    count = low.size(node.inputs[carries].spec.shape[0] if sequences else node.outputs[0].spec.shape[0])
    if b.unrolls and isinstance(count, int):
        turns = [list(inputs[:carries])]
        for step in range(count)[:: -1 if reverse else 1]:
            parts = [b.entry(sequence, 0, step) for sequence in inputs[carries : carries + sequences]]
            turns.append(low.graph(body, [*turns[-1][:carries], *parts, *inputs[carries + sequences :]]))
        return [b.concat([b.unsqueeze(each, 0) for each in own[:: -1 if reverse else 1]], 0) for own in zip(*turns[1:])]
    arrays = [Value(var.spec.dtype, tuple(_shape(var)), is_array=True) for var in body.outputs]
    first = [
        b.number(0),
        *inputs[:carries],
        *(b.add("create_array", [], [each], dtype=each.dtype)[0] for each in arrays),
    ]
    with b.inner([value.another() for value in first]) as block:
        turn, *carried = block.arguments
        place = b.binary("subtract", b.plus(count, -1), turn) if reverse else turn
        parts = [b.entry(sequence, 0, place) for sequence in inputs[carries : carries + sequences]]
        results = low.graph(body, [*carried[:carries], *parts, *inputs[carries + sequences :]])
        turn = b.binary("add", turn, 1)
        block.results = [
            b.binary("less_than", turn, count),
            turn,
            *results[:carries],
            *map(b.appended, carried[carries:], results),
        ]
    last = b.add(
        "while", [b.binary("less_than", 0, b.number(count)), *first], [each.another() for each in first], block
    )
    stacks = []
    for array in last[1 + carries :]:
        outputs = [Value(array.dtype, known([count, *array.shape])), Value(dtypes.int32, (-1,))]
        stack = b.add("array_to_tensor", [array], outputs, axis=0, use_stack=True)[0]
        stacks.append(b.same("flip", stack, axis=[0]) if reverse else stack)
    return stacks


def _matmul(low: Lowering, node: Node, x: Value, y: Value, order: Any = None) -> Value:
    return low.b.op("matmul", [x, y], x.dtype, _shape(node.outputs[0]), transpose_x=False, transpose_y=False)


def _reduction(kind: str, low: Lowering, node: Node, x: Value, axes: Any) -> Value:
    return low.b.reduce(kind, x, axes, keepdim=True)


_RULES: dict[str, Callable[..., Any]] = {
    **{kind: functools.partial(_reduction, kind) for kind in ("sum", "prod", "max", "min")},
    "neg": lambda low, node, x: low.b.binary("multiply", x, -1),
    "rint": lambda low, node, x: low.b.same("round", x, decimals=0),
    "pow": lambda low, node, x, y: low.b.binary("elementwise_pow", x, y),
    "where": lambda low, node, *inputs: low.b.where(*inputs),
    "copy": lambda low, node, x, **_: x,
    "commit": lambda low, node, old, new: new,
    "cast": lambda low, node, x, dtype: low.b.cast(x, dtype),
    "broadcast": lambda low, node, x, **_: low.b.expand(x, low.sizes(node.outputs[0])),
    "transpose": lambda low, node, x, perm: low.b.transpose(x, perm),
    "iota": lambda low, node, size, dtype: low.b.arange(low.size(size), dtype),
    "concat": lambda low, node, *parts, axis: low.b.concat(parts, axis),
    "softmax": lambda low, node, x, axis: low.b.same("softmax", x, axis=axis),
    "log_softmax": lambda low, node, x, axis: low.b.same("log_softmax", x, axis=axis),
    "check_range": _check, "reshape": _reshape, "slice": _slice, "update_slice": _update_slice, "split": _split,
    "take": _take, "scatter": _scatter, "argsort": _argsort, "matmul": _matmul, "conv": _conv, "conv_input_grad": _conv,
    "blend": _blend, "survivors": _survivors, "resample": _windows, "max_pool": _windows, "scan": _scan,
}  # fmt: skip
