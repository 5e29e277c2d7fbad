"""ONNX nodes for primitives. A rule is given the same node of each trial, and the names of its inputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.graph import Graph, Node, Var
from proa._engine.ir.taps import Taps
from proa._lib.onnx.builder import Builder
from proa._lib.onnx.trials import Data, Trials, fitted

Nodes = Sequence[Node]

_VARIES = "what it computes changes with the size of a dynamic axis. Fix that size in input_spec"
_ELEMENTWISE = {
    "neg": "Neg", "abs": "Abs", "sign": "Sign", "relu": "Relu", "floor": "Floor", "ceil": "Ceil", "rint": "Round",
    "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "sin": "Sin", "cos": "Cos", "tanh": "Tanh", "sigmoid": "Sigmoid",
    "erf": "Erf", "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "pow": "Pow", "maximum": "Max",
    "minimum": "Min", "equal": "Equal", "less_than": "Less", "less_equal": "LessOrEqual", "where": "Where",
    "matmul": "MatMul", "copy": "Identity",
}  # fmt: skip
_LOGICAL = {
    "add": "Or", "maximum": "Or", "bitwise_or": "Or", "multiply": "And", "minimum": "And", "bitwise_and": "And",
    "bitwise_xor": "Xor", "not_equal": "Xor", "bitwise_not": "Not",
}  # fmt: skip
_BITWISE = {f"bitwise_{name.lower()}": f"Bitwise{name}" for name in ("And", "Or", "Xor", "Not")}
_REDUCTIONS = {"sum": "ReduceSum", "prod": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}


def same(items: Sequence[Any]) -> Any:
    first = items[0]
    if not all(np.array_equal(first, item) if isinstance(first, np.ndarray) else item == first for item in items[1:]):
        raise NotImplementedError(_VARIES)
    return first


def _attribute(nodes: Nodes, name: str) -> Any:
    return same([node.op.attrs[name] for node in nodes])


class Lowering:
    """Writes the graphs of `trials` as one. `names` holds the ONNX values of the call's variables."""

    def __init__(self, builder: Builder, trials: Trials, names: Sequence[str]) -> None:
        self.b, self._numbers = builder, trials.numbers
        named = dict(zip(trials.variables, names))
        self._axes = [(named[variable], axis) for variable, axis in trials.axes]

    def graph(self, graphs: Sequence[Graph], inputs: Sequence[str]) -> list[str]:
        same([[node.op.name for node in graph.nodes] for graph in graphs])
        known = [dict(zip(graph.inputs, inputs)) for graph in graphs]

        def value(variables: Sequence[Var]) -> str:
            return same([own.get(var) for own, var in zip(known, variables)]) or self._constant(variables)

        for nodes in zip(*(graph.nodes for graph in graphs)):
            same([len(node.inputs) for node in nodes])
            results = self._node(nodes, [value(variables) for variables in zip(*(node.inputs for node in nodes))])
            for own, node in zip(known, nodes):
                own.update(zip(node.outputs, [results] if isinstance(results, str) else results))
        return [value(variables) for variables in zip(*(graph.outputs for graph in graphs))]

    def integer(self, values: Sequence[int]) -> int | str:
        """A number of each trial, as itself or as the value that computes it."""
        if len(set(values)) == 1:
            return values[0]
        if (found := fitted(self._numbers, values)) is None:
            raise NotImplementedError(_VARIES)
        (axes, factor, offset), b = found, self.b
        terms = [b.size(*self._axes[axis]) for axis in axes] + [b.number(factor)] * (factor != 1)
        product = functools.reduce(functools.partial(b, "Mul"), terms)
        return b("Add", product, b.number(offset)) if offset else product

    def shape(self, variables: Sequence[Var]) -> str:
        same([var.spec.ndim for var in variables])
        return self.b.ints([self.integer(sizes) for sizes in zip(*(var.spec.shape for var in variables))])

    def _constant(self, variables: Sequence[Var]) -> str:
        b, spec = self.b, variables[0].spec
        if same([isinstance(var, Data) for var in variables]):
            return b.constant(same([var.array for var in variables]))  # type: ignore[attr-defined]
        numbers: list[Any] = [var.constant for var in variables]
        if len(set(map(repr, numbers))) == 1:
            value = b.number(numbers[0], spec.dtype)
        elif all(float(number).is_integer() for number in numbers):
            value = b.cast(str(self.integer(list(map(int, numbers)))), spec.dtype)
        else:
            raise NotImplementedError(_VARIES)
        return b("Expand", value, self.shape(variables)) if spec.ndim else value

    def _node(self, nodes: Nodes, inputs: list[str]) -> Any:
        b, op = self.b, nodes[0].op
        name, dtype = op.name, op.inputs[-1].dtype if op.inputs else dtypes.int64
        if type(op.primitive).__name__ != "Composite":  # whose name may be that of a primitive
            if dtype is dtypes.bool_ and name in _LOGICAL:
                return b(_LOGICAL[name], *inputs)
            if dtype is dtypes.bool_ and name == "where":
                return b("Or", b("And", inputs[0], inputs[1]), b("And", b("Not", inputs[0]), inputs[2]))
            if dtype is dtypes.bool_ and name in ("less_than", "less_equal"):
                inputs = [b.cast(value, dtypes.int32) for value in inputs]
            if name in _ELEMENTWISE or (name in _BITWISE and b.opset >= 18):
                return b((_ELEMENTWISE | _BITWISE)[name], *inputs)
            if name in _FORMULAS:
                return _FORMULAS[name](b, dtype, *inputs)
            if name in _RULES:
                return _RULES[name](self, nodes, *inputs)
        expansions: list[Any] = [node.op.expansion() for node in nodes]
        if None in expansions:
            raise NotImplementedError(f"it needs the operation {name!r}, which has no counterpart in opset {b.opset}")
        return self.graph(expansions, inputs)


