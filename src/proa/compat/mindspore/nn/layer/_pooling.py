"""Pooling with fixed windows."""

from __future__ import annotations

import functools
from typing import Any

from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn.layer._conv import check_padding
from proa.nn.functional._pooling import _avg_pool, _max_pool
from proa.nn.functional._support import frozen, per_axis

__all__ = ["MaxPool1d", "MaxPool2d", "MaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d"]

_FORMATS = {1: "NCL", 2: "NCHW", 3: "NCDHW"}


class _Pool(Cell):
    _rank: int

    def _configure(
        self, kernel_size: Any, stride: Any, pad_mode: str, padding: Any, ceil_mode: bool, form: Any
    ) -> None:
        self.kernel_size, self.stride, self.padding, self.ceil_mode = kernel_size, stride, padding, ceil_mode
        self.pad_mode = check_padding(self.cls_name, pad_mode, padding)
        if ceil_mode and self.pad_mode != "pad":
            raise ValueError(f"{self.cls_name}: ceil_mode needs pad_mode='pad'.")
        self.format = form or _FORMATS[self._rank]
        sizes = functools.partial(per_axis, self.cls_name, rank=self._rank)
        widths = frozen(padding) if self.pad_mode == "pad" else self.pad_mode
        self._window = sizes("kernel_size", kernel_size), sizes("stride", stride), widths, ceil_mode

    def extend_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, pad_mode={self.pad_mode.upper()}"


class _MaxPool(_Pool):
    def __init__(
        self, kernel_size: Any = 1, stride: Any = 1, pad_mode: str = "valid", padding: Any = 0, dilation: Any = 1,
        return_indices: bool = False, ceil_mode: bool = False, data_format: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if set(per_axis(self.cls_name, "dilation", dilation, self._rank)) != {1}:
            raise NotImplementedError(f"{self.cls_name}: a dilation other than 1 is not supported.")
        self._configure(kernel_size, stride, pad_mode, padding, ceil_mode, data_format)
        self.return_indices = return_indices

    def construct(self, x: Tensor) -> Any:
        y, at = _max_pool.many(
            x._tensor, rank=self._rank, window=self._window, data_format=self.format, is_adaptive=False
        )
        return (shell(y), shell(at.astype("int64"))) if self.return_indices else shell(y)


class _AvgPool(_Pool):
    def __init__(
        self, kernel_size: Any = 1, stride: Any = 1, pad_mode: str = "valid", padding: Any = 0, ceil_mode: bool = False,
        count_include_pad: bool = True, divisor_override: int | None = None, data_format: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self._configure(kernel_size, stride, pad_mode, padding, ceil_mode, data_format)
        if divisor_override and ceil_mode:
            raise NotImplementedError(f"{self.cls_name}: divisor_override with ceil_mode is not supported.")
        counts_padding = divisor_override or (count_include_pad and self.pad_mode == "pad")
        self._options = {"exclusive": not counts_padding, "divisor": divisor_override, "data_format": self.format}

    def construct(self, x: Tensor) -> Tensor:
        return shell(_avg_pool(x._tensor, rank=self._rank, window=self._window, **self._options))


def _of_rank(base: type[_Pool], rank: int, what: str) -> Any:
    doc = f"The {what} of each window of {_FORMATS[rank]}. The stride is 1 by default."
    return type(f"{base.__name__[1:]}{rank}d", (base,), {"_rank": rank, "__doc__": doc, "__module__": __name__})


MaxPool1d, MaxPool2d, MaxPool3d = (_of_rank(_MaxPool, rank, "maximum") for rank in _FORMATS)
AvgPool1d, AvgPool2d, AvgPool3d = (_of_rank(_AvgPool, rank, "mean") for rank in _FORMATS)
