"""Aligning, decoding and scoring sequences of labels. With lengths, the inputs are padded and have no LoD."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, from_array
from proa._lib.ops.support import check_choice
from proa._lib.programs.ragged import LoD, Ragged, sequences
from proa._lib.programs.record import declared
from proa._lib.programs.results import Result, detached
from proa.compat.fluid.layers._sequence_layout import unpadded
from proa.nn import functional

__all__ = ["warpctc", "ctc_greedy_decoder", "edit_distance", "chunk_eval"]

_SCHEMES = {"IOB": "BI", "IOE": "IE", "IOBES": "BIES", "plain": "I"}


def _ragged(name: str, x: Tensor, length: Tensor | None) -> Ragged:
    return sequences(name, x) if length is None else unpadded(name, x, length)


def _warpctc(logits: Tensor, label: Tensor, blank: int, by_times: bool, frames: Any, lengths: Any) -> Tensor:
    if frames is None or lengths is None:
        x, y = sequences("warpctc", logits), sequences("warpctc", label)
        logits = take(x, from_array(np.ascontiguousarray(x.lod.steps().T)), axis=0)
        label = take(reshaped(y, [y.lod.rows]), from_array(y.lod.steps()), axis=0)
        frames, lengths = from_array(x.lod.lengths), from_array(y.lod.lengths)
    losses = functional.ctc_loss(logits, label, frames, lengths, blank, "none", by_times)
    return reshaped(losses, [losses.size, 1])


def warpctc(
    input: Tensor, label: Tensor, blank: int = 0, norm_by_times: bool = False, input_length: Tensor | None = None,
    label_length: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The CTC loss of each sequence of logits. Padded logits are [steps, batch, classes]."""
    args = input, label, blank, norm_by_times, input_length, label_length
    return declared(_warpctc, args, Result([-1, 1], input.dtype))


def _ctc_align(input: Tensor, blank: int, length: Tensor | None, padding_value: int) -> Any:
    x = _ragged("ctc_greedy_decoder", input, length)
    ids = x.numpy().argmax(1)
    is_kept = (ids != blank) & ((ids != np.roll(ids, 1)) | (x.lod.places == 0))
    lod = LoD([np.append(0, np.cumsum(is_kept))[x.lod.offsets]])
    if length is None:
        return Ragged(lod, from_array(ids[is_kept, None]))
    return from_array(np.append(ids[is_kept], padding_value)[lod.steps(input.shape[1])]), from_array(
        lod.lengths[:, None]
    )


def ctc_greedy_decoder(
    input: Tensor, blank: int, input_length: Tensor | None = None, padding_value: int = 0, name: str | None = None
) -> Any:
    """The likeliest class of each step, without repeats and blanks. With `input_length`, padded, and their lengths."""
    outs = (
        [Result([-1, 1], "int64", 1)]
        if input_length is None
        else [Result(input.shape[:2], "int64"), Result([input.shape[0], 1], "int64")]
    )
    return declared(_ctc_align, (input, blank, input_length, padding_value), *outs)


def _levenshtein(a: np.ndarray, b: np.ndarray) -> int:
    row = ramp = np.arange(len(b) + 1)
    for token in a:
        row = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (b != token)))
        row = np.minimum.accumulate(row - ramp) + ramp  # insertions
    return int(row[-1])


def _edit_distance(pair: Sequence[Tensor], lengths: Sequence[Any], normalized: bool, ignored: list[int]) -> Any:
    sides = []
    for side, length in zip(pair, lengths):
        x = _ragged("edit_distance", side, length)
        ids = x.numpy().ravel()
        sides.append([ids[a:b][~np.isin(ids[a:b], ignored)] for a, b in itertools.pairwise(x.lod.offsets)])
    if len(sides[0]) != len(sides[1]):
        raise ValueError(f"edit_distance: got {len(sides[0])} sequences and {len(sides[1])} labels.")
    if normalized and not all(map(len, sides[1])):
        raise ValueError("edit_distance: a label is empty, so its distance cannot be normalized.")
    distances = [_levenshtein(a, b) / (len(b) if normalized else 1) for a, b in zip(*sides)]
    return from_array(np.array(distances, np.float32).reshape(-1, 1)), from_array(np.array([len(distances)]))


def edit_distance(
    input: Tensor, label: Tensor, normalized: bool = True, ignored_tokens: Sequence[int] | None = None,
    input_length: Tensor | None = None, label_length: Tensor | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Each sequence's Levenshtein distance from its label, if `normalized` over that one's length; and their number."""
    args = (input, label), (input_length, label_length), normalized, list(ignored_tokens or ())
    return declared(_edit_distance, args, detached([-1, 1], "float32"), Result([1], "int64"))


def _chunks(x: Ragged, roles: str, types: int, excluded: list[int]) -> set[tuple[int, ...]]:
    """The first row, last row and type of each chunk."""
    kind, tag = np.divmod(x.numpy().ravel(), len(roles))
    if ((kind < 0) | (kind > types)).any():
        raise ValueError(f"chunk_eval: a tag is out of range [0, {types * len(roles)}].")
    opens, closes = (np.array([role in group for role in roles])[tag] for group in ("BS", "ES"))
    starts = np.flatnonzero((x.lod.places == 0) | (kind != np.roll(kind, 1)) | opens | np.roll(closes, 1))
    found = np.stack([starts, np.append(starts, len(kind))[1:] - 1, kind[starts]], 1)
    return set(map(tuple, found[~np.isin(kind[starts], [types, *excluded])].tolist()))


def _chunk_eval(input: Tensor, label: Tensor, length: Tensor | None, *options: Any) -> list[Tensor]:
    x, y = (_ragged("chunk_eval", side, length) for side in (input, label))
    if not np.array_equal(x.lod.offsets, y.lod.offsets):
        raise ValueError(f"chunk_eval: the sequences have the lengths {x.lod.lengths}, but the labels {y.lod.lengths}.")
    found, true = _chunks(x, *options), _chunks(y, *options)
    counts = len(found), len(true), len(found & true)
    shares = [counts[2] / max(size, 1) for size in (counts[0], counts[1], (counts[0] + counts[1]) / 2)]
    return [from_array(np.array([value])) for value in (*map(np.float32, shares), *counts)]


def chunk_eval(
    input: Tensor, label: Tensor, chunk_scheme: str, num_chunk_types: int,
    excluded_chunk_types: Sequence[int] | None = None, seq_length: Tensor | None = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Precision, recall and F1 of chunks, then how many were found, are labelled, and are right."""
    check_choice("chunk_eval", "chunk_scheme", chunk_scheme, tuple(_SCHEMES))
    args = input, label, seq_length, _SCHEMES[chunk_scheme], num_chunk_types, list(excluded_chunk_types or ())
    return declared(_chunk_eval, args, *[detached([1], "float32")] * 3, *[Result([1], "int64")] * 3)
