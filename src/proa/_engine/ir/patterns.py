"""Finds which sizes of a structure change, and keeps what was made for all their values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from proa._engine.ir.hot import hot
from proa._engine.ir.symbols import FUNCTIONS, LARGEST, Scope, Symbol, varies

Sizes = tuple[int, ...]
T = TypeVar("T")

_MAX_SAMPLES, _MAX_KEPT = 12, 16
_FREE_ATTEMPTS, _HITS_FOR_AN_ATTEMPT = 6, 4  # Where a guard pins a size, each attempt serves only once.


class Pattern:
    """`sizes` has a number where all `samples` agree, and elsewhere a symbol of `scope`."""

    def __init__(self, samples: Sequence[Sizes]) -> None:
        self.scope = scope = Scope()
        columns = list(zip(*samples))
        self.sizes: list[Any] = [own[0] if min(own) == max(own) else scope.input(own) for own in columns]
        sources = {own: place for place, own in enumerate(columns) if own in scope.extents}
        self._pick = _getter([sources[symbol.values] for symbol in scope.inputs])
        self._numbers = tuple({own[0] for own in columns if own not in sources})
        known = [symbol.values for symbol in scope.inputs] + [(number,) * len(samples) for number in self._numbers]
        self._spread = _getter(list(map({own: place for place, own in enumerate(known)}.__getitem__, columns)))

    @hot
    def values_in(self, sizes: Sizes) -> Sizes | None:
        """Those of the scope's inputs, if `sizes` fit."""
        values: Sizes = self._pick(sizes)
        fits = self._spread(values + self._numbers) == sizes and min(values) > 1 and max(values) <= LARGEST
        return values if fits else None


class Generalizer(Generic[T]):
    """Functions from the values of a pattern to a result, or to None where a guard fails."""

    __slots__ = ("samples", "kept", "credit")

    def __init__(self) -> None:
        self.samples: list[Sizes] = []
        self.kept: list[tuple[Callable[[Sizes], Sizes | None], Callable[[Sizes], T | None]]] = []
        self.credit = _FREE_ATTEMPTS * _HITS_FOR_AN_ATTEMPT

    @hot
    def find(self, sizes: Sizes) -> T | None:
        for values_in, function in self.kept:
            if (values := values_in(sizes)) is not None and (found := function(values)) is not None:
                self.credit += 1
                return found
        return None

    def note(self, sizes: Sizes) -> None:
        if sizes not in self.samples:
            self.samples = [sizes, *self.samples[: _MAX_SAMPLES - 1]]

    def learn(self, sizes: Sizes, make: Callable[[Pattern], Callable[[Sizes], T | None]]) -> T | None:
        """Have a function made for `sizes` and their like. None if no others were seen, or it does not pay or work."""
        samples = [sizes, *(other for other in self.samples if other != sizes)]
        self.note(sizes)
        if len(samples) < 2 or self.credit < _HITS_FOR_AN_ATTEMPT:
            return None
        self.credit -= _HITS_FOR_AN_ATTEMPT
        pattern = Pattern(samples)
        try:
            function = make(pattern)
        except Exception as error:  # Some code needs plain numbers. With those, a real error is raised again.
            on_refusal(self, error)
            return None
        del pattern.scope, pattern.sizes
        self.kept = [(pattern.values_in, function), *self.kept[: _MAX_KEPT - 1]]
        return None if (values := pattern.values_in(sizes)) is None else function(values)


def on_refusal(generalizer: Generalizer[Any], error: Exception) -> None:
    generalizer.credit = min(generalizer.credit, 0)


def formulas(known: Sequence[Symbol], wanted: Sequence[Any], guards: Iterable[tuple[Symbol, int]] = ()) -> Any:
    """A Python function from the values of the `known` symbols to those of `wanted`, or to None if a guard fails."""
    names: dict[str, Any] = {}
    made = {symbol.name: symbol.name for symbol in known}
    lines = [f"[{', '.join(made)}] = values"]

    def name_of(item: Any) -> str:
        if type(item) is int:
            return str(item)
        if not varies(item):
            names[name := f"constant{len(names)}"] = item
            return name
        if repr(item) not in made:
            function = FUNCTIONS[item.function] if type(item) is Symbol else item.function
            call = f"{name_of(function)}({', '.join(map(name_of, item.operands))})"
            lines.append(f"{made.setdefault(repr(item), f'value{len(made)}')} = {call}")
        return made[repr(item)]

    for symbol, value in guards:
        lines.append(f"if {name_of(symbol)} != {value}: return")
    lines.append(f"return ({''.join([name_of(item) + ', ' for item in wanted])})")
    exec(compile("\n ".join(["def function(values):", *lines]), f"{__file__}:generated", "exec"), names)
    return names.pop("function")


def _getter(places: list[int]) -> Callable[[Sequence[Any]], Any]:
    """Like `itemgetter`, but it gives a sequence for one place, and for none."""
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
