"""Packs blocks with known lifetimes into one arena."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Sequence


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


def _free(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    index = bisect.bisect(gaps, (start, end))
    if index < len(gaps) and gaps[index][0] == end:
        end = gaps.pop(index)[1]
    if index and gaps[index - 1][1] == start:
        index -= 1
        start = gaps.pop(index)[0]
    gaps.insert(index, (start, end))
