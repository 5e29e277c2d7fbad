"""What rewritten expressions call, and what takes the place of the built-in functions that need a value."""

from __future__ import annotations

import builtins
import functools
import math
import operator
import os
from collections.abc import Callable
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._engine.core.value import user_site
from proa._engine.ir import dtypes
from proa._lib.interchange import table
from proa._lib.programs import hooks
from proa._lib.programs.rewriting import patterns
from proa._lib.programs.rewriting.patterns import Many, Same, Unusable, as_one, has_many
from proa._lib.programs.rewriting.statements import Counted, Varying, branched, counted, truth
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import inside, new_block
from proa._lib.trees import leaves


def _api(name: str, *args: Any) -> Any:
    return hooks.api().named(name)(*args)


def sure(value: Any) -> Any:
    return value.refuse() if isinstance(value, Unusable) else value


def chosen(condition: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
    if not isinstance(condition := truth(condition), Variable):
        return first() if condition else second()
    blocks, values = (new_block(), new_block()), []
    for block, side in zip(blocks, (first, second)):
        with inside(block):
            values.append(side())
    pattern = patterns.joined(Same(values[0], _itself), values[1], _itself)
    ends = [functools.partial(patterns.flattened, pattern, value, _itself) for value in values]
    return sure(patterns.filled(pattern, iter(branched(condition, blocks, pattern, ends))))


def _itself(value: Any) -> Any:
    return value


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, Tensor) and value.dtype is dtypes.bool_)


def _short_circuit(stops_at: bool, first: Any, second: Callable[[], Any]) -> Any:
    if not isinstance(holds := truth(first), Variable):
        return first if holds is stops_at else second()
    sides = [lambda: first, second]
    if _is_flag(first) or has_many(first):
        sides = [lambda: stops_at, lambda: truth(second())]
    return chosen(holds, *sides[:: 1 if stops_at else -1])


both, either = functools.partial(_short_circuit, False), functools.partial(_short_circuit, True)


def negated(value: Any) -> Any:
    return ~holds if isinstance(holds := truth(value), Variable) else not holds


def compared(a: Any, b: Any, is_equal: bool) -> Any:
    """Shapes are lists, in which a size that varies is a variable."""
    are_lists = isinstance(a, list | tuple) and isinstance(b, list | tuple) and len(a) == len(b)
    if not (are_lists and leaves((list(a), list(b)), Variable)):
        return a == b if is_equal else a != b
    holds: Any = True
    for x, y in zip(a, b):
        own = x is y or truth(compared(x, y, True))
        holds = own if holds is True or own is False else holds if own is True or holds is False else holds & own
    return holds if is_equal else negated(holds)


def is_python(condition: Any, wanted: bool) -> bool:
    """If it is not, each run of the model makes sure that `condition` is as `wanted`."""
    if not isinstance(condition, Variable):
        return True
    place = f"{os.path.basename(site.file)}:{site.line}" if (site := user_site()) else "an unknown line"
    table.operator(
        "assert", [truth(condition) if wanted else negated(condition), []], {"message": f"It is at {place}."}, []
    )
    return False


