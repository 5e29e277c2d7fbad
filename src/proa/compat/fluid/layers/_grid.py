"""The grid into which sequences are packed for a loop over time."""

from __future__ import annotations

import bisect
import functools
from typing import Any

import numpy as np

from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.recurrent import flat
from proa._engine.core.tensor import Tensor, from_array
from proa._lib.programs.ragged import LoD, Ragged
from proa._lib.programs.sequence import gathered


class Grid:
    """[steps, lanes] cells that hold the rows of a LoD. Short sequences share a lane, so few cells are wasted."""

    def __init__(self, lod: LoD, reverse: bool) -> None:
        self.lod, self.steps = lod, max(lod.longest, 1)
        lanes, starts = _packed(lod.lengths, self.steps)
        self.lanes = int(lanes.max(initial=0)) + 1
        lengths = np.repeat(lod.lengths, lod.lengths)
        self._turns, self._left = lod.places, lengths - 1 - lod.places
        if reverse:
            self._turns, self._left = self._left, self._turns
        self._cells = np.repeat(starts * self.lanes + lanes, lod.lengths) + self._turns * self.lanes

    def _laid_out(self, by_row: np.ndarray, spare: Any, *more: int) -> Tensor:
        cells = np.full(self.steps * self.lanes, spare, by_row.dtype)
        cells[self._cells] = by_row
        return from_array(cells.reshape(self.steps, self.lanes, *more))

    @functools.cached_property
    def _rows(self) -> Tensor:
        return self._laid_out(np.arange(self.lod.rows), -1)

    @functools.cached_property
    def begins(self) -> Tensor:
        """[steps, lanes, 1]: whether a sequence begins here. Each spare cell is one of its own."""
        return self._laid_out(self._turns == 0, True, 1)

    def ends(self) -> Tensor:
        return self._laid_out(self._left == 0, True, 1)

    def spread(self, rows: Tensor) -> Tensor:
        """The rows in their cells, and zeros in the spare ones."""
        return take(rows, self._rows, axis=0)

    def at_beginnings(self, by_sequence: Tensor) -> Tensor:
        return take(by_sequence, self._laid_out(np.where(self._turns == 0, self.lod.owners, -1), -1), axis=0)

    def collect(self, stack: Tensor) -> Ragged:
        return gathered(flat(stack), self._cells, self.lod)


def _packed(lengths: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Each sequence's lane and first step. The longest goes first, to the lane that it fills best."""
    lanes, starts, sizes = [0] * len(lengths), [0] * len(lengths), lengths.tolist()
    rooms: list[tuple[int, int]] = []
    for index in np.argsort(-lengths, kind="stable").tolist():
        place = bisect.bisect_left(rooms, (sizes[index], 0))
        room, lane = rooms.pop(place) if place < len(rooms) else (steps, len(rooms))
        lanes[index], starts[index] = lane, steps - room
        bisect.insort(rooms, (room - sizes[index], lane))
    return np.array(lanes, np.int64), np.array(starts, np.int64)


@functools.lru_cache(maxsize=8)
def grid_of(lod: LoD, reverse: bool = False) -> Grid:
    return Grid(lod, reverse)
