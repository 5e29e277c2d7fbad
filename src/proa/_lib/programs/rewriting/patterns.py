"""What two paths through a program have in common. A variable stands where their tensors or numbers differ."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._engine.core.value import user_site
from proa._engine.ir import dtypes
from proa._lib.interchange import table
from proa._lib.programs import hooks
from proa._lib.programs.program import default_main_program
from proa._lib.programs.variable import Variable

Contents = Callable[[Any], Any]  # gives what a list or a dict held on one path
NUMBERS = (int, float, np.number, np.bool_)


class Unusable:
    """Stands for a value that no graph can hold. That is no error until it is used."""

    def __init__(self, what: str) -> None:
        self._what = what

    def refuse(self, *_: Any) -> NoReturn:
        raise RuntimeError(f"The model cannot be exported: at {user_site()} it uses {self._what}.")

    __getattr__ = __call__ = __bool__ = __len__ = __iter__ = __getitem__ = __setitem__ = __index__ = __float__ = refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __neg__ = refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __format__ = refuse
    __hash__ = object.__hash__


UNSET = Unusable("a name that is not assigned")


class Many(Unusable):
    """In a list, the tensors that were appended in a branch or a loop, however many those are."""

    def __init__(self, array: Variable) -> None:
        super().__init__("an item of a list whose length depends on tensors. Index, stack or concat the list")
        self.array = array


def has_many(items: Any) -> bool:
    return isinstance(items, list | tuple) and any(type(item) is Many for item in items)


@dataclasses.dataclass
class Same:
    value: Any
    contents: Contents

    def __eq__(self, other: Any) -> bool:
        return type(other) is Same and _are_same(self.value, other.value)


@dataclasses.dataclass(frozen=True)
class Carried:
    dtype: dtypes.DType
    shape: tuple[int, ...]
    is_number: bool = False  # so far, and so it may yet take the type of a tensor


@dataclasses.dataclass
class Growing:
    item: Carried | None


@dataclasses.dataclass
class Nested:
    kind: type
    parts: dict[Any, Any]


@dataclasses.dataclass
class Conflict:
    what: str = dataclasses.field(compare=False)


def _are_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, (*NUMBERS, str)) and bool(a == b))


def _parts(value: Any, contents: Contents) -> dict[Any, Any]:
    held = contents(value)
    return held if isinstance(held, dict) else dict(enumerate(held))


def opened(value: Any, contents: Contents) -> Any:
    """The pattern of `value`, when it is not the same on every path."""
    if isinstance(value, Tensor):
        return Carried(value.dtype, tuple(getattr(value, "_shape", None) or value.shape))
    if isinstance(value, NUMBERS):
        is_flag, is_whole = isinstance(value, bool | np.bool_), isinstance(value, int | np.integer)
        return Carried(dtypes.bool_ if is_flag else dtypes.int64 if is_whole else dtypes.default_float(), (), True)
    if not isinstance(value, list | tuple | dict):
        return Conflict(
            value._what if isinstance(value, Unusable) else f"{value!r:.40} on one path, and something else on another"
        )
    if has_many(items := contents(value)):
        return growing(Growing(None), items)
    return Nested(type(value), {key: Same(item, contents) for key, item in _parts(value, contents).items()})


def growing(pattern: Any, items: Sequence[Any]) -> Any:
    found: Any = pattern.item
    for item in items:
        own = item if type(item) is Carried else opened(item.array if type(item) is Many else item, list)
        if type(found := own if found is None else _either(found, own)) is not Carried:
            return Conflict("a list that grows in a branch or loop, and does not hold tensors of one dtype and rank")
    return Growing(found)


def _either(a: Any, b: Any) -> Any:
    if type(a) is not Carried or type(b) is not Carried:
        return Conflict("a value that is a tensor or a number on one path, and something else on another")
    a, b = sorted((a, b), key=lambda each: each.is_number)
    wider = max(a.dtype, b.dtype, key=lambda dtype: (dtype.is_float, dtype.itemsize))
    if b.is_number:
        return dataclasses.replace(
            a, dtype=a.dtype if a.dtype.is_float or (a.dtype.is_integer and not b.dtype.is_float) else wider
        )
    if len(a.shape) != len(b.shape) or not (a.dtype is b.dtype or (a.dtype.is_integer and b.dtype.is_integer)):
        texts = [f"{each.dtype.name}{list(each.shape)}" for each in (a, b)]
        return Conflict(f"a value that is {texts[0]} on one path and {texts[1]} on another")
    return Carried(wider, tuple(m if m == n else -1 for m, n in zip(a.shape, b.shape)))


def _lifted(value: Any, contents: Contents) -> Any:
    """The pattern of `value`, when it is not assigned on the other path."""
    if not isinstance(value, Variable | list | tuple | dict):
        return Same(value, contents)
    if type(pattern := opened(value, contents)) is Nested:
        pattern.parts = {key: _lifted(part.value, contents) for key, part in pattern.parts.items()}
    return pattern


def joined(pattern: Any, value: Any, contents: Contents) -> Any:
    """The narrowest pattern that covers `pattern` and `value`."""
    if type(pattern) is Same:
        if _are_same(pattern.value, value):
            return pattern
        if value is UNSET or pattern.value is UNSET:
            return _lifted(*((pattern.value, pattern.contents) if value is UNSET else (value, contents)))
        pattern = opened(pattern.value, pattern.contents)
    if value is UNSET or type(pattern) is Conflict:
        return pattern
    own = opened(value, contents)
    if type(own) is Conflict or Carried in (type(own), type(pattern)):
        return own if type(own) is Conflict else _either(pattern, own)
    if type(pattern) is Nested and type(own) is Nested and issubclass(pattern.kind, dict) == issubclass(own.kind, dict):
        parts = _parts(value, contents)
        if issubclass(own.kind, dict) or len(parts) == len(pattern.parts):
            known = {key: pattern.parts.get(key, Same(UNSET, contents)) for key in pattern.parts | parts}
            return Nested(
                pattern.kind, {key: joined(part, parts.get(key, UNSET), contents) for key, part in known.items()}
            )
    if not isinstance(value, list) or (type(pattern) is Nested and pattern.kind is not list):
        return Conflict("a value that has one structure on one path, and another on another")
    if type(pattern) is Nested:
        pattern = growing(
            Growing(None), [part.value if type(part) is Same else part for part in pattern.parts.values()]
        )
    return pattern if type(pattern) is Conflict else growing(pattern, contents(value))


def slots(pattern: Any) -> Iterator[tuple[Carried, bool]]:
    """The type of each variable that it needs, and whether that is an array."""
    if type(pattern) is Nested:
        for part in pattern.parts.values():
            yield from slots(part)
    elif type(pattern) is Carried:
        yield pattern, False
    elif type(pattern) is Growing and pattern.item is not None:
        yield pattern.item, True


def variables_for(pattern: Any, stem: str) -> list[Variable]:
    """New ones, in the current block."""
    program, made = default_main_program(), []
    for slot, is_array in slots(pattern):
        made.append(
            Variable(program.current_block(), program._name(stem), slot.shape, slot.dtype, not slot.dtype.is_float)
        )
        made[-1]._is_array = is_array
    return made


def filled(pattern: Any, variables: Iterator[Variable]) -> Any:
    if type(pattern) is not Nested:
        if type(pattern) in (Carried, Growing):
            return next(variables) if type(pattern) is Carried else [Many(next(variables))]
        return pattern.value if type(pattern) is Same else Unusable(pattern.what)
    parts = {key: filled(part, variables) for key, part in pattern.parts.items()}
    if issubclass(pattern.kind, dict):
        result = pattern.kind.__new__(pattern.kind)
        for key, part in parts.items():
            result[key] = part
        return result
    kind: Any = pattern.kind
    return kind(*parts.values()) if hasattr(kind, "_fields") else kind(parts.values())


def flattened(pattern: Any, value: Any, contents: Contents) -> list[Any]:
    """The variables that stand for `value`, which fits `pattern`. They are made in the current block."""
    if type(pattern) is Nested:
        parts = {} if value is UNSET else _parts(value, contents)
        return [
            each for key, part in pattern.parts.items() for each in flattened(part, parts.get(key, UNSET), contents)
        ]
    if type(pattern) is Growing:
        return [as_array([] if value is UNSET else contents(value), pattern.item)]
    return [_as(pattern, value)] if type(pattern) is Carried else []


def _as(pattern: Carried, value: Any) -> Any:
    named = hooks.api().named
    if not isinstance(value, Tensor):
        sizes = [int(value is not UNSET) if size < 0 else size for size in pattern.shape]
        return named("full")(sizes, 0 if value is UNSET else value, pattern.dtype)
    value = default_main_program()._adopted(value)
    return value if value.dtype is pattern.dtype else named("cast")(value, pattern.dtype)


def declared(like: Any, is_array: bool = False) -> dict[str, Any]:
    return {"shape": list(getattr(like, "_shape", None) or like.shape), "dtype": like.dtype.name, "is_array": is_array}


def length_of(array: Variable) -> Any:
    return table.operator("array_length", [array], {}, [{"shape": [1], "dtype": "int64"}])[0]


def entry(array: Variable, place: Any) -> Any:
    if not isinstance(place, int) or place < 0:
        place = place % length_of(array)
    return table.operator("array_read", [array, place], {}, [declared(array)])[0]


def as_array(items: Sequence[Any], item: Any = None) -> Any:
    if item is None:
        if type(pattern := growing(Growing(None), items)) is Conflict:
            Unusable(pattern.what).refuse()
        item = pattern.item
    result = [declared(item, True)]
    array: Any
    if items and type(items[0]) is Many:
        array, items = items[0].array, items[1:]
    else:
        (array,) = table.operator("create_array", [], {"dtype": item.dtype}, result)
    for each in items:
        if type(each) is Many:
            Unusable("a list that joins one whose length depends on tensors to the end of another").refuse()
        (array,) = table.operator("array_write_", [array, _as(item, each), length_of(array)], {}, result)
    return array


def as_one(items: Any) -> Any:
    """The list as an array, which it then holds, so that its tensors are appended to that once."""
    array = as_array(items)
    if isinstance(items, list) and has_many(items):
        items[:] = [Many(array)]
    return array
