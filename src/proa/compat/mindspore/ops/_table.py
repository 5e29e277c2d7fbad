"""Makes MindSpore's functions and operator classes from functions of core tensors.

A row maps names to one function. A name in lower case becomes a function with that signature. A capitalised name
becomes a class: the keyword-only parameters are its constructor's, in order, and the others are those of a call.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from proa.compat.mindspore._tensor import Function, inner, outer, translated
from proa.compat.mindspore.ops._primitive import Primitive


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


def operator_class(name: str, function: Function, *, is_translated: bool = True) -> type[Primitive]:
    """The class for `function`, which takes and gives core tensors unless it is not to be translated."""
    settings = settings_of(function)

    def initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        Primitive.__init__(self, name)
        self._settings = {}
        for key, value in bound_settings(name, settings, args, kwargs).items():
            self.add_prim_attr(key, value)

    def add_prim_attr(self: Any, key: str, value: Any) -> Any:
        if key in settings.parameters:
            self._settings[key] = inner(value) if is_translated else value
        return Primitive.add_prim_attr(self, key, value)

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_translated:
            return function(*args, **kwargs, **self._settings)
        if kwargs:
            return translated(function)(*args, **kwargs, **self._settings)
        return outer(function(*map(inner, args), **self._settings))

    members = {"__init__": initialize, "__call__": call, "add_prim_attr": add_prim_attr, "__signature__": settings}
    return type(name, (Primitive,), members | {"__doc__": function.__doc__ or f"The operator {name}."})


def define(namespace: dict[str, Any], rows: Mapping[str, Function], *, is_translated: bool = True) -> None:
    """Add the rows' functions and classes to a module's `globals()` and `__all__`.

    Without `is_translated`, the functions take and give MindSpore's own tensors.
    """
    for names, function in rows.items():
        for name in names.split():
            if name[0].isupper():
                made: Any = operator_class(name, function, is_translated=is_translated)
            else:
                made = translated(function) if is_translated else function
                made.__name__ = made.__qualname__ = name
                made.__doc__ = function.__doc__ or f"The function {name}."
            made.__module__ = namespace["__name__"]
            namespace[name] = made
            namespace["__all__"].append(name)
