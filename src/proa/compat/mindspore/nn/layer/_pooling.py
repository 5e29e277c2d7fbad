"""Pooling with fixed windows."""

from __future__ import annotations

import functools
from typing import Any

from proa._engine.core.primitive import composite_many
from proa._engine.core.primitives.movement import pad
from proa._engine.core.primitives.pooling import max_pool
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import taps
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Shape
from proa._lib.ops.pooling import avg_pool, pooled_max
from proa._lib.ops.support import channels_first, frozen, in_format, per_axis, window_padding
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn.layer._conv import check_padding
from proa.compat.mindspore.nn.layer._resampling import batched

__all__ = ["MaxPool1d", "MaxPool2d", "MaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d"]

_FORMATS = {1: "NCL", 2: "NCHW", 3: "NCDHW"}


@composite_many
def _dilated_max_pool(x: Core, *, window: Any, dilation: Shape, data_format: str) -> list[Core]:
    (kernel, stride, padding, ceil_mode), x = window, channels_first("MaxPool", x, data_format, len(dilation))
    size, windows = tuple(x.shape[2:]), []
    widths = window_padding("MaxPool", padding, size, kernel, stride, data_format)
    for n, k, s, margin, d in zip(size, kernel, stride, widths, dilation):
        outputs = (n + sum(margin) - d * (k - 1) - 1 + (s - 1) * ceil_mode) // s + 1
        outputs -= (outputs - 1) * s >= n + margin[0]  # A window must start before the padding at the end.
        if outputs < 1:
            raise ShapeError(f"MaxPool: the kernel {kernel} with the dilation {dilation} does not fit {x.shape}.")
        windows.append(taps.sliding(n, outputs, k, s, margin, d))
    return [in_format(result, data_format) for result in max_pool.many(x, windows=tuple(windows))]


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
        self._configure(kernel_size, stride, pad_mode, padding, ceil_mode, data_format)
        self.dilation, self.return_indices = per_axis(self.cls_name, "dilation", dilation, self._rank), return_indices
        self._options: dict[str, Any] = {"rank": self._rank, "is_adaptive": False}
        if max(self.dilation) > 1:
            if self.pad_mode != "pad":
                raise ValueError(f"{self.cls_name}: dilation needs pad_mode='pad'.")
            self._options = {"dilation": self.dilation}

    def construct(self, x: Tensor) -> Any:
        pool = (_dilated_max_pool if "dilation" in self._options else pooled_max).many
        y, at = batched(pool, self._rank, x._tensor, window=self._window, data_format=self.format, **self._options)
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
        self._pads_first = self._rank == 3 and self.pad_mode == "same" and count_include_pad  # Only volumes count it.
        self._options = {"exclusive": not counts_padding, "divisor": divisor_override, "data_format": self.format}

    def construct(self, x: Tensor) -> Tensor:
        core, window = x._tensor, self._window
        if self._pads_first:
            widths = window_padding(self.cls_name, "same", x.shape[-3:], *window[:2], self.format)
            core, window = pad(core, [(0, 0)] * (x.ndim - 3) + list(widths)), (*window[:2], 0, False)
        return shell(batched(avg_pool, self._rank, core, rank=self._rank, window=window, **self._options))


def _of_rank(base: type[_Pool], rank: int, what: str) -> Any:
    doc = f"The {what} of each window of {_FORMATS[rank]}. The stride is 1 by default."
    return type(f"{base.__name__[1:]}{rank}d", (base,), {"_rank": rank, "__doc__": doc, "__module__": __name__})


MaxPool1d, MaxPool2d, MaxPool3d = (_of_rank(_MaxPool, rank, "maximum") for rank in _FORMATS)
AvgPool1d, AvgPool2d, AvgPool3d = (_of_rank(_AvgPool, rank, "mean") for rank in _FORMATS)