def _remainder(b: Builder, dtype: DType, x: str, y: str) -> str:
    if not dtype.is_float:
        return b("Mod", x, y)
    rest, zero = b("Mod", x, y, fmod=1), b.number(0, dtype)
    return b("Where", b("Less", b("Mul", b("Sign", rest), b("Sign", y)), zero), b("Add", rest, y), rest)


def _floor_divide(b: Builder, dtype: DType, x: str, y: str) -> str:
    quotient = b("Div", b("Sub", x, _remainder(b, dtype, x, y)), y)
    return b("Round", quotient) if dtype.is_float else quotient


def _in_double(b: Builder, dtype: DType, x: str, formula: Callable[[str, str], str]) -> str:
    """In float64, where adding or taking away 1 loses next to nothing of a narrower float."""
    return b.cast(formula(b.cast(x, dtypes.float64), b.number(1, dtypes.float64)), dtype)


_FORMULAS: dict[str, Callable[..., str]] = {
    "not_equal": lambda b, dtype, x, y: b("Not", b("Equal", x, y)),
    "trunc": lambda b, dtype, x: b("Mul", b("Sign", x), b("Floor", b("Abs", x))),
    "expm1": lambda b, dtype, x: _in_double(b, dtype, x, lambda wide, one: b("Sub", b("Exp", wide), one)),
    "log1p": lambda b, dtype, x: _in_double(b, dtype, x, lambda wide, one: b("Log", b("Add", wide, one))),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
}


def _reduction(low: Lowering, nodes: Nodes, x: str) -> str:
    b, op, axes = low.b, nodes[0].op, _attribute(nodes, "axes")
    dtype = op.inputs[0].dtype
    if dtype.is_float or dtype.itemsize >= 4:
        return b.reduce(_REDUCTIONS[op.name], x, axes)
    return b.cast(b.reduce(_REDUCTIONS[op.name], b.cast(x, dtypes.int32), axes), dtype)


def _reshape(low: Lowering, nodes: Nodes, x: str) -> str:
    b, sizes = low.b, list[int | str]()
    same([node.outputs[0].spec.ndim for node in nodes])
    old = list(zip(*(node.inputs[0].spec.shape for node in nodes)))
    new = list(zip(*(node.outputs[0].spec.shape for node in nodes)))
    if any(0 in own for own in new):
        raise NotImplementedError("it reshapes a tensor without elements")
    varying = [axis for axis, own in enumerate(new) if len(set(own)) > 1 and old[axis : axis + 1] != [own]]
    for axis, own in enumerate(new):
        if axis not in varying:
            sizes.append(own[0] if len(set(own)) == 1 else 0)
        elif own in old and len(varying) > 1:
            sizes.append(b.size(x, old.index(own)))
        else:
            sizes.append(low.integer(own) if -1 in sizes else -1)
    return b("Reshape", x, b.ints(sizes))


