"""What a rewritten `if`, `while` and `for` call. They trace their blocks once they meet a variable."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from proa._engine.core.tensor import Tensor
from proa._engine.core.value import user_site
from proa._lib.layers.layer import Layer
from proa._lib.programs import control, hooks
from proa._lib.programs.program import Block, default_main_program
from proa._lib.programs.rewriting import patterns
from proa._lib.programs.rewriting.patterns import UNSET, Nested, Same, filled, flattened, joined, variables_for
from proa._lib.programs.rewriting.source import RETURNED
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import inside, new_block

_MOST_TRIALS = 12
_MOST_UNROLLED = 16  # turns of a `range` that a tensor may end early


def truth(value: Any) -> Any:
    """A bool, or a variable with one."""
    if patterns.has_many(value):
        value = patterns.length_of(patterns.as_one(value))
    if not isinstance(value, Variable):
        return bool(value)
    named = hooks.api().named
    value = named("reshape")(value, []) if value.ndim else value
    return value if value.dtype.name == "bool" else named("cast")(value, "bool")


class _State:
    """A frame's names, and what each list, dict and object that they reach holds now."""

    def __init__(self, names: dict[str, Any], earlier: _State | None = None) -> None:
        self.names, self.held = dict(names), dict[int, tuple[Any, Any]]()
        waiting = [vars(value) if _is_plain_object(value) else value for value in self.names.values()]
        waiting += [container for container, _ in earlier.held.values()] if earlier else []
        while waiting:
            item = waiting.pop()
            if isinstance(item, Layer | tuple):
                waiting += item if isinstance(item, tuple) else [vars(item)]
            elif isinstance(item, list | dict) and id(item) not in self.held:
                self.held[id(item)] = item, dict(item) if isinstance(item, dict) else list(item)
                waiting += item.values() if isinstance(item, dict) else item

    def contents(self, value: Any) -> Any:
        return self.held.get(id(value), (value, value))[1]

    def changed_in(self, later: _State) -> Iterator[int]:
        return (key for key, (_, held) in self.held.items() if not _hold_the_same(held, later.held[key][1]))

    def restore(self) -> None:
        for container, held in self.held.values():
            if not _hold_the_same(container, held):
                _refill(container, held)

    def at(self, place: str | int) -> Any:
        """The value of a name, or a copy of the container with this id."""
        return self.names.get(place, UNSET) if isinstance(place, str) else self.held[place][1]


def _is_plain_object(value: Any) -> bool:
    is_special = isinstance(value, Tensor | patterns.Unusable | Branch | Loop | type | FunctionType | ModuleType)
    return not is_special and not isinstance(value, list | dict) and hasattr(value, "__dict__")


def _hold_the_same(a: Any, b: Any) -> bool:
    if len(a) != len(b) or (isinstance(a, dict) and list(a) != list(b)):
        return False
    return all(x is y for x, y in (zip(a.values(), b.values()) if isinstance(a, dict) else zip(a, b)))


def _refill(container: Any, held: Any) -> None:
    if isinstance(container, list):
        container[:] = held if isinstance(held, list) else [held]
        return
    for key in [key for key in container if key not in held]:
        del container[key]
    for key, item in held.items():
        if container.get(key, UNSET) is not item:
            container[key] = item


def _frame() -> dict[str, Any]:
    """The names of the rewritten function that called the caller."""
    return dict(sys._getframe(2).f_locals)


def _flat(pattern: Nested, state: _State) -> list[Variable]:
    return [each for place, part in pattern.parts.items() for each in flattened(part, state.at(place), state.contents)]


def _put(pattern: Nested, variables: Iterable[Variable], first: _State, names: list[str]) -> tuple[Any, ...]:
    """Give the containers their parts of `pattern`, and return the values of the names."""
    first.restore()
    values = filled(pattern, iter(variables))
    for place, value in values.items():
        if isinstance(place, int):
            _refill(first.held[place][0], value)
    return tuple(values[name] for name in names)


def _listed(names: str) -> list[str]:
    return names.strip("()").replace(",", " ").split()


class Branch:
    def __init__(self, condition: Any, names: str) -> None:
        self._condition = truth(condition)
        self.is_traced = isinstance(self._condition, Variable)
        self.takes_first, self.takes_second = self.is_traced or self._condition, self.is_traced or not self._condition
        if self.is_traced:
            self._names, self._before, self._blocks = _listed(names), _State(_frame()), (new_block(), new_block())
            default_main_program()._current = self._blocks[0]

    def switched(self) -> tuple[Any, ...]:
        self._first = _State(_frame(), self._before)
        self._before.restore()
        default_main_program()._current = self._blocks[1]
        return tuple(map(self._before.at, self._names))

    def merged(self) -> tuple[Any, ...]:
        sides = first, second = self._first, _State(_frame(), self._before)
        default_main_program()._current = self._blocks[0].parent  # type: ignore[assignment]
        for side, other in sides, sides[::-1]:
            if side.at(RETURNED) is True and other.at(RETURNED) is not True:  # Its names are never read again.
                dead = [
                    name for name in self._names if not name.startswith("_proa") and side.at(name) is not other.at(name)
                ]
                side.names |= dict.fromkeys(dead, UNSET)
        places: dict[Any, None] = dict.fromkeys(
            [*self._names, *self._before.changed_in(first), *self._before.changed_in(second)]
        )
        pattern = Nested(
            dict, {p: joined(Same(first.at(p), first.contents), second.at(p), second.contents) for p in places}
        )
        made = branched(self._condition, self._blocks, pattern, [functools.partial(_flat, pattern, s) for s in sides])
        return _put(pattern, made, self._before, self._names)


