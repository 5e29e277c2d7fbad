"""A block of a program, prepared: a list of calls that take their arguments from numbered slots."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.ir.patterns import picker
from proa._lib.programs.program import Operator
from proa._lib.programs.variable import Variable

_NOTE = "In the program's call"


class Routine:
    """`run` takes the tensors of `captured`, which it reads from the blocks around it, and then those of `given`."""

    def __init__(self, given: Sequence[Variable]) -> None:
        self._start: list[Any] = []  # the slots before a run
        self._steps: list[tuple[Callable[..., Any], Callable[[list[Any]], Any], int, Operator | None]] = []
        self._places: dict[object, int] = {}
        self.captured: list[Variable] = []
        self.result = self.constant(None)
        self._inputs = list(map(self.target, given))

    def constant(self, item: Any) -> int:
        """A new slot, which holds `item` when a run begins."""
        self._start.append(item)
        return len(self._start) - 1

    def has(self, variable: Variable) -> bool:
        return variable._key in self._places

    def target(self, variable: Variable, start: Any = None) -> int:
        """The slot to write `variable` to."""
        if not self.has(variable):
            self._places[variable._key] = self.constant(start)
        return self._places[variable._key]

    def source(self, variable: Variable) -> int:
        """The slot to read `variable` from."""
        if not self.has(variable):
            self._inputs.insert(len(self.captured), self.target(variable))
            self.captured.append(variable)
        return self._places[variable._key]

    def call(self, function: Callable[..., Any], *slots: int, to: int | None = None, op: Operator | None = None) -> int:
        """Add a step, and give the slot of its result."""
        to = self.constant(None) if to is None else to
        self._steps.append((function, picker(slots), to, op))
        return to

    def run(self, *tensors: Any) -> Any:
        slots = self._start.copy()
        for place, tensor in zip(self._inputs, tensors, strict=True):
            slots[place] = tensor
        op = None
        try:
            for function, pick, to, op in self._steps:  # noqa: B007
                slots[to] = function(*pick(slots))
        except BaseException as error:
            if op and not any(note.startswith(_NOTE) for note in getattr(error, "__notes__", ())):
                error.add_note(f"{_NOTE} {str(op).splitlines()[0]}, added at {op.site}.")
            raise
        return slots[self.result]
