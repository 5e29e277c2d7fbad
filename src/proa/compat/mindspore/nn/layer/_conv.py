"""Convolutions."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir.spec import Shape, filter_order
from proa._lib.ops.convolution import convolve
from proa._lib.ops.support import check_choice, check_rank, frozen, is_channels_last, per_axis, window_padding
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn._operators import has_replacement, operator
from proa.compat.mindspore.nn.layer._basic import positive, weight_and_bias

__all__ = ["Conv1d", "Conv2d", "Conv3d"]


def check_padding(name: str, pad_mode: str, padding: Any) -> str:
    """`pad_mode` in lower case, once it is known to go with `padding`."""
    mode = pad_mode.lower()
    check_choice(name, "pad_mode", mode, ("same", "valid", "pad"))
    if mode != "pad" and any(padding if isinstance(padding, tuple | list) else [padding]):
        raise ValueError(f"{name}: padding must be 0 unless pad_mode is 'pad', got {padding} with {pad_mode!r}.")
    return mode


def _check_input_3d(input_shape: Shape, op_name: str) -> None:
    if len(input_shape) != 3:
        raise ValueError(f"{op_name}: the input must have 3 axes, got the shape {input_shape}.")


@composite
def conv(x: Core, weight: Core, bias: Core | None = None, *, options: tuple[Any, ...]) -> Core:
    """A convolution by MindSpore's rules: "same" allows for dilation, and a channels-last weight ends in its inputs."""
    rank, stride, pad_mode, padding, dilation, group, data_format = options
    name = f"Conv{rank}d"
    check_rank(name, x, rank + 2)
    size = x.shape[2:]
    if is_channels_last(name, data_format):
        size, weight = x.shape[1:-1], weight.moveaxis(-1, 1)
    if rank == 1 and weight.ndim == 4:
        weight = reshaped(weight, [*weight.shape[:2], weight.shape[3]])
    stride, dilation = (
        per_axis(name, "stride", stride[-rank:], rank),
        per_axis(name, "dilation", dilation[-rank:], rank),
    )
    reach = tuple(step * (width - 1) + 1 for step, width in zip(dilation, weight.shape[2:]))
    widths = window_padding(name, padding if pad_mode == "pad" else pad_mode, tuple(size), reach, stride, data_format)
    return convolve(rank, x, weight, bias, stride, widths, dilation, group, data_format)


class _Conv(Cell):
    _rank: int
    _format: str
    bias_add = operator("BiasAdd", lambda cell: {"data_format": "NHWC" if cell.format == "NHWC" else "NCHW"})

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1, pad_mode: str = "same",
        padding: Any = 0, dilation: Any = 1, group: int = 1, has_bias: bool = False, weight_init: Any = None,
        bias_init: Any = None, data_format: str | None = None, dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        name, rank = self.cls_name, self._rank
        positive(self, in_channels=in_channels, out_channels=out_channels, group=group)
        if in_channels % group or out_channels % group:
            raise ValueError(f"{name}: {in_channels} and {out_channels} channels do not divide into {group} groups.")
        self.kernel_size = per_axis(name, "kernel_size", kernel_size, rank)
        self.stride, self.dilation = per_axis(name, "stride", stride, rank), per_axis(name, "dilation", dilation, rank)
        self.pad_mode, self.padding = check_padding(name, pad_mode, padding), frozen(padding)
        self.has_bias, self.weight_init, self.bias_init = has_bias, weight_init, bias_init
        self.format = self.data_format = data_format or self._format
        shape, order = self._weight_layout(self.out_channels, self.in_channels // group)
        if rank == 1 and isinstance(weight_init, Tensor) and weight_init.ndim == 3:
            weight_init = weight_init.expand_dims(2)
        weight_and_bias(self, shape, order, out_channels if has_bias else None, (weight_init, bias_init), dtype)
        # The original builds its operator now, so that changing these attributes later changes nothing.
        self._options = rank, self.stride, self.pad_mode, self.padding, self.dilation, self.group, self.format

    def _operator_settings(self) -> dict[str, Any]:
        rank, stride, pad_mode, padding, dilation, group, data_format = self._options
        settings = {"pad_mode": pad_mode, "stride": stride, "dilation": dilation, "group": group}
        settings |= {"out_channel": self.out_channels, "kernel_size": self.kernel_size}
        if rank == 1:  # whose operator is that of images with one row
            return settings | {"pad": (0, 0, *per_axis(self.cls_name, "padding", padding, 2, least=0))}
        return settings | {"pad": padding, "data_format": data_format}

    def _weight_layout(self, outputs: int, inputs: int) -> tuple[Shape, Shape | None]:
        if is_channels_last(self.cls_name, self.format):
            return (outputs, *self.kernel_size, inputs), None
        shape = (outputs, inputs, *self.kernel_size)
        return shape, filter_order(len(shape))

    def construct(self, x: Tensor) -> Tensor:
        if self._holds_operators and has_replacement(self):
            convolved = self.conv3d if self._rank == 3 else self.conv2d
            y = convolved(x.expand_dims(2) if self._rank == 1 else x, self.weight)
            y = self.bias_add(y, self.bias) if self.has_bias else y
            return y.squeeze(2) if self._rank == 1 else y
        if self.has_bias:
            return shell(conv(x._tensor, self.weight._tensor, self.bias._tensor, options=self._options))
        return shell(conv(x._tensor, self.weight._tensor, options=self._options))

    def extend_repr(self) -> str:
        names = "kernel_size", "stride", "pad_mode", "padding", "dilation", "group", "has_bias", "format"
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f"input_channels={self.in_channels}, output_channels={self.out_channels}, {settings}"


class Conv1d(_Conv):
    """Convolves [N, C, L]. The weight is [out, in / group, 1, k]."""

    _rank, _format = 1, "NCL"
    _replaceable = "conv2d", "bias_add"
    conv2d = operator("Conv2D", _Conv._operator_settings)
    expand_dims, squeeze, shape = operator("ExpandDims"), operator("Squeeze", axis=2), operator("Shape")

    def _weight_layout(self, outputs: int, inputs: int) -> tuple[Shape, Shape | None]:
        self.kernel_size, self.stride, self.dilation = (1, *self.kernel_size), (1, *self.stride), (1, *self.dilation)
        return super()._weight_layout(outputs, inputs)


class Conv2d(_Conv):
    """Convolves [N, C, H, W]. By default it pads to the "same" size, and has no bias."""

    _rank, _format = 2, "NCHW"
    _replaceable = "conv2d", "bias_add"
    conv2d = operator("Conv2D", _Conv._operator_settings)


class Conv3d(_Conv):
    """Convolves [N, C, D, H, W]."""

    _rank, _format = 3, "NCDHW"
    _replaceable = "conv3d", "bias_add"
    conv3d = operator("Conv3D", _Conv._operator_settings)
