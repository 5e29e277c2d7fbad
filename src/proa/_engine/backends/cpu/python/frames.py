"""The locals and the temporaries of a function being compiled, and who owns each reference."""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType
from typing import Any

from proa._engine.backends.cpu.codegen.builder import Variable
from proa._engine.backends.cpu.codegen.values import I64, PTR, Val
from proa._engine.backends.cpu.python.objects import Objects


class Frame:
    """A value is borrowed unless it is `live`. An exception releases the live ones on its way to the `handler`."""

    def __init__(self, function: FunctionType) -> None:
        self.function, self.code = (
            function,
            Objects(f"{function.__module__}.{function.__qualname__}", PTR, [PTR, PTR, I64, PTR]),
        )
        self.live: list[Val] = []
        self.locals: dict[str, Variable] = {}
        self.fixed: dict[str, Val] = {}  # parameters that are never assigned to, and so stay borrowed
        self.handler = self.code.label(), 0  # with the number of live values that it keeps
        self._unwindings: dict[tuple[Any, ...], str] = {}
        self._unbound: dict[str, str] = {}

    def own(self, new: Val) -> Val:
        """Take a new reference, which is null after an exception."""
        self.fail_if(new.eq(self.code.null))
        self.live.append(new)
        return new

    def held(self, value: Val) -> Val:
        """`value`, made live."""
        if value not in self.live:
            self.live.append(self.code.keep(value))
        return value

    def taken(self, value: Val) -> Val:
        """A reference to `value` that is no longer this frame's to release."""
        self.live.remove(self.held(value))
        return value

    def lent(self, value: Val) -> Val:
        """`value` as a borrowed one, so that whoever uses it cannot drop it."""
        return Val(self.code, PTR, value.name)

    def drop(self, *values: Val) -> None:
        for value in values:
            if value in self.live:
                self.code.release(self.taken(value))

    def checked(self, status: Val, *spent: Val) -> Val:
        """An integer that is negative after an exception."""
        self.fail_if(status < 0)
        self.drop(*spent)
        return status

    def result(self, new: Val, *spent: Val) -> Val:
        self.own(new)
        self.drop(*spent)
        return new

    def unwinding(self) -> str:
        """The label that an exception raised here goes to."""
        target, kept = self.handler
        for value in self.live[kept:]:
            if (value, target) not in self._unwindings:
                self._unwindings[value, target] = self.code.label()
            target = self._unwindings[value, target]
        return target

    def fail_if(self, condition: Val) -> None:
        self.code.leave(self.unwinding(), condition)

    def load(self, name: str) -> Val:
        if name in self.fixed:
            return self.lent(self.fixed[name])
        value, target = self.locals[name].value, self.unwinding()
        self.code.leave(self._unbound.setdefault(target, self.code.label()), value.eq(self.code.null))
        return value

    def store(self, name: str, new: Val) -> None:
        """Give a local a reference that is not live, or null."""
        old, self.locals[name].value = self.locals[name].value, new
        with self.code.when(old.ne(self.code.null)):
            self.code.release(old)

    def array(self, values: Iterable[Val]) -> Val:
        values = list(values)
        place = self.code.stack(8 * len(values), 8)
        for index, value in enumerate(values):
            self.code.store(place + 8 * index, value)
        return place

    def finish(self) -> None:
        """Write the blocks that exceptions pass through."""
        code = self.code
        for target, label in self._unbound.items():
            code.open(label)
            code.api("PyErr_SetNone", None, code.constant(UnboundLocalError))
            code.jump(target)
        for (value, target), label in self._unwindings.items():
            code.open(label)
            code.release(value)
            code.jump(target)
