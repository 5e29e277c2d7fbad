"""Functions that move rows between sequences, or change their boundaries."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine.core.primitives.elementwise import astype, where
from proa._engine.core.primitives.lookup import checked, scatter, take
from proa._engine.core.primitives.movement import concat, reshaped
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir.errors import ShapeError
from proa._lib.programs.op import op
from proa._lib.programs.ragged import LoD, Ragged, sequences, with_lod
from proa._lib.programs.record import declared
from proa._lib.programs.results import Result, level_of, rows_like
from proa._lib.programs.sequence import by_row, gathered, spans
from proa.compat.fluid.layers._support import integers
from proa.nn import functional

__all__ = [
    "lod_reset", "lod_append", "sequence_concat", "sequence_slice", "sequence_expand", "sequence_expand_as",
    "sequence_pad", "sequence_unpad", "sequence_reshape", "sequence_reverse", "sequence_scatter", "sequence_mask",
]  # fmt: skip


def _offsets(name: str, given: Any, rows: int) -> np.ndarray:
    numbers = np.array(integers(given), np.int64)
    if len(numbers) > 1 and numbers[0] == 0 and numbers[-1] == rows and (np.diff(numbers) >= 0).all():
        return numbers
    if numbers.sum() != rows or (numbers < 0).any():
        raise ValueError(f"{name}: {numbers.tolist()} are neither offsets nor lengths of {rows} rows.")
    return np.append(0, np.cumsum(numbers))


def _lod_reset(x: Tensor, y: Any) -> Tensor:
    return with_lod(x, LoD(y.lod.levels if level_of(y) else [_offsets("lod_reset", y, x.shape[0])]))


def lod_reset(x: Tensor, y: Tensor | None = None, target_lod: Sequence[int] | None = None) -> Tensor:
    """`x` with the LoD of `y`; or with one level, whose offsets are the elements of `y` or `target_lod`."""
    if y is None and target_lod is None:
        raise ValueError("lod_reset: give y or target_lod.")
    return declared(_lod_reset, (x, target_lod if y is None else y), Result(x.shape, x.dtype, max(level_of(y), 1)))


def _lod_append(x: Any, level: Any) -> Tensor:
    offsets = level.lod.offsets if level_of(level) else _offsets("lod_append", level, x.shape[0])
    return with_lod(x, LoD([*(x.lod.levels if level_of(x) else ()), offsets]))


def lod_append(x: Tensor, level: Any) -> Tensor:
    """`x` with one more, innermost level of offsets."""
    return declared(_lod_append, (x, level), Result(x.shape, x.dtype, level_of(x) + 1))


def _sequence_concat(inputs: list[Tensor]) -> Tensor:
    parts = [sequences("sequence_concat", x) for x in inputs]
    if len(counts := {x.lod.count for x in parts}) != 1:
        raise ValueError(f"sequence_concat: the inputs must have as many sequences, got {sorted(counts)}.")
    bases = np.cumsum([0, *(x.lod.rows for x in parts)])
    starts = np.stack([x.lod.offsets[:-1] + base for x, base in zip(parts, bases)], 1)
    lengths = np.stack([x.lod.lengths for x in parts], 1)
    whole = concat(*parts, axis=0)
    return gathered(whole, spans(starts.ravel(), lengths.ravel()), LoD.of_lengths([lengths.sum(1)]))


def sequence_concat(input: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Sequence i is sequence i of each input, one after the other."""
    return declared(_sequence_concat, (list(input),), rows_like(input[0], level=1))


def _sequence_slice(input: Tensor, offset: Tensor, length: Tensor) -> Tensor:
    lod, starts, lengths = sequences("sequence_slice", input).lod, offset.numpy().ravel(), length.numpy().ravel()
    if (
        {len(starts), len(lengths)} != {lod.count}
        or ((starts | lengths) < 0).any()
        or (starts + lengths > lod.lengths).any()
    ):
        raise ValueError(
            f"sequence_slice: offsets {starts} and lengths {lengths} do not fit sequences of {lod.lengths}."
        )
    return gathered(input, spans(lod.offsets[:-1] + starts, lengths), LoD.of_lengths([lengths]))


def sequence_slice(input: Tensor, offset: Tensor, length: Tensor, name: str | None = None) -> Tensor:
    """Of each sequence, its `length` rows from its `offset` on."""
    return declared(_sequence_slice, (input, offset, length), Result(input.shape, input.dtype, 1))


def _repeated(name: str, count: int, times: np.ndarray) -> np.ndarray:
    if count != len(times):
        raise ValueError(f"{name}: x has {count} entries to repeat, but y has {len(times)} sequences.")
    return np.repeat(np.arange(count), times)


def _sequence_expand(x: Any, y: Tensor, ref_level: int) -> Tensor:
    levels = sequences("sequence_expand", y).lod.levels
    if not -1 <= ref_level < len(levels):
        raise ValueError(f"sequence_expand: ref_level {ref_level} is not among the {len(levels)} levels of y.")
    if level_of(x) != 1:
        chosen = _repeated("sequence_expand", x.shape[0], np.diff(levels[ref_level]))
        return take(x, from_array(chosen), axis=0)
    chosen = _repeated("sequence_expand", x.lod.count, np.diff(levels[ref_level]))
    return gathered(x, spans(x.lod.offsets[chosen], x.lod.lengths[chosen]), LoD.of_lengths([x.lod.lengths[chosen]]))


