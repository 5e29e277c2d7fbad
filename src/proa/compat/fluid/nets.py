"""Common stacks of layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa.compat.fluid import layers
from proa.compat.fluid.layers._support import per_axis

__all__ = ["simple_img_conv_pool", "img_conv_group", "sequence_conv_pool", "glu", "scaled_dot_product_attention"]


def simple_img_conv_pool(
    input: Tensor, num_filters: int, filter_size: Any, pool_size: Any, pool_stride: Any, pool_padding: Any = 0,
    pool_type: str = "max", global_pooling: bool = False, conv_stride: Any = 1, conv_padding: Any = 0,
    conv_dilation: Any = 1, conv_groups: int = 1, param_attr: Any = None, bias_attr: Any = None, act: str | None = None,
    use_cudnn: bool = True,
) -> Tensor:  # fmt: skip
    """`conv2d`, then `pool2d`."""
    geometry = filter_size, conv_stride, conv_padding, conv_dilation, conv_groups
    features = layers.conv2d(input, num_filters, *geometry, param_attr, bias_attr, use_cudnn, act)
    return layers.pool2d(features, pool_size, pool_type, pool_stride, pool_padding, global_pooling)


def img_conv_group(
    input: Tensor, conv_num_filter: Sequence[int], pool_size: Any, conv_padding: Any = 1, conv_filter_size: Any = 3,
    conv_act: str | None = None, param_attr: Any = None, conv_with_batchnorm: Any = False,
    conv_batchnorm_drop_rate: Any = 0.0, pool_stride: Any = 1, pool_type: str = "max", use_cudnn: bool = True,
) -> Tensor:  # fmt: skip
    """A block of VGG: convolutions, perhaps with batch norm and dropout, then `pool2d`. Lists go by layer."""
    count = len(conv_num_filter)
    options = conv_filter_size, conv_padding, param_attr, conv_with_batchnorm, conv_batchnorm_drop_rate
    if any(len(per_axis(option, count)) != count for option in options):
        raise ValueError(f"img_conv_group: each list must have an entry for each of the {count} convolutions.")
    for filters, size, padding, attr, has_norm, rate in zip(conv_num_filter, *(per_axis(o, count) for o in options)):
        act = None if has_norm else conv_act
        input = layers.conv2d(input, filters, size, padding=padding, param_attr=attr, use_cudnn=use_cudnn, act=act)
        if has_norm:
            input = layers.batch_norm(input, conv_act)
            input = layers.dropout(input, rate) if rate > 1e-5 else input
    return layers.pool2d(input, pool_size, pool_type, pool_stride)


def sequence_conv_pool(
    input: Tensor, num_filters: int, filter_size: int, param_attr: Any = None, act: str | None = "sigmoid",
    pool_type: str = "max", bias_attr: Any = None,
) -> Tensor:  # fmt: skip
    """`sequence_conv`, then `sequence_pool`."""
    features = layers.sequence_conv(
        input, num_filters, filter_size, param_attr=param_attr, bias_attr=bias_attr, act=act
    )
    return layers.sequence_pool(features, pool_type)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    values, gates = layers.split(input, 2, dim)
    return values * layers.sigmoid(gates)


def scaled_dot_product_attention(
    queries: Tensor, keys: Tensor, values: Tensor, num_heads: int = 1, dropout_rate: float = 0.0
) -> Tensor:
    """Attention among [batch, steps, width]. With several heads, each input first passes a new linear layer."""
    given = queries, keys, values
    if any(x.ndim != 3 or x.shape[2] % num_heads for x in given):
        shapes = [x.shape for x in given]
        raise ShapeError(f"scaled_dot_product_attention: {shapes} need 3 axes, and widths for {num_heads} heads.")

    def heads(x: Tensor) -> Tensor:
        projected = layers.fc(x, x.shape[2], 2) if num_heads > 1 else x
        return layers.transpose(layers.reshape(projected, [0, 0, num_heads, x.shape[2] // num_heads]), [0, 2, 1, 3])

    q, k, v = map(heads, given)
    weights = layers.softmax(layers.matmul(q * k.shape[3] ** -0.5, k, transpose_y=True))
    mixed = layers.matmul(layers.dropout(weights, dropout_rate) if dropout_rate else weights, v)
    return layers.reshape(layers.transpose(mixed, [0, 2, 1, 3]), [0, 0, values.shape[2]])
