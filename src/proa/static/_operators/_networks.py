"""The operators of layers."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from proa import tensor
from proa._engine.core.primitives.elementwise import masked
from proa._engine.core.tensor import Tensor
from proa._lib.interchange.table import rule
from proa._lib.ops import recurrent
from proa.nn import functional


def _format(data_format: str, x: Tensor) -> str:
    """Files say "AnyLayout" for channels first, and name two axes of space for any number."""
    space = {3: "L", 5: "DHW"}.get(x.ndim, "HW")
    return f"NC{space}" if data_format[1] in "Cn" else f"N{space}C"


def _padding(paddings: Any, algorithm: str) -> Any:
    return paddings if algorithm == "EXPLICIT" else algorithm


def _convolve(
    x: Tensor, weight: Tensor, output_size: Any = (), *, paddings: Any, padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW", output_padding: Any = (), suffix: str = "", **options: Any,
) -> Tensor:  # fmt: skip
    if output_size or any(output_padding):
        options |= {"output_size": output_size} if output_size else {"output_padding": output_padding}
    function = getattr(functional, f"conv{x.ndim - 2}d{suffix}")
    padding = _padding(paddings, padding_algorithm)
    result: Tensor = function(x, weight, padding=padding, data_format=_format(data_format, x), **options)
    return result


def _pool(
    x: Tensor, kernel_size: Any, *, pooling_type: str, strides: Any, paddings: Any, global_pooling: bool = False,
    adaptive: bool = False, ceil_mode: bool = False, exclusive: bool = True, padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW", **options: Any,
) -> Any:  # fmt: skip
    name, is_last = f"{pooling_type}_pool{x.ndim - 2}d", _format(data_format, x)[-1] == "C"
    x = tensor.moveaxis(x, -1, 1) if is_last else x
    if global_pooling or adaptive:
        result = getattr(functional, f"adaptive_{name}")(x, 1 if global_pooling else kernel_size, **options)
    else:
        options |= {"exclusive": exclusive} if pooling_type == "avg" else {}
        padding = _padding(paddings, padding_algorithm)
        result = getattr(functional, name)(x, kernel_size, strides, padding, ceil_mode=ceil_mode, **options)
    return tensor.moveaxis(result, 1, -1) if is_last else result


def _resize(
    x: Tensor, out_size: Any, sizes: Any, factors: Tensor | None, *, interp_method: str, data_format: str = "NCHW",
    out_d: int = -1, out_h: int = -1, out_w: int = -1, scale: Any = (), align_corners: bool = True, align_mode: int = 1,
) -> Tensor:  # fmt: skip
    """A list of tensors comes first, then a tensor of sizes, then a scale, and last the fixed sizes."""
    if align_corners and interp_method == "nearest":
        raise NotImplementedError("The operator nearest_interp is not supported with align_corners=True.")
    size, scale = sizes or out_size, scale if factors is None else factors.numpy().ravel().tolist()
    if size or not scale or min(scale) <= 0:
        size, scale = size or [out_d, out_h, out_w][2 - x.ndim :], None
    elif len(scale) == 1:
        (scale,) = scale
    align_mode *= interp_method.endswith("linear")
    return functional.interpolate(x, size, scale, interp_method, align_corners, align_mode, _format(data_format, x))


def _batch_norm(
    x: Tensor, mean: Tensor, variance: Tensor, scale: Any, bias: Any, is_test: bool = False, momentum: float = 0.9,
    epsilon: float = 1e-5, data_format: str = "NCHW", use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> Tensor:  # fmt: skip
    training = (trainable_statistics or not is_test) and not use_global_stats
    return functional.batch_norm(x, mean, variance, scale, bias, training, momentum, epsilon, _format(data_format, x))


def _layer_norm(x: Tensor, scale: Any, bias: Any, epsilon: float, begin_norm_axis: int) -> Tensor:
    shape = x.shape[begin_norm_axis:]
    scale, bias = (item if item is None or item.shape == shape else item.reshape(shape) for item in (scale, bias))
    return functional.layer_norm(x, shape, scale, bias, epsilon)


def _group_norm(x: Tensor, scale: Any, bias: Any, epsilon: float, groups: int, data_format: str) -> Tensor:
    return functional.group_norm(x, groups, epsilon, scale, bias, _format(data_format, x))


def _instance_norm(x: Tensor, scale: Any, bias: Any, epsilon: float) -> Tensor:
    return functional.instance_norm(x, weight=scale, bias=bias, eps=epsilon, data_format=_format("NC", x))


def _prelu(x: Tensor, alpha: Tensor, mode: str, data_format: str = "NCHW") -> Tensor:
    if mode == "element":
        return tensor.where(x > 0, x, x * tensor.reshape(alpha, [1, *x.shape[1:]]))
    return functional.prelu(x, tensor.flatten(alpha), _format(data_format, x))


def _dropout(x: Tensor, seed: Any, p: float, is_test: bool, mode: str) -> Tensor:
    mode = "upscale_in_train" if mode == "upscale_in_train" else "downscale_in_infer"
    return functional.dropout(x, p, training=not is_test, mode=mode)


def _embedding(ids: Tensor, weight: Tensor, padding_idx: int = -1, sparse: bool = False) -> Tensor:
    return functional.embedding(ids, weight, None if padding_idx == -1 else padding_idx, sparse=sparse)


def _linear(x: Tensor, weight: Tensor, bias: Tensor, transpose_weight: bool = False) -> Tensor:
    return functional.linear(x, weight.T if transpose_weight else weight, bias)


_CELLS = {
    "LSTM": recurrent.lstm_cell,
    "GRU": recurrent.gru_cell,
    "RNN_TANH": recurrent.tanh_cell,
    "RNN_RELU": recurrent.relu_cell,
}


def _recurrent(
    x: Tensor, first: Sequence[Tensor], weights: Sequence[Tensor], lengths: Tensor | None, _: Any, *, mode: str,
    is_bidirec: bool = False, dropout_prob: float = 0.0, is_test: bool = False,
) -> tuple[Tensor, None, list[Tensor]]:  # fmt: skip
    """`weights` has the two matrices of every cell, and then the two biases of every cell."""
    count, mask = len(weights) // 4, recurrent.running_mask("rnn", lengths, *x.shape[:2])
    outputs, finals = [], []
    for index in range(count):
        own = (*weights[2 * index : 2 * index + 2], *weights[2 * (count + index) : 2 * (count + index) + 2])
        cell = SimpleNamespace(_cell=_CELLS[mode], **dict(zip(("weight_ih", "weight_hh", "bias_ih", "bias_hh"), own)))
        reverse = is_bidirec and index % 2 == 1
        if index and not reverse:
            x = functional.dropout(x, dropout_prob, training=not is_test)
        output, last = recurrent.swept(cell, x, mask, [state[index] for state in first], reverse)
        outputs.append(output if lengths is None else masked(mask, output))
        finals.append(last)
        if len(outputs) > is_bidirec:
            x, outputs = tensor.concat(outputs, 2), []
    return x, None, [tensor.stack(parts) for parts in zip(*finals)]


_CONV = "strides:stride paddings padding_algorithm dilations:dilation groups data_format"
_WINDOW = "strides! paddings! ceil_mode exclusive data_format pooling_type global_pooling adaptive padding_algorithm"
_transposed = functools.partial(_convolve, suffix="_transpose")
rule("conv2d depthwise_conv2d conv3d", "..", _convolve, _CONV)
rule("conv2d_transpose depthwise_conv2d_transpose", "..#", _transposed, f"{_CONV} output_padding")
rule("conv3d_transpose", "..", _transposed, f"{_CONV} output_padding output_size")
rule("pool2d", ".#", _pool, _WINDOW)
rule("pool3d", ".", _pool, f"kernel_size! {_WINDOW}")
rule(
    "max_pool2d_with_index", ".", functools.partial(_pool, pooling_type="max", return_mask=True),
    "kernel_size strides paddings global_pooling adaptive ceil_mode", 2,
)  # fmt: skip
rule(
    "nearest_interp linear_interp bilinear_interp bicubic_interp trilinear_interp", ".#&.", _resize,
    "data_format out_d out_h out_w scale! interp_method align_corners align_mode",
)  # fmt: skip
rule("batch_norm", ".....", _batch_norm, "is_test momentum epsilon data_format use_global_stats trainable_statistics")
rule("layer_norm", "...", _layer_norm, "epsilon begin_norm_axis")
rule("group_norm", "...", _group_norm, "epsilon! groups data_format")
rule("instance_norm", "...", _instance_norm, "epsilon")
rule("prelu", "..", _prelu, "data_format mode")
rule("dropout", "..$", _dropout, "is_test mode -seed -fix_seed")
rule("embedding", "..", _embedding, "padding_idx! sparse")
rule("linear_v2", "...", _linear, "transpose_weight")
rule("bilinear", "....", functional.bilinear)
rule("rnn", ".**..", _recurrent, "dropout_prob is_bidirec -input_size -hidden_size -num_layers mode -seed is_test", 3)
rule("grid_sample", "..", functional.grid_sample, "mode padding_mode align_corners")
rule("affine_grid", ".#", functional.affine_grid, "align_corners")
rule("pixel_shuffle", ".", functional.pixel_shuffle, "upscale_factor data_format")
rule("pixel_unshuffle", ".", functional.pixel_unshuffle, "downscale_factor data_format")
rule("channel_shuffle", ".", functional.channel_shuffle, "groups data_format")
rule("temporal_shift", ".", functional.temporal_shift, "seg_num shift_ratio data_format")
rule("unfold", ".", functional.unfold, "kernel_sizes strides paddings dilations")
rule("fold", ".", functional.fold, "output_sizes kernel_sizes strides paddings dilations")
