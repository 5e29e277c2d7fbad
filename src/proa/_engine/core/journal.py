"""What tensors held before the writes of a pending graph, so that a failure or Ctrl-C leaves them a right value."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from proa._engine.core.value import Value
from proa._engine.ir.hot import hot

Put = Callable[[Any, Value], None]  # gives a holder, such as a tensor, a value
# The latest earlier value, and those before it. One that is in the graph goes by its slot: a hold on it would make it
# an output, or keep it from being overwritten.
History = tuple[int | Value, "History | None"]
Moves = dict[Any, tuple[Value, Value, Put]]  # for each statistic, the value before and after its latest move


class Journal:
    __slots__ = ("written", "moves", "closed", "is_taken_back")

    def __init__(self) -> None:
        self.written: dict[int, tuple[weakref.ref[Any], Put, History | None]] = {}
        self.moves: Moves = {}  # of a step that has not yet updated its parameters
        self.closed: tuple[int, Moves] | None = None  # of the step before, and the depth of its update in the graph
        self.is_taken_back = False

    def note(self, holder: Any, put: Put, history: History | None) -> None:
        key = id(holder)  # The entry goes with its holder, by a built-in callback, which cannot swallow Ctrl-C.
        self.written[key] = weakref.ref(holder, functools.partial(self.written.pop, key)), put, history

    @hot
    def history_of(self, holder: Any) -> History | None:
        entry = self.written.get(id(holder))
        return None if entry is None else entry[2]

    def holders(self) -> Iterator[tuple[Any, Put, list[int | Value]]]:
        """Each with its values, from the present one to the oldest."""
        for ref, put, history in list(self.written.values()):
            holder = ref()
            # A view that has yet to derive itself again has no value of its own.
            if holder is not None and (present := vars(holder).get("_value")) is not None:
                values: list[int | Value] = [present]
                while history is not None:
                    values.append(history[0])
                    history = history[1]
                yield holder, put, values

    def close(self, depth: int) -> None:
        """The step has come to its update, so its statistics stay unless that fails."""
        self.take_up()
        self.closed, self.moves = (depth, self.moves), {}

    def take_back(self) -> None:
        """An exception may end the step, which then must not have moved any statistic."""
        self.is_taken_back = bool(self.moves)
        _swap(self.moves, undoes=True)

    def take_up(self) -> None:
        """The program has caught the exception, and goes on with the same step."""
        if self.is_taken_back:
            _swap(self.moves, undoes=False)
            self.is_taken_back = False

    def fail_from(self, depth: int) -> None:
        """The ops of the graph from this depth on have not run."""
        self.take_back()
        if self.closed is not None and self.closed[0] >= depth:
            _swap(self.closed[1], undoes=True)


def _swap(moves: Moves, *, undoes: bool) -> None:
    for tensor, (old, new, put) in list(moves.items()):
        if tensor._value is (new if undoes else old):  # Otherwise something else has been written to it since.
            put(tensor, old if undoes else new)
