"""Sizes that stand for many values, so that shape rules, gradients and lowering run once for all of them.

A `Symbol` computes like an integer, and remembers how. Whatever Python learns about one, by comparing it or by taking
its value, becomes a guard of its `Scope`. What was made holds for all sizes that pass the guards.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

Result = TypeVar("Result")

LARGEST = 1 << 31  # No size that a symbol stands for is larger, and none is below 2.

# Dividing by zero gives zero, since work that is skipped may be empty.
FUNCTIONS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "product": lambda *factors: math.prod(factors),
    "affine": lambda x, scale, offset: x * scale + offset,
    "quotient": lambda a, b: b and a // b,
    "remainder": lambda a, b: b and a % b,
    "minimum": min,
    "maximum": max,
    "less": lambda a, b: int(a < b),
    "equal": lambda a, b: int(a == b),
    "select": lambda condition, a, b: a if condition else b,
}


class NeedsValue(Exception):
    """A symbol was used in a way that no guard can describe."""


class _Mode(threading.local):
    # A set or a dict finds a number by its hash, and a miss leaves no guard. So shape rules may not hash symbols.
    is_strict = False


mode = _Mode()


class Scope:
    """Symbols and their guards. Each symbol has a value in every sample, and the first sample is the present."""

    def __init__(self) -> None:
        self.symbols: dict[tuple[Any, ...], Symbol] = {}  # in the order in which they can be computed
        self.inputs: list[Symbol] = []
        self.guards: dict[str, tuple[Symbol, int]] = {}  # each with the value that it must have
        self.extents: dict[tuple[int, ...], Symbol] = {}
        self.made: dict[Any, Any] = {}  # its specs and ops, which must not outlive it

    def input(self, values: tuple[int, ...]) -> Symbol:
        """The size that had these values. Sizes that were always equal are one."""
        if values not in self.extents:
            symbol = Symbol(self, "input", (), values, 2, LARGEST)
            self.symbols[symbol.name,] = self.extents[values] = symbol
            self.inputs.append(symbol)
        return self.extents[values]

    def guard(self, symbol: Symbol) -> None:
        self.guards[symbol.name] = symbol, symbol.values[0]

    def needed(self, wanted: Iterable[Any]) -> list[Symbol]:
        """The symbols that the guards and `wanted` are computed from, in order and without the inputs."""
        names = {*self.guards, *(item.name for item in wanted if type(item) is Symbol)}
        for symbol in reversed(self.symbols.values()):
            if symbol.name in names:
                names.update(item.name for item in symbol.operands if type(item) is Symbol)
        return [symbol for symbol in self.symbols.values() if symbol.name in names and symbol.operands]


def _pinned(name: str) -> Any:
    """An operator that has no symbolic form, and so holds only for the present value."""
    return lambda self, *others: getattr(self.pinned(), name)(*map(pinned, others))


def _late(function: Callable[..., Any], is_reflected: bool = False) -> Any:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        return Late(function, other, self) if is_reflected else Late(function, self, other)

    return method


def _integral(function: Callable[..., Any], on_floats: Callable[..., Any], is_reflected: bool = False) -> Any:
    otherwise = _late(on_floats, is_reflected)

    def method(self: Any, other: Any) -> Any:
        if type(other) is not int and type(other) is not Symbol:
            if type(other) is Late or not isinstance(other, int):
                return otherwise(self, other)
            other = int(other)
        return function(other, self) if is_reflected else function(self, other)

    return method


def _comparison(holds: Callable[[Any, Any], Any], plain: Callable[[Any, Any], bool]) -> Any:
    def method(self: Any, other: Any) -> Any:
        if type(self) is Symbol and (type(other) is int or type(other) is Symbol):
            return holds(self, other)
        return plain(self.pinned(), pinned(other)) if isinstance(other, int | float) else NotImplemented

    return method


class _Number:
    """No subclass of `int`, or C would read it without a guard. But it answers `isinstance` as its value does."""

    __slots__ = ()
    __array_ufunc__ = None

    def pinned(self) -> Any:
        """Its present value, which it must have from now on."""
        raise NotImplementedError

    def __hash__(self) -> int:
        if mode.is_strict:
            raise NeedsValue
        return id(self) >> 4

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise NeedsValue

    __eq__ = _comparison(lambda a, b: bool(equal(a, b)), operator.eq)
    __ne__ = _comparison(lambda a, b: not equal(a, b), operator.ne)
    __lt__ = _comparison(lambda a, b: bool(less(a, b)), operator.lt)
    __gt__ = _comparison(lambda a, b: bool(less(b, a)), operator.gt)
    __le__ = _comparison(lambda a, b: not less(b, a), operator.le)
    __ge__ = _comparison(lambda a, b: not less(a, b), operator.ge)
    __truediv__, __rtruediv__ = _late(operator.truediv), _late(operator.truediv, True)
    __pow__, __rpow__ = _late(operator.pow), _late(operator.pow, True)
    __int__, __float__, __round__ = _pinned("__int__"), _pinned("__float__"), _pinned("__round__")
    __floor__, __ceil__, __trunc__ = _pinned("__floor__"), _pinned("__ceil__"), _pinned("__trunc__")

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self: Any) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __format__(self, specification: str) -> str:
        return repr(self)


class Symbol(_Number):
    """An integer from `low` to `high`: one of `FUNCTIONS` of symbols and integers. Equal formulas are one object."""

    __slots__ = ("scope", "function", "operands", "values", "low", "high", "name")
    __class__: Any = int

    def __init__(
        self, scope: Scope, function: str, operands: tuple[Any, ...], values: tuple[int, ...], low: int, high: int
    ) -> None:
        self.scope, self.function, self.operands, self.values = scope, function, operands, values
        self.low, self.high, self.name = low, high, f"s{len(scope.symbols)}"

    def pinned(self) -> int:
        self.scope.guard(self)
        return self.values[0]

    def __bool__(self) -> bool:
        return bool(self.pinned()) if (self.low, self.high) == (0, 1) else self != 0

    def __repr__(self) -> str:
        return self.name

    __index__ = pinned
    __add__ = __radd__ = _integral(lambda a, b: _sum(a, b), operator.add)
    __sub__ = _integral(lambda a, b: _sum(a, -b), operator.sub)
    __rsub__ = _integral(lambda a, b: _sum(-b, a), operator.sub, True)
    __mul__ = __rmul__ = _integral(lambda a, b: _product(a, b), operator.mul)
    __floordiv__ = _integral(lambda a, b: _quotient(a, b), operator.floordiv)
    __rfloordiv__ = _integral(lambda a, b: _quotient(a, b), operator.floordiv, True)
    __mod__ = _integral(lambda a, b: _remainder(a, b), operator.mod)
    __rmod__ = _integral(lambda a, b: _remainder(a, b), operator.mod, True)

    def bit_length(self) -> int:
        bits = self.values[0].bit_length()
        assume(less(abs(self), 1 << bits))
        assume(less((1 << bits >> 1) - 1, abs(self)))
        return bits

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other


class Late(_Number):
    """What Python works out from the sizes of each run: a float, such as one over a count, or a table."""

    __slots__ = ("function", "operands", "value")

    def __init__(self, function: Callable[..., Any], *operands: Any) -> None:
        self.function, self.operands = function, operands
        self.value = function(*map(present, operands))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self.value)

    def pinned(self) -> Any:
        return self.function(*map(pinned, self.operands))

    def __repr__(self) -> str:
        return f"{getattr(self.function, '__qualname__', '')}#{id(self.function)}{self.operands}"

    __add__ = __radd__ = _late(operator.add)
    __mul__ = __rmul__ = _late(operator.mul)
    __sub__, __rsub__ = _late(operator.sub), _late(operator.sub, True)


def remembered(function: Callable[..., Result]) -> Callable[..., Result]:
    """Decorate a function of sizes. Its latest results for numbers are kept, while symbols have no hash."""
    cached = functools.lru_cache(1024)(function)

    def call(*arguments: Any) -> Result:
        try:
            return cached(*arguments)
        except NeedsValue:
            return function(*arguments)

    return call


def varies(*items: Any) -> bool:
    return Symbol in map(type, items) or Late in map(type, items)


def scope_of(items: Iterable[Any]) -> Scope | None:
    for item in items:
        if type(item) is Symbol:
            return item.scope
    return None


def present(x: Any) -> Any:
    """The value in this run, without a guard. Only choices that are right for any value may go by it."""
    return x.values[0] if type(x) is Symbol else x.value if type(x) is Late else x


def largest(x: Any) -> int:
    """Like `present`, but the largest value so far."""
    return max(x.values) if type(x) is Symbol else x


def pinned(x: Any) -> Any:
    return x.pinned() if type(x) is Symbol or type(x) is Late else x


def late(function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)`: now, or in each run if an operand varies."""
    return Late(function, *operands) if varies(*operands) else function(*operands)


