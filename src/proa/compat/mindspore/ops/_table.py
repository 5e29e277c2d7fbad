"""Makes MindSpore's functions and operator classes from functions of core tensors.

A row maps names to one function. A name in lower case becomes a function with that signature. A capitalised name
becomes a class: the keyword-only parameters are its constructor's, in order, and the others are those of a call.
Releases renamed many parameters, so a keyword that a row lacks stands for the one of its `_SYNONYMS` that it has.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from proa._engine import release
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.views import alias
from proa._lib.paths import View
from proa._lib.spellings import aliases_for, respell
from proa.compat.mindspore._tensor import Function, Tensor, inner, outer, shell, without_paddles_rules
from proa.compat.mindspore._unsigned import KEEPING
from proa.compat.mindspore.ops._primitive import Primitive
from proa.tensor import Generator

DEFINED: dict[str, Any] = {}  # what `ops` offers
ROWS: dict[str, Function] = {}  # the function behind each of those names

_SYNONYMS = [
    "input x input_x tensor tensors inputs input_data input_params logits A a x1 input1 arr ary m",
    "other y input_y x2 input2 mat2 vec2 b exponent value",
    "target targets labels label",
    "axis dim dims axes",
    "padding paddings",
    "keepdims keep_dims keepdim",
    "dims perm input_perm multiples reps",
    "shape size new_shape newshape input_shape",
    "indices index input_indices",
    "updates update",
    "condition cond",
    "end stop limit",
    "steps num",
    "step delta",
    "eps epsilon",
    "min xmin clip_value_min",
    "max xmax clip_value_max",
    "return_inverse return_idx",
    "split_size_or_sections split_size",
    "shifts shift",
    "dtype type",
]


def late(module: str) -> Any:
    """A module of proa's that is imported on first use, because it is slow to import or itself imports `ops`."""
    return View(module, [f"proa.{module}"])


def before(*version: int) -> bool:
    """Whether the program was written for a release older than this."""
    return release.of("mindspore") < version


def refuse(name: str, **settings: tuple[Any, Any]) -> None:
    """Raise unless each setting, given as (value, supported value), is the supported one."""
    for key, (value, supported) in settings.items():
        if value is not supported and (isinstance(value, Core) or value != supported):
            raise NotImplementedError(f"{name}: only {key}={supported!r} is supported.")


@functools.cache
def _aliases_of(function: Function) -> dict[str, str]:
    return aliases_for(tuple(inspect.signature(function).parameters), {group: group for group in _SYNONYMS})


def settings_of(function: Function) -> inspect.Signature:
    """The keyword-only parameters of `function`, as the signature of a constructor."""
    if not getattr(function, "__module__", "").startswith("proa.compat.mindspore"):
        return inspect.Signature()  # A function of Paddle's has keywords such as `out`, which are no settings.
    own = [each for each in inspect.signature(function).parameters.values() if each.kind is each.KEYWORD_ONLY]
    return inspect.Signature([each.replace(kind=each.POSITIONAL_OR_KEYWORD) for each in own])


def bound_settings(name: str, settings: inspect.Signature, args: Any, kwargs: Any) -> Mapping[str, Any]:
    """A constructor's arguments by name, with the defaults."""
    try:
        bound = settings.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    bound.apply_defaults()
    return bound.arguments


@without_paddles_rules
def _run(name: str, function: Function, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    cores = [*map(inner, args)]
    result = function(*cores, **kwargs)
    if type(result) is not Core:
        return outer(result)
    tensor = shell(alias(result) if cores and result is cores[0] else result)  # Later writes must not reach both.
    if result._value.spec.dtype.is_float or name not in KEEPING:
        return tensor
    types = {arg._unsigned for arg in args if isinstance(arg, Tensor)}
    return tensor._take_type(types.pop() if len(types) == 1 else None)


def _keywords(name: str, function: Function, kwargs: dict[str, Any], is_translated: bool) -> dict[str, Any]:
    respell(name, kwargs, _aliases_of(function))
    return {key: inner(value) for key, value in kwargs.items()} if is_translated else kwargs


def operator_function(name: str, function: Function, *, is_translated: bool = True) -> Function:
    """The function for a row, which takes and gives core tensors unless it is not to be translated."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            kwargs = _keywords(name, function, kwargs, is_translated)
        return _run(name, function, args, kwargs) if is_translated else function(*args, **kwargs)

    call.__name__ = call.__qualname__ = name
    call.__doc__, call.__wrapped__ = function.__doc__ or f"The function {name}.", function  # type: ignore[attr-defined]
    return call


class _Settings:
    """The signature of an operator's constructor, worked out when it is first needed."""

    def __init__(self, function: Function) -> None:
        self._find = functools.cache(lambda: settings_of(function))

    def __get__(self, instance: Any, owner: Any = None) -> inspect.Signature:
        return self._find()


class _Operator(Primitive):
    _function: Function
    _is_translated: bool
    __signature__: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self._settings: dict[str, Any] = {}
        if kwargs:
            respell(self.name, kwargs, _aliases_of(type(self)))  # type: ignore[arg-type]
        if args or kwargs or self.__signature__.parameters:
            for key, value in bound_settings(self.name, self.__signature__, args, kwargs).items():
                self.add_prim_attr(key, value)
        seed, second = self._settings.get("seed") or 0, self._settings.get("seed2", 0)
        if seed > 0 or second > 0:  # A seeded operator has a stream of its own.
            self._settings["seed"] = Generator().manual_seed(seed + (second << 31))

    def add_prim_attr(self, name: str, value: Any) -> Any:
        if name in self.__signature__.parameters:
            self._settings[name] = inner(value) if self._is_translated else value
        return super().add_prim_attr(name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function, settings = self._function, self._settings
        if kwargs:
            settings = settings | _keywords(self.name, function, kwargs, self._is_translated)
        return _run(self.name, function, args, settings) if self._is_translated else function(*args, **settings)


def operator_class(name: str, function: Function, *, is_translated: bool = True) -> type[Primitive]:
    """The class for a row."""
    members = {"_function": staticmethod(function), "_is_translated": is_translated}
    described = {"__signature__": _Settings(function), "__doc__": function.__doc__ or f"The operator {name}."}
    return type(name, (_Operator,), members | described)


def define(rows: Mapping[str, Function], *, is_translated: bool = True) -> None:
    """Add the rows' functions and classes to `ops`. Without `is_translated`, rows take and give shells."""
    for names, function in rows.items():
        for name in names.split():
            make = operator_class if name[0].isupper() else operator_function
            DEFINED[name], ROWS[name] = make(name, function, is_translated=is_translated), function
            DEFINED[name].__module__ = __name__.rpartition(".")[0]
