"""Dygraph's layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa import nn
from proa._engine.core.tensor import Tensor
from proa._lib.ops.support import check_choice
from proa._lib.programs.op import op
from proa._lib.unsupported import unsupported
from proa.compat.fluid._training import is_dygraph_code
from proa.compat.fluid.dygraph._normalization import BatchNorm, GroupNorm, InstanceNorm, LayerNorm, SpectralNorm
from proa.compat.fluid.dygraph.layers import Layer
from proa.compat.fluid.initializer import Constant
from proa.compat.fluid.layers import _convolution, _dense, _many_classes, _sequence_recurrent, _steps, _weighted
from proa.compat.fluid.layers._activations import activate
from proa.compat.fluid.layers._support import at_least_1d, per_axis
from proa.nn import functional

__all__ = [
    "Linear", "Conv2D", "Conv3D", "Conv2DTranspose", "Conv3DTranspose", "Pool2D", "BatchNorm", "LayerNorm", "GroupNorm",
    "InstanceNorm", "SpectralNorm", "Dropout", "Embedding", "GRUUnit", "NCE", "PRelu", "BilinearTensorProduct",
    "Flatten", "TreeConv", "MSELoss", "L1Loss", "NLLLoss", "BCELoss",
]  # fmt: skip

TreeConv = unsupported("paddle.fluid.dygraph.TreeConv", "tree-based convolution is not built.")
Flatten = nn.Flatten


class Linear(Layer):
    """input @ weight + bias on the last axis, then `act`."""

    def __init__(
        self, input_dim: int, output_dim: int, param_attr: Any = None, bias_attr: Any = None, act: str | None = None,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self.weight = self.create_parameter([input_dim, output_dim], param_attr, dtype)
        self.bias, self._act = self.create_parameter([output_dim], bias_attr, dtype, True), act

    def forward(self, input: Tensor) -> Tensor:
        return activate(functional.linear(input, self.weight, self.bias), self._act)


class _Convolution(Layer):
    _rank = 2

    def __init__(
        self, num_channels: int, num_filters: int, filter_size: Any, stride: Any = 1, padding: Any = 0,
        dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
        use_cudnn: bool = True, act: str | None = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        sizes = num_channels, num_filters, per_axis(filter_size, self._rank), groups or 1
        is_transposed = isinstance(self, Conv2DTranspose | Conv3DTranspose)
        self.weight = _convolution.filters(self._full_name, *sizes, param_attr, dtype, is_transposed)
        self.bias = self.create_parameter([num_filters], bias_attr, dtype, True)
        self._geometry, self._act = (stride, padding, dilation, groups or 1), act


class Conv2D(_Convolution):
    """A convolution and a bias, then `act`."""

    def forward(self, input: Tensor) -> Tensor:
        return _convolution._conv2d(input, self.weight, self.bias, *self._geometry, "NCHW", self._act)


class Conv3D(_Convolution):
    """`Conv2D` for volumes."""

    _rank = 3

    def forward(self, input: Tensor) -> Tensor:
        return _convolution._conv2d(input, self.weight, self.bias, *self._geometry, "NCDHW", self._act)


class Conv2DTranspose(_Convolution):
    """The transpose of `Conv2D`."""

    def __init__(
        self, num_channels: int, num_filters: int, filter_size: Any, output_size: Any = None, padding: Any = 0,
        stride: Any = 1, dilation: Any = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
        use_cudnn: bool = True, act: str | None = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        sizes = num_channels, num_filters, filter_size
        super().__init__(*sizes, stride, padding, dilation, groups, param_attr, bias_attr, use_cudnn, act, dtype)
        self._output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        options = *self._geometry, self._output_size, "NCHW", self._act
        return _convolution._conv2d_transpose(input, self.weight, self.bias, *options)


class Conv3DTranspose(_Convolution):
    """The transpose of `Conv3D`."""

    _rank = 3

    def __init__(
        self, num_channels: int, num_filters: int, filter_size: Any, padding: Any = 0, stride: Any = 1, *more: Any,
        **options: Any,
    ) -> None:  # fmt: skip
        super().__init__(num_channels, num_filters, filter_size, stride, padding, *more, **options)

    def forward(self, input: Tensor) -> Tensor:
        return _convolution._conv2d_transpose(input, self.weight, self.bias, *self._geometry, None, "NCDHW", self._act)


class Pool2D(Layer):
    """`layers.pool2d`."""

    def __init__(
        self, pool_size: Any = -1, pool_type: str = "max", pool_stride: Any = 1, pool_padding: Any = 0,
        global_pooling: bool = False, use_cudnn: bool = True, ceil_mode: bool = False, exclusive: bool = True,
        data_format: str = "NCHW",
    ) -> None:  # fmt: skip
        check_choice("Pool2D", "pool_type", pool_type, ("max", "avg"))
        if pool_size == -1 and not global_pooling:
            raise ValueError("Pool2D: give pool_size, or global_pooling=True.")
        super().__init__()
        window = pool_size, pool_type, pool_stride, pool_padding, global_pooling
        self._options = *window, use_cudnn, ceil_mode, None, exclusive, data_format

    def forward(self, input: Tensor) -> Tensor:
        return _convolution.pool2d(input, *self._options)


class Dropout(Layer):
    """`layers.dropout`, in this layer's mode. `is_test` counts in programs."""

    def __init__(
        self, p: float = 0.5, seed: int | None = None, dropout_implementation: str = "downgrade_in_infer",
        is_test: bool = False,
    ) -> None:  # fmt: skip
        modes = "downgrade_in_infer", "upscale_in_train"
        check_choice("Dropout", "dropout_implementation", dropout_implementation, modes)
        super().__init__()
        self._dropout_prob, self._seed, self._mode, self._is_test = p, seed, dropout_implementation, is_test

    def forward(self, input: Tensor) -> Tensor:
        training = self.training and not (self._is_test and not is_dygraph_code())
        return _dense._dropout(input, self._dropout_prob, training, self._seed, self._mode)


