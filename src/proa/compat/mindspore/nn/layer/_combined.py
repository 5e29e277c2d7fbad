"""Cells that are made of others."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitives.movement import moveaxis
from proa.compat.mindspore._tensor import Tensor, as_core, shell
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn.layer import _activation
from proa.compat.mindspore.nn.layer._basic import Dense
from proa.compat.mindspore.nn.layer._conv import Conv2d
from proa.compat.mindspore.nn.layer._normalization import BatchNorm1d, BatchNorm2d

__all__ = ["Conv2dBnAct", "DenseBnAct", "TimeDistributed"]


class _BnAct(Cell):
    def _follow_with(self, norm: Cell | None, activation: Any, alpha: float, after_fake: bool) -> None:
        self.has_bn, self.has_act, self.after_fake = norm is not None, activation is not None, after_fake
        self.batchnorm = norm
        if isinstance(activation, str):
            is_leaky = activation.lower() == "leakyrelu"
            activation = vars(_activation)["LeakyReLU"](alpha) if is_leaky else _activation.get_activation(activation)
        self.activation = activation

    def _finished(self, x: Tensor) -> Tensor:
        x = self.batchnorm(x) if self.batchnorm is not None else x
        return self.activation(x) if self.has_act else x


class Conv2dBnAct(_BnAct):
    """`Conv2d`, then `BatchNorm2d` if `has_bn`, and then `activation`."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1, pad_mode: str = "same",
        padding: Any = 0, dilation: Any = 1, group: int = 1, has_bias: bool = False, weight_init: Any = "normal",
        bias_init: Any = "zeros", has_bn: bool = False, momentum: float = 0.997, eps: float = 1e-5,
        activation: Any = None, alpha: float = 0.2, after_fake: bool = True,
    ) -> None:  # fmt: skip
        super().__init__()
        window = kernel_size, stride, pad_mode, padding, dilation
        self.conv = Conv2d(in_channels, out_channels, *window, group, has_bias, weight_init, bias_init)
        self._follow_with(BatchNorm2d(out_channels, eps, momentum) if has_bn else None, activation, alpha, after_fake)

    def construct(self, x: Tensor) -> Tensor:
        return self._finished(self.conv(x))


class DenseBnAct(_BnAct):
    """`Dense`, then `BatchNorm1d` if `has_bn`, and then `activation`."""

    def __init__(
        self, in_channels: int, out_channels: int, weight_init: Any = "normal", bias_init: Any = "zeros",
        has_bias: bool = True, has_bn: bool = False, momentum: float = 0.9, eps: float = 1e-5, activation: Any = None,
        alpha: float = 0.2, after_fake: bool = True,
    ) -> None:  # fmt: skip
        super().__init__()
        self.dense = Dense(in_channels, out_channels, weight_init, bias_init, has_bias)
        self._follow_with(BatchNorm1d(out_channels, eps, momentum) if has_bn else None, activation, alpha, after_fake)

    def construct(self, x: Tensor) -> Tensor:
        return self._finished(self.dense(x))


class TimeDistributed(Cell):
    """Applies `layer` at each place of `time_axis`: one by one, or at once with that axis merged into another."""

    def __init__(self, layer: Any, time_axis: int, reshape_with_axis: int | None = None) -> None:
        super().__init__()
        self.layer, self.time_axis, self.reshape_with_axis = layer, time_axis, reshape_with_axis

    def construct(self, inputs: Tensor) -> Tensor:
        x, time = inputs._tensor, self.time_axis % inputs.ndim
        if self.reshape_with_axis is None:
            return shell(moveaxis(as_core([self.layer(shell(step)) for step in x.unbind(time)]), 0, time))
        other = self.reshape_with_axis % x.ndim
        at = other - (time < other)  # where the other axis is once time is taken out
        x = moveaxis(x, time, at + 1)
        y = self.layer(shell(x.flatten(at, at + 1)))._tensor
        return shell(moveaxis(y.reshape([*y.shape[:at], *x.shape[at : at + 2], *y.shape[at + 1 :]]), at + 1, time))
