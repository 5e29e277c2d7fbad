"""Pooling to a given size, its inverse, resizing, and other sums over neighbours."""

from __future__ import annotations

import math
from typing import Any

from proa._core.primitives.movement import pad
from proa._core.tensor import Tensor as Core
from proa.compat.mindspore._tensor import Function
from proa.compat.mindspore.nn._table import define_cells
from proa.nn import functional
from proa.nn.functional._support import check_choice, check_rank, per_axis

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


def _upsample(
    x: Core, *, size: Any = None, scale_factor: Any = None, mode: str = "nearest", align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Core:  # fmt: skip
    """Resizes [N, C, ...] to `size` or by `scale_factor`."""
    check_rank("Upsample", x, 3, 4, 5)
    size = size if size is None else list(per_axis("Upsample", "size", size, x.ndim - 2))
    layout = ("NCW", "NCHW", "NCDHW")[x.ndim - 3]
    return functional.interpolate(x, size, scale_factor, mode, bool(align_corners), 0, layout, recompute_scale_factor)


def _local_response(
    input_x: Core, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5,
    norm_region: str = "ACROSS_CHANNELS",
) -> Core:  # fmt: skip
    """x / (bias + alpha * the sum of the squares within `depth_radius` channels) ** beta."""
    check_choice("LRN", "norm_region", norm_region, ["ACROSS_CHANNELS"])
    squares = pad(input_x * input_x, [(depth_radius * (axis == 1),) * 2 for axis in range(input_x.ndim)])
    total = sum(squares[:, start : start + input_x.shape[1]] for start in range(2 * depth_radius + 1))
    return input_x / (bias + alpha * total) ** beta


define_cells(globals(), {
    "Upsample": _upsample, "LRN": _local_response,
    **{f"AdaptiveAvgPool{rank}d": _adaptive_average(rank) for rank in (1, 2, 3)},
    **{f"AdaptiveMaxPool{rank}d": _adaptive_maximum(rank) for rank in (1, 2, 3)},
    **{f"MaxUnpool{rank}d": _unpooling(rank) for rank in (1, 2, 3)},
    **{f"LPPool{rank}d": _power_mean(rank) for rank in (1, 2)},
})  # fmt: skip