def branched(condition: Variable, blocks: Iterable[Block], pattern: Any, ends: Iterable[Callable[..., Any]]) -> Any:
    """Add the branch, in which each of `ends` gives the results of its block."""
    for block, end in zip(blocks, ends):
        with inside(block):
            block.results = end()
    control.append_holding("cond", control._branch, (condition, *blocks), made := variables_for(pattern, "cond"))
    return made


class Loop:
    """Its body is traced again until a turn leaves all that it changes as general as it found it."""

    _block: Block

    def __init__(self, names: str) -> None:
        self._names, self.is_traced, self._trials = _listed(names), False, 0

    def goes_on(self, condition: Any) -> bool:
        condition = truth(condition)
        if not self.is_traced:
            if not isinstance(condition, Variable):
                return bool(condition)
            self.is_traced, self._condition, self._before = True, condition, _State(_frame())
            self._pattern = Nested(
                dict, {name: Same(self._before.at(name), self._before.contents) for name in self._names}
            )
            return self._begin()
        before, after = self._before, _State(_frame(), self._before)
        parts = {
            place: Same(before.at(place), before.contents) for place in before.changed_in(after)
        } | self._pattern.parts
        pattern = Nested(dict, {place: joined(part, after.at(place), after.contents) for place, part in parts.items()})
        if pattern != self._pattern or self._trials < 2:  # The first may have gone by values that it then changed.
            self._pattern = pattern
            return self._begin()
        self._block.results = [control.as_variable(condition), *_flat(pattern, after)]
        default_main_program()._current = self._block.parent  # type: ignore[assignment]
        with inside(new_block()) as test:
            test.arguments = self._carried()
            test.results = test.arguments[:1]
        first = [self._condition, *_flat(pattern, before)]
        control.append_holding("while_loop", control._loop, (test, self._block, first), made := self._carried())
        self.values = _put(pattern, made[1:], before, self._names)
        return False

    def _carried(self) -> list[Variable]:
        return variables_for(patterns.opened(True, list), "goes_on") + variables_for(self._pattern, "carried")

    def _begin(self) -> bool:
        program = default_main_program()
        self._trials += 1
        if self._trials > _MOST_TRIALS:
            raise RuntimeError(
                f"The model cannot be exported: the loop at {user_site()} changes its values' types each turn."
            )
        self._block = program._current = Block(program, self._block.parent if self._trials > 1 else program._current)
        self._block.arguments = self._carried()
        self.values = _put(self._pattern, self._block.arguments[1:], self._before, self._names)
        return True


class Counted(NamedTuple):
    """Items whose number may be a tensor."""

    length: Any
    at: Callable[[Any], Any]


class Varying:
    """What `range`, `zip` and their like give when they do not know how many items there are."""

    __slots__ = ("counted",)

    def __init__(self, counted: Counted) -> None:
        self.counted = counted

    def __iter__(self) -> Any:
        raise RuntimeError(
            f"The model cannot be exported: at {user_site()}, Python needs a number of items that depends on a tensor. "
            "Write a for statement, or if that is the size of an axis, fix that size in input_spec."
        )


def counted(items: Any) -> Counted | None:
    """None unless the number of `items` depends on a tensor."""
    if type(items) is Varying:
        return items.counted
    if isinstance(items, Variable) and items.ndim and items._shape[0] < 0:
        return Counted(items.shape[0], items.__getitem__)
    if patterns.has_many(items):
        array = patterns.as_one(items)
        return Counted(
            hooks.api().named("reshape")(patterns.length_of(array), []), lambda place: patterns.entry(array, place)
        )
    return None


class Steps:
    """The items of a `for`. Python's own are taken one by one, each on condition that no break has come."""

    def __init__(self, items: Any) -> None:
        self._counted, self.place, self.item = counted(items), 0, UNSET
        if isinstance(items, range) and len(items) > _MOST_UNROLLED:
            self._counted = Counted(
                len(items), lambda place: place if items == range(len(items)) else items.start + place * items.step
            )
        self._rest = iter(items) if self._counted is None else None

    def goes_on(self, has_left: Any) -> Any:
        if has_left is True:
            return False
        if self._counted is not None:
            is_inside = self.place < self._counted.length
            if has_left is False or is_inside is False:
                return is_inside
            return ~has_left if is_inside is True else ~has_left & is_inside
        with contextlib.suppress(StopIteration):
            self.item = next(self._rest)  # type: ignore[arg-type]
            return True
        return False

    def advanced(self, has_left: Any) -> Any:
        """Whether this turn counts."""
        if self._counted is None:
            return ~has_left if isinstance(has_left, Variable) else True
        self.item, self.place = self._counted.at(self.place), self.place + 1
        return True