def extent(x: Any) -> Any:
    """The one name for the length `x` of an axis. It is a number if it has never changed, or is 0 or 1."""
    if type(x) is not Symbol:
        return int(x)
    if x.values[0] < 2 or min(x.values) == max(x.values):
        return x.pinned()
    known = x.scope.extents.setdefault(x.values, x)
    assume(equal(known, x))
    assume(less(1, known))
    return known


def assume(condition: Any) -> bool:
    """Whether `condition` holds now. Only a yes is guarded, so what follows from a no must be right in both cases."""
    return bool(present(condition)) and bool(condition)


def always(condition: Any) -> bool:
    """Whether `condition` has held in every sample, without a guard."""
    return all(condition.values) if type(condition) is Symbol else bool(condition)


def alike(a: Any, b: Any) -> bool:
    """`assume` that two sizes are equal, if they always were."""
    if type(a) is int and type(b) is int:
        return a == b
    return always(condition := equal(a, b)) and bool(condition)


def all_alike(a: Sequence[Any], b: Sequence[Any]) -> bool:
    if a is b:
        return True
    if len(a) != len(b) or any(present(x) != present(y) for x, y in zip(a, b)):
        return False
    return all(map(alike, a, b))


def is_several(size: Any) -> bool:
    """Whether `size` may be more than 1. What follows from a yes must be right for 1 too."""
    return type(size) is Symbol or size > 1


