"""Moving elements without changing them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir import dtypes
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.errors import ShapeError
from proa._lib.programs.op import op, put
from proa._lib.programs.ragged import LoD, Ragged, like, row_wise, with_lod
from proa._lib.programs.variable import Variable
from proa.compat.fluid.layers._activations import activate
from proa.compat.fluid.layers._reductions import as_matrix
from proa.compat.fluid.layers._support import at_least_1d, integers

__all__ = [
    "reshape", "transpose", "concat", "split", "stack", "unstack", "squeeze", "unsqueeze", "flatten", "expand", "slice",
    "gather", "shape", "cast",
]  # fmt: skip


def _is_sizes(x: Tensor) -> bool:
    """Whether `x` is a few known integers. Working on those in NumPy keeps a shape from ending the plan."""
    return type(x) is Tensor and x.dtype.is_integer and x.ndim == 1 and x.size <= 8 and type(x._value.data) is Buffer


@op
def _reshape(
    x: Tensor, shape: Any, actual_shape: Tensor | None = None, act: str | None = None, inplace: bool = False,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    sizes = integers(shape if actual_shape is None else actual_shape)
    return activate(like(tensor.reshape(x, sizes), x), act)


def reshape(
    x: Tensor, shape: Any, actual_shape: Tensor | None = None, act: str | None = None, inplace: bool = False,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """`x` in `actual_shape` or else `shape`, where 0 keeps a size and -1 is the rest; then `act`.

    With `inplace`, a result of the current block has the new shape itself from here on.
    """
    if inplace and isinstance(x, Variable) and x.op and not x.persistable and x.block is x.block.program._current:
        return activate(put(x, _reshape(x, shape, actual_shape)), act)
    return _reshape(x, shape, actual_shape, act)


@op
def transpose(x: Tensor, perm: Sequence[int], name: str | None = None) -> Tensor:
    """`x` with its axes in the order `perm`."""
    return tensor.transpose(x, list(perm))


@op
def concat(input: Sequence[Tensor], axis: Any = 0, name: str | None = None) -> Tensor:
    """The tensors joined along `axis`. Sequences that are joined along the first follow each other."""
    parts, (axis,) = [input] if isinstance(input, Tensor) else list(input), integers(axis)
    if parts and axis % parts[0].ndim:
        return row_wise(tensor.concat, 1, parts, axis)
    if parts and all(map(_is_sizes, parts)):
        return from_array(np.concatenate([part.numpy() for part in parts]))
    result = tensor.concat(parts, axis)
    if all(type(part) is Ragged for part in parts):
        levels = zip(*(part.lod.levels for part in parts), strict=True)  # type: ignore[attr-defined]
        return with_lod(result, LoD.of_lengths([np.concatenate([*map(np.diff, level)]).tolist() for level in levels]))
    return result


@op
def split(input: Tensor, num_or_sections: Any, dim: Any = -1, name: str | None = None) -> list[Tensor]:
    """So many equal parts along `dim`, or parts of these sizes, of which one may be -1."""
    sections = num_or_sections if isinstance(num_or_sections, int) else integers(num_or_sections)
    (axis,) = integers(dim)
    return list(row_wise(tensor.split, int(axis % input.ndim > 0), input, sections, axis))


@op
def stack(x: Sequence[Tensor], axis: int = 0) -> Tensor:
    """The tensors along a new `axis`."""
    return tensor.stack([x] if isinstance(x, Tensor) else list(x), axis)


@op
def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """The entries along `axis`, of which there must be `num` if that is given."""
    if num not in (None, x.shape[axis]):
        raise ShapeError(f"unstack: axis {axis} of {x.shape} does not have num={num} entries.")
    return [at_least_1d(part) for part in tensor.unstack(x, axis)]


@op
def squeeze(input: Tensor, axes: Sequence[int], name: str | None = None) -> Tensor:
    """`input` without those of `axes` that have size 1, or without all such if the list is empty."""
    chosen = [axis % input.ndim for axis in integers(axes)] or range(input.ndim)
    sizes = [size for axis, size in enumerate(input.shape) if size != 1 or axis not in chosen] or [1]
    return like(reshaped(input, sizes), input)


@op
def unsqueeze(input: Tensor, axes: Any, name: str | None = None) -> Tensor:
    """`input` with an axis of size 1 put in at each of `axes` in turn."""
    axes = integers(axes)
    return row_wise(tensor.unsqueeze, int(all(axis > 0 or axis == -1 for axis in axes)), input, axes)


@op
def flatten(x: Tensor, axis: int = 1, name: str | None = None) -> Tensor:
    """A matrix whose rows are the axes before `axis`."""
    return row_wise(as_matrix, int(axis == 1), x, axis)


@op
def expand(x: Tensor, expand_times: Any, name: str | None = None) -> Tensor:
    """`x` repeated so many times along each axis."""
    if len(times := integers(expand_times)) != x.ndim:
        raise ShapeError(f"expand: expand_times {times} must have a number for each axis of {x.shape}.")
    return row_wise(tensor.tile, int(times[0] == 1), x, times)


@op
def slice(input: Tensor, axes: Sequence[int], starts: Any, ends: Any) -> Tensor:
    """From `starts` up to `ends` along `axes`."""
    starts, ends = integers(starts), integers(ends)
    if _is_sizes(input) and list(axes) == [0]:
        return from_array(input.numpy()[starts[0] : ends[0]])
    return row_wise(tensor.slice, int(all(axis % input.ndim for axis in axes)), input, list(axes), starts, ends)


@op
def gather(input: Tensor, index: Tensor, overwrite: bool = True) -> Tensor:
    """The rows `index`. The gradients of a row that is taken twice add up, whatever `overwrite` says."""
    return tensor.gather(input, reshaped(index, [index.size]))


@op
def shape(input: Tensor) -> Tensor:
    """The sizes of the axes, as int32."""
    return from_array(np.array(input.shape, np.int32))


@op(rows=1)
def cast(x: Tensor, dtype: Any) -> Tensor:
    """`x` in another dtype."""
    dtype = dtypes.as_dtype(dtype)
    return from_array(x.numpy().astype(dtype.numpy)) if dtype.is_integer and _is_sizes(x) else astype(x, dtype)
