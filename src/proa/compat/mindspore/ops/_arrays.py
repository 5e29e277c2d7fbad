"""Shapes, and moving a tensor's elements."""

from __future__ import annotations

import math
from typing import Any

from proa import tensor as paddle
from proa._engine.core.checks import check_axis
from proa._engine.core.indexing import as_views
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked, take
from proa._engine.core.primitives.movement import pad, positions, reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._lib.arguments import ints
from proa.compat.mindspore._compiled import compiled
from proa.compat.mindspore._tensor import Function, as_core
from proa.compat.mindspore.ops._math import alike
from proa.compat.mindspore.ops._table import before, define


def reshape(input: Core, shape: Any) -> Core:
    """The same elements in `shape`, where one size may be -1."""
    sizes = ints("reshape", shape)
    if 0 not in sizes:  # which Paddle would take for "as it was"
        return paddle.reshape(input, sizes)
    if input.size or -1 in sizes:
        raise ValueError(f"reshape: a tensor of shape {tuple(input.shape)} does not fit in {sizes}.")
    return reshaped(input, sizes)


def flatten(input: Core, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Core:
    """The axes from `start_dim` to `end_dim` as one. The order "F" reverses the axes first."""
    if order not in ("C", "F"):
        raise ValueError(f"flatten: order must be 'C' or 'F', got {order!r}.")
    if start_dim == 1 and input.ndim < 2:
        return reshaped(input, [input.size, 1])
    x = paddle.transpose(input, list(range(input.ndim))[::-1]) if order == "F" else input
    return paddle.flatten(x, start_dim, end_dim)


def _squeeze(input: Core, axis: Any = None) -> Core:
    """Without the given axes, or all, where their length is 1."""
    return paddle.squeeze(input, None if isinstance(axis, tuple | list) and not axis else axis)


def _parts(x: Core, sizes: int | list[int], axis: int) -> list[Core]:
    parts = paddle.split(x, sizes, axis)
    return parts if compiled.call is not None or before(2, 2) else as_views(x, parts, axis % x.ndim)


def _equal_parts(x: Core, *, axis: int = 0, output_num: int = 1) -> Any:
    """`output_num` parts of one size."""
    return _parts(x, output_num, axis)


def _split(tensor: Core, split_size_or_sections: Any = None, axis: int | None = None, output_num: Any = None) -> Any:
    """Parts of the given size or sizes. Before 2.0: `split(x, axis, output_num)`."""
    sizes = split_size_or_sections
    if output_num is not None:
        return _equal_parts(tensor, axis=(axis if sizes is None else sizes) or 0, output_num=output_num)
    if before(2, 0):
        axis, count = (axis, 1) if sizes is None else (sizes, axis)
        return _equal_parts(tensor, axis=axis or 0, output_num=count or 1)
    axis = check_axis("split", axis or 0, tensor.ndim)
    if not isinstance(sizes, tuple | list):
        if sizes is None or sizes < 1:
            raise ValueError(f"split: the size of a part must be positive, got {sizes}.")
        whole, rest = divmod(tensor.shape[axis], sizes)
        sizes = [sizes] * whole + [rest] * (rest > 0 or not whole)
    return _parts(tensor, list(sizes), axis)


def _chunk(input: Core, chunks: int, axis: int = 0) -> Any:
    """At most `chunks` parts, of which only the last may be smaller."""
    size = input.shape[check_axis("chunk", axis, input.ndim)]
    step = max(-(-size // chunks), 1)
    return _parts(input, [min(step, size - start) for start in range(0, max(size, 1), step)], axis)


def _joined(function: Function) -> Function:
    """Joins tensors in their common dtype."""

    def call(tensors: Any, axis: int = 0) -> Core:
        if isinstance(tensors, Core):
            tensors = paddle.unbind(tensors)
        if len(kinds := {each.dtype for each in tensors}) > 1:
            common = kinds.pop()
            for kind in kinds:
                common = dtypes.promote(common, kind)
            tensors = [e.astype(each, common) for each in tensors]
        return function(tensors, axis)

    return call


def _broadcast_to(input: Core, shape: Any = None) -> Core:
    """`input` repeated along new axes and those of length 1. A size of -1 stays as it is."""
    return paddle.broadcast_to(input, ints("broadcast_to", shape))


def _slice(input_x: Core, begin: Any, size: Any) -> Core:
    """The block of `size` at `begin`. A size of -1 reaches to the end."""
    starts, sizes, shape = ints("slice", begin), ints("slice", size), input_x.shape
    stops = [whole if count == -1 else start + count for start, count, whole in zip(starts, sizes, shape)]
    if not len(starts) == len(sizes) == len(shape) or not all(
        0 <= a <= b <= n for a, b, n in zip(starts, stops, shape)
    ):
        raise ValueError(f"slice: a block of {sizes} at {starts} does not fit in the shape {tuple(shape)}.")
    return input_x[tuple(map(slice, starts, stops))]


def _strided_slice(
    input_x: Core, begin: Any, end: Any, strides: Any, begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0,
    new_axis_mask: int = 0, shrink_axis_mask: int = 0,
) -> Core:  # fmt: skip
    """Python's indexing, spelled with bounds and with one bit of each mask for each item."""
    index: list[Any] = []
    for place, (start, stop, step) in enumerate(
        zip(*[ints("strided_slice", each) for each in (begin, end, strides)], strict=True)
    ):
        bit = 1 << place
        span = slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step)
        index.append(
            ... if ellipsis_mask & bit else None if new_axis_mask & bit else start if shrink_axis_mask & bit else span
        )
    return input_x[tuple(index)]


def _reverse_sequence(x: Core, seq_lengths: Core, seq_dim: int = 0, batch_dim: int = 0) -> Core:
    """The first `seq_lengths` steps of each entry of the batch, reversed."""
    seq_dim, batch_dim = (check_axis("reverse_sequence", axis, x.ndim) for axis in (seq_dim, batch_dim))
    lengths = checked("reverse_sequence: length", seq_lengths, x.shape[seq_dim] + 1)
    lengths = reshaped(lengths, [size if axis == batch_dim else 1 for axis, size in enumerate(x.shape)])
    step = positions(x.shape, seq_dim)
    return paddle.take_along_axis(x, paddle.where(step < lengths, lengths - 1 - step, step), seq_dim)


def padded(x: Core, widths: Any, mode: str = "constant", value: Any = 0) -> Core:
    """`x` with (before, after) more elements on each axis. A negative width crops."""
    widths = [tuple(map(int, pair)) for pair in (widths.tolist() if isinstance(widths, Core) else widths)]
    if len(widths) != x.ndim:
        raise ValueError(f"pad: expected a pair of widths for each of {x.ndim} axes, got {widths}.")
    if any(min(pair) < 0 for pair in widths):
        x = x[tuple(slice(max(-low, 0), size + min(high, 0)) for (low, high), size in zip(widths, x.shape))]
        widths = [(max(low, 0), max(high, 0)) for low, high in widths]
    if mode == "constant":
        return pad(x, widths, value.item() if isinstance(value, Core) else value or 0)
    for axis, ((low, high), size) in enumerate(zip(widths, x.shape)):
        if low or high:
            x = take(x, _continued(paddle.arange(-low, size + high), size, mode), axis=axis)
    return x


def _continued(index: Core, size: int, mode: str) -> Core:
    """Indices beyond an axis of `size`, as those within it that the padding repeats."""
    if mode in ("edge", "replicate"):
        return paddle.clip(index, 0, size - 1)
    if mode in ("circular", "wrap"):
        return index % size
    if mode not in ("reflect", "symmetric"):
        raise ValueError(f"pad: the mode {mode!r} is not supported.")
    period = 2 * size if mode == "symmetric" else max(2 * size - 2, 1)
    return paddle.minimum(index % period, period - (mode == "symmetric") - index % period)


def _pad(input_x: Core, padding: Any, mode: str = "constant", value: Any = None) -> Core:
    """Padding by pairs of widths from the last axis backwards, or as before 2.0 by a nested pair for each axis."""
    flat = padding.tolist() if isinstance(padding, Core) else list(padding)
    if flat and isinstance(flat[0], tuple | list):
        return padded(input_x, flat, mode, value)
    pairs = list(zip(flat[::2], flat[1::2], strict=True))[::-1]
    return padded(input_x, [(0, 0)] * (input_x.ndim - len(pairs)) + pairs, mode, value)


def _pad_v3(
    x: Core, paddings: Any, constant_value: Any = None, *, mode: str = "constant", paddings_contiguous: bool = True
) -> Core:
    """`pad`. Unless `paddings_contiguous`, all the widths before come first."""
    flat = ints("PadV3", paddings)
    if not paddings_contiguous:
        flat = tuple(width for pair in zip(flat, flat[len(flat) // 2 :]) for width in pair)
    return _pad(x, flat, mode, constant_value)


def _depth_to_space(x: Core, *, block_size: int) -> Core:
    """Blocks of pixels from the channels, in which the place in the block varies slowest."""
    n, _, height, width = x.shape
    blocks = reshape(x, (n, block_size, block_size, -1, height, width)).transpose([0, 3, 4, 1, 5, 2])
    return reshape(blocks, (n, -1, height * block_size, width * block_size))


def _space_to_depth(x: Core, *, block_size: int) -> Core:
    """The inverse of `DepthToSpace`."""
    n, channels, height, width = (*x.shape[:2], *[size // block_size for size in x.shape[2:]])
    blocks = reshape(x, (n, channels, height, block_size, width, block_size)).transpose([0, 3, 5, 1, 2, 4])
    return reshape(blocks, (n, -1, height, width))


def _blocks(block_shape: Any, widths: Any) -> tuple[int, ...]:
    return (block_shape,) * len(widths) if isinstance(block_shape, int) else ints("block_shape", block_shape)


def _space_to_batch(input_x: Core, block_size: Any, paddings: Any) -> Core:
    """Each place in the blocks of the padded last axes as a batch of its own."""
    blocks = _blocks(block_size, paddings)
    kept = input_x.ndim - len(blocks)
    x = padded(input_x, [(0, 0)] * kept + list(paddings))
    counts = [size // block for size, block in zip(x.shape[kept:], blocks)]
    x = reshape(x, [*x.shape[:kept], *[size for pair in zip(counts, blocks) for size in pair]])
    x = x.transpose([*range(kept + 1, x.ndim, 2), *range(kept), *range(kept, x.ndim, 2)])
    return reshape(x, [-1, *input_x.shape[1:kept], *counts])


def _batch_to_space(input_x: Core, block_shape: Any, crops: Any) -> Core:
    """The inverse of `space_to_batch_nd`."""
    crops = crops.tolist() if isinstance(crops, Core) else crops
    blocks = _blocks(block_shape, crops)
    rank, kept = len(blocks), input_x.ndim - len(blocks)
    x = reshape(input_x, [*blocks, len(input_x) // math.prod(blocks), *input_x.shape[1:]])
    x = x.transpose([*range(rank, rank + kept), *[axis for i in range(rank) for axis in (rank + kept + i, i)]])
    x = reshape(x, [*x.shape[:kept], *[size * block for size, block in zip(input_x.shape[kept:], blocks)]])
    return padded(x, [(0, 0)] * kept + [(-low, -high) for low, high in crops])


def repeat(input: Core, repeats: Any, axis: int | None = None) -> Core:
    """Each element `repeats` times along `axis`, or in the flattened tensor."""
    if isinstance(repeats, tuple | list):
        repeats = repeats[0] if len(repeats) == 1 else as_core(repeats)
    return paddle.repeat_interleave(input, repeats, axis)


def _at_least(function: Function) -> Function:
    return lambda inputs: function(inputs) if isinstance(inputs, Core) else [function(each) for each in inputs]


concat, stack = _joined(paddle.concat), _joined(paddle.stack)
define({
    "Reshape reshape": reshape,
    "view_as reshape_as": lambda input, other: reshape(input, other.shape),
    "Flatten": lambda input_x: flatten(input_x),
    "flatten": flatten,
    "ravel": lambda input: paddle.flatten(input),
    "ExpandDims expand_dims unsqueeze": lambda input, axis: paddle.unsqueeze(as_core(input), axis),
    "Squeeze": lambda input_x, *, axis=(): _squeeze(input_x, axis),
    "squeeze": _squeeze,
    "atleast_1d": _at_least(paddle.atleast_1d),
    "atleast_2d": _at_least(paddle.atleast_2d),
    "atleast_3d": _at_least(paddle.atleast_3d),
    "Transpose transpose": lambda input, input_perm: paddle.transpose(input, input_perm),
    "permute": lambda input, axis: paddle.transpose(input, axis),
    "swapaxes": lambda input, axis0, axis1: paddle.swapaxes(input, axis0, axis1),
    "swapdims": lambda input, dim0, dim1: paddle.swapaxes(input, dim0, dim1),
    "moveaxis movedim": lambda x, source, destination: paddle.moveaxis(x, source, destination),
    "t": lambda input: paddle.t(input),
    "diagonal": lambda input, offset=0, dim1=0, dim2=1: paddle.diagonal(input, offset, dim1, dim2),
    "Concat": lambda tensors, *, axis=0: concat(tensors, axis),
    "concat cat ParallelConcat": concat,
    "Stack Pack": lambda tensors, *, axis=0: stack(tensors, axis),
    "stack": stack,
    "hstack": lambda tensors: paddle.hstack(tensors),
    "vstack row_stack": lambda inputs: paddle.vstack(inputs),
    "dstack": lambda tensors: paddle.dstack(tensors),
    "column_stack": lambda tensors: paddle.column_stack(tensors),
    "Split": _equal_parts,
    "split": _split,
    "SplitV": lambda input_x, *, size_splits, split_dim, num_split: paddle.split(input_x, list(size_splits), split_dim),
    "chunk": _chunk,
    "tensor_split": lambda input, indices_or_sections, axis=0: paddle.tensor_split(input, indices_or_sections, axis),
    "hsplit": lambda input, indices_or_sections: paddle.hsplit(input, indices_or_sections),
    "vsplit": lambda input, indices_or_sections: paddle.vsplit(input, indices_or_sections),
    "dsplit": lambda input, indices_or_sections: paddle.dsplit(input, indices_or_sections),
    "Unstack Unpack": lambda input_x, *, axis=0, num=None: paddle.unstack(input_x, axis, num),
    "unstack unbind": lambda input, axis=0: paddle.unbind(input, axis),
    "Tile tile": lambda input, dims: paddle.tile(input, dims),
    "repeat_elements": lambda x, rep, axis=0: repeat(x, rep, axis),
    "repeat_interleave": repeat,
    "BroadcastTo": lambda input_x, *, shape: _broadcast_to(input_x, shape),
    "broadcast_to Expand expand": _broadcast_to,
    "expand_as": lambda input, other: _broadcast_to(input, other.shape),
    "Slice slice tensor_slice": _slice,
    "strided_slice": _strided_slice,
    "StridedSlice": lambda input_x, begin, end, strides, *, begin_mask=0, end_mask=0, ellipsis_mask=0, new_axis_mask=0,
    shrink_axis_mask=0: _strided_slice(
        input_x, begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask),
    "narrow": lambda input, axis, start, length: paddle.narrow(input, axis, start, length),
    "ReverseV2": lambda input_x, *, axis: paddle.flip(input_x, axis),
    "flip reverse": lambda input, dims: paddle.flip(input, dims),
    "fliplr": lambda input: paddle.flip(input, 1),
    "flipud": lambda input: paddle.flip(input, 0),
    "rot90": lambda input, k=1, dims=(0, 1): paddle.rot90(input, k, dims),
    "Roll": lambda input_x, *, shifts, dims=None: paddle.roll(input_x, shifts, dims),
    "roll": lambda input, shifts, dims=None: paddle.roll(input, shifts, dims),
    "ReverseSequence": lambda x, seq_lengths, *, seq_dim, batch_dim=0: _reverse_sequence(
        x, seq_lengths, seq_dim, batch_dim),
    "reverse_sequence": _reverse_sequence,
    "Pad": lambda input_x, *, paddings: padded(input_x, paddings),
    "pad": _pad,
    "PadV3": _pad_v3,
    "MirrorPad": lambda input_x, paddings, *, mode="REFLECT": padded(input_x, paddings, mode.lower()),
    "mirror_pad": lambda input_x, paddings, mode: padded(input_x, paddings, mode.lower()),
    "Padding": lambda x, *, pad_dim_size=8: _pad(x, (0, pad_dim_size - 1)),
    "padding": lambda x, pad_dim_size=8: _pad(x, (0, pad_dim_size - 1)),
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "SpaceToBatchND SpaceToBatch": lambda x, *, block_shape, paddings: _space_to_batch(x, block_shape, paddings),
    "space_to_batch_nd": _space_to_batch,
    "BatchToSpaceND BatchToSpace": lambda x, *, block_shape, crops: _batch_to_space(x, block_shape, crops),
    "BatchToSpaceNDV2 batch_to_space_nd": _batch_to_space,
    "Select select where": lambda condition, input, other: paddle.where(as_core(condition), *alike(input, other)),
})  # fmt: skip
