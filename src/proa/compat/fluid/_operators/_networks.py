"""The operators of layers and losses."""

from __future__ import annotations

from typing import Any

from proa.compat.fluid import layers
from proa.compat.fluid._operators._table import rule
from proa.compat.fluid.layers import _convolution, _dense, _normalization, _weighted
from proa.compat.fluid.layers._support import integers
from proa.nn import functional

_TABLE = "is_distributed remote_prefetch trainer_id grad_inplace epmap table_names height_sections"


def _format(data_format: str, rank: int = 4) -> str:
    """Files say "AnyLayout" for channels first, and may name two axes of space for three."""
    space = "DHW" if rank == 5 else "HW"
    return f"NC{space}" if data_format[1] in "Cn" else f"N{space}C"


def _convolution_rule(types: str, function: Any) -> None:
    def convolve(
        Input: Any, Filter: Any, Bias: Any = None, strides: Any = 1, paddings: Any = 0, dilations: Any = 1,
        groups: int = 1, padding_algorithm: str = "EXPLICIT", data_format: str = "NCHW", output_size: Any = None,
        output_padding: Any = (),
    ) -> Any:  # fmt: skip
        geometry = strides, paddings if padding_algorithm == "EXPLICIT" else padding_algorithm
        options = {"dilation": dilations, "groups": groups, "data_format": _format(data_format, Input.ndim)}
        if output_size is not None and (sizes := integers(output_size)):
            options["output_size"] = sizes
        elif any(output_padding):
            transposed = getattr(functional, f"conv{Input.ndim - 2}d_transpose")
            return transposed(Input, Filter, Bias, *geometry, output_padding, **options)
        return function(Input, Filter, Bias, *geometry, **options)

    rule(types, convolve, "", "Output", ignored="fuse_brelu_threshold")


def _pool(
    X: Any, pooling_type: str, ksize: Any, strides: Any = 1, paddings: Any = 0, global_pooling: bool = False,
    ceil_mode: bool = False, exclusive: bool = True, padding_algorithm: str = "EXPLICIT", data_format: str = "NCHW",
    adaptive: bool = False,
) -> Any:  # fmt: skip
    name, layout = f"pool{X.ndim - 2}d", _format(data_format, X.ndim)
    if adaptive and not global_pooling:
        options = {} if layout[1] == "C" else {"data_format": layout}
        return getattr(functional, f"adaptive_{pooling_type}_{name}")(X, integers(ksize), **options)
    padding = paddings if padding_algorithm == "EXPLICIT" else padding_algorithm
    window = integers(ksize), pooling_type, strides, padding, global_pooling
    return getattr(layers, name)(X, *window, ceil_mode=ceil_mode, exclusive=exclusive, data_format=layout)


def _batch_norm(
    X: Any, Mean: Any, Variance: Any, Scale: Any = None, Bias: Any = None, is_test: bool = False,
    use_global_stats: bool = False, momentum: Any = 0.9, epsilon: float = 1e-5, data_layout: str = "NCHW",
    trainable_statistics: bool = False,
) -> Any:  # fmt: skip
    training = (trainable_statistics or not is_test) and not use_global_stats
    return _normalization._batch_norm(X, Scale, Bias, Mean, Variance, training, momentum, epsilon, _format(data_layout))


def _lookup_rule(kind: str) -> None:
    def lookup(Ids: Any, W: Any, padding_idx: int = -1, is_sparse: bool = False) -> Any:
        return getattr(_dense, kind)(Ids, W, None if padding_idx == -1 else padding_idx, is_sparse)

    rule(kind, lookup, "", ignored=_TABLE)


def _dropout(
    X: Any, dropout_prob: Any = 0.5, is_test: bool = False, fix_seed: bool = False, seed: int = 0,
    dropout_implementation: str = "downgrade_in_infer",
) -> Any:  # fmt: skip
    return _dense._dropout(X, dropout_prob, not is_test, seed if fix_seed else None, dropout_implementation)


def _softmax_loss(Logits: Any, Label: Any, soft_label: bool = False, ignore_index: int = -100, axis: int = -1) -> Any:
    return layers.softmax_with_cross_entropy(Logits, Label, soft_label, ignore_index, True, True, axis)


_convolution_rule("conv2d conv3d depthwise_conv2d", _convolution._conv2d)
_convolution_rule("conv2d_transpose conv3d_transpose depthwise_conv2d_transpose", _convolution._conv2d_transpose)
_lookup_rule("lookup_table")
_lookup_rule("lookup_table_v2")
rule("pool2d pool3d", _pool, "")
rule("batch_norm sync_batch_norm", _batch_norm, "MomentumTensor:momentum", "Y")
rule("layer_norm", _normalization._layer_norm, "X:x Scale:weight Bias:bias", "Y")
rule("dropout", _dropout, "")
rule("bilinear_tensor_product", _weighted._bilinear_tensor_product, "X:x Y:y Weight:weight Bias:bias")
rule("cross_entropy cross_entropy2", layers.cross_entropy, "X:input Label:label", "Y")
rule("softmax_with_cross_entropy", _softmax_loss, "", "Loss Softmax", ignored="numeric_stable_mode")
rule("sigmoid_cross_entropy_with_logits", layers.sigmoid_cross_entropy_with_logits, "X:x Label:label")
rule(
    "sequence_pool",
    lambda X, pooltype="AVERAGE", pad_value=0.0: layers.sequence_pool(X, pooltype, pad_value=pad_value),
    "",
)