def is_none(size: Any) -> bool:
    """Whether `size` is 0 in every run."""
    return type(size) is not Symbol and not size


def ceil_div(a: Any, b: Any) -> Any:
    if a is b and type(a) is Symbol:
        return less(0, a)
    return -(-a // b) if type(b) is not int or type(a) is int else (a + (b - 1)) // b


def less(a: Any, b: Any) -> Any:
    """1 or 0, without a guard."""
    if type(a) is not Symbol and type(b) is not Symbol:
        return int(a < b)
    low, high = _difference(a, b)
    return 1 if high < 0 else 0 if low >= 0 else _made("less", (a, b), 0, 1)


def equal(a: Any, b: Any) -> Any:
    """1 or 0, without a guard."""
    if type(a) is not Symbol and type(b) is not Symbol:
        return int(a == b)
    low, high = _difference(a, b)
    return 1 if low == high == 0 else 0 if low > 0 or high < 0 else _made("equal", (a, b), 0, 1)


def select(condition: Any, a: Any, b: Any) -> Any:
    if type(condition) is not Symbol or a is b:
        return a if present(condition) else b
    (a_low, a_high), (b_low, b_high) = _bounds(a), _bounds(b)
    return _made("select", (condition, a, b), min(a_low, b_low), max(a_high, b_high))


def minimum(a: Any, b: Any) -> Any:
    low, high = _difference(a, b)
    return a if high <= 0 else b if low >= 0 else _made("minimum", (a, b), *map(min, _bounds(a), _bounds(b)))


def maximum(a: Any, b: Any) -> Any:
    low, high = _difference(a, b)
    return a if low >= 0 else b if high <= 0 else _made("maximum", (a, b), *map(max, _bounds(a), _bounds(b)))


def _bounds(x: Any) -> tuple[int, int]:
    return (x.low, x.high) if type(x) is Symbol else (x, x)


def _difference(a: Any, b: Any) -> tuple[int, int]:
    if type(a) is not Symbol or type(b) is not Symbol:
        (a_low, a_high), (b_low, b_high) = _bounds(a), _bounds(b)
        return a_low - b_high, a_high - b_low
    if _terms(a)[0] is _terms(b)[0]:
        return _bounds(a - b)
    return a.low - b.high, a.high - b.low


def _made(function: str, operands: tuple[Any, ...], low: int, high: int) -> Any:
    if low == high:
        return low
    scope = next(item.scope for item in operands if type(item) is Symbol)
    key = function, *[item.name if type(item) is Symbol else item for item in operands]
    if (known := scope.symbols.get(key)) is None:
        samples = [item.values if type(item) is Symbol else itertools.repeat(item) for item in operands]
        values = tuple(map(FUNCTIONS[function], *samples))
        known = scope.symbols[key] = Symbol(scope, function, operands, values, low, high)
    return known


def _terms(x: Symbol) -> tuple[Any, ...]:
    """(base, scale, offset)."""
    return x.operands if x.function == "affine" else (x, 1, 0)


def _affine(base: Any, scale: int, offset: int) -> Any:
    if type(base) is not Symbol or not scale:
        return present(base) * scale + offset
    if base.function == "affine":
        base, scale, offset = base.operands[0], base.operands[1] * scale, base.operands[2] * scale + offset
    if scale == 1 and not offset:
        return base
    return _made("affine", (base, scale, offset), *sorted([base.low * scale + offset, base.high * scale + offset]))


def _sum(a: Any, b: Any) -> Any:
    if type(a) is not Symbol or type(b) is not Symbol:
        return _affine(a, 1, b) if type(a) is Symbol else _affine(b, 1, a)
    (x, x_scale, x_offset), (y, y_scale, y_offset) = _terms(a), _terms(b)
    if x is y:
        return _affine(x, x_scale + y_scale, x_offset + y_offset)
    x, y = sorted([_affine(x, x_scale, 0), _affine(y, y_scale, 0)], key=_name_of)
    return _affine(_made("add", (x, y), x.low + y.low, x.high + y.high), 1, x_offset + y_offset)


_name_of = operator.attrgetter("name")


def _factors(x: Any) -> tuple[int, list[Symbol]]:
    if type(x) is not Symbol:
        return x, []
    base, scale, offset = _terms(x)
    if offset:
        common = math.gcd(scale, offset) * (1 if scale > 0 else -1)
        return common, [_affine(base, scale // common, offset // common)]
    return scale, list(base.operands) if base.function == "product" else [base]


def _of_factors(scale: int, factors: list[Symbol]) -> Any:
    if len(factors) < 2:
        return _affine(factors[0], scale, 0) if factors else scale
    low = high = 1
    for factor in factors:
        corners = [end * other for end in (low, high) for other in (factor.low, factor.high)]
        low, high = min(corners), max(corners)
    return _affine(_made("product", tuple(sorted(factors, key=_name_of)), low, high), scale, 0)


def _product(a: Symbol, b: Any) -> Any:
    if type(b) is not Symbol:
        return _affine(a, b, 0)
    (a_scale, a_factors), (b_scale, b_factors) = _factors(a), _factors(b)
    return _of_factors(a_scale * b_scale, a_factors + b_factors)


def _exact_quotient(a: Any, b: Any) -> Any:
    """a / b, or None unless the formulas show that nothing remains."""
    (scale, factors), (divisor, others) = _factors(a), _factors(b)
    if _bounds(b)[0] < 1 or scale % divisor:
        return None
    for other in others:
        place = next((place for place, factor in enumerate(factors) if factor is other), None)
        if place is None:
            return None
        del factors[place]
    return _of_factors(scale // divisor, factors)


def _quotient(a: Any, b: Any) -> Any:
    if (exact := _exact_quotient(a, b)) is not None:
        return exact
    if type(b) is int and b > 0 and _terms(a)[1] % b == 0:
        base, scale, offset = _terms(a)
        return _affine(base, scale // b, offset // b)
    if _bounds(b)[0] < 1:
        reach = max(map(abs, _bounds(a)))
        return _made("quotient", (a, b), 0 if min(_bounds(a) + _bounds(b)) >= 0 else -reach, reach)
    corners = [end // other for end in _bounds(a) for other in _bounds(b)]
    return _made("quotient", (a, b), min(corners), max(corners))


def _remainder(a: Any, b: Any) -> Any:
    if _exact_quotient(a, b) is not None:
        return 0
    if type(b) is int and b > 0 and _terms(a)[1] % b == 0:
        return _terms(a)[2] % b
    low, high = _bounds(b)
    return _made("remainder", (a, b), min(low + 1, 0), max(high - 1, 0))
