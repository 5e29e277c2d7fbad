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
        self._pick = picker([sources[symbol.values] for symbol in scope.inputs])
        self._numbers = tuple({own[0] for own in columns if own not in sources})
        known = [symbol.values for symbol in scope.inputs] + [(number,) * len(samples) for number in self._numbers]
        self._spread = picker(list(map({own: place for place, own in enumerate(known)}.__getitem__, columns)))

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


class Formulas:
    """`of(values)` takes those of the `known` symbols and gives those of `wanted`, or None if a guard fails."""

    __slots__ = ("_start", "_steps", "_pick")

    def __init__(
        self, known: Sequence[Symbol], wanted: Sequence[Any], guards: Iterable[tuple[Symbol, int]] = ()
    ) -> None:
        start: list[Any] = []  # The known values follow, and are counted from the end.
        places = {symbol.name: place - len(known) for place, symbol in enumerate(known)}
        steps: list[tuple[Any, Any, int, int | None]] = []

        def place_of(item: Any) -> int:
            if varies(item) and repr(item) in places:
                return places[repr(item)]
            start.append(None if varies(item) else item)
            place = len(start) - 1
            if varies(item):
                function = FUNCTIONS[item.function] if type(item) is Symbol else item.function
                steps.append((function, picker(list(map(place_of, item.operands))), place, None))
                places[repr(item)] = place
            return place

        for symbol, value in guards:
            place = place_of(symbol)
            steps.append((None, None, place, value))
        self._start, self._steps, self._pick = start, steps, picker(list(map(place_of, wanted)))

    @hot
    def of(self, values: Sequence[int]) -> Any:
        slots = self._start + list(values)
        for function, pick, place, guarded in self._steps:
            if function is not None:
                slots[place] = function(*pick(slots))
            elif slots[place] != guarded:
                return None
        return tuple(self._pick(slots))


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Any]:
    """Like `itemgetter`, but it gives a sequence for one place, and for none."""
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1 or None) if places else slice(0))