class _Items:
    """A list or a tuple, which may be indexed by a variable or have a length that depends on one."""

    def __init__(self, items: Any) -> None:
        self._items = items

    def __getitem__(self, index: Any) -> Any:
        items = self._items
        if not has_many(items) and not isinstance(index, Variable):
            return items[index]
        if (
            isinstance(index, int)
            and -len(items) <= index < len(items)
            and not has_many(items[: index + 1] if index >= 0 else items[index:])
        ):
            return items[index]
        if isinstance(index, slice):
            Unusable("a slice of a list whose length depends on tensors").refuse()
        return patterns.entry(as_one(items), index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if not has_many(self._items) and not isinstance(index, Variable):
            self._items[index] = value
            return
        array = as_one(self._items)
        wider = patterns.growing(patterns.Growing(None), [Many(array), value])
        if type(wider) is patterns.Conflict:
            Unusable(wider.what).refuse()
        place = index % patterns.length_of(array)
        result = patterns.declared(wider.item, True)
        self._items[:] = [Many(table.operator("array_write_", [array, value, place], {}, [result])[0])]  # type: ignore[arg-type]

    def __delitem__(self, index: Any) -> None:
        _pop(self._items, index) if has_many(self._items) else self._items.__delitem__(index)


def items(value: Any) -> Any:
    return _Items(value) if isinstance(value, list | tuple) else value


def _pop(items: list[Any], index: int = -1) -> Any:
    if not has_many(items) or (index == -1 and type(items[-1]) is not Many):
        return items.pop(index)
    array = as_one(items)
    rest, item = table.operator(
        "array_pop", [array], {"index": index}, [patterns.declared(array, n) for n in (True, False)]
    )
    items[:] = [Many(rest)]  # type: ignore[arg-type]
    return item


def _joined(function: Callable[..., Any], stacks: bool, x: Any, axis: int = 0, name: Any = None, **more: Any) -> Any:
    if not has_many(x):
        return function(x, **({"axis": axis} if axis or not more else {}), **more)
    array, axis = as_one(x), more.get("dim", axis)
    shape, axis = list(array._shape), axis % (array.ndim + stacks)
    shape[axis : axis + (not stacks)] = [-1]
    results = [{"shape": shape, "dtype": array.dtype.name}, {"shape": [-1], "dtype": "int32"}]
    return table.operator("array_to_tensor", [array], {"axis": axis, "use_stack": stacks}, results)[0]


def _number(x: Any, dtype: Any = None) -> Any:
    x = _api("reshape", x, []) if x.ndim else x
    return x if dtype is None or x.dtype is dtype else _api("cast", x, dtype)


def _range(*bounds: Any) -> Any:
    bounds = tuple(_number(n, dtypes.int64) if isinstance(n, Variable) else n for n in bounds)
    if len(bounds) == 1:
        return Varying(Counted(_extreme("maximum", bounds[0], 0), _itself))
    start, stop, step = (*bounds, 1)[:3]
    return Varying(Counted(_extreme("maximum", -((start - stop) // step), 0), lambda place: start + place * step))


def _extreme(name: str, *numbers: Any) -> Any:
    numbers = tuple(numbers[0]) if len(numbers) == 1 else numbers
    is_float = any(n.dtype.is_float if isinstance(n, Tensor) else isinstance(n, float) for n in numbers)
    dtype = next((n.dtype for n in leaves(numbers, Tensor) if n.dtype.is_float == is_float), dtypes.default_float())
    tensors = [_number(n, dtype) if isinstance(n, Tensor) else _api("full", [], n, dtype) for n in numbers]
    return functools.reduce(functools.partial(_api, name), tensors)


def _as_counted(some: Any) -> Counted:
    if isinstance(some, range):
        return Counted(len(some), lambda place: some.start + place * some.step)
    return counted(some) or Counted(len(some), items(some).__getitem__)


def _zip(*sequences: Any, strict: bool = False) -> Any:
    parts = list(map(_as_counted, sequences))
    length = _extreme("minimum", [part.length for part in parts])
    return Varying(Counted(length, lambda place: tuple(part.at(place) for part in parts)))


def _enumerate(items: Any, start: int = 0) -> Any:
    inner = _as_counted(items)
    return Varying(Counted(inner.length, lambda place: (place + start, inner.at(place))))


def _reversed(items: Any) -> Any:
    inner = _as_counted(items)
    return Varying(Counted(inner.length, lambda place: inner.at(inner.length - 1 - place)))


def _varies(items: Any) -> bool:
    return type(items) is Varying or has_many(items) or (isinstance(items, Variable) and items._shape[:1] == (-1,))


def _has_variables(*args: Any) -> bool:
    return any(isinstance(item, Variable) for arg in args for item in (arg if isinstance(arg, list | tuple) else [arg]))


def _rounded(name: str) -> Callable[[Any], Any]:
    return lambda x: _number(_api(name, x) if x.dtype.is_float else x, dtypes.int64)


def _any_varies(*args: Any) -> bool:
    return any(map(_varies, args))


# By each function: whether it cannot take these arguments, and what can.
_BUILT_IN: dict[Any, tuple[Callable[..., bool], Callable[..., Any]]] = {
    len: (_any_varies, lambda items: _as_counted(items).length),
    zip: (_any_varies, _zip),
    enumerate: (_any_varies, _enumerate),
    reversed: (_any_varies, _reversed),
    range: (_has_variables, _range),
    bool: (_has_variables, truth),
    int: (_has_variables, lambda x: _number(x, dtypes.int64)),
    float: (_has_variables, lambda x: _number(x, None if x.dtype.is_float else dtypes.default_float())),
    min: (_has_variables, functools.partial(_extreme, "minimum")),
    max: (_has_variables, functools.partial(_extreme, "maximum")),
    all: (_has_variables, lambda flags: functools.reduce(operator.and_, map(truth, flags))),
    any: (_has_variables, lambda flags: functools.reduce(operator.or_, map(truth, flags))),
    round: (_has_variables, _rounded("round")),
    math.ceil: (_has_variables, _rounded("ceil")),
    math.floor: (_has_variables, _rounded("floor")),
    math.sqrt: (_has_variables, lambda x: _api("sqrt", _BUILT_IN[float][1](x))),
    isinstance: (lambda value, kind: isinstance(value, Unusable), lambda value, kind: value.refuse()),
}


def substitute(function: Any) -> Any:
    """What does for variables what `function` does for values, or None."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", None)
    if isinstance(owner, Variable) and name in ("item", "numpy"):
        return lambda: _number(owner) if name == "item" else owner
    if type(owner) is list and name == "pop":
        return functools.partial(_pop, owner)
    if name in ("concat", "stack") and function is hooks.api().named(name):
        return functools.partial(_joined, function, name == "stack")
    if (
        not isinstance(name, str)
        or getattr(builtins, name, getattr(math, name, None)) is not function
        or function not in _BUILT_IN
    ):
        return None
    applies, other = _BUILT_IN[function]
    usual: Any = function
    return lambda *args, **kwargs: (other if applies(*args) else usual)(*args, **kwargs)
