"""Linear maps, embeddings, dropout, and layers that only rearrange."""

from __future__ import annotations

import math
from typing import Any

from proa import tensor
from proa._engine.core import views
from proa._engine.core.checks import check_axis
from proa._engine.core.primitives.movement import put_slice
from proa._engine.core.tensor import Tensor, scalar, spec_of, wrap
from proa._engine.ir.errors import AxisError, ShapeError
from proa._lib.layers.layer import Layer
from proa._lib.spellings import also, same_as
from proa.nn import functional as F
from proa.nn._stateless import Stateless
from proa.nn.functional._common import _linear, padding_row
from proa.nn.initializer import Assign


class Identity(Layer):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Layer):
    """x @ weight + bias, with weight [in_features, out_features]. `bias_attr=False` leaves out the bias."""

    @also(param_attr="weight_attr")
    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self.name, self._weight_attr, self._bias_attr = name, weight_attr, bias_attr

    def forward(self, input: Tensor) -> Tensor:
        bias = self.bias
        return _linear(input, self.weight) if bias is None else _linear(input, self.weight, bias)

    def extra_repr(self) -> str:
        return "in_features={}, out_features={}, dtype={}".format(*self.weight.shape, self._dtype)


class Bilinear(Layer):
    """`functional.bilinear` with a learnt weight and bias."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._in1_features, self._in2_features, self._out_features = in1_features, in2_features, out_features
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.bilinear(x1, x2, self.weight, self.bias)

    def extra_repr(self) -> str:
        return "in1_features={1}, in2_features={2}, out_features={0}".format(*self.weight.shape)


def _zero_row(table: Tensor, row: int) -> None:
    views.write(table, put_slice(wrap(table._value), {0: range(row, row + 1)}, scalar(0, table.dtype))._value)


class Embedding(Layer):
    """`functional.embedding` with a learnt table, whose row `padding_idx` starts as zeros."""

    padding_idx = same_as("_padding_idx")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: Any = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype)
        if min(num_embeddings, embedding_dim) < 1:
            raise ShapeError(f"Embedding: both sizes must be positive, got {num_embeddings} and {embedding_dim}.")
        if isinstance(max_norm, bool):  # Paddle 2 had `sparse` and `weight_attr` in these positions.
            max_norm, sparse, weight_attr = None, max_norm, weight_attr if norm_type == 2.0 else norm_type
        self._num_embeddings, self._embedding_dim, self._padding_idx = num_embeddings, embedding_dim, padding_idx
        self._max_norm, self._norm_type = max_norm, norm_type
        self._sparse, self._scale_grad_by_freq = sparse, scale_grad_by_freq
        row = padding_row(padding_idx, num_embeddings)
        self._size, self._weight_attr = [num_embeddings, embedding_dim], weight_attr
        if _weight is not None and _weight.shape != self._size:
            raise ShapeError(f"Embedding: _weight must have the shape {self._size}, got {_weight.shape}.")
        attr = weight_attr if _weight is None else Assign(_weight)
        self.weight = self.create_parameter(self._size, attr, None if _weight is None else _weight.dtype, device=device)
        if _freeze:
            self.weight.stop_gradient = True
        if row is not None and _weight is None:
            _zero_row(self.weight, row)

    def forward(self, x: Tensor) -> Tensor:
        options = self._padding_idx, self._max_norm, self._norm_type, self._sparse, self._scale_grad_by_freq
        return F.embedding(x, self.weight, *options)

    def extra_repr(self) -> str:
        padding = "" if self._padding_idx is None else f", padding_idx={self._padding_idx}"
        return f"{self._num_embeddings}, {self._embedding_dim}{padding}"


class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis`, both included."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        shape = spec_of(input).shape
        start = check_axis("Flatten", self.start_axis, len(shape))
        stop = check_axis("Flatten", self.stop_axis, len(shape)) + 1
        if start >= stop:
            raise AxisError(
                f"Flatten: start_axis {self.start_axis} is after stop_axis {self.stop_axis} in {input.shape}."
            )
        flat = (*shape[:start], math.prod(shape[start:stop]), *shape[stop:])
        return views.reshaped_view(input, flat)


class Dropout(Layer):
    """`functional.dropout`, which follows the layer's training mode."""

    def __init__(
        self,
        p: float = 0.5,
        inplace: Any = False,
        axis: Any = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(inplace, bool):  # Paddle 2 had the axis and the mode in these positions.
            inplace, axis, mode = False, inplace, mode if axis is None else axis
        self.p, self.inplace, self.axis, self.mode, self.name = p, inplace, axis, mode, name

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)

    def extra_repr(self) -> str:
        return f"p={self.p}, axis={self.axis}, mode={self.mode}, inplace={self.inplace}"


class _InTraining(Stateless):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input, training=self.training)


class Dropout2D(_InTraining, function=F.dropout2d, options="p data_format name"):
    """`functional.dropout2d`, which follows the layer's training mode."""


class Dropout3D(_InTraining, function=F.dropout3d, options="p data_format name"):
    """`functional.dropout3d`, which follows the layer's training mode."""


class AlphaDropout(_InTraining, function=F.alpha_dropout, options="p name"):
    """`functional.alpha_dropout`, which follows the layer's training mode."""


class FeatureAlphaDropout(_InTraining, function=F.feature_alpha_dropout, options="p name"):
    """`functional.feature_alpha_dropout`, which follows the layer's training mode."""


class CosineSimilarity(Stateless, function=F.cosine_similarity, inputs=2, private=True):
    """`functional.cosine_similarity` as a layer."""


class PairwiseDistance(Stateless, function=F.pairwise_distance, inputs=2):
    """`functional.pairwise_distance` as a layer."""

    norm = same_as("p")


class Upsample(
    Stateless,
    function=F.interpolate,
    options="size scale_factor mode align_corners align_mode data_format recompute_scale_factor name",
):
    """`functional.interpolate` as a layer."""


class PixelShuffle(Stateless, function=F.pixel_shuffle, private=True):
    """`functional.pixel_shuffle` as a layer."""


class PixelUnshuffle(Stateless, function=F.pixel_unshuffle, private=True):
    """`functional.pixel_unshuffle` as a layer."""


class ChannelShuffle(Stateless, function=F.channel_shuffle, private=True):
    """`functional.channel_shuffle` as a layer."""


class Unfold(Stateless, function=F.unfold, options="kernel_sizes dilations paddings strides name"):
    """`functional.unfold` as a layer."""


class Fold(Stateless, function=F.fold, options="output_sizes kernel_sizes dilations paddings strides name"):
    """`functional.fold` as a layer."""


class Unflatten(Layer):
    """Splits `axis` into several, of the sizes `shape`."""

    def __init__(self, axis: int, shape: Any, name: str | None = None) -> None:
        super().__init__()
        self.axis, self.shape, self.name = axis, shape, name

    def forward(self, input: Tensor) -> Tensor:
        return tensor.unflatten(input, self.axis, self.shape)


class _Upsampling(Layer):
    _mode: str

    def __init__(
        self, size: Any = None, scale_factor: Any = None, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.data_format, self.name = size, scale_factor, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(x, self.size, self.scale_factor, self._mode, self._mode == "bilinear", 0, self.data_format)


class UpsamplingNearest2D(_Upsampling):
    """`Upsample` of images to the nearest pixel."""

    _mode = "nearest"


class UpsamplingBilinear2D(_Upsampling):
    """`Upsample` of images, bilinear and with the corners aligned."""

    _mode = "bilinear"
