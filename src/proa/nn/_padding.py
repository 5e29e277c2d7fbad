"""Padding layers."""

from __future__ import annotations

from typing import Any

from proa._core.tensor import Tensor
from proa.nn import functional as F
from proa.nn._layer import Layer
from proa.nn.functional._support import check_rank


class _Pad(Layer):
    _rank: int

    def __init__(
        self,
        padding: Any,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str | None = None,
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


class _ZeroPad(_Pad):
    def __init__(self, padding: Any, data_format: str | None = None, name: str | None = None) -> None:
        super().__init__(padding, data_format=data_format)


class Pad1D(_Pad):
    """`functional.pad` of [N, C, L]; `padding` is one width, or left, right."""

    _rank = 1


class Pad2D(_Pad):
    """`functional.pad` of [N, C, H, W]; `padding` is one width, or left, right, top, bottom."""

    _rank = 2


class Pad3D(_Pad):
    """`functional.pad` of [N, C, D, H, W]; `padding` is one width, or left, right, top, bottom, front, back."""

    _rank = 3


class ZeroPad1D(_ZeroPad):
    """`Pad1D` with zeros."""

    _rank = 1


class ZeroPad2D(_ZeroPad):
    """`Pad2D` with zeros."""

    _rank = 2


class ZeroPad3D(_ZeroPad):
    """`Pad3D` with zeros."""

    _rank = 3
