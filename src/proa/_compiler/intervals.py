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


def _free(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    index = bisect.bisect(gaps, (start, end))
    if index < len(gaps) and gaps[index][0] == end:
        end = gaps.pop(index)[1]
    if index and gaps[index - 1][1] == start:
        index -= 1
        start = gaps.pop(index)[0]
    gaps.insert(index, (start, end))
