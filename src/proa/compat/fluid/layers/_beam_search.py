"""Beam search inside a `While`. A LoD's first level groups prefixes by source, and its second their successors."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor, from_array
from proa._lib.programs.ragged import LoD, Ragged, sequences
from proa._lib.programs.record import declared
from proa._lib.programs.results import detached
from proa._lib.programs.structured import TensorList

__all__ = ["beam_search", "beam_search_decode"]


def _beam_search(
    pre_ids: Tensor, pre_scores: Tensor, ids: Tensor | None, scores: Tensor, beams: int, end: int, level: int,
    is_accumulated: bool,
) -> list[Tensor]:  # fmt: skip
    sources, *inner = sequences("beam_search", scores).lod.levels[level:]
    for offsets in inner:
        sources = offsets[sources]
    width, before = math.prod(scores.shape[1:]), pre_scores.numpy().reshape(-1, 1)
    given, has_ended = scores.numpy().reshape(-1, width), pre_ids.numpy().ravel() == end
    with np.errstate(divide="ignore"):
        totals = np.where(has_ended[:, None], before, given if is_accumulated else before + np.log(given)).ravel()
    tokens: Any = np.arange(width) if ids is None else ids.numpy().reshape(-1, width)
    tokens = np.where(has_ended[:, None], end, tokens).ravel()
    is_open = (~has_ended[:, None] | (np.arange(width) == 0)).ravel()  # An ended prefix has one successor.
    chosen = [np.zeros(0, np.int64)]
    for first, last in itertools.pairwise(sources * width):
        own = first + np.flatnonzero(is_open[first:last])
        if len(own) > beams:
            own = own[totals[own] >= np.partition(totals[own], -beams)[-beams]]
        best = own[np.lexsort((-(own // width), -totals[own]))[:beams]]
        if not has_ended[best // width].all():
            chosen.append(best[np.argsort(best // width, kind="stable")])
    picks = np.concatenate(chosen)
    lod = LoD([sources, np.searchsorted(picks // width, np.arange(len(has_ended) + 1))])
    results = [Ragged(lod, from_array(array[picks, None])) for array in (tokens, totals)]
    return [*results, from_array((picks // width).astype(np.int32))]


def beam_search(
    pre_ids: Tensor, pre_scores: Tensor, ids: Tensor | None, scores: Tensor, beam_size: int, end_id: int,
    level: int = 0, is_accumulated: bool = True, name: str | None = None, return_parent_idx: bool = False,
) -> tuple[Tensor, ...]:  # fmt: skip
    """The ids and scores of each source's `beam_size` best successors, and if asked the rows that they follow.

    A source whose beams have all ended gets none. Unless `is_accumulated`, `scores` are this step's probabilities.
    """
    args = pre_ids, pre_scores, ids, scores, beam_size, end_id, level, is_accumulated
    outs = detached([-1, 1], "int64", 2), detached([-1, 1], scores.dtype, 2), detached([-1], "int32")
    return declared(_beam_search, args, *outs)[: 2 + return_parent_idx]


def _beam_search_decode(ids: TensorList, scores: TensorList, end: int) -> list[Tensor]:
    lods = [sequences("beam_search_decode", step).lod for step in ids.items]
    if not lods or any(len(lod.levels) != 2 for lod in lods):
        raise ValueError("beam_search_decode: expected an array of steps whose LoD has two levels.")
    tokens, totals = ([step.numpy().ravel() for step in array.items] for array in (ids, scores))

    def path(last: int, row: Any) -> list[tuple[Any, Any]]:
        found: list[tuple[Any, Any]] = []
        for step in range(last, -1, -1):
            if tokens[step][row] != end or not found:
                found.append((tokens[step][row], totals[step][row]))
            row = np.searchsorted(lods[step].offsets, row, "right") - 1
        return found[::-1]

    groups = []
    for source in range(len(lods[0].levels[0]) - 1):
        alive = [range(*lod.offsets[lod.levels[0][source : source + 2]]) for lod in lods]
        last = max((step for step, rows in enumerate(alive) if rows), default=0)
        groups.append(sorted((path(last, row) for row in alive[last]), key=lambda found: -found[-1][1]))
    paths = list(itertools.chain(*groups))
    lod = LoD.of_lengths([list(map(len, groups)), list(map(len, paths))])
    columns = zip(*itertools.chain(*paths))
    return [Ragged(lod, from_array(np.array(column))) for column in columns]


def beam_search_decode(ids: Any, scores: Any, beam_size: int, end_id: int, name: str | None = None) -> Any:
    """From the arrays of each step's results: the ids and scores of each source's hypotheses, the best first."""
    outs = detached([-1], "int64", 2), detached([-1], scores.dtype, 2)
    return declared(_beam_search_decode, (ids, scores, end_id), *outs)
