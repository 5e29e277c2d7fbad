"""Transposed convolutions."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitive import composite
from proa._engine.core.primitives.movement import pad, reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir.spec import Shape, filter_order
from proa._lib.ops.convolution import convolve
from proa._lib.ops.support import check_choice, per_axis
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.nn._operators import has_replacement, operator
from proa.compat.mindspore.nn.layer._conv import _Conv

__all__ = ["Conv1dTranspose", "Conv2dTranspose", "Conv3dTranspose"]


@composite
def _conv_transpose(x: Core, weight: Core, bias: Core | None = None, *, options: tuple[Any, ...]) -> Core:
    rank, stride, pad_mode, padding, dilation, group, data_format, extra = options
    if rank == 1:
        weight = reshaped(weight, [*weight.shape[:2], weight.shape[-1]])
    stride, dilation = stride[-rank:], dilation[-rank:]
    overlaps = [step * (width - 1) + 1 - jump for step, width, jump in zip(dilation, weight.shape[2:], stride)]
    # Where windows leave gaps between them, the last one is followed by its gap too.
    more = tuple(max(-overlap, 0) for overlap in overlaps) if pad_mode != "pad" else extra if rank == 3 else 0
    if pad_mode == "same":
        padding = tuple((max(overlap, 0) // 2, max(overlap + 1, 0) // 2) for overlap in overlaps)
    y = convolve(rank, x, weight, bias, stride, padding, dilation, group, data_format, transposed=(more, None))
    return pad(y, [(0, 0), (0, 0), *[(0, width) for width in extra]]) if rank == 2 and any(extra) else y


class _Transposed(_Conv):
    output_padding: Shape = ()

    def _weight_layout(self, outputs: int, inputs: int) -> tuple[Shape, Shape | None]:
        check_choice(self.cls_name, "data_format", self.format, [self._format])
        shape = (self.in_channels, outputs // self.group, *(1,) * (self._rank == 1), *self.kernel_size)
        return shape, filter_order(len(shape))

    def _pad_output(self, widths: Any) -> None:
        self.output_padding = per_axis(self.cls_name, "output_padding", widths, self._rank, least=0)
        if any(self.output_padding) and self.pad_mode != "pad":
            raise ValueError(f"{self.cls_name}: output_padding needs pad_mode='pad', got {self.pad_mode!r}.")

    def construct(self, x: Tensor) -> Tensor:
        if self._holds_operators and has_replacement(self):
            raise NotImplementedError(f"{self.cls_name}: its built-in construct cannot call a changed operator.")
        options = *self._options, self.output_padding
        bias = [self.bias._tensor] if self.has_bias else []
        return shell(_conv_transpose(x._tensor, self.weight._tensor, *bias, options=options))


class Conv1dTranspose(_Transposed):
    """The transpose of `Conv1d`. The weight is [in, out / group, 1, k], and "same" gives `stride` times the length."""

    _rank, _format = 1, "NCL"


class Conv2dTranspose(_Transposed):
    """The transpose of `Conv2d`, with weight [in, out / group, kh, kw]. `output_padding` appends zeros."""

    _rank, _format = 2, "NCHW"
    conv2d_transpose, shape = operator("Conv2DTranspose", _Conv._operator_settings), operator("Shape")
    _replaceable = "conv2d_transpose", "bias_add"

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1, pad_mode: str = "same",
        padding: Any = 0, output_padding: Any = 0, dilation: Any = 1, group: int = 1, has_bias: bool = False,
        weight_init: Any = None, bias_init: Any = None, dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        window = kernel_size, stride, pad_mode, padding, dilation
        super().__init__(in_channels, out_channels, *window, group, has_bias, weight_init, bias_init, None, dtype)
        self._pad_output(output_padding)


class Conv3dTranspose(_Transposed):
    """The transpose of `Conv3d`. `output_padding` takes back some of what `padding` crops."""

    _rank, _format = 3, "NCDHW"

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1, pad_mode: str = "same",
        padding: Any = 0, dilation: Any = 1, group: int = 1, output_padding: Any = 0, has_bias: bool = False,
        weight_init: Any = None, bias_init: Any = None, data_format: str = "NCDHW", dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        window, inits = (kernel_size, stride, pad_mode, padding, dilation), (weight_init, bias_init)
        super().__init__(in_channels, out_channels, *window, group, has_bias, *inits, data_format, dtype)
        self._pad_output(output_padding)
