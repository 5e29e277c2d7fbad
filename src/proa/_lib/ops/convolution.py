"""Padding, and convolution in any rank."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from proa._engine.core.checks import check_same_dtype
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import movement
from proa._engine.core.primitives.convolution import conv, conv_input_grad
from proa._engine.core.primitives.elementwise import astype, widened
from proa._engine.core.primitives.movement import Span, broadcast, concat, take_slice
from proa._engine.core.tensor import Tensor, spec_of
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.geometry import Geometry
from proa._lib.ops.support import (
    channels_first,
    check_rank,
    frozen,
    in_format,
    is_channels_last,
    per_axis,
    per_channel,
    window_padding,
)


def _margins(x: Tensor, axis: int, before: int, after: int, mode: str) -> tuple[list[Tensor], list[Tensor]]:
    size = x.shape[axis]
    if not size or (mode == "reflect" and max(before, after) >= size):
        raise ShapeError(f"pad: axis {axis} of {x.shape} is too short for {mode} padding of {before} and {after}.")

    def part(start: int, stop: int, step: int = 1) -> Tensor:
        return take_slice(x, {axis: Span(start, max((stop - start) * step, 0), step)})

    def repeated(edge: int, width: int) -> Tensor:
        shape = tuple(width if a == axis else n for a, n in enumerate(x.shape))
        return broadcast(part(edge, edge + 1), shape=shape, order=spec_of(x).order)

    if mode == "reflect":
        return [part(before, 0, -1)], [part(size - 2, size - 2 - after, -1)]
    if mode == "replicate":
        return [repeated(0, before)], [repeated(size - 1, after)]
    return [part(size - before % size, size), *[x] * (before // size)], [*[x] * (after // size), part(0, after % size)]


def padded(x: Tensor, widths: Sequence[tuple[int, int]], mode: str, value: float = 0) -> Tensor:
    """`x` with (before, after) added on each axis. A negative width crops."""
    if mode == "constant":
        return movement.pad(x, widths, value)
    for axis, (before, after) in enumerate(widths):
        if max(before, after) > 0:
            head, tail = _margins(x, axis, max(before, 0), max(after, 0), mode)
            x = concat(*[part for part in (*head, x, *tail) if part.shape[axis]], axis=axis)
    crops = [(min(before, 0), min(after, 0)) for before, after in widths]
    return movement.pad(x, crops) if any(itertools.chain(*crops)) else x


def _transposed_size(
    name: str, x: Tensor, weight: Tensor, geometry: Geometry, extra: Any, wanted: Any
) -> tuple[int, ...]:
    axes = zip(x.shape[2:], weight.shape[2:], geometry.stride, geometry.padding, geometry.dilation)
    least = [(n - 1) * stride - sum(pad) + dilation * (k - 1) + 1 for n, k, stride, pad, dilation in axes]
    extra = per_axis(name, "output_padding", extra, len(least), least=0)
    if wanted is not None and any(extra):
        raise ValueError(f"{name}: give output_size or output_padding, not both.")
    size = tuple(map(sum, zip(least, extra))) if wanted is None else per_axis(name, "output_size", wanted, len(least))
    if not all(max(low, 1) <= n < low + stride for low, n, stride in zip(least, size, geometry.stride)):
        raise ShapeError(
            f"{name}: x {x.shape} gives the size {least}, or less than a stride more, with {geometry}; "
            f"output_size or output_padding asks for {list(size)}."
        )
    return size


@composite
def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, options: tuple[Any, ...]) -> Tensor:
    rank, stride, padding, dilation, groups, data_format, padding_mode, transposed = options
    name = f"conv{rank}d{'_transpose' if transposed else ''}"
    x = channels_first(name, x, data_format, rank)
    check_rank(f"{name}: weight", weight, rank + 2)
    check_same_dtype(name, *[spec_of(t) for t in (x, weight, bias) if t is not None])
    stride, dilation = per_axis(name, "stride", stride, rank), per_axis(name, "dilation", dilation, rank)
    if isinstance(padding, str) and padding.upper() == "SAME":
        dilation = (1,) * rank  # Paddle does the same, and weights trained there depend on it.
    widths = window_padding(name, padding, spec_of(x).shape[2:], spec_of(weight).shape[2:], stride, data_format)
    if padding_mode != "zeros":
        x, widths = padded(x, [(0, 0), (0, 0), *widths], padding_mode), ((0, 0),) * rank
    geometry = Geometry(stride, widths, dilation, per_axis(name, "groups", groups, 1)[0])
    if transposed:
        size = _transposed_size(name, x, weight, geometry, *transposed)
        y = conv_input_grad(widened(x), widened(weight), geometry=geometry, size=size)
    else:
        y = conv(widened(x), widened(weight), geometry=geometry)
    if bias is not None:
        y = y + per_channel(name, "bias", widened(bias), y)
    return in_format(astype(y, x.dtype), data_format)


def convolve(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    data_format: str,
    padding_mode: str = "zeros",
    transposed: tuple[Any, Any] | None = None,
) -> Tensor:
    """Any convolution, as one op. `transposed` is the output's padding and size."""
    window = frozen(stride), frozen(padding), frozen(dilation)
    options = rank, *window, groups, data_format, padding_mode, transposed and frozen(transposed)
    return _convolution(x, weight, options=options) if bias is None else _convolution(x, weight, bias, options=options)


def transposed_filter(input: Tensor, data_format: str, output_size: Any, *geometry: Any) -> list[int]:
    """The size of the filters that give `output_size` with this stride, padding and dilation."""
    if output_size is None:
        raise ValueError("A transposed convolution needs output_size or filter_size.")
    sizes = input.shape[1:-1] if is_channels_last("conv_transpose", data_format) else input.shape[2:]
    outputs, strides, pads, gaps = (
        list(item) if isinstance(item, list | tuple) else [0 if isinstance(item, str) else item] * len(sizes)
        for item in (output_size, *geometry)
    )
    totals = [2 * pad for pad in pads] if len(pads) == len(sizes) else map(operator.add, pads[::2], pads[1::2])
    axes = zip(outputs, sizes, strides, totals, gaps)
    return [(output - (size - 1) * stride + pad - 1) // gap + 1 for output, size, stride, pad, gap in axes]
