"""Tells when a structure keeps changing, and where to cut it so that its pieces come again."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

PIECE = "a structure that keeps changing"  # the reason for such a cut

WIDE = 8  # operands, from which an op is likely to take one for each turn of a loop
LONG = 24  # ops, below which planning a new structure costs less than running it in pieces
_SHORTEST, _ROOMY, _LONGEST = 12, 32, 128  # ops in a piece
_NOVELTIES, _RECENT_RUNS = 5, 200
_TRAILS, _FEW_TRAILS = 16, 3


class Habit:
    """Of the graphs that begin with one op: whether new ones keep coming, so that they had better run in pieces."""

    __slots__ = ("is_restless", "_novelties", "_trails")

    def __init__(self) -> None:
        self.is_restless = False
        self._novelties: deque[int] = deque(maxlen=_NOVELTIES)
        self._trails: deque[int] = deque(maxlen=_TRAILS)

    def see_new(self, now: int) -> bool:
        """Note a long graph of a new structure, at that count of runs. True if there were too many of late."""
        self._novelties.append(now)
        return len(self._novelties) == _NOVELTIES and now - self._novelties[0] < _RECENT_RUNS

    def see_again(self) -> None:
        """One that was new has come again, so it is no sign of restlessness."""
        if self._novelties:
            self._novelties.pop()

    def see_pieces(self, trail: int) -> None:
        """Note the hash of the pieces that one graph was cut into."""
        self._trails.append(trail)
        if len(self._trails) == _TRAILS and len(set(self._trails)) <= _FEW_TRAILS:
            self.is_restless = False
            self._trails.clear()
            self._novelties.clear()


def starts(tokens: Sequence[Any], traits: Sequence[tuple[bool, bool]]) -> Iterator[int]:
    """Where pieces begin, after the first. `traits` say whether each op is costly, and whether it must stand alone.

    A piece ends where its first op comes again, as in a loop. The one that leads to the loop ends at a repeat, and if
    it can before a costly op, across which nothing is fused anyway. Only what lies before a cut decides it.
    """
    start, seen, was_alone = 0, set[Any](), False
    for index, (token, (is_costly, is_alone)) in enumerate(zip(tokens, traits)):
        length, context = index - start, (token, *tokens[max(index - 2, start) : index])
        is_repeat = token == tokens[start] or (context in seen and (is_costly or length >= _ROOMY))
        if length and (is_alone or was_alone or length >= _LONGEST or (is_repeat and length >= _SHORTEST)):
            yield index
            start, seen = index, set()
        seen.add(context)
        was_alone = is_alone
