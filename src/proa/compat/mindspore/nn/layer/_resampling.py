"""Pooling to a given size, its inverse, resizing, and other sums over neighbours."""

from __future__ import annotations

import math
from typing import Any

from proa._engine.core.tensor import Tensor as Core
from proa._lib.ops.support import per_axis
from proa.compat.mindspore._tensor import Function
from proa.compat.mindspore.nn._table import define_cells
from proa.compat.mindspore.ops._table import ROWS
from proa.nn import functional

__all__: list[str] = []


def batched(function: Function, rank: int, x: Core, /, *args: Any, **kwargs: Any) -> Any:
    """`function` of an `x` with `rank` spatial axes, which may lack the batch axis."""
    if x.ndim != rank + 1:
        return function(x, *args, **kwargs)
    y = function(x.unsqueeze(0), *[arg.unsqueeze(0) if isinstance(arg, Core) else arg for arg in args], **kwargs)
    return y[0] if isinstance(y, Core) else [each[0] for each in y]


def _core(stem: str, rank: int, x: Core, *args: Any, **kwargs: Any) -> Any:
    return batched(getattr(functional, f"{stem}{rank}d"), rank, x, *args, **kwargs)


def _adaptive_average(rank: int) -> Function:
    return lambda input, *, output_size: _core("adaptive_avg_pool", rank, input, output_size)


def _adaptive_maximum(rank: int) -> Function:
    def pool(input: Core, *, output_size: Any, return_indices: bool = False) -> Any:
        """The maximum of each of `output_size` windows, and perhaps its flat position."""
        y, at = _core("adaptive_max_pool", rank, input, output_size, True)
        return (y, at.astype("int64" if rank < 3 else "int32")) if return_indices else y

    return pool


def _power_mean(rank: int) -> Function:
    def pool(x: Core, *, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> Core:
        """The p-norm of each window. One that overhangs the input is scaled up to a whole window."""
        means = _core("avg_pool", rank, x**norm_type, kernel_size, stride, ceil_mode=ceil_mode)
        return (means.abs() * math.prod(per_axis("LPPool", "kernel_size", kernel_size, rank))) ** (1 / norm_type)

    return pool


def _unpooling(rank: int) -> Function:
    def unpool(
        x: Core, indices: Core, output_size: Any = None, *, kernel_size: Any, stride: Any = None, padding: Any = 0
    ) -> Core:
        """Zeros, with each element of `x` at the position that pooling gave for it."""
        size = list(output_size[-rank:]) if output_size else None
        return _core("max_unpool", rank, x, indices, kernel_size, stride or None, padding, output_size=size)

    return unpool


define_cells(globals(), {
    "Upsample": lambda x, *, size=None, scale_factor=None, mode="nearest", align_corners=None,
    recompute_scale_factor=None: ROWS["interpolate"](
        x, size, scale_factor, mode, align_corners, recompute_scale_factor),
    "LRN": lambda input_x, *, depth_radius=5, bias=1.0, alpha=1.0, beta=0.5, norm_region="ACROSS_CHANNELS":
        ROWS["lrn"](input_x, depth_radius, bias, alpha, beta, norm_region),
    **{f"AdaptiveAvgPool{rank}d": _adaptive_average(rank) for rank in (1, 2, 3)},
    **{f"AdaptiveMaxPool{rank}d": _adaptive_maximum(rank) for rank in (1, 2, 3)},
    **{f"MaxUnpool{rank}d": _unpooling(rank) for rank in (1, 2, 3)},
    **{f"LPPool{rank}d": _power_mean(rank) for rank in (1, 2)},
})  # fmt: skip