def _iota(low: Lowering, nodes: Nodes) -> str:
    b, size = low.b, low.integer([node.op.attrs["size"] for node in nodes])
    counted = b("Range", b.number(0), size if isinstance(size, str) else b.number(size), b.number(1))
    return b.cast(counted, _attribute(nodes, "dtype"))


def _window(low: Lowering, nodes: Nodes) -> list[tuple[int, int | str, int]]:
    same([[(axis, step) for axis, _, step in node.op.attrs["window"]] for node in nodes])
    windows = zip(*(node.op.attrs["window"] for node in nodes))
    return [(own[0][0], low.integer([size for _, size, _ in own]), own[0][2]) for own in windows]


def _slice(low: Lowering, nodes: Nodes, x: str, *starts: str) -> str:
    b, window = low.b, _window(low, nodes)
    if not window:
        return x
    axes, sizes, steps = map(b.ints, zip(*window))
    first = b.ints(starts)
    stop = b("Add", first, b("Mul", sizes, steps))
    if any(step < 0 for _, _, step in window):  # ONNX counts a negative end from the back.
        stop = b("Where", b("Less", stop, b.number(0)), b.number(-(2**62)), stop)
    return b("Slice", x, first, stop, axes, steps)


def _update_slice(low: Lowering, nodes: Nodes, x: str, part: str, *starts: str) -> str:
    b, window, (base, given, *_) = low.b, _window(low, nodes), nodes[0].inputs
    if _attribute(nodes, "add") or any(step != 1 for _, _, step in window):
        raise NotImplementedError("it assigns to a slice with a step")
    before = {axis: start for (axis, _, _), start in zip(window, starts)}
    sizes, whole = {axis: size for axis, size, _ in window}, b("Shape", x)
    shape = b.ints([sizes[axis] if axis in sizes else b.size(x, axis) for axis in range(base.spec.ndim)])
    front = b.ints([before.get(axis, 0) for axis in range(base.spec.ndim)])
    pads = b("Concat", front, b("Sub", b("Sub", whole, shape), front), axis=0)
    part, dtype = b("Expand", part, shape), given.spec.dtype
    if base.constant is not None and dtype is not dtypes.bool_:
        return b("Pad", part, pads, b.number(same([node.inputs[0].constant for node in nodes]), dtype))
    inside = b.cast(b("Pad", b("Expand", b.number(1, dtypes.int32), shape), pads), dtypes.bool_)
    if dtype is dtypes.bool_:
        return b.cast(b("Where", inside, b("Pad", b.cast(part, dtypes.int32), pads), b.cast(x, dtypes.int32)), dtype)
    return b("Where", inside, b("Pad", part, pads), x)


def _split(low: Lowering, nodes: Nodes, x: str) -> list[str]:
    count = same([len(node.outputs) for node in nodes])
    sizes = [low.integer(own) for own in zip(*(node.op.attrs["sizes"] for node in nodes))]
    return low.b.many("Split", count, x, low.b.ints(sizes), axis=_attribute(nodes, "axis"))


def _take(low: Lowering, nodes: Nodes, x: str, index: str) -> str:
    b, axis, (source, given) = low.b, _attribute(nodes, "axis"), nodes[0].inputs
    taken, dtype = b("Gather", x, index, axis=axis), source.spec.dtype
    if isinstance(given, Data) and given.array.min(initial=0) >= 0:
        return taken
    # A negative index gives zeros here, and counts from the back in ONNX.
    is_valid, trailing = b("GreaterOrEqual", index, b.number(0)), range(axis + 1 - source.spec.ndim, 0)
    is_valid = b("Unsqueeze", is_valid, b.ints(trailing)) if trailing else is_valid
    return b("And", is_valid, taken) if dtype is dtypes.bool_ else b("Where", is_valid, taken, b.number(0, dtype))


