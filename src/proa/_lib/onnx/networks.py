"""ONNX nodes for the operators of layers and detectors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa._engine.ir import dtypes, taps
from proa._engine.ir.dtypes import float32, int64
from proa._lib.interchange.graph import Value
from proa._lib.interchange.symbolic import VARIES
from proa._lib.onnx.builder import Builder
from proa._lib.onnx.tensors import Outputs, fixed, spread
from proa._lib.ops.resizing import resizing


def _in_any_layout(rule: Callable[..., str]) -> Callable[..., str]:
    """`rule` has channels first, and is given the shapes of its input and its result."""

    def wrapped(b: Builder, out: Outputs, x: Value, *inputs: Any, data_format: str, **attrs: Any) -> str:
        if data_format[1] in "Cn" or x.ndim < 3:
            return rule(b, out[0].shape, x, *inputs, **attrs)
        perm = [0, x.ndim - 1, *range(1, x.ndim - 1)]
        moved = Value(x.dtype, tuple(x.shape[axis] for axis in perm))
        b.names[moved] = b("Transpose", x, perm=perm)
        result = rule(b, tuple(out[0].shape[axis] for axis in perm), moved, *inputs, **attrs)
        return b("Transpose", result, perm=[0, *range(2, x.ndim), 1])

    return wrapped


def _pads(paddings: Sequence[int], algorithm: str, rank: int) -> list[int]:
    if algorithm != "EXPLICIT":
        return [0] * 2 * rank
    return [*paddings, *paddings] if len(paddings) == rank else [*paddings[::2], *paddings[1::2]]


@_in_any_layout
def _conv(
    b: Builder, shape: Any, x: Value, weight: Value, output_size: Any = (), *, strides: Any, paddings: Any,
    padding_algorithm: str, dilations: Any, groups: int, output_padding: Any = None,
) -> str:  # fmt: skip
    attrs = {"strides": strides, "group": groups}
    if output_padding is not None and (padding_algorithm == "SAME" or output_size):
        raise NotImplementedError(VARIES)
    if padding_algorithm == "SAME":
        return b("Conv", x, weight, auto_pad="SAME_UPPER", **attrs)
    attrs |= {"pads": _pads(paddings, padding_algorithm, x.ndim - 2), "dilations": dilations}
    if output_padding is None:
        return b("Conv", x, weight, **attrs)
    return b("ConvTranspose", x, weight, output_padding=output_padding or [0] * len(strides), **attrs)


def _windows(b: Builder, x: Value, windows: Callable[[int], taps.Taps], is_sum: bool) -> str:
    """Any windows of a fixed size, gathered one axis at a time."""
    if -1 in x.shape[2:]:
        raise NotImplementedError(VARIES)
    result = b.of(x)
    for axis in range(2, x.ndim):
        index, weight = windows(axis).index, windows(axis).weight
        result = b("Gather", result, b.constant(np.where(index < 0, index.max(1, keepdims=True), index)), axis=axis)
        if is_sum:
            weight = np.where(index < 0, 0, weight).reshape(*index.shape, *[1] * (x.ndim - 1 - axis))
            result = b("Mul", result, b.constant(weight.astype(x.dtype.numpy)))
        result = b.reduce("ReduceSum" if is_sum else "ReduceMax", result, [axis + 1], keepdims=0)
    return result


@_in_any_layout
def _pool(
    b: Builder, shape: Any, x: Value, kernel_size: Any, *, strides: Any, paddings: Any, ceil_mode: bool,
    exclusive: bool,
    pooling_type: str, global_pooling: bool, adaptive: bool, padding_algorithm: str,
) -> str:  # fmt: skip
    kind, rank, kernel = "MaxPool" if pooling_type == "max" else "AveragePool", x.ndim - 2, fixed(kernel_size, "size")
    if global_pooling or (adaptive and set(kernel) == {1}):
        return b(f"Global{kind}", x)
    if adaptive:
        return _windows(b, x, lambda axis: taps.adaptive(x.shape[axis], kernel[axis - 2]), kind != "MaxPool")
    pads, attrs = _pads(paddings, padding_algorithm, rank), {"kernel_shape": kernel, "strides": strides}
    attrs |= {} if kind == "MaxPool" else {"count_include_pad": int(not exclusive)}
    if padding_algorithm == "SAME" and (exclusive or kind == "MaxPool"):
        return b(kind, x, auto_pad="SAME_UPPER", **attrs)
    sides = list(zip(x.shape[2:], kernel, pads, pads[rank:]))
    is_usual = all(not 0 <= n < k - before - after and before == after < k for n, k, before, after in sides)
    if is_usual and padding_algorithm != "SAME" and (kind == "MaxPool" or exclusive or not ceil_mode):
        return b(kind, x, pads=pads, ceil_mode=int(ceil_mode), **attrs)

    def sliding(axis: int) -> taps.Taps:
        size, width, before, _ = sides[axis - 2]
        if padding_algorithm == "SAME":
            before = max((shape[axis] - 1) * strides[axis - 2] + width - size, 0) // 2
        return taps.sliding(
            size, shape[axis], width, strides[axis - 2], (before, before), 1, "inside" if exclusive else "padded"
        )

    return _windows(b, x, sliding, kind != "MaxPool")


@_in_any_layout
def _resize(
    b: Builder, shape: Any, x: Value, out_size: Any, sizes: Any, factors: Any, *, scale: Any, interp_method: str,
    align_corners: bool, align_mode: int, **given: int,
) -> str:  # fmt: skip
    """Runtimes round positions in ways of their own, so `Resize` is used only where that cannot matter."""
    rank, is_linear = x.ndim - 2, interp_method.endswith("linear")
    sizes, scale = sizes or out_size, list(scale) * (rank // max(len(scale), 1))
    sizes = sizes or (None if fixed(factors, "scale") or scale else [given[f"out_{axis}"] for axis in "dhw"[-rank:]])
    is_whole = not sizes and all(factor % 1 == 0 for factor in scale)
    if (is_linear and (sizes or is_whole)) or (interp_method == "nearest" and is_whole):
        leading = b("Slice", b("Shape", x), b.ints([0]), b.ints([2]))
        target = (
            ["", b("Concat", leading, b.ints(sizes), axis=0)] if sizes else [b.constant(np.array([1, 1, *scale], "f4"))]
        )
        grid = (
            "align_corners" if align_corners else "pytorch_half_pixel" if is_linear and not align_mode else "asymmetric"
        )
        mode = "linear" if is_linear else "nearest"
        return b("Resize", x, "", *target, mode=mode, nearest_mode="floor", coordinate_transformation_mode=grid)
    if interp_method == "nearest" and sizes:
        result = b.of(x)
        for axis in range(2, x.ndim):
            count = b("Gather", b.ints(sizes), b.number(axis - 2))
            step = b("Div", b.cast(b.size(x, axis), float32), b.cast(count, float32))
            result = b("Gather", result, b.cast(b("Mul", b.cast(b.count(count), float32), step), int64), axis=axis)
        return result
    if -1 in shape[2:]:
        raise NotImplementedError(VARIES)
    options = interp_method, align_corners, align_mode
    return _windows(
        b, x, lambda axis: resizing(x.shape[axis], shape[axis], None if sizes else scale[axis - 2], *options), True
    )


@_in_any_layout
def _batch_norm(
    b: Builder, shape: Any, x: Value, mean: Value, variance: Value, scale: Any, bias: Any, **attrs: Any
) -> str:
    if attrs["trainable_statistics"] and not attrs["use_global_stats"]:
        scale, bias = (b.unsqueeze(n, *range(1, x.ndim - 1)) for n in (scale, bias))
        return _normalized(b, x, [0, *range(2, x.ndim)], scale, bias, attrs["epsilon"])
    return b("BatchNormalization", x, scale, bias, mean, variance, epsilon=attrs["epsilon"])


def _normalized(b: Builder, x: Value, axes: Sequence[int], scale: Any, bias: Any, epsilon: float) -> str:
    centred = b("Sub", x, b.reduce("ReduceMean", x, axes))
    variance = b.reduce("ReduceMean", b("Mul", centred, centred), axes)
    result = b("Div", centred, b("Sqrt", b("Add", variance, b.number(epsilon, x.dtype))))
    result = result if scale is None else b("Mul", result, scale)
    return result if bias is None else b("Add", result, bias)


def _layer_norm(b: Builder, out: Outputs, x: Value, scale: Any, bias: Any, epsilon: float, begin_norm_axis: int) -> str:
    shape = x.shape[begin_norm_axis:]
    scale, bias = (
        item if item is None or len(shape) == 1 else b("Reshape", item, b.ints(shape)) for item in (scale, bias)
    )
    if b.opset >= 17 and scale is not None:
        return b("LayerNormalization", x, scale, bias, axis=begin_norm_axis, epsilon=epsilon)
    return _normalized(b, x, range(begin_norm_axis, x.ndim), scale, bias, epsilon)


@_in_any_layout
def _group_norm(b: Builder, shape: Any, x: Value, scale: Value, bias: Value, epsilon: float, groups: int) -> str:
    neutral = (b.constant(np.full(groups, number, x.dtype.numpy)) for number in (1, 0))
    grouped = b("InstanceNormalization", b("Reshape", x, b.ints([0, groups, -1])), *neutral, epsilon=epsilon)
    result = b("Mul", b("Reshape", grouped, b("Shape", x)), b.unsqueeze(scale, *range(1, x.ndim - 1)))
    return b("Add", result, b.unsqueeze(bias, *range(1, x.ndim - 1)))


def _embedding(b: Builder, out: Outputs, ids: Value, weight: Value, padding_idx: int, **_: Any) -> str:
    rows = b("Gather", weight, ids)
    if padding_idx == -1:
        return rows
    return b(
        "Where", b.unsqueeze(b("Equal", ids, b.number(padding_idx, ids.dtype)), -1), b.number(0, weight.dtype), rows
    )


def _gelu(b: Builder, out: Outputs, x: Value, approximate: bool) -> str:
    if b.opset >= 20:
        return b("Gelu", x, approximate="tanh" if approximate else "none")
    number = functools.partial(b.number, dtype=x.dtype)
    if approximate:
        cubic = b("Add", x, b("Mul", b("Pow", x, number(3)), number(0.044715)))
        gate = b("Tanh", b("Mul", cubic, number((2 / np.pi) ** 0.5)))
    else:
        gate = b("Erf", b("Div", x, number(2**0.5)))
    return b("Mul", b("Mul", x, b("Add", gate, number(1))), number(0.5))


def _softplus(b: Builder, out: Outputs, x: Value, beta: float = 1.0, threshold: float = 20.0) -> str:
    if beta == 1 and threshold >= 20:
        return b("Softplus", x)
    scaled = b("Mul", x, b.number(beta, x.dtype))
    smooth = b("Div", b("Softplus", scaled), b.number(beta, x.dtype))
    return b("Where", b("Greater", scaled, b.number(threshold, x.dtype)), x, smooth)


def _prelu(b: Builder, out: Outputs, x: Value, alpha: Value, data_format: str, mode: str) -> str:
    return b("PRelu", x, b("Reshape", alpha, b.ints([-1, *[1] * (x.ndim - 2) * (data_format[1] == "C")])))


def _dropout(b: Builder, out: Outputs, x: Value, seed: Any, p: Any, is_test: bool, mode: str, **_: Any) -> str:
    if not is_test:
        raise NotImplementedError("it draws random numbers, which no other runtime would repeat")
    return b.of(x) if mode == "upscale_in_train" else b("Mul", x, b.number(1 - fixed(p, "rate"), x.dtype))


def _grid_sample(
    b: Builder, out: Outputs, x: Value, grid: Value, mode: str, padding_mode: str, align_corners: bool
) -> str:
    mode = "linear" if mode == "bilinear" and b.opset >= 20 else mode
    return b("GridSample", x, grid, mode=mode, padding_mode=padding_mode, align_corners=int(align_corners))


_GATES = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}  # in the order that ONNX has them


def _recurrent(
    b: Builder, out: Outputs, x: Any, first: list[Value], weights: list[Value], lengths: Any, _: Any, *, mode: str,
    is_bidirec: bool, hidden_size: int, num_layers: int, **rest: Any,
) -> list[Any]:  # fmt: skip
    sides, half, finals = 1 + is_bidirec, len(weights) // 2, []
    rows = b.constant(np.add.outer(np.multiply(_GATES.get(mode, [0]), hidden_size), np.arange(hidden_size)).ravel())
    attrs: dict[str, Any] = {"hidden_size": hidden_size, "direction": "bidirectional" if is_bidirec else "forward"}
    attrs |= {"GRU": {"linear_before_reset": 1}, "RNN_RELU": {"activations": ["Relu"] * sides}}.get(mode, {})  # type: ignore[call-overload]
    for level in range(num_layers):
        cells = range(level * sides, (level + 1) * sides)
        given, own, *biases = (
            b("Concat", *(b.unsqueeze(b("Gather", weights[start + 2 * cell], rows), 0) for cell in cells), axis=0)
            for start in (0, 1, half, half + 1)
        )
        states = [b("Gather", state, b.ints(cells)) for state in first]
        inputs = x, given, own, b("Concat", *biases, axis=1), lengths and b.cast(lengths, dtypes.int32), *states
        y, *last = b.many(mode.partition("_")[0], 1 + len(first), *inputs, **attrs)
        if lengths is not None:  # An empty sequence keeps its states.
            is_empty = b.unsqueeze(b("Equal", lengths, b.number(0, lengths.dtype)), 1)
            last = [b("Where", is_empty, old, new) for old, new in zip(states, last)]
        finals.append(last)
        x = b("Reshape", b("Transpose", y, perm=[0, 2, 1, 3]), b.ints([0, 0, -1]))
    return [x, None, [b("Concat", *parts, axis=0) for parts in zip(*finals)]]


def _roi_align(b: Builder, out: Outputs, x: Value, boxes: Value, counts: Value, aligned: bool, **attrs: Any) -> str:
    return b(
        "RoiAlign", x, boxes, spread(b, counts), output_height=attrs["pooled_height"],
        output_width=attrs["pooled_width"],
        sampling_ratio=max(attrs["sampling_ratio"], 0), spatial_scale=attrs["spatial_scale"],
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )  # fmt: skip


def _nms(b: Builder, out: Outputs, boxes: Value, threshold: float) -> str:
    count = b.size(boxes, 0)
    scores = b.unsqueeze(b("Neg", b.cast(b.count(count), float32)), 0, 1)
    kept = b("NonMaxSuppression", b.unsqueeze(boxes, 0), scores, count, b.number(threshold, float32))
    return b("Gather", kept, b.number(2), axis=1)


def _one_image(b: Builder, boxes: str, scores: str, attrs: dict[str, Any]) -> tuple[str, str]:
    """The rows of (label, score, box) that stay of boxes [M, 4] with scores [classes, M], and which boxes they are."""
    count, lowest = b.size(boxes, 0), b.number(-np.inf, float32)
    is_background = b("Equal", b.unsqueeze(b.count(b.size(scores, 0)), 1), b.number(attrs["background_label"]))
    eligible = b("Where", is_background, lowest, scores)
    if attrs["nms_top_k"] >= 0:
        best, places = b.many("TopK", 2, eligible, b.ints([b("Min", count, b.number(attrs["nms_top_k"]))]), axis=1)
        eligible = b("ScatterElements", b("Expand", lowest, b("Shape", scores)), places, best, axis=1)
    corners = b("Add", boxes, b.constant(np.array([0, 0, 1, 1], "f4") * (not attrs["normalized"])))
    limits = (b.number(attrs[name], float32) for name in ("nms_threshold", "score_threshold"))
    kept = b("NonMaxSuppression", b.unsqueeze(corners, 0), b.unsqueeze(eligible, 0), count, *limits)
    kept = b("Gather", kept, b.ints([1, 2]), axis=1)
    if attrs["keep_top_k"] >= 0:
        most = b.ints([b("Min", b.size(kept, 0), b.number(attrs["keep_top_k"]))])
        places = b.many("TopK", 2, b("GatherND", scores, kept), most)[1]
        kept = b("Gather", kept, b.many("TopK", 2, places, most, largest=0)[0])
    labels, index = (b("Gather", kept, b.ints([column]), axis=1) for column in (0, 1))
    columns = b.cast(labels, float32), b.unsqueeze(b("GatherND", scores, kept), 1), b("GatherND", boxes, index)
    return b("Concat", *columns, axis=1), index


def _multiclass_nms(b: Builder, out: Outputs, boxes: Value, scores: Value, counts: Any, **attrs: Any) -> list[str]:
    if counts is not None or attrs["nms_eta"] != 1:
        raise NotImplementedError("it has rois_num, or an nms_eta other than 1")
    kinds = [float32, dtypes.int32, dtypes.int32]
    with b.inner():
        given = [
            (b.name("image"), int64),
            (b.name("goes_on"), dtypes.bool_),
            *((b.name("found"), kind) for kind in kinds),
        ]
        image = given[0][0]
        rows, index = _one_image(b, b("Gather", boxes, image), b("Gather", scores, image), attrs)
        new = rows, b("Add", index, b("Mul", image, b.size(boxes, 1))), b.ints([b.size(rows, 0)])
        joined = [(b("Concat", old, b.cast(part, kind), axis=0), kind) for (old, kind), part in zip(given[2:], new)]
        body = b.graph(given, [given[1], *joined], scalars=2)
    empty = [b.constant(np.zeros(shape, kind.numpy)) for shape, kind in zip([(0, 6), (0, 1), (0,)], kinds)]
    return b.many("Loop", 3, b.size(boxes, 0), b.number(True, dtypes.bool_), *empty, body=body)


def _named(kind: str, **names: str) -> Callable[..., str]:
    return lambda b, out, *inputs, **attrs: b(kind, *inputs, **{own: attrs[name] for own, name in names.items()})


def _gated(gate: Callable[[Builder, Value], str]) -> Callable[..., str]:
    return lambda b, out, x, **_: b("Mul", x, gate(b, x))


RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("conv2d", "depthwise_conv2d", "conv3d"), _conv),
    **dict.fromkeys(("conv2d_transpose", "depthwise_conv2d_transpose", "conv3d_transpose"), _conv),
    **{f"{method}_interp": _resize for method in ("nearest", "linear", "bilinear", "bicubic", "trilinear")},
    **dict.fromkeys(("silu", "swish"), _gated(lambda b, x: b("Sigmoid", x))),
    "mish": _gated(lambda b, x: b("Tanh", b("Softplus", x))),
    "hardswish": lambda b, out, x: (
        b("HardSwish", x) if b.opset >= 14 else b("Mul", x, b("HardSigmoid", x, alpha=1 / 6))
    ),
    "relu6": lambda b, out, x: b("Clip", x, b.number(0, x.dtype), b.number(6, x.dtype)),
    "hardtanh": lambda b, out, x, t_min, t_max: b("Clip", x, b.number(t_min, x.dtype), b.number(t_max, x.dtype)),
    "pixel_shuffle": _in_any_layout(
        lambda b, shape, x, upscale_factor: b("DepthToSpace", x, blocksize=upscale_factor, mode="CRD")
    ),
    "hardsigmoid": _named("HardSigmoid", alpha="slope", beta="offset"),
    "leaky_relu": _named("LeakyRelu", alpha="negative_slope"),
    "elu": _named("Elu", alpha="alpha"), "celu": _named("Celu", alpha="alpha"),
    "selu": _named("Selu", alpha="alpha", gamma="scale"), "hardshrink": _named("Shrink", lambd="threshold"),
    "softshrink": _named("Shrink", lambd="threshold", bias="threshold"),
    "softmax": _named("Softmax", axis="axis"), "log_softmax": _named("LogSoftmax", axis="axis"),
    "instance_norm": _named("InstanceNormalization", epsilon="epsilon"),
    "pool2d": _pool, "pool3d": _pool, "batch_norm": _batch_norm, "layer_norm": _layer_norm, "group_norm": _group_norm,
    "embedding": _embedding, "gelu": _gelu, "softplus": _softplus, "prelu": _prelu, "dropout": _dropout,
    "grid_sample": _grid_sample, "rnn": _recurrent, "roi_align": _roi_align, "nms": _nms,
    "multiclass_nms3": _multiclass_nms,
}  # fmt: skip