def sequence_expand(x: Tensor, y: Tensor, ref_level: int = -1, name: str | None = None) -> Tensor:
    """Each sequence of `x`, or without a LoD each row, as often as its entry at `ref_level` of `y` is long."""
    return declared(_sequence_expand, (x, y, ref_level), rows_like(x))


def _sequence_expand_as(x: Tensor, y: Tensor) -> Tensor:
    lod = sequences("sequence_expand_as", y).lod
    return gathered(x, _repeated("sequence_expand_as", x.shape[0], lod.lengths), lod)


def sequence_expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Row i of `x` for each row of sequence i of `y`."""
    return declared(_sequence_expand_as, (x, y), rows_like(x, level=max(level_of(y), 1)))


def _sequence_pad(x: Tensor, pad_value: Tensor, maxlen: int | None) -> tuple[Tensor, Tensor]:
    lod = sequences("sequence_pad", x).lod
    if maxlen is not None and maxlen < lod.longest:
        raise ValueError(f"sequence_pad: maxlen is {maxlen}, but a sequence has {lod.longest} rows.")
    steps = lod.steps(lod.longest if maxlen is None else maxlen)
    fill = reshaped(astype(pad_value.detach(), x.dtype), () if pad_value.size == 1 else x.shape[1:])
    padded = where(by_row(steps >= 0, x.ndim + 1), take(x, from_array(steps), axis=0), fill)
    return padded, from_array(lod.lengths)


def sequence_pad(x: Tensor, pad_value: Tensor, maxlen: int | None = None, name: str | None = None) -> Any:
    """[sequences, `maxlen` or the longest, ...] filled up with one number or one row, and the lengths."""
    maxlen = None if maxlen == -1 else maxlen
    # Without maxlen, 1.8 declares one step, and programs make their parameters by that shape.
    outs = Result([-1, maxlen or 1, *x.shape[1:]], x.dtype), Result([-1], "int64")
    return declared(_sequence_pad, (x, pad_value, maxlen), *outs)


def unpadded(name: str, x: Tensor, length: Tensor) -> Ragged:
    """The first `length[i]` steps of each `x[i]`, as sequences."""
    lengths = length.numpy().ravel().astype(np.int64)
    if x.ndim < 2 or len(lengths) != x.shape[0] or ((lengths < 0) | (lengths > x.shape[1])).any():
        raise ShapeError(f"{name}: the lengths {lengths.tolist()} do not fit a padded tensor of shape {x.shape}.")
    flat = reshaped(x, [x.shape[0] * x.shape[1], *(x.shape[2:] or [1])])
    return gathered(flat, spans(np.arange(len(lengths)) * x.shape[1], lengths), LoD.of_lengths([lengths]))


def _sequence_unpad(x: Tensor, length: Tensor) -> Tensor:
    return unpadded("sequence_unpad", x, length)


def sequence_unpad(x: Tensor, length: Tensor, name: str | None = None) -> Tensor:
    """The first `length[i]` steps of each `x[i]`, as sequences."""
    return declared(_sequence_unpad, (x, length), rows_like(x, *(x.shape[2:] or [1]), level=1))


def _sequence_reshape(input: Tensor, new_dim: int) -> Tensor:
    x = sequences("sequence_reshape", input)
    offsets, rest = np.divmod(x.lod.offsets * math.prod(x.shape[1:]), new_dim)
    if rest.any():
        raise ShapeError(
            f"sequence_reshape: sequences of {x.lod.lengths} rows of {x.shape[1:]} do not fill rows of {new_dim}."
        )
    return Ragged(LoD([offsets]), reshaped(x, [x.size // new_dim, new_dim]))


def sequence_reshape(input: Tensor, new_dim: int) -> Tensor:
    """The elements of each sequence in rows of `new_dim`."""
    return declared(_sequence_reshape, (input, new_dim), rows_like(input, new_dim, level=1))


def _sequence_reverse(x: Tensor) -> Tensor:
    lod = sequences("sequence_reverse", x).lod
    return gathered(x, np.repeat(lod.offsets[1:] - 1, lod.lengths) - lod.places, lod)


def sequence_reverse(x: Tensor, name: str | None = None) -> Tensor:
    """Each sequence from its end to its start."""
    return declared(_sequence_reverse, (x,), Result(x.shape, x.dtype, level_of(x)))


def _sequence_scatter(input: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    ids = sequences("sequence_scatter", index)
    if input.ndim != 2 or input.shape[0] != ids.lod.count or updates.size != ids.lod.rows:
        shapes = f"{input.shape}, {ids.lod.count} sequences of {ids.lod.rows} indices and {updates.shape}"
        raise ShapeError(
            f"sequence_scatter: expected a row for each sequence and an update for each index, got {shapes}."
        )
    columns = checked("sequence_scatter: index", reshaped(ids, [ids.lod.rows]), input.shape[1])
    parts = reshaped(with_lod(updates, ids.lod), columns.shape)
    cells = from_array(ids.lod.owners * input.shape[1]) + columns
    flat = scatter(reshaped(input, [input.size]), cells, parts, axis=0, add=True)
    return reshaped(flat, input.shape)


def sequence_scatter(input: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """`input` with sequence i of `updates` added to row i, at the columns in sequence i of `index`."""
    return declared(_sequence_scatter, (input, index, updates), Result(input.shape, input.dtype))


@op
def sequence_mask(x: Tensor, maxlen: Any = None, dtype: Any = "int64", name: str | None = None) -> Tensor:
    """A new last axis of `maxlen`, or of the largest length, that is 1 before each length in `x`."""
    size = None if maxlen is None else integers(maxlen)[0]
    return functional.sequence_mask(x, None if size == -1 else size, dtype)