def _argsort(low: Lowering, nodes: Nodes, x: str) -> str:
    b, axis = low.b, _attribute(nodes, "axis")
    count = b.size(x, axis) if nodes[0].op.attrs["count"] is None else _attribute(nodes, "count")
    return b.many("TopK", 2, x, b.ints([count]), axis=axis, largest=int(_attribute(nodes, "descending")))[1]


def _conv(low: Lowering, nodes: Nodes, x: str, weight: str) -> str:
    geometry, op = _attribute(nodes, "geometry"), nodes[0].op
    options = {"strides": geometry.stride, "dilations": geometry.dilation, "group": geometry.groups}
    options["pads"] = [pair[side] for side in (0, 1) for pair in geometry.padding]
    if op.name == "conv":
        return low.b("Conv", x, weight, **options)

    def surplus(node: Node) -> list[int]:
        shapes = node.op.attrs["size"], *(var.spec.shape[2:] for var in node.inputs)
        axes = zip(*shapes, geometry.stride, geometry.padding, geometry.dilation)
        return [size - ((n - 1) * stride - sum(pad) + gap * (k - 1) + 1) for size, n, k, stride, pad, gap in axes]

    return low.b("ConvTranspose", x, weight, output_padding=same(list(map(surplus, nodes))), **options)


def _windows(low: Lowering, nodes: Nodes, x: str) -> Any:
    """Any windows of a fixed size, gathered one axis at a time."""
    b, op = low.b, nodes[0].op
    per_axis: list[Sequence[Taps]] = list(zip(*(node.op.attrs["windows"] for node in nodes)))
    for axis, own in enumerate(per_axis, 2):
        index, weight = same([taps.index for taps in own]), same([taps.weight for taps in own])
        x = b("Gather", x, b.constant(np.where(index < 0, index.max(1, keepdims=True), index)), axis=axis)
        if op.name == "resample":
            weight = np.where(index < 0, 0, weight).reshape(*index.shape, *[1] * (len(per_axis) + 1 - axis))
            x = b("Mul", x, b.constant(weight.astype(op.inputs[0].dtype.numpy)))
        x = b.reduce("ReduceSum" if op.name == "resample" else "ReduceMax", x, [axis + 1], keepdims=0)
    return [x, NO_POSITIONS]


NO_POSITIONS = "the positions of maxima"  # a name that no node makes, so a use of it can be found


def _scan(low: Lowering, nodes: Nodes, *inputs: str) -> list[str]:
    b = low.b
    carries, count, reverse = (int(_attribute(nodes, name)) for name in ("carries", "sequences", "reverse"))
    bodies = [node.op.primitive.body_graph(node.op) for node in nodes]  # type: ignore[attr-defined]
    with b.inner():
        own = [(b.name("step"), var.spec.dtype) for var in bodies[0].inputs[: carries + count]]
        names = low.graph(bodies, [*(name for name, _ in own), *inputs[carries + count :]])
        results = [(name, var.spec.dtype) for name, var in zip(names, bodies[0].outputs)]
        body = b.graph(own, results[:carries] + results)
    return b.many(
        "Scan", carries + len(results), *inputs[: carries + count], body=body, num_scan_inputs=count,
        scan_input_directions=[reverse] * count, scan_output_directions=[reverse] * len(results),
    )[carries:]  # fmt: skip


def _with(kind: str, name: str) -> Callable[..., str]:
    return lambda low, nodes, *inputs: low.b(kind, *inputs, **{name: _attribute(nodes, name)})


_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_REDUCTIONS, _reduction),
    "cast": lambda low, nodes, x: low.b.cast(x, _attribute(nodes, "dtype")),
    "broadcast": lambda low, nodes, x: low.b("Expand", x, low.shape([node.outputs[0] for node in nodes])),
    "transpose": lambda low, nodes, x: _with("Transpose", "perm")(low, nodes, x) if nodes[0].op.attrs["perm"] else x,
    "concat": _with("Concat", "axis"), "softmax": _with("Softmax", "axis"), "log_softmax": _with("LogSoftmax", "axis"),
    "reshape": _reshape, "iota": _iota, "slice": _slice, "update_slice": _update_slice, "split": _split,
    "take": _take, "argsort": _argsort, "conv": _conv, "conv_input_grad": _conv, "resample": _windows,
    "max_pool": _windows, "scan": _scan,
}  # fmt: skip
