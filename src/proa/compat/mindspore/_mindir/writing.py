"""Writes a graph of operators as MindIR. Each node is tried as it is added, which gives its type."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import read
from proa._lib.files.atomic import replacing
from proa._lib.interchange.graph import Graph, Value
from proa._lib.programs.probe import apart, unknown_like
from proa._lib.trees import leaves, mapped
from proa.compat.mindspore._mindir import messages, operators
from proa.compat.mindspore._tensor import Tensor, shell

_IDS = {name: number for number, name in operators.TYPE_IDS.items()}
_PLAIN = {
    "MakeTuple", "TupleGetItem", "Conv2D", "Conv3D", "Conv2DTranspose", "Conv3DTranspose", "TopK", "Sort", "Invert",
    "TensorScatterUpdate", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "NMSWithMask",
}  # fmt: skip
_SAME = {
    "relu": "ReLU", "subtract": "Sub", "multiply": "Mul", "divide": "RealDiv", "floor_divide": "FloorDiv",
    "remainder": "FloorMod", "less_than": "Less", "elementwise_pow": "Pow", "bitwise_not": "Invert", "log1p": "Log1p",
}  # fmt: skip
_NAMESAKES = """
    abs sign floor ceil trunc sqrt exp expm1 log sin cos tanh sigmoid erf add maximum minimum equal not_equal less_equal
    bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor logical_not
