"""Ops on batches of sequences. They read the LoD in Python, and give the plan index tensors."""

from __future__ import annotations

import numpy as np

from proa._engine.core.primitives.elementwise import astype, where
from proa._engine.core.primitives.lookup import scatter, take, take_along
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, filled, from_array, scalar, wrap
from proa._engine.ir.spec import Spec
from proa._lib.ops.support import check_choice
from proa._lib.programs.op import op
from proa._lib.programs.ragged import LoD, Ragged, sequences, with_lod


def by_row(values: np.ndarray, ndim: int) -> Tensor:
    """`values` as a tensor that broadcasts over the later axes of one with `ndim`."""
    return from_array(values.reshape(values.shape + (1,) * (ndim - values.ndim)))


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers of `lengths[i]` rows from each of `starts` on."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def gathered(x: Tensor, rows: np.ndarray, lod: LoD) -> Ragged:
    """The `rows` of `x` under `lod`."""
    return Ragged(lod, take(x, from_array(rows.astype(np.int64)), axis=0))


def _largest(x: Ragged) -> Tensor:
    """The gradient goes to the first of equal elements."""
    steps = x.lod.steps()
    spread = take(wrap(x._value), from_array(np.where(steps < 0, steps[:, :1], steps)), axis=0)
    starts = np.minimum(x.lod.offsets[:-1], max(x.lod.rows - 1, 0))
    return take_along(x, spread.argmax(1) + by_row(starts, x.ndim), 0)


@op
def sequence_pool(input: Tensor, pool_type: str, is_test: bool = False, pad_value: float = 0.0) -> Tensor:
    """One row for each sequence: its "sum", "average", "sqrt", "max", "first" or "last".

    "sqrt" is the sum over the root of the length. An empty sequence gives `pad_value`.
    """
    x, kind = sequences("sequence_pool", input), pool_type.lower()
    check_choice("sequence_pool", "pool_type", kind, ("sum", "average", "sqrt", "max", "first", "last"))
    lod = x.lod
    if kind == "max":
        result = _largest(x)
    elif kind in ("first", "last"):
        result = take(x, from_array(lod.offsets[:-1] if kind == "first" else lod.offsets[1:] - 1), axis=0)
    else:
        zeros = filled(Spec((lod.count, *x.shape[1:]), x.dtype), 0)
        result = scatter(zeros, from_array(lod.owners), x, axis=0, add=True)
        if kind != "sum":
            divisors = np.maximum(lod.lengths, 1) ** (0.5 if kind == "sqrt" else 1.0)
            result = result / astype(by_row(divisors, x.ndim), x.dtype)
    result = where(by_row(lod.lengths > 0, x.ndim), result, scalar(pad_value, x.dtype))
    return with_lod(reshaped(result, [lod.count, *x.shape[1:]]), lod.outer())


def sequence_first_step(input: Tensor) -> Tensor:
    """The first row of each sequence."""
    return sequence_pool(input, "first")


def sequence_last_step(input: Tensor) -> Tensor:
    """The last row of each sequence."""
    return sequence_pool(input, "last")
