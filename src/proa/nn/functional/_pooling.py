"""Maximum and average pooling, with fixed or adaptive windows."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from proa._engine.core import random
from proa._engine.core.checks import check_float
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype, masked, widened
from proa._engine.core.primitives.pooling import max_pool, resample
from proa._engine.core.primitives.reduction import mean
from proa._engine.core.tensor import Tensor, read, spec_of
from proa._engine.ir import dtypes, taps
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.numbers import select
from proa._lib.ops.pooling import adaptive, avg_pool, pooled_max, sliding
from proa._lib.ops.support import channels_first, frozen, in_format, per_axis
from proa._lib.spellings import also


def _maxima(rank: int, x: Tensor, window: Any, return_mask: bool, data_format: str, is_adaptive: bool = False) -> Any:
    y, mask = pooled_max.many(x, rank=rank, window=frozen(window), data_format=data_format, is_adaptive=is_adaptive)
    return (y, mask) if return_mask else y


@composite
def _adaptive_avg_pool(x: Tensor, *, rank: int, output_size: Any, data_format: str) -> Tensor:
    name = f"adaptive_avg_pool{rank}d"
    check_float(name, spec_of(x))
    x = channels_first(name, x, data_format, rank)
    windows = adaptive(name, x, output_size)
    is_global = all(axis.outputs == 1 for axis in windows)
    return in_format(mean(x, tuple(range(2, x.ndim))) if is_global else resample(x, windows=windows), data_format)


def max_pool1d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """The maximum of each window of [N, C, L], and with `return_mask` its flat spatial position."""
    return _maxima(1, x, (kernel_size, stride, padding, ceil_mode), return_mask, "NCL")


def max_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """The maximum of each window of [N, C, H, W], and with `return_mask` its flat spatial position."""
    return _maxima(2, x, (kernel_size, stride, padding, ceil_mode), return_mask, data_format)


def max_pool3d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """The maximum of each window of [N, C, D, H, W], and with `return_mask` its flat spatial position."""
    return _maxima(3, x, (kernel_size, stride, padding, ceil_mode), return_mask, data_format)


@also(input="x")
def avg_pool1d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Tensor:
    """The mean of each window of [N, C, L]; `exclusive` leaves the padding out of the count."""
    window = frozen((kernel_size, stride, padding, ceil_mode))
    return avg_pool(x, rank=1, window=window, exclusive=exclusive, divisor=None, data_format="NCL")


@also(input="x")
def avg_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window of [N, C, H, W]; `exclusive` leaves the padding out of the count.

    `divisor_override` multiplies that mean by the kernel's size over the given number.
    """
    window = frozen((kernel_size, stride, padding, ceil_mode))
    return avg_pool(x, rank=2, window=window, exclusive=exclusive, divisor=divisor_override, data_format=data_format)