"""
_SAME |= {name: name.title().replace("_", "") for name in _NAMESAKES.split()}


def _type(item: Any) -> Any:
    return (
        messages.Described(item._tensor.dtype.name, item.shape) if isinstance(item, Tensor) else tuple(map(_type, item))
    )


class _Builder:
    def __init__(self) -> None:
        self.function = messages.Function("model", {}, {}, [], "")
        self.names: dict[int, tuple[str, Any]] = {}  # Each value is held, so that its id stays its own.

    def named(self, item: Any, stem: str = "") -> str:
        name = f"model:{stem or len(self.names)}"
        self.names[id(item)] = name, item
        return name

    def of(self, item: Any) -> str:
        if id(item) not in self.names:
            if leaves(item, Tensor) and not isinstance(item, Tensor):
                return self.of(self("MakeTuple", *item))
            self.function.constants[self.named(item)] = read(item._tensor) if isinstance(item, Tensor) else item
        return self.names[id(item)][0]

    def __call__(self, kind: str, *inputs: Any, **attrs: Any) -> Any:
        given = list(map(self.of, inputs))
        with apart(computes=False):
            result = operators.applied(kind, inputs, attrs)
        result = shell(result._tensor) if isinstance(result, Tensor) else tuple(iter(result))
        self.function.nodes.append(messages.Node(self.named(result), kind, given, attrs, gives=_type(result)))
        return result

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Any:
        return x if x.shape == tuple(shape) else self("Reshape", x, tuple(shape))

    def expand(self, x: Tensor, shape: Sequence[int]) -> Any:
        return x if x.shape == tuple(shape) else self("BroadcastTo", x, tuple(shape))

    def cast(self, x: Tensor, name: str) -> Any:
        return x if x._tensor.dtype.name == name else self("Cast", x, _IDS[name])

    def gather(self, x: Tensor, index: Any, axis: int) -> Any:
        return self("Gather", x, index if isinstance(index, Tensor) else Tensor(np.array(index, np.int32)), axis, 0)

    def where(self, *parts: Tensor) -> Any:
        return self("Select", *(self.expand(part, np.broadcast_shapes(*(x.shape for x in parts))) for part in parts))

    def part(self, x: Tensor, axis: int, span: slice) -> Any:
        if (places := range(x.shape[axis])[span]).step != 1:
            return self.gather(x, places, axis)
        starts, sizes = [0] * x.ndim, list(x.shape)
        starts[axis], sizes[axis] = places.start, len(places)
        return self("Slice", x, tuple(starts), tuple(sizes))


def _slice(b: _Builder, x: Any, starts: Any, ends: Any, steps: Any = (1,), *, axes: Any, **attrs: Any) -> Any:
    x = b.part(x, axes[0], slice(starts[0], ends[0], steps[0]))
    return b.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in attrs.get("decrease_axis", ())])


def _assigned(b: _Builder, x: Any, part: Any, *bounds: Any, axes: Any, **_: Any) -> Any:
    spans = {axis: range(x.shape[axis])[slice(*own)] for axis, *own in zip(axes, *bounds)}
    part, is_set = b.expand(part, [len(spans.get(axis, range(n))) for axis, n in enumerate(x.shape)]), np.array(True)
    for axis, span in spans.items():
        source = np.full(x.shape[axis], -1)
        source[span] = range(len(span))
        part = b.gather(part, source.clip(0), axis)
        is_set = is_set & (source >= 0).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return b.where(Tensor(is_set), part, x)


def _conv(b: _Builder, x: Any, weight: Any, *_: Any, strides: Any, paddings: Any, dilations: Any, **attrs: Any) -> Any:
    rank, groups, extra = x.ndim - 2, attrs["groups"], attrs.get("output_padding")
    pads, kernel = tuple(np.repeat(paddings, 2 * rank // len(paddings)).tolist()), weight.shape[2:]
    own = {"kernel_size": kernel, "mode": 1, "pad_mode": "pad", "pad": pads, "pad_list": pads, "group": groups}
    own |= {"groups": groups, "format": attrs["data_format"], "out_channel": len(weight)}
    for name, sizes in ("stride", strides), ("dilation", dilations):
        own |= {name: (*(1, 1) * (rank == 2), *sizes)} | ({f"{name}s": (1, 1, *sizes)} if rank == 3 else {})
    if extra is None:
        return b(f"Conv{rank}D", x, weight, **own)
    axes = zip(x.shape[2:], strides, kernel, dilations, pads[::2], pads[1::2], extra := extra or [0] * rank)
    size = [(n - 1) * step + gap * (k - 1) + 1 - low - high + more for n, step, k, gap, low, high, more in axes]
    shape = (len(x), weight.shape[1] * groups, *size)
    if rank == 2:
        return b("Conv2DTranspose", x, weight, shape, **own)
    own |= {"in_channel": len(weight), "out_channel": shape[1], "output_padding": (0, 0, *extra), "input_size": shape}
    return b("Conv3DTranspose", x, weight, **own)


def _ordered(b: _Builder, x: Any, count: Any = None, *, axis: int, **attrs: Any) -> Any:
    pair = b("Sort", x, axis=axis, descending=attrs.get("descending", attrs.get("largest")))
    return [None, b.cast(b.part(b("TupleGetItem", pair, 1), axis, slice(count)), "int64")]


def _reduced(kind: str, b: _Builder, x: Any, axes: Any = None, *, keepdim: bool, axis: Any = None, **_: Any) -> Any:
    return b(f"Reduce{kind.title()}", x, tuple(axes or axis), keepdim, *[False] * (kind == "sum"))


def _matmul(b: _Builder, x: Any, y: Any, **_: Any) -> Any:
    if x.ndim == y.ndim == 2:
        return b("MatMul", x, y, False, False)
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    return b("BatchMatMul", *(b.expand(each, (*batch, *each.shape[-2:])) for each in (x, y)), False, False)


def _survivors(b: _Builder, boxes: Any, threshold: Any) -> Any:
    ranks = Tensor(np.arange(len(boxes), 0, -1, dtype=boxes._tensor.dtype.numpy)[:, None])  # which keep their order
    scored = b("Concat", (b.part(boxes, 1, slice(4)), ranks), 1)
    return b("TupleGetItem", b("NMSWithMask", scored, iou_threshold=threshold.item()), 2)


def _split(b: _Builder, x: Any, sizes: Any, axis: int) -> Any:
    return [[b.part(x, axis, slice(end - size, end)) for size, end in zip(sizes, np.cumsum(sizes).tolist())]]


_RULES: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(lambda kind, b, *inputs: b(kind, *inputs), kind) for name, kind in _SAME.items()},
    **{kind: functools.partial(_reduced, kind) for kind in ("sum", "prod", "max", "min", "any", "all")},
    **dict.fromkeys(["conv2d", "depthwise_conv2d", "conv3d", "conv2d_transpose", "conv3d_transpose"], _conv),
    "round": lambda b, x, decimals: b("Round", x, decimals),
    "softmax": lambda b, x, axis: b("Softmax", x, (axis,)),
    "log_softmax": lambda b, x, axis: b("LogSoftmax", x, axis),
    "cast": lambda b, x, dtype: b.cast(x, dtype.name),
    "full_with_tensor": lambda b, x, shape, dtype: b.expand(x, shape),
    "arange": lambda b, *bounds, dtype: Tensor(np.arange(*(each.item() for each in bounds), dtype=dtype.numpy)),
    "transpose": lambda b, x, perm: b("Transpose", x, tuple(perm)),
    "unsqueeze": lambda b, x, axes: b.reshape(x, np.expand_dims(np.broadcast_to(0, x.shape), tuple(axes)).shape),
    "squeeze": lambda b, x, axes: b.reshape(x, np.delete(x.shape, axes).tolist()),
    "concat": lambda b, parts, axis: b("Concat", tuple(parts), axis),
    "scatter": lambda b, x, index, parts, **_: b("TensorScatterUpdate", x, b.reshape(index, [-1, 1]), parts),
    "scatter_nd_add": lambda b, *inputs: b("TensorScatterAdd", *inputs),
    "reshape": _Builder.reshape, "expand": _Builder.expand, "gather": _Builder.gather, "where": _Builder.where,
    "slice": _slice, "strided_slice": _slice, "set_value_with_tensor": _assigned, "split": _split, "matmul": _matmul,
    "argsort": _ordered, "topk": _ordered, "survivors": _survivors,
}  # fmt: skip


def write(
    path: str, graph: Graph, examples: Sequence[Core], keys: Mapping[str, str], nested: Callable[..., Any]
) -> None:
    """The arguments that are among `keys` are stored, under those names. `nested` arranges the results."""
    b, values, parameters = _Builder(), dict[Value, Any](), {}
    for argument, example in zip(graph.body.arguments, examples):
        values[argument] = shell(unknown_like(example))
        name = b.named(values[argument], argument.name)
        if argument.name in keys:
            parameters[name] = keys[argument.name], read(example)
        else:
            b.function.inputs[name] = _type(values[argument])

    def value(item: Any) -> Any:
        if isinstance(item, Value) and item not in values:
            values[item] = Tensor(item.constant)
        return values[item] if isinstance(item, Value) else item

    for each in graph.body.operators:
        if each.kind not in _RULES:
            raise NotImplementedError(f"it needs the operator {each.kind!r}, which has no counterpart")
        results = _RULES[each.kind](b, *mapped(value, each.inputs), **each.attrs)
        for output, result in zip(each.outputs, results if isinstance(results, list) else [results]):
            values.update(zip(leaves(output, Value), leaves(result, Tensor)))
    b.function.output = b.of(nested([b("Identity", value(each)) for each in graph.body.results]))
    used = {name for node in b.function.nodes for name in node.inputs}
    parameters = {name: own for name, own in parameters.items() if name in used}
    parts = messages.written(messages.Model(b.function, {}, parameters), _PLAIN)
    if (size := sum(map(len, parts))) > messages.MAX_BYTES:
        raise NotImplementedError(f"it takes {size:,} bytes, and one file holds 2 GiB")
    with replacing(path) as file:
        file.writelines(parts)
