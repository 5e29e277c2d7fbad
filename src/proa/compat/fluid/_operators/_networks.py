"""The operators of layers and losses."""

from __future__ import annotations

from typing import Any

from proa.compat.fluid import layers
from proa.compat.fluid._operators._table import rule
from proa.compat.fluid.layers import _convolution, _dense, _normalization

_TABLE = "is_distributed remote_prefetch trainer_id grad_inplace"


def _format(data_format: str) -> str:
    return "NCHW" if data_format == "AnyLayout" else data_format


def _convolution_rule(types: str, function: Any) -> None:
    def convolve(
        Input: Any, Filter: Any, Bias: Any = None, strides: Any = 1, paddings: Any = 0, dilations: Any = 1,
        groups: int = 1, padding_algorithm: str = "EXPLICIT", data_format: str = "NCHW", output_size: Any = None,
    ) -> Any:  # fmt: skip
        padding = paddings if padding_algorithm == "EXPLICIT" else padding_algorithm
        sizes = {"output_size": output_size} if output_size else {}
        return function(
            Input, Filter, Bias, strides, padding, dilations, groups, data_format=_format(data_format), **sizes
        )

    rule(types, convolve, "", "Output", ignored="fuse_brelu_threshold")


def _pool2d(
    X: Any, pooling_type: str, ksize: Any, strides: Any = 1, paddings: Any = 0, global_pooling: bool = False,
    ceil_mode: bool = False, exclusive: bool = True, padding_algorithm: str = "EXPLICIT", data_format: str = "NCHW",
) -> Any:  # fmt: skip
    padding = paddings if padding_algorithm == "EXPLICIT" else padding_algorithm
    window = ksize, pooling_type, strides, padding, global_pooling
    return layers.pool2d(X, *window, ceil_mode=ceil_mode, exclusive=exclusive, data_format=_format(data_format))


def _batch_norm(
    X: Any, Scale: Any, Bias: Any, Mean: Any, Variance: Any, is_test: bool = False, use_global_stats: bool = False,
    momentum: Any = 0.9, epsilon: float = 1e-5, data_layout: str = "NCHW",
) -> Any:  # fmt: skip
    training = not (is_test or use_global_stats)
    return _normalization._batch_norm(X, Scale, Bias, Mean, Variance, training, momentum, epsilon, _format(data_layout))


def _lookup_rule(kind: str) -> None:
    def lookup(Ids: Any, W: Any, padding_idx: int = -1, is_sparse: bool = False) -> Any:
        return getattr(_dense, kind)(Ids, W, None if padding_idx == -1 else padding_idx, is_sparse)

    rule(kind, lookup, "", ignored=_TABLE)


def _softmax_loss(Logits: Any, Label: Any, soft_label: bool = False, ignore_index: int = -100, axis: int = -1) -> Any:
    return layers.softmax_with_cross_entropy(Logits, Label, soft_label, ignore_index, True, True, axis)


_convolution_rule("conv2d depthwise_conv2d", _convolution._conv2d)
_convolution_rule("conv2d_transpose depthwise_conv2d_transpose", _convolution._conv2d_transpose)
_lookup_rule("lookup_table")
_lookup_rule("lookup_table_v2")
rule("pool2d", _pool2d, "")
rule("batch_norm", _batch_norm, "MomentumTensor:momentum", "Y")
rule("layer_norm", _normalization._layer_norm, "X:x Scale:weight Bias:bias", "Y")
rule("dropout", layers.dropout, ignored="fix_seed")
rule("cross_entropy cross_entropy2", layers.cross_entropy, "X:input Label:label", "Y")
rule("softmax_with_cross_entropy", _softmax_loss, "", "Loss Softmax", ignored="numeric_stable_mode")
rule("sigmoid_cross_entropy_with_logits", layers.sigmoid_cross_entropy_with_logits, "X:x Label:label")
rule("sequence_pool", layers.sequence_pool, "X:input pooltype:pool_type")