@also(input="x")
def avg_pool3d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window of [N, C, D, H, W]; `exclusive` leaves the padding out of the count.

    `divisor_override` multiplies that mean by the kernel's size over the given number.
    """
    window = frozen((kernel_size, stride, padding, ceil_mode))
    return avg_pool(x, rank=3, window=window, exclusive=exclusive, divisor=divisor_override, data_format=data_format)


@also(input="x", return_indices="return_mask")
def adaptive_max_pool1d(x: Tensor, output_size: Any, return_mask: bool = False, name: str | None = None) -> Any:
    """`max_pool1d` with the windows that give `output_size`."""
    return _maxima(1, x, output_size, return_mask, "NCL", is_adaptive=True)


@also(input="x", return_indices="return_mask")
def adaptive_max_pool2d(x: Tensor, output_size: Any, return_mask: bool = False, name: str | None = None) -> Any:
    """`max_pool2d` with the windows that give `output_size`; None there keeps an axis."""
    return _maxima(2, x, output_size, return_mask, "NCHW", is_adaptive=True)


@also(input="x", return_indices="return_mask")
def adaptive_max_pool3d(x: Tensor, output_size: Any, return_mask: bool = False, name: str | None = None) -> Any:
    """`max_pool3d` with the windows that give `output_size`; None there keeps an axis."""
    return _maxima(3, x, output_size, return_mask, "NCDHW", is_adaptive=True)


@also(input="x")
def adaptive_avg_pool1d(x: Tensor, output_size: Any, name: str | None = None) -> Tensor:
    """`avg_pool1d` with the windows that give `output_size`."""
    return _adaptive_avg_pool(x, rank=1, output_size=frozen(output_size), data_format="NCL")


@also(input="x")
def adaptive_avg_pool2d(x: Tensor, output_size: Any, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """`avg_pool2d` with the windows that give `output_size`; None there keeps an axis."""
    return _adaptive_avg_pool(x, rank=2, output_size=frozen(output_size), data_format=data_format)


@also(input="x")
def adaptive_avg_pool3d(x: Tensor, output_size: Any, data_format: str = "NCDHW", name: str | None = None) -> Tensor:
    """`avg_pool3d` with the windows that give `output_size`; None there keeps an axis."""
    return _adaptive_avg_pool(x, rank=3, output_size=frozen(output_size), data_format=data_format)


@composite
def _lp_pool(x: Tensor, *, rank: int, p: float, window: Any, data_format: str) -> Tensor:
    name = f"lp_pool{rank}d"
    if not p:
        raise ValueError(f"{name}: norm_type must not be 0.")
    x = channels_first(name, x, data_format, rank)
    windows = sliding(name, x, window, data_format)
    if p == math.inf:
        return in_format(max_pool.many(x, windows=windows)[0], data_format)
    sums = resample(widened(x) ** p, windows=windows)
    roots = masked(sums != 0, select(sums == 0, 1, sums) ** (1 / p))  # The slope at zero would be infinite.
    return in_format(astype(roots, x.dtype), data_format)


@also(input="x")
def lp_pool1d(
    x: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False,
    data_format: str = "NCL", name: str | None = None,
) -> Tensor:  # fmt: skip
    """sum(x ** p) ** (1 / p) over each window of [N, C, L], where p is `norm_type`."""
    return _lp_pool(
        x, rank=1, p=norm_type, window=_lp_window(kernel_size, stride, padding, ceil_mode), data_format=data_format
    )


@also(input="x")
def lp_pool2d(
    x: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False,
    data_format: str = "NCHW", name: str | None = None,
) -> Tensor:  # fmt: skip
    """sum(x ** p) ** (1 / p) over each window of [N, C, H, W], where p is `norm_type`."""
    return _lp_pool(
        x, rank=2, p=norm_type, window=_lp_window(kernel_size, stride, padding, ceil_mode), data_format=data_format
    )


def _lp_window(kernel: Any, stride: Any, padding: Any, ceil_mode: bool) -> Any:
    # PyTorch has `ceil_mode` in the position of the padding, and Paddle takes that too.
    return frozen((kernel, stride, 0, padding) if isinstance(padding, bool) else (kernel, stride, padding, ceil_mode))


@functools.lru_cache(512)
def _spans(size: int, starts: tuple[int, ...], stops: tuple[int, ...]) -> taps.Taps:
    index = np.array(starts)[:, None] + np.arange(max(np.subtract(stops, starts)))
    inside = index < np.minimum(stops, size)[:, None]
    return taps.Taps(size, np.where(inside, index, -1), inside.astype(np.float64))


def _fractional(size: int, outputs: int, width: int, u: Any) -> taps.Taps:
    """The pseudorandom windows of Graham (2015), in float32 as in Paddle, since rounding decides where they start."""
    step = np.float32(size - width) / np.float32(max(outputs - bool(width), 1))
    if not width:
        least = size // outputs
        u = u * min((least + 2) / step - 1, (size + 1 - least) / step - (outputs - 1))
    edges = ((np.arange(outputs + 1, dtype=np.float32) + u) * step).astype(int) - int(u * step)
    return _spans(size, tuple(edges[:-1]), tuple(edges[:-1] + width if width else edges[1:]))


def _fractional_maxima(rank: int, x: Tensor, output_size: Any, kernel: Any, u: float | None, return_mask: bool) -> Any:
    name = f"fractional_max_pool{rank}d"
    x = channels_first(name, x, "NC", rank)
    outputs = [axis.outputs for axis in adaptive(name, x, frozen(output_size))]
    axes = list(
        zip(x.shape[2:], outputs, per_axis(name, "kernel_size", 0 if kernel is None else kernel, rank, least=0))
    )
    if any(count + max(width, 1) - 1 > size for size, count, width in axes):
        raise ShapeError(f"{name}: x {x.shape} is too small for {outputs} windows with kernel_size {kernel}.")
    if u is None:
        u = read(random.uniform(*random.default_stream.draw(), (), dtypes.float32)).item()
    elif not 0 < u < 1:
        raise ValueError(f"{name}: random_u must lie between 0 and 1, got {u}.")
    y, mask = max_pool.many(x, windows=tuple(_fractional(*axis, np.float32(u)) for axis in axes))
    return (y, mask) if return_mask else y


def fractional_max_pool2d(
    x: Tensor, output_size: Any, kernel_size: Any = None, random_u: float | None = None, return_mask: bool = False,
    name: str | None = None,
) -> Any:  # fmt: skip
    """`max_pool2d` with uneven strides that `random_u` decides. Without a `kernel_size`, the windows are disjoint."""
    return _fractional_maxima(2, x, output_size, kernel_size, random_u, return_mask)


def fractional_max_pool3d(
    x: Tensor, output_size: Any, kernel_size: Any = None, random_u: float | None = None, return_mask: bool = False,
    name: str | None = None,
) -> Any:  # fmt: skip
    """`max_pool3d` with uneven strides that `random_u` decides. Without a `kernel_size`, the windows are disjoint."""
    return _fractional_maxima(3, x, output_size, kernel_size, random_u, return_mask)