class Embedding(Layer):
    """The rows `input` of a table of `size`, which add an axis. The row `padding_idx` reads as zeros."""

    def __init__(
        self, size: Sequence[int], is_sparse: bool = False, is_distributed: bool = False,
        padding_idx: int | None = None, param_attr: Any = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        if is_distributed:
            raise NotImplementedError("Embedding: is_distributed=True needs a parameter server, and there is none.")
        super().__init__(dtype=dtype)
        self.weight = self.create_parameter(size, param_attr, dtype)
        self._padding_idx, self._is_sparse = padding_idx, is_sparse

    def forward(self, input: Tensor) -> Tensor:
        return _dense.lookup_table_v2(input, self.weight, self._padding_idx, self._is_sparse)


class GRUUnit(Layer):
    """`layers.gru_unit`: from an input of `size` and a state a third as wide, the state, the reset state and gates."""

    def __init__(
        self, size: int, param_attr: Any = None, bias_attr: Any = None, activation: str = "tanh",
        gate_activation: str = "sigmoid", origin_mode: bool = False, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        width = size // 3
        self.weight = self.create_parameter([width, 3 * width], param_attr, dtype)
        self.bias = self.create_parameter([1, 3 * width], bias_attr, dtype, True)
        gate, candidate = (_steps.named("GRUUnit", name) for name in (gate_activation, activation))
        self._cell = _steps.Gru("ur", gate, candidate, origin_mode)

    def forward(self, input: Tensor, hidden: Tensor) -> Any:
        return _sequence_recurrent._gru_unit(input, hidden, self.weight, self.bias, self._cell)


class NCE(Layer):
    """`layers.nce`."""

    def __init__(
        self, num_total_classes: int, dim: int, sample_weight: Tensor | None = None, param_attr: Any = None,
        bias_attr: Any = None, num_neg_samples: int | None = None, sampler: str = "uniform", custom_dist: Any = None,
        seed: int = 0, is_sparse: bool = False, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self.weight = self.create_parameter([num_total_classes, dim], param_attr, dtype)
        self.bias = self.create_parameter([num_total_classes, 1], bias_attr, dtype, True)
        noise = _many_classes.Noise(sampler, num_total_classes, custom_dist)
        self._sample_weight, self._options = (
            sample_weight,
            (noise, 10 if num_neg_samples is None else num_neg_samples, seed),
        )

    def forward(self, input: Tensor, label: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        weights = self._sample_weight if sample_weight is None else sample_weight
        return _many_classes._nce(input, label, weights, self.weight, self.bias, *self._options)


class PRelu(Layer):
    """x, or a learnt slope times x below 0: one for "all", for each "channel" or for each "element"."""

    def __init__(
        self, mode: str, channel: int | None = None, input_shape: Sequence[int] | None = None, param_attr: Any = None,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        check_choice("PRelu", "mode", mode, ("all", "channel", "element"))
        shape: Any = {"all": [1], "channel": channel and [1, channel, 1, 1]}.get(mode, input_shape)
        if not shape:
            raise ValueError(f"PRelu: the mode {mode!r} needs {'channel' if mode == 'channel' else 'input_shape'}.")
        super().__init__("prelu", dtype)
        self.weight, self._mode = self.create_parameter([1, *shape[1:]], param_attr, dtype, False, Constant(1.0)), mode

    def forward(self, input: Tensor) -> Tensor:
        return _weighted._prelu(input, self.weight, self._mode)


class BilinearTensorProduct(Layer):
    """x @ weight[i] @ y + bias[i] for each output i, then `act`."""

    def __init__(
        self, input1_dim: int, input2_dim: int, output_dim: int, name: str | None = None, act: str | None = None,
        param_attr: Any = None, bias_attr: Any = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self.weight = self.create_parameter([output_dim, input1_dim, input2_dim], param_attr, dtype)
        self.bias, self._act = self.create_parameter([1, output_dim], bias_attr, dtype, True), act

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return _weighted._bilinear_tensor_product(x, y, self.weight, self.bias, self._act)


_at_least_1d = op(at_least_1d)


def _loss(kind: type[nn.Layer]) -> Any:
    def forward(self: Any, input: Tensor, label: Tensor) -> Tensor:
        return _at_least_1d(kind.forward(self, input, label))

    members = {
        "forward": forward,
        "__module__": __name__,
        "__doc__": f"`nn.{kind.__name__}`, reduced to the shape [1].",
    }
    return type(kind.__name__, (kind, Layer), members)


MSELoss, L1Loss, BCELoss = map(_loss, (nn.MSELoss, nn.L1Loss, nn.BCELoss))


class NLLLoss(_loss(nn.NLLLoss)):  # type: ignore[misc]
    """`nn.NLLLoss`, reduced to the shape [1]."""

    def __init__(self, weight: Any = None, reduction: str = "mean", ignore_index: int = -100) -> None:
        super().__init__(weight, ignore_index, reduction)
