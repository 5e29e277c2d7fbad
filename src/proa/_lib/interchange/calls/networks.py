"""The functions and layers of networks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine.ir import dtypes
from proa._lib.interchange.builder import Builder
from proa._lib.interchange.from_primitives import convolution
from proa._lib.interchange.graph import Value
from proa._lib.ops.support import frozen, is_channels_last, per_axis, window_padding
from proa._lib.trees import leaves


def _padding(padding: Any, rank: int, data_format: str) -> dict[str, Any]:
    if isinstance(padding, str):
        return {"paddings": [0] * 2 * rank, "padding_algorithm": padding.upper()}
    pairs = window_padding("padding", frozen(padding), (1,) * rank, (1,) * rank, (1,) * rank, data_format)
    return {"paddings": leaves(pairs), "padding_algorithm": "EXPLICIT"}


def with_bias(b: Builder, x: Value, bias: Value | None, is_last: bool = False) -> Value:
    if bias is None:
        return x
    shape = [1] * x.ndim
    shape[-1 if is_last else 1] = bias.shape[0]
    return b.binary("add", x, b.reshape(bias, shape))


def _conv(
    b: Builder, x: Value, weight: Value, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int,
    data_format: str, output_padding: Any = None, output_size: Any = None,
) -> Value | None:  # fmt: skip
    rank = x.ndim - 2
    if leaves((stride, padding, dilation, groups, output_size), Value) or x.dtype is not weight.dtype:
        return None
    if output_padding is not None and (isinstance(padding, str) or output_size is not None) and -1 not in x.shape[1:]:
        return None
    attrs = _padding(padding, rank, data_format) | {"groups": groups, "data_format": data_format}
    attrs |= {
        name: list(per_axis("conv", name, given, rank))
        for name, given in (("strides", stride), ("dilations", dilation))
    }
    if output_padding is not None:
        more = list(per_axis("conv", "output_padding", output_padding, rank, least=0))
        sizes = [] if output_size is None else list(per_axis("conv", "output_size", output_size, rank))
        attrs |= {"output_padding": more if any(more) else [], "output_size": sizes}
    return with_bias(b, convolution(b, x, weight, b.wanted[0].shape, **attrs), bias, data_format[-1] == "C")


def _pool(
    kind: str, b: Builder, x: Value, kernel_size: Any = None, stride: Any = None, padding: Any = 0,
    output_size: Any = None,
    ceil_mode: bool = False, exclusive: bool = True, data_format: str = "NCL", return_mask: bool = False,
    divisor_override: Any = None,
) -> Any:  # fmt: skip
    rank, is_last, adaptive = x.ndim - 2, is_channels_last(kind, data_format), kernel_size is None
    given = output_size if adaptive else kernel_size
    if divisor_override or leaves((given, stride, padding), Value) or None in leaves(given):
        return None
    kernel = list(per_axis(kind, "kernel_size", given, rank))
    strides = [1] * rank if adaptive else kernel if stride is None else list(per_axis(kind, "stride", stride, rank))
    attrs, shape = _padding(padding, rank, data_format), list(b.wanted[0].shape)
    is_uneven = adaptive and kind == "max" and set(kernel) != {1}  # Paddle's `pool2d` gets that wrong.
    if is_uneven and not return_mask and -1 not in x.shape[2:]:
        return None
    if return_mask or is_uneven:
        if rank != 2 or is_last or isinstance(padding, str) or attrs["paddings"][::2] != attrs["paddings"][1::2]:
            return None
        window = {"kernel_size": kernel, "strides": strides, "paddings": attrs["paddings"][::2], "adaptive": adaptive}
        outputs = [b.wanted[0], Value(dtypes.int32, b.wanted[0].shape)]
        b.add("max_pool2d_with_index", [x], outputs, **window, global_pooling=False, ceil_mode=bool(ceil_mode))
        return outputs[: len(b.wanted)]
    if rank == 1:
        x, kernel, strides, attrs["paddings"] = (
            b.unsqueeze(x, 2),
            [1, *kernel],
            [1, *strides],
            [0, 0, *attrs["paddings"]],
        )
        shape.insert(2, 1)
    if attrs["paddings"][::2] == attrs["paddings"][1::2]:
        attrs["paddings"] = attrs["paddings"][::2]
    space = "DHW"[5 - x.ndim :]
    attrs |= {"strides": strides, "ceil_mode": bool(ceil_mode), "exclusive": bool(exclusive), "pooling_type": kind}
    attrs |= {"data_format": f"N{space}C" if is_last else f"NC{space}", "global_pooling": False, "adaptive": adaptive}
    if rank == 3:
        return b.last("pool3d", x, kernel_size=kernel, **attrs)
    return b.squeeze(b.op("pool2d", [x, kernel], x.dtype, shape, **attrs), *[2] * (rank == 1))


def _resize(
    b: Builder, x: Value, size: Any, scale_factor: Any, mode: str, align_corners: bool, align_mode: int,
    data_format: str | None, recompute_scale_factor: Any = None, antialias: bool = False,
) -> Value | None:  # fmt: skip
    rank, mode, is_last = x.ndim - 2, mode.lower(), (data_format or "NC.").upper().endswith("C")
    if mode == "area":
        return None if size is None else _pool("avg", b, x, output_size=size, data_format=data_format or "NCL")
    if recompute_scale_factor or antialias or leaves(scale_factor, Value) or (mode, rank) == ("nearest", 1):
        return None
    attrs: dict[str, Any] = dict.fromkeys(("out_d", "out_h", "out_w"), -1)
    sizes = [] if size is None else b.integers(size)
    factors = [float(factor) for factor in leaves([] if scale_factor is None else scale_factor)]
    sizes, factors = sizes * (rank if len(sizes) == 1 else 1), factors * (rank if len(factors) == 1 else 1)
    attrs |= {name: n for name, n in zip(list(attrs)[::-1], sizes[::-1]) if isinstance(n, int)}
    attrs |= {"scale": factors, "interp_method": mode, "align_corners": bool(align_corners), "align_mode": align_mode}
    given = sizes if leaves(sizes, Value) else None
    return b.last(f"{mode}_interp", x, None, given, None, data_format="NHWC" if is_last else "NCHW", **attrs)


def _with_statistics(b: Builder, kind: str, count: int, inputs: list[Any], **attrs: Any) -> Value:
    x = inputs[0]
    b.add(kind, inputs, [y := x.another(), *(Value(x.dtype, (-1,)) for _ in range(count))], **attrs)
    return y


def _affine(b: Builder, x: Value, count: int, weight: Any, bias: Any) -> list[Value] | None:
    """None unless they are vectors of the dtype of `x`."""
    both = [
        b.constant(np.full(count, n, x.dtype.numpy)) if item is None else item for item, n in ((weight, 1), (bias, 0))
    ]
    return both if all(item.dtype is x.dtype and item.ndim == 1 for item in both) else None


def _batch_norm(
    b: Builder, x: Value, running_mean: Any, running_var: Any, weight: Any, bias: Any, training: bool, momentum: float,
    epsilon: float, data_format: str, use_global_stats: bool | None,
) -> Value | None:  # fmt: skip
    is_frozen = not training if use_global_stats is None else use_global_stats
    if not is_frozen or (both := _affine(b, x, running_mean.shape[0], weight, bias)) is None:
        return None
    layout = "NHWC" if is_channels_last("batch_norm", data_format) else "NCHW"
    attrs = {"momentum": float(momentum), "epsilon": float(epsilon), "data_format": layout, "is_test": True}
    inputs = [x, running_mean, running_var, *both]
    return _with_statistics(b, "batch_norm", 5, inputs, **attrs, use_global_stats=True, trainable_statistics=False)


def _layer_norm(b: Builder, x: Value, normalized_shape: Any, weight: Any, bias: Any, epsilon: float) -> Value | None:
    shape = leaves(normalized_shape)
    flat = [item and b.reshape(item, [math.prod(item.shape)]) for item in (weight, bias)]
    if leaves(shape, Value) or (both := _affine(b, x, math.prod(shape), *flat)) is None:
        return None
    return _with_statistics(b, "layer_norm", 2, [x, *both], epsilon=float(epsilon), begin_norm_axis=x.ndim - len(shape))


def _group_norm(b: Builder, x: Value, num_groups: int, epsilon: float, weight: Any, bias: Any, data_format: str) -> Any:
    if (
        is_channels_last("group_norm", data_format)
        or x.ndim != 4
        or not (both := _affine(b, x, x.shape[1], weight, bias))
    ):
        return None
    return _with_statistics(
        b, "group_norm", 2, [x, *both], epsilon=float(epsilon), groups=num_groups, data_format="NCHW"
    )


def _instance_norm(b: Builder, x: Value, weight: Any, bias: Any, eps: float, data_format: str, **rest: Any) -> Any:
    if is_channels_last("instance_norm", data_format) or leaves(rest, Value) or x.ndim < 3 or x.shape[1] < 0:
        return None
    return (both := _affine(b, x, x.shape[1], weight, bias)) and _with_statistics(
        b, "instance_norm", 2, [x, *both], epsilon=float(eps)
    )


def _linear(b: Builder, x: Value, weight: Value, bias: Value | None) -> Value | None:
    if any(item.dtype is not b.wanted[0].dtype for item in leaves((x, weight, bias), Value)):
        return None
    product = b.last("matmul", x, weight, transpose_x=False, transpose_y=False)
    return product if bias is None else b.binary("add", product, bias)


def _embedding(b: Builder, x: Value, weight: Value, padding_idx: int | None, max_norm: Any, **_: Any) -> Value | None:
    padding = -1 if padding_idx is None else padding_idx % weight.shape[0]
    return None if max_norm else b.last("embedding", b.cast(x, dtypes.int64), weight, padding_idx=padding, sparse=False)


def _prelu(b: Builder, x: Value, weight: Value, data_format: str) -> Value:
    layout = "NHWC" if data_format[1] != "C" else "NCHW"
    return b.same("prelu", x, weight, data_format=layout, mode="all" if weight.shape in ((), (1,)) else "channel")


def _activation(kind: str, **renamed: str) -> Callable[..., Value | None]:
    def rule(b: Builder, x: Any, inplace: bool = False, **given: Any) -> Value | None:
        if not isinstance(x, Value) or not x.dtype.is_float or leaves(given, Value):
            return None
        attrs = {renamed.get(name, name): n if name == "approximate" else float(n) for name, n in given.items()}
        return b.same(kind, x, **attrs)

    return rule


def _gelu(b: Builder, x: Value, approximate: Any) -> Value | None:
    return _activation("gelu")(b, x, approximate=approximate not in (False, "none"))


def _grid_sample(b: Builder, x: Value, grid: Value, mode: str, padding_mode: str, align_corners: bool) -> Value:
    return b.last("grid_sample", x, grid, mode=mode, padding_mode=padding_mode, align_corners=bool(align_corners))


def _unfold(b: Builder, x: Value, kernel_sizes: Any, strides: Any, paddings: Any, dilations: Any) -> Value:
    given = {"kernel_sizes": kernel_sizes, "strides": strides, "paddings": paddings, "dilations": dilations}
    counts = {name: 4 if name == "paddings" else 2 for name in given}
    return b.last("unfold", x, **{name: (leaves(n) * 4)[: counts[name]] for name, n in given.items()})


def recurrent(b: Builder, layer: Any, state: dict[str, Value], x: Value, first: Any, lengths: Value | None) -> Any:
    """`layer` is the class and the options of a stack of built-in cells, and `state` has its parameters by key."""
    kind, options = layer["class"], layer["options"]
    if kind not in ("LSTM", "GRU", "SimpleRNN") or options.get("proj_size"):
        return None
    sides = ["cell"] if options["direction"] == "forward" else ["cell_fw", "cell_bw"]
    cells = [f"{level}.{side}" for level in range(options["num_layers"]) for side in sides]
    weights = [state[f"{cell}.{part}_{end}"] for part in ("weight", "bias") for cell in cells for end in ("ih", "hh")]
    x, width = x if options["time_major"] else b.transpose(x, [1, 0, 2]), options["hidden_size"]
    if first is None:
        first = [b.full([len(cells), b.size(x, 1), width], 0, x.dtype)] * (1 + (kind == "LSTM"))
    states, spare = [value.another() for value in leaves(first)], [Value(dtypes.uint8, (-1,)) for _ in range(2)]
    y, _, _, _ = b.add(
        "rnn", [x, leaves(first), weights, lengths and b.cast(lengths, dtypes.int32), b.full([0], 0, dtypes.uint8)],
        [Value(x.dtype, (*x.shape[:2], width * len(sides))), spare[0], states, spare[1]],
        mode=f"RNN_{options['activation'].upper()}" if kind == "SimpleRNN" else kind, is_bidirec=len(sides) > 1,
        input_size=options["input_size"], hidden_size=width, num_layers=options["num_layers"], seed=0, is_test=True,
        dropout_prob=float(options["dropout"]),
    )  # fmt: skip
    return [y if options["time_major"] else b.transpose(y, [1, 0, 2]), *states]


_PLAIN = "relu6 silu swish hardswish hardsigmoid leaky_relu elu selu celu softplus softsign hardshrink softshrink"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _activation(name) for name in _PLAIN.split()},
    **{f"conv{rank}d{suffix}": _conv for rank in (1, 2, 3) for suffix in ("", "_transpose")},
    **{
        f"{prefix}{kind}_pool{rank}d": functools.partial(_pool, kind)
        for prefix in ("", "adaptive_") for kind in ("max", "avg") for rank in (1, 2, 3)
    },
    "hardtanh": _activation("hardtanh", min="t_min", max="t_max"),
    "mish": lambda b, x: b.same("mish", x, **{"lambda": 20.0}),
    "affine_grid": lambda b, theta, out_shape, align_corners: b.last(
        "affine_grid", theta, b.integers(out_shape), align_corners=align_corners
    ),
    "pixel_shuffle": lambda b, x, **attrs: b.last("pixel_shuffle", x, **attrs),
    "gather_tree": lambda b, ids, parents: b.last("gather_tree", ids, parents) if ids.shape[0] < 0 else None,
    "interpolate": _resize, "upsample": _resize, "batch_norm": _batch_norm, "layer_norm": _layer_norm,
    "group_norm": _group_norm, "instance_norm": _instance_norm, "linear": _linear, "embedding": _embedding,
    "prelu": _prelu, "gelu": _gelu, "grid_sample": _grid_sample, "unfold": _unfold,
}  # fmt: skip
RULES = {f"nn.functional.{name}": rule for name, rule in _FUNCTIONS.items()}
