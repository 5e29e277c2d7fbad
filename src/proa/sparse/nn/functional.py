"""Activations and convolutions on the stored entries. Images have their channels last, as the values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.primitives.lookup import take
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir.errors import ShapeError
from proa._lib.arguments import named, public
from proa._lib.ops.messages import received
from proa._lib.ops.support import check_choice, per_axis
from proa._lib.unsupported import unsupported
from proa.nn import functional
from proa.sparse._functions import checked, rows
from proa.sparse._tensor import SparseTensor

__all__ = [
    "relu", "relu6", "leaky_relu", "softmax", "conv2d", "conv3d", "subm_conv2d", "subm_conv3d", "subm_conv2d_igemm",
    "subm_conv3d_igemm", "max_pool3d", "attention",
]  # fmt: skip

attention = unsupported("paddle.sparse.nn.functional.attention", "compose masked_matmul, softmax and matmul.")


@public
def relu(x: SparseTensor) -> SparseTensor:
    """`relu` of each stored entry."""
    return checked("relu", x)._with(functional.relu(x.values()))


@public
def relu6(x: SparseTensor) -> SparseTensor:
    """`relu6` of each stored entry."""
    return checked("relu6", x)._with(functional.relu6(x.values()))


@public
def leaky_relu(x: SparseTensor, negative_slope: float = 0.01) -> SparseTensor:
    """`leaky_relu` of each stored entry."""
    return checked("leaky_relu", x)._with(functional.leaky_relu(x.values(), negative_slope))


@public
def softmax(x: SparseTensor, axis: int = -1) -> SparseTensor:
    """The softmax among the stored entries along `axis`."""
    x, axis = checked("softmax", x).coalesce(), range(x.ndim)[axis]
    if axis >= x.sparse_dim():
        return x._with(functional.softmax(x.values(), axis - x.sparse_dim() + 1))
    lines, groups = np.unique(x._flat([own for own in range(x.sparse_dim()) if own != axis]), return_inverse=True)
    line = from_array(groups.astype(np.int64))
    powers = (x.values() - take(received(x.values().detach(), None, line, len(lines), "max"), line, axis=0)).exp()
    return x._with(powers / take(received(powers, None, line, len(lines)), line, axis=0))


class _Windows:
    """The pattern of a result, and for each tap the entries that it reads and those that it writes."""

    def __init__(
        self, name: str, x: SparseTensor, kernel: Any, stride: Any, padding: Any, dilation: Any, keeps_pattern: bool
    ) -> None:
        rank = len(kernel)
        if checked(name, x).ndim != rank + 2 or x.dense_dim() != 1:
            raise ShapeError(f"sparse.{name}: expected {rank + 1} sparse axes and then the channels, got {x.shape}.")
        strides, pads, gaps = (
            np.array(per_axis(name, what, given, rank, least))
            for what, given, least in (("stride", stride, 1), ("padding", padding, 0), ("dilation", dilation, 1))
        )
        reach, self.x = gaps * (np.array(kernel) - 1), x.coalesce()
        if keeps_pattern:  # Paddle centres the window, whatever it is told.
            strides, pads = np.ones_like(strides), np.array(kernel) // 2
        sizes = np.array(x.shape[1:-1]) if keeps_pattern else (x.shape[1:-1] + 2 * pads - reach - 1) // strides + 1
        self.shape, taps = [x.shape[0], *sizes.tolist()], []
        for offset in itertools.product(*map(range, kernel)):
            at, rest = np.divmod(self.x._places[1:].T + pads - gaps * offset, strides)
            read = np.flatnonzero(((rest == 0) & (at >= 0) & (at < sizes)).all(1))
            taps.append((read, np.ravel_multi_index((self.x._places[0, read], *at[read].T), self.shape)))
        own = self.x._flat(range(rank + 1))
        self.flat = own if keeps_pattern else np.unique(np.concatenate([written for _, written in taps]))
        self.taps = list(self._among_results(taps))

    def _among_results(self, taps: list[tuple[np.ndarray, np.ndarray]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for read, written in taps:
            is_kept = np.isin(written, self.flat)
            yield read[is_kept], np.searchsorted(self.flat, written[is_kept])

    def combined(self, parts: list[Tensor], reduce: str) -> SparseTensor:
        target = from_array(np.concatenate([written for _, written in self.taps]).astype(np.int64))
        values = received(tensor.concat(parts), None, target, len(self.flat), reduce)
        places = np.array(np.unravel_index(self.flat, self.shape), np.int64)
        return SparseTensor(places, values, [*self.shape, values.shape[1]], False, self.x._index)


def _convolution(name: str, rank: int, keeps_pattern: bool) -> Any:
    layout = f"N{'DHW'[-rank:]}C"

    def convolve(
        x: SparseTensor, weight: Tensor, bias: Tensor | None = None, stride: Any = 1, padding: Any = 0,
        dilation: Any = 1, groups: int = 1, data_format: str = layout, key: str | None = None,
    ) -> SparseTensor:  # fmt: skip
        check_choice(name, "data_format", data_format, (layout,))
        check_choice(name, "groups", groups, (1,))
        if weight.ndim != rank + 2 or weight.shape[-2] != x.shape[-1]:
            raise ShapeError(f"sparse.{name}: the weight must be [*kernel, {x.shape[-1]}, out], got {weight.shape}.")
        windows = _Windows(name, x, weight.shape[:-2], stride, padding, dilation, keeps_pattern)
        filters = weight.reshape([math.prod(weight.shape[:-2]), *weight.shape[-2:]])
        y = windows.combined(
            [rows(windows.x.values(), read) @ filters[i] for i, (read, _) in enumerate(windows.taps)], "sum"
        )
        return y if bias is None else y._with(y.values() + bias)

    where = "at the places of `x`" if keeps_pattern else "wherever a window has an entry"
    return public(named(name, f"A convolution with weights [*kernel, in, out], {where}.", convolve))


conv2d, conv3d = _convolution("conv2d", 2, False), _convolution("conv3d", 3, False)
subm_conv2d = subm_conv2d_igemm = _convolution("subm_conv2d", 2, True)
subm_conv3d = subm_conv3d_igemm = _convolution("subm_conv3d", 3, True)


@public
def max_pool3d(
    x: SparseTensor, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False,
    data_format: str = "NDHWC",
) -> SparseTensor:  # fmt: skip
    """The largest stored entry of each window that has one."""
    check_choice("sparse.max_pool3d", "data_format", data_format, ("NDHWC",))
    check_choice("sparse.max_pool3d", "ceil_mode", ceil_mode, (False,))
    kernel = per_axis("sparse.max_pool3d", "kernel_size", kernel_size, 3)
    windows = _Windows("max_pool3d", x, kernel, kernel if stride is None else stride, padding, 1, False)
    return windows.combined([rows(windows.x.values(), read) for read, _ in windows.taps], "max")
