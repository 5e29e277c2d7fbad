"""Pooling in any rank."""

from __future__ import annotations

import math
from typing import Any

from proa._engine.core.primitive import composite, composite_many
from proa._engine.core.primitives.elementwise import astype, widened
from proa._engine.core.primitives.pooling import Windows, max_pool, resample
from proa._engine.core.tensor import Tensor, spec_of
from proa._engine.ir import taps
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.support import channels_first, in_format, per_axis, window_padding


def sliding(name: str, x: Tensor, window: tuple[Any, ...], data_format: str, divisor: str = "one") -> Windows:
    (kernel, stride, padding, ceil_mode), size = window, spec_of(x).shape[2:]
    kernel = per_axis(name, "kernel_size", kernel, len(size))
    stride = kernel if stride is None else per_axis(name, "stride", stride, len(size))
    windows = []
    for n, k, s, pad in zip(size, kernel, stride, window_padding(name, padding, size, kernel, stride, data_format)):
        reach = n + sum(pad) - k + (s - 1 if ceil_mode else 0)
        # Paddle rounds towards zero, so a kernel that overhangs by less than a stride still gives one output.
        outputs = max(reach, 0) // s + 1
        sees_only_padding = pad[0] >= k or (outputs - 1) * s - pad[0] >= n
        if reach <= -s or not n or (sees_only_padding and divisor != "padded"):
            raise ShapeError(
                f"{name}: kernel {list(kernel)}, stride {list(stride)}, padding {padding} and ceil_mode={ceil_mode} "
                f"leave no window, or one that lies wholly in the padding, on the size {list(size)}."
            )
        # Where padding counts towards a mean, Paddle counts the width before the input on both sides.
        windows.append(taps.sliding(n, outputs, k, s, (pad[0], pad[0]), 1, divisor))
    return tuple(windows)


def adaptive(name: str, x: Tensor, output_size: Any) -> Windows:
    size = x.shape[2:]
    if 0 in size:
        raise ShapeError(f"{name}: x {x.shape} has nothing to pool.")
    if isinstance(output_size, tuple) and len(output_size) == len(size):
        output_size = [n if wanted is None else wanted for n, wanted in zip(size, output_size)]
    return tuple(map(taps.adaptive, size, per_axis(name, "output_size", output_size, len(size))))


@composite_many
def pooled_max(x: Tensor, *, rank: int, window: Any, data_format: str, is_adaptive: bool) -> list[Tensor]:
    name = f"{'adaptive_' if is_adaptive else ''}max_pool{rank}d"
    x = channels_first(name, x, data_format, rank)
    windows = adaptive(name, x, window) if is_adaptive else sliding(name, x, window, data_format)
    return [in_format(result, data_format) for result in max_pool.many(x, windows=windows)]


@composite
def avg_pool(x: Tensor, *, rank: int, window: Any, exclusive: bool, divisor: float | None, data_format: str) -> Tensor:
    name = f"avg_pool{rank}d"
    x = channels_first(name, x, data_format, rank)
    windows = sliding(name, x, window, data_format, "inside" if exclusive else "padded")
    if divisor is None:
        return in_format(resample(x, windows=windows), data_format)
    if not divisor > 0:
        raise ValueError(f"{name}: divisor_override must be positive, got {divisor}.")
    y = resample(widened(x), windows=windows) * (math.prod(axis.width for axis in windows) / divisor)
    return in_format(astype(y, x.dtype), data_format)
