"""The checks of arguments that projects borrow for their own layers. Each gives the value back."""

from __future__ import annotations

import functools
import math
import numbers
import operator
import sys
from collections.abc import Callable
from typing import Any

EQ, NE, LT, LE, GT, GE, INC_NEITHER, INC_LEFT, INC_RIGHT, INC_BOTH, IN, NOT_IN = range(1, 13)
Validator = Rel = sys.modules[__name__]  # Before 2.0 these were classes.

_RELATIONS: dict[int, tuple[str, Callable[[Any, Any], Any]]] = {
    EQ: ("equal to", operator.eq), NE: ("other than", operator.ne), LT: ("below", operator.lt),
    LE: ("at most", operator.le), GT: ("above", operator.gt), GE: ("at least", operator.ge),
    IN: ("among", lambda x, items: x in items), NOT_IN: ("outside", lambda x, items: x not in items),
}  # fmt: skip


def _subject(arg_name: Any, prim_name: Any) -> str:
    return f"{f'{prim_name}: ' if prim_name else ''}{arg_name or 'the value'}"


def check_value_type(arg_name: Any, arg_value: Any, valid_types: Any, prim_name: Any = None) -> Any:
    """A bool does not count as an integer."""
    kinds = tuple(valid_types) if isinstance(valid_types, list | tuple) else (valid_types,)
    if not isinstance(arg_value, kinds) or (isinstance(arg_value, bool) and bool not in kinds):
        names = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{_subject(arg_name, prim_name)} must be {names}, got {type(arg_value).__name__}.")
    return arg_value


def check(arg_name: Any, arg_value: Any, value_name: Any, value: Any, rel: int = EQ, prim_name: Any = None) -> Any:
    """That it stands in the relation `rel` to `value`."""
    if not _RELATIONS[rel][1](arg_value, value):
        raise ValueError(f"{_subject(arg_name, prim_name)} must be {_RELATIONS[rel][0]} {value}, got {arg_value!r}.")
    return arg_value


def check_number(arg_name: Any, arg_value: Any, value: Any, rel: int, prim_name: Any = None) -> Any:
    """`check`."""
    return check(arg_name, arg_value, "", value, rel, prim_name)


def _of_kind(kind: type, arg_value: Any, arg_name: Any = None, prim_name: Any = None) -> Any:
    check_value_type(arg_name, arg_value, kind, prim_name)
    if isinstance(arg_value, float) and not math.isfinite(arg_value):
        raise ValueError(f"{_subject(arg_name, prim_name)} must be finite, got {arg_value}.")
    return arg_value


def _related(kind: type, arg_value: Any, value: Any, rel: int, arg_name: Any = None, prim_name: Any = None) -> Any:
    return check_number(arg_name, _of_kind(kind, arg_value, arg_name, prim_name), value, rel, prim_name)


def _bounded(kind: type, rel: int, arg_value: Any, arg_name: Any = None, prim_name: Any = None) -> Any:
    return _related(kind, arg_value, 0, rel, arg_name, prim_name)


def _in_range(
    kind: type, arg_value: Any, lower: Any, upper: Any, rel: int, arg_name: Any = None, prim_name: Any = None
) -> Any:
    _related(kind, arg_value, lower, GE if rel in (INC_LEFT, INC_BOTH) else GT, arg_name, prim_name)
    return _related(kind, arg_value, upper, LE if rel in (INC_RIGHT, INC_BOTH) else LT, arg_name, prim_name)


def check_string(arg_value: Any, valid_values: Any, arg_name: Any = None, prim_name: Any = None) -> Any:
    """That it is one of `valid_values`."""
    return check_number(arg_name, arg_value, valid_values, IN, prim_name)


def check_equal_int(arg_value: Any, value: int, arg_name: Any = None, prim_name: Any = None) -> Any:
    """That it is this integer."""
    return _related(numbers.Integral, arg_value, value, EQ, arg_name, prim_name)


def twice(arg_value: Any) -> tuple[int, ...]:
    """One positive integer, or two, as two."""
    pair = tuple(arg_value) if isinstance(arg_value, tuple | list) else (arg_value,) * 2
    check_equal_int(len(pair), 2, "the number of sizes")
    return tuple(_bounded(numbers.Integral, GT, each) for each in pair)


check_bool = functools.partial(_of_kind, bool)
for _name, _kind in ("int", numbers.Integral), ("float", float):
    globals().update({
        f"check_is_{_name}": functools.partial(_of_kind, _kind),
        f"check_{_name}": functools.partial(_related, _kind),
        f"check_{_name}_range": functools.partial(_in_range, _kind),
        f"check_positive_{_name}": functools.partial(_bounded, _kind, GT),
        f"check_non_negative_{_name}": functools.partial(_bounded, _kind, GE),
    })  # fmt: skip
