"""Padding layers."""

from __future__ import annotations

from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.layers.layer import Layer
from proa._lib.ops.support import check_rank
from proa._lib.spellings import in_layout, same_as
from proa.nn import functional as F


class _Pad(Layer):
    _rank: int
    padding, value = same_as("_pad"), same_as("_value")

    def __init__(
        self,
        padding: Any,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._pad = [padding] * (2 * self._rank) if isinstance(padding, int) else padding
        self._mode, self._value, self._data_format = mode, value, data_format

    def forward(self, x: Tensor) -> Tensor:
        check_rank(type(self).__name__, x, self._rank + 2)
        return F.pad(x, self._pad, self._mode, self._value, self._data_format)

    def extra_repr(self) -> str:
        return f"padding={self._pad}, mode={self._mode}, value={self._value}"


class _ConstantPad(_Pad):
    def __init__(self, padding: Any, value: float, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, "constant", value, data_format)


class _FixedPad(_Pad):
    _mode = "constant"

    def __init__(self, padding: Any, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, self._mode, data_format=data_format)


@in_layout("NCL")
class Pad1D(_Pad):
    """`functional.pad` of [N, C, L]; `padding` is one width, or left, right."""

    _rank = 1


class Pad2D(_Pad):
    """`functional.pad` of [N, C, H, W]; `padding` is one width, or left, right, top, bottom."""

    _rank = 2


@in_layout("NCDHW")
class Pad3D(_Pad):
    """`functional.pad` of [N, C, D, H, W]; `padding` is one width, or left, right, top, bottom, front, back."""

    _rank = 3


@in_layout("NCL")
class ZeroPad1D(_FixedPad):
    """`Pad1D` with zeros."""

    _rank = 1


class ZeroPad2D(_FixedPad):
    """`Pad2D` with zeros."""

    _rank = 2


@in_layout("NCDHW")
class ZeroPad3D(_FixedPad):
    """`Pad3D` with zeros."""

    _rank = 3


@in_layout("NCL")
class ConstantPad1D(_ConstantPad):
    """`Pad1D` with a `value`."""

    _rank = 1


class ConstantPad2D(_ConstantPad):
    """`Pad2D` with a `value`."""

    _rank = 2


@in_layout("NCDHW")
class ConstantPad3D(_ConstantPad):
    """`Pad3D` with a `value`."""

    _rank = 3


@in_layout("NCL")
class ReflectionPad1D(_FixedPad):
    """`Pad1D` that mirrors the input about its edges."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2D(_FixedPad):
    """`Pad2D` that mirrors the input about its edges."""

    _rank, _mode = 2, "reflect"


@in_layout("NCDHW")
class ReflectionPad3D(_FixedPad):
    """`Pad3D` that mirrors the input about its edges."""

    _rank, _mode = 3, "reflect"


@in_layout("NCL")
class ReplicationPad1D(_FixedPad):
    """`Pad1D` that repeats the edges."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2D(_FixedPad):
    """`Pad2D` that repeats the edges."""

    _rank, _mode = 2, "replicate"


@in_layout("NCDHW")
class ReplicationPad3D(_FixedPad):
    """`Pad3D` that repeats the edges."""

    _rank, _mode = 3, "replicate"


@in_layout("NCL")
class CircularPad1D(_FixedPad):
    """`Pad1D` that wraps around."""

    _rank, _mode = 1, "circular"


class CircularPad2D(_FixedPad):
    """`Pad2D` that wraps around."""

    _rank, _mode = 2, "circular"


@in_layout("NCDHW")
class CircularPad3D(_FixedPad):
    """`Pad3D` that wraps around."""

    _rank, _mode = 3, "circular"
