"""Convolution and its gradients, as products over sliding windows of the input. Nothing is unfolded.

Which algorithm runs depends on shapes and values only, since each has its own order of summation.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.commands import View
from proa._engine.backends.cpu.kernels.tiles import STRIP
from proa._engine.backends.cpu.lowering import products, sparse, windows, winograd
from proa._engine.backends.cpu.lowering.context import Context, lowers
from proa._engine.ir.dtypes import accumulator
from proa._engine.ir.geometry import Geometry
from proa._engine.ir.graph import Op
from proa._engine.ir.spec import Shape, channels_last, filter_order
from proa._engine.ir.symbols import ceil_div, is_none, largest
from proa._engine.ir.taps import Taps, sliding

_FEW_CHANNELS = 8  # Below this, reordering an image costs more than reading it as it is.


def _padded(context: Context, x: View, padding: Sequence[tuple[int, int]]) -> View:
    """`x` with zeros around it, or cropped where a width is negative, in a layout that the tiles read well."""
    for axis, (low, high) in enumerate(padding, 2):
        x = x.sliced(axis, max(-low, 0), max(x.shape[axis] + min(low, 0) + min(high, 0), 0))
    padding = [(max(low, 0), max(high, 0)) for low, high in padding]
    stays_planar = x.shape[1] < _FEW_CHANNELS and x.strides[1] != 1
    if not any(map(any, padding)) and (stays_planar or x.strides[1] == 1):
        return context.widened(x) if x.shape[1] % 16 else x  # Whole vectors of channels are widened strip by strip.
    shape = [*x.shape[:2], *(size + low + high for size, (low, high) in zip(x.shape[2:], padding))]
    out = inside = context.empty(shape, accumulator(x.dtype), None if stays_planar else channels_last(len(shape)))
    for axis, (low, high) in enumerate(padding, 2):
        context.fill(inside.sliced(axis, 0, low), 0)
        context.fill(inside.sliced(axis, shape[axis] - high, high), 0)
        inside = inside.sliced(axis, low, x.shape[axis])
    context.copy(inside, x)
    return out


def _patches(x: View, geometry: Geometry, outputs: Shape, taps: Shape) -> View:
    """The padded `x` as [group, image, *outputs, *taps, channel]."""
    (image, channel, *spatial), channels = x.strides, x.shape[1] // geometry.groups
    steps = [stride * step for stride, step in zip(spatial, geometry.stride)]
    gaps = [stride * gap for stride, gap in zip(spatial, geometry.dilation)]
    shape = [geometry.groups, x.shape[0], *outputs, *taps, channels]
    return x.restrided(shape, [channel * channels, image, *steps, *gaps, channel])


def _pixels(y: View, groups: int) -> View:
    """An image batch as [group, image, *spatial, channel]."""
    (image, channel, *spatial), channels = y.strides, y.shape[1] // groups
    return y.restrided([groups, y.shape[0], *y.shape[2:], channels], [channel * channels, image, *spatial, channel])


def _filters(w: View, groups: int) -> View:
    """Weights as [group, *taps, in, out]."""
    (out, channel, *spatial), filters = w.strides, w.shape[0] // groups
    return w.restrided([groups, *w.shape[2:], w.shape[1], filters], [out * filters, *spatial, channel, out])


def _swap_last(view: View) -> View:
    *rest, a, b = range(len(view.shape))
    return view.permuted([*rest, b, a])


def _windows(geometry: Geometry, size: Shape, taps: Shape) -> list[Taps]:
    axes = zip(size, geometry.outputs(size, taps), taps, geometry.stride, geometry.padding, geometry.dilation)
    return [sliding(*axis) for axis in axes]


def _is_depthwise(geometry: Geometry, weight: Shape) -> bool:
    return geometry.groups > 1 and weight[:2] == (geometry.groups, 1)


def _correlate(context: Context, x: View, filters: View, out: View, geometry: Geometry) -> None:
    """The padded `x` against [group, *taps, in, out]."""
    patches = _patches(x, geometry, out.shape[2:], filters.shape[1:-2])
    launch = products.multiply(context, patches, filters, _pixels(out, geometry.groups), 1)
    if geometry.groups == 1:
        products.offer_chain(context, launch, (), (0, *range(2, len(out.shape))), 1)


@lowers("conv")
def _conv(context: Context, op: Op, x: View, w: View) -> View:
    geometry, out = op.attrs["geometry"], context.result(op.outputs[0])
    if _is_depthwise(geometry, w.shape):
        row = windows.Row(geometry.stride[-1], geometry.padding[-1][0]) if geometry.dilation[-1] == 1 else None
        windows.filtered(context, x, w, out, _windows(geometry, x.shape[2:], w.shape[2:]), row)
        return out
    w = context.dense(w, filter_order(len(w.shape)))

    def direct() -> None:
        _correlate(context, _padded(context, x, geometry.padding), _filters(w, geometry.groups), out, geometry)

    if not is_none(is_faster := winograd.applies(op, out.shape, w.shape)):
        winograd.convolve(context, x, w, out, [low for low, _ in geometry.padding], direct, is_faster, backward=False)
    else:
        direct()
    return out


@lowers("conv_weight_grad")
def _conv_weight_grad(context: Context, op: Op, x: View, y: View) -> View:
    geometry, taps, out = op.attrs["geometry"], op.attrs["size"], context.result(op.outputs[0])
    y = context.dense(y, channels_last(len(y.shape)))

    def direct() -> None:
        _sum_over_pixels(context, _padded(context, x, geometry.padding), y, out, geometry)

    if not y.size or not x.size:
        context.fill(out, 0)
    elif _is_depthwise(geometry, out.shape):
        windows.filter_grad(context, x, y, out, _windows(geometry, x.shape[2:], taps))
    elif not is_none(is_faster := winograd.applies(op, y.shape, out.shape)):
        winograd.weight_grad(context, x, y, out, [low for low, _ in geometry.padding], direct, is_faster)
    else:
        direct()
    return out


def _sum_over_pixels(context: Context, x: View, y: View, out: View, geometry: Geometry) -> None:
    """The weights' gradient, from the padded `x` and the dense `y`."""
    may_skip, rank, filters = context.mostly_zero and geometry.groups == 1, len(x.shape) - 2, y.shape[1]
    x = context.widened(x) if may_skip else x
    patches, sums = _patches(x, geometry, y.shape[2:], out.shape[2:]), _filters(out, geometry.groups)
    if may_skip and sparse.suits(patches, rank + 2):
        grads = context.widened(y).restrided([filters, y.size // filters], [1, filters])
        sums = sums.permuted([rank + 2, *range(1, rank + 2)])
        sparse.multiply(context, grads, patches, sums, sparse.number_to_skip(context, x))
        return
    patches = patches.permuted([0, *range(rank + 2, len(patches.shape)), *range(1, rank + 2)])
    products.multiply(context, patches, _pixels(y, geometry.groups), sums, 1)


def _spreading_is_cheaper(geometry: Geometry, y: Shape, w: Shape, size: Shape) -> bool:
    """Few channels fill vectors badly, and wide borders are mostly zeros. Costs count 16-lane operations."""
    if max(geometry.stride) > 1:
        return True
    filters, channels, taps = w[0] // geometry.groups, w[1], math.prod(w[2:])
    gathering = math.prod(size) * taps * filters * -(-channels // 16)
    vectors = -(-taps * channels // 16) if geometry.groups == 1 else taps * -(-channels // 16)
    return taps > 1 and math.prod(y[2:]) * (filters * vectors + 12 * taps * -(-channels // 16)) < gathering


@lowers("conv_input_grad")
def _conv_input_grad(context: Context, op: Op, y: View, w: View) -> View:
    geometry, size, out = op.attrs["geometry"], op.attrs["size"], context.result(op.outputs[0])
    if _is_depthwise(geometry, w.shape):
        is_plain = geometry.stride[-1] == geometry.dilation[-1] == 1
        row = windows.Row(1, w.shape[-1] - 1 - geometry.padding[-1][0], True) if is_plain else None
        windows.filtered(context, y, w, out, [axis.transposed for axis in _windows(geometry, size, w.shape[2:])], row)
        return out
    w = context.dense(w, filter_order(len(w.shape)))
    direct = functools.partial(_direct_input_grad, context, y, w, out, geometry)
    if not is_none(is_faster := winograd.applies(op, y.shape, w.shape)):
        winograd.convolve(
            context, y, w, out, [2 - low for low, _ in geometry.padding], direct, is_faster, backward=True
        )
    else:
        direct()
    return out


def _direct_input_grad(context: Context, y: View, w: View, out: View, geometry: Geometry) -> None:
    groups, taps = geometry.groups, w.shape[2:]
    if _spreading_is_cheaper(geometry, y.shape, w.shape, out.shape[2:]):
        return _spread(context, context.dense(y, channels_last(len(y.shape))), w, out, geometry)
    # Each input pixel gathers from the outputs that saw it: a convolution with the weights reversed.
    spans = [dilation * (count - 1) for dilation, count in zip(geometry.dilation, taps)]
    padded = _padded(context, y, [(span - low, span - high) for span, (low, high) in zip(spans, geometry.padding)])
    for axis, count in enumerate(taps, 2):
        w = w.sliced(axis, count - 1, count, -1)
    _correlate(context, padded, _swap_last(_filters(w, groups)), out, geometry)


def _batch_parts(y: Shape, w: Shape, groups: int) -> int:
    """So many that their patches are added while still in the cache, where that cannot change the order of a sum."""
    if w[0] // groups >= 2 * products.PART_DEPTH:
        return 1
    images, pixels, patch = largest(y[0]), largest(math.prod(y[2:])), largest(groups * math.prod(w[1:]))
    fitting = host.thread_count() * host.l2_bytes() // 2 // (4 * pixels * patch)
    return ceil_div(images, max(fitting, ceil_div(4 * STRIP, pixels), ceil_div(images, 16)))


def _spread(context: Context, y: View, w: View, out: View, geometry: Geometry) -> None:
    """Each output pixel gives a patch [*taps, channels] by one product, and overlapping patches are added."""
    taps, rank, count = w.shape[2:], len(w.shape) - 2, _batch_parts(y.shape, w.shape, geometry.groups)
    axes = [axis.transposed for axis in _windows(geometry, out.shape[2:], taps)]
    multiply = _spreader(context, w, geometry.groups)
    for part in context.parts(y.shape[0], count):
        grads, images = y.sliced(0, *part), out.sliced(0, *part)
        spread = context.empty([grads.shape[0], *y.shape[2:], *taps, out.shape[1]], out.dtype)
        rows, row = grads.size // y.shape[1], math.prod(spread.shape[rank + 1 :])
        multiply(grads.restrided([rows, y.shape[1]], [y.shape[1], 1]), spread.restrided([rows, row], [row, 1]))
        windows.overlap_add(context, spread, images, axes, spread.strides[1 : rank + 1], spread.strides[rank + 1 : -1])


def _spreader(context: Context, w: View, groups: int) -> Callable[[View, View], object]:
    """The function that fills patches [pixel, *taps and channels] from gradients [pixel, filter]."""
    (total, channels), count = w.shape[:2], math.prod(w.shape[2:])
    filters = total // groups

    def grouped(y: View, patches: View) -> None:
        rows, row = patches.shape
        a = y.restrided([count, groups, rows, filters], [0, filters, total, 1])
        b = w.restrided([count, groups, filters, channels], [channels * total, filters, 1, total])
        c = patches.restrided([count, groups, rows, channels], [groups * channels, channels, row, 1])
        products.multiply(context, a, b, c, 2)

    if groups > 1:
        return grouped
    matrix = w.restrided([total, count * channels], [1, total])
    if context.mostly_zero and sparse.suits(by_rows := context.empty(matrix.shape, accumulator(w.dtype)), 1):
        context.copy(by_rows, matrix)
        skipped = sparse.number_to_skip(context, by_rows)
        return lambda y, patches: sparse.multiply(context, context.widened(y), by_rows, patches, skipped)
    return lambda y, patches: products.multiply(context, y, matrix, patches, 0)
