"""Packs blocks with known lifetimes into one arena."""

from __future__ import annotations

import bisect
import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from proa._engine.ir.symbols import largest, maximum, varies

_MOST_BELOW = 4  # on average


def pack(spans: Sequence[tuple[int, int, int]]) -> tuple[list[int], int]:
    """An offset for each (first use, last use, bytes), given in order of first use, and the arena's size.

    Each block takes the smallest gap that fits it, or else goes on top.
    """
    offsets: list[int] = []
    gaps: list[tuple[int, int]] = []  # (start, end), in order and never adjacent
    dying: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    top = now = 0
    for first, last, size in spans:
        while now < first:
            for gap in dying.pop(now, ()):
                _free(gaps, *gap)
            now += 1
        fitting = [(end - start, index) for index, (start, end) in enumerate(gaps) if end - start >= size]
        if fitting and size:
            index = min(fitting)[1]
            start, end = gaps[index]
            gaps[index : index + 1] = [(start + size, end)] if start + size < end else []
        else:
            start = gaps.pop()[0] if size and gaps and gaps[-1][1] == top else top
            top = start + size
        offsets.append(start)
        if size:
            dying[last].append((start, start + size))
    return offsets, top


def pack_by_size(spans: Sequence[tuple[int, int, int]]) -> tuple[list[int], int]:
    """Like `pack`, but a block takes only the place of one of its own size, the one that died last.

    Threads divide equal blocks alike, so each cache line then stays with one core from step to step.
    """
    offsets: list[int] = []
    places: defaultdict[int, list[list[int]]] = defaultdict(list)  # [last use, offset] for each size
    top = 0
    for first, last, size in spans:
        place = max((place for place in places[size] if place[0] < first), default=None)
        if place is None:
            place, top = [last, top], top + size
            places[size].append(place)
        place[0] = last
        offsets.append(place[1])
    return offsets, top


def pack_in_layers(spans: Sequence[tuple[int, int, Any]]) -> tuple[list[Any], Any] | None:
    """Like `pack`, for sizes that are symbols. None if the formulas would be too many.

    Blocks lie in the order that suits their largest sizes so far, each on the highest of those below that it meets.
    """
    usual, _ = pack([(first, last, largest(size)) for first, last, size in spans])
    highest = np.full(max(last for _, last, _ in spans) + 1, -1)  # the block on top at each time
    order, below = sorted(range(len(spans)), key=usual.__getitem__), dict[int, set[int]]()
    for block in order:
        times = slice(spans[block][0], spans[block][1] + 1)
        below[block], highest[times] = set(highest[times].tolist()), block
    if sum(map(len, below.values())) > _MOST_BELOW * len(spans):
        return None
    offsets: list[Any] = [0] * len(spans)
    ends: dict[int, Any] = {-1: 0}
    for block in order:
        offsets[block] = _greatest(ends[other] for other in below[block])
        ends[block] = offsets[block] + spans[block][2]
    return offsets, _greatest(ends[block] for block in set(highest.tolist()))


def _greatest(numbers: Iterable[Any]) -> Any:
    distinct = {repr(number): number for number in numbers}
    return functools.reduce(maximum, [distinct[name] for name in sorted(distinct)])


def pack_in_places(spans: Sequence[tuple[int, int, Any]], *, mixes: bool) -> tuple[list[Any], Any]:
    """Like `pack_by_size`, for sizes that are symbols. If it `mixes`, a place grows to take blocks of several sizes."""
    sizes: list[Any] = []
    free: dict[str, list[int]] = {}  # places by their size, the one that was left last at the end
    dying: defaultdict[int, list[int]] = defaultdict(list)
    chosen, now = [], 0
    for first, last, size in spans:
        while now < first:
            for place in dying.pop(now, ()):
                free.setdefault(repr(sizes[place]), []).append(place)
            now += 1
        name = repr(size)
        if name not in free and mixes:
            misfits = {other: largest(sizes[places[0]]) / max(largest(size), 1) for other, places in free.items()}
            near = [(ratio < 1, abs(ratio - 1), other) for other, ratio in misfits.items() if 0.25 <= ratio <= 8]
            name = min(near)[2] if near else name
        if name in free:
            place = free[name].pop() if len(free[name]) > 1 else free.pop(name)[0]
            sizes[place] = maximum(sizes[place], size)
        else:
            place = len(sizes)
            sizes.append(size)
        chosen.append(place)
        dying[last].append(place)
    starts, top = [0] * len(sizes), 0
    for place in sorted(range(len(sizes)), key=lambda place: (varies(sizes[place]), repr(sizes[place]))):
        starts[place], top = top, top + sizes[place]
    return [starts[place] for place in chosen], top


def _free(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    index = bisect.bisect(gaps, (start, end))
    if index < len(gaps) and gaps[index][0] == end:
        end = gaps.pop(index)[1]
    if index and gaps[index - 1][1] == start:
        index -= 1
        start = gaps.pop(index)[0]
    gaps.insert(index, (start, end))
