"""Layers with parameters."""

from __future__ import annotations

import math
from typing import Any

from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore import ops
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.common.initializer import Normal, Uniform, initializer
from proa.compat.mindspore.mint.nn import functional
from proa.compat.mindspore.nn._cell import Cell

__all__ = [
    "Linear", "Conv1d", "Conv2d", "Conv3d", "ConvTranspose2d", "Embedding", "LayerNorm", "GroupNorm", "BatchNorm1d",
    "BatchNorm2d", "BatchNorm3d", "PReLU",
]  # fmt: skip

F: Any = functional


def _made(name: str, init: Any, shape: Any, dtype: Any, is_wanted: Any = True, is_trained: bool = True) -> Any:
    return Parameter(initializer(init, shape, dtype or mstype.float32), name, is_trained) if is_wanted else None


class _Affine(Cell):
    def _draw(self, shape: tuple[int, ...], outputs: int, bias: bool, dtype: Any, inits: Any = (None, None)) -> None:
        usual = Uniform(max(math.prod(shape[1:]), 1) ** -0.5)
        first, second = (usual if each is None else each for each in inits)
        self.weight, self.bias = _made("weight", first, shape, dtype), _made("bias", second, [outputs], dtype, bias)


class Linear(_Affine):
    """x @ weight.T + bias."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, weight_init: Any = None, bias_init: Any = None,
        dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.in_features, self.out_features, self.has_bias = in_features, out_features, bias
        self._draw((out_features, in_features), out_features, bias, dtype, (weight_init, bias_init))

    def construct(self, x: Tensor) -> Any:
        return F.linear(x, self.weight, self.bias)


class Conv2d(_Affine):
    """A convolution of images."""

    _rank, _is_transposed = 2, False

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1, padding: Any = 0,
        dilation: Any = 1, groups: int = 1, bias: bool = True, padding_mode: str = "zeros", dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{self.cls_name}: {groups} groups do not divide {in_channels} and {out_channels} channels."
            )
        if padding_mode != "zeros" and (isinstance(padding, str) or self._is_transposed):
            raise NotImplementedError(f"{self.cls_name}: padding_mode={padding_mode!r} is not supported here.")
        self.in_channels, self.out_channels, self.groups, self.padding_mode = (
            in_channels,
            out_channels,
            groups,
            padding_mode,
        )
        self.kernel_size, self.stride, self.padding, self.dilation = (
            (each,) * self._rank if isinstance(each, int) else each for each in (kernel_size, stride, padding, dilation)
        )
        rows, columns = (in_channels, out_channels) if self._is_transposed else (out_channels, in_channels)
        self._draw((rows, columns // groups, *self.kernel_size), out_channels, bias, dtype)

    def construct(self, x: Tensor) -> Any:
        padding = self.padding
        if self.padding_mode != "zeros":
            x, padding = F.pad(x, [width for width in padding[::-1] for _ in range(2)], self.padding_mode), 0
        return getattr(F, f"conv{self._rank}d")(
            x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )


class Conv1d(Conv2d):
    """A convolution of sequences."""

    _rank = 1


class Conv3d(Conv2d):
    """A convolution of volumes."""

    _rank = 3


class ConvTranspose2d(Conv2d):
    """The gradient of `Conv2d` for its input."""

    _is_transposed = True

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1, padding: Any = 0,
        output_padding: Any = 0, groups: int = 1, bias: bool = True, dilation: Any = 1, padding_mode: str = "zeros",
        dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode, dtype
        )
        self.output_padding = output_padding

    def construct(self, x: Tensor) -> Any:
        window = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return F.conv_transpose2d(x, self.weight, self.bias, *window)


class Embedding(Cell):
    """A table of rows, which start normal. That at `padding_idx` starts at zero and is not trained."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None, max_norm: Any = None,
        norm_type: float = 2.0, scale_grad_by_freq: bool = False, sparse: bool = False, _weight: Any = None,
        _freeze: bool = False, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.num_embeddings, self.embedding_dim, self.padding_idx = num_embeddings, embedding_dim, padding_idx
        self.max_norm, self.norm_type, self.scale_grad_by_freq = max_norm, norm_type, scale_grad_by_freq
        init = Normal(1.0) if _weight is None else _weight
        self.weight = _made("weight", init, [num_embeddings, embedding_dim], dtype, is_trained=not _freeze)
        if _weight is None and padding_idx is not None:
            self.weight[padding_idx] = 0

    def construct(self, x: Tensor) -> Any:
        return F.embedding(x, self.weight, self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq)


class _Norm(Cell):
    def _scale(self, shape: Any, eps: float, affine: bool, dtype: Any, bias: bool = True) -> None:
        self.eps, self.affine = eps, affine
        self.weight = _made("weight", "ones", shape, dtype, affine)
        self.bias = _made("bias", "zeros", shape, dtype, affine and bias)


class LayerNorm(_Norm):
    """Normalises the last axes."""

    def __init__(
        self, normalized_shape: Any, eps: float = 1e-5, elementwise_affine: bool = True, bias: bool = True,
        dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.normalized_shape = (normalized_shape,) if isinstance(normalized_shape, int) else tuple(normalized_shape)
        self.elementwise_affine = elementwise_affine
        self._scale(self.normalized_shape, eps, elementwise_affine, dtype, bias)

    def construct(self, x: Tensor) -> Any:
        return F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(_Norm):
    """Normalises groups of channels."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True, dtype: Any = None
    ) -> None:
        super().__init__()
        self.num_groups, self.num_channels = num_groups, num_channels
        self._scale([num_channels], eps, affine, dtype)

    def construct(self, x: Tensor) -> Any:
        return F.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class BatchNorm2d(_Norm):
    """Normalises each channel. The running statistics move by `momentum`, or with None are plain means."""

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float | None = 0.1, affine: bool = True,
        track_running_stats: bool = True, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.num_features, self.momentum, self.track_running_stats = num_features, momentum, track_running_stats
        self._scale([num_features], eps, affine, dtype)
        self.running_mean = _made("running_mean", "zeros", [num_features], dtype, track_running_stats, False)
        self.running_var = _made("running_var", "ones", [num_features], dtype, track_running_stats, False)
        self.num_batches_tracked = _made("num_batches_tracked", "zeros", [], mstype.int64, track_running_stats, False)

    def construct(self, x: Tensor) -> Any:
        if not self.track_running_stats:
            return F.batch_norm(
                x, *(ops.ones(x.shape[1]) for _ in range(2)), self.weight, self.bias, True, eps=self.eps
            )
        if self.training:
            ops.assign_add(self.num_batches_tracked, 1)
        share = 1 / max(int(self.num_batches_tracked), 1) if self.momentum is None else self.momentum
        return F.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, self.training, share, self.eps
        )


class BatchNorm1d(BatchNorm2d):
    """`BatchNorm2d` for rows or sequences."""


class BatchNorm3d(BatchNorm2d):
    """`BatchNorm2d` for volumes."""


class PReLU(Cell):
    """A leaky ReLU whose slopes are learned."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, dtype: Any = None) -> None:
        super().__init__()
        self.weight = _made("weight", init, [num_parameters], dtype)

    def construct(self, x: Tensor) -> Any:
        return F.prelu(x, self.weight)
