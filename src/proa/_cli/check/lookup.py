"""What a dotted name of Paddle or MindSpore stands for in proa."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from proa._cli.check.constants import UNKNOWN
from proa._engine.core.tensor import Tensor
from proa._lib import arguments
from proa._lib.layers.layer import Layer
from proa._lib.mode import disable_static
from proa._lib.programs.hooks import borrowed
from proa.compat.hook.aliases import real_name_of

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
# The modules whose decorators take no keywords of their own. Any other might.
_PASS_KEYWORDS_ON = {"contextlib", "proa._engine.core.autocast", "proa.autograd._modes", "proa.tensor._inplace"}


class Found(NamedTuple):
    """`name` is the part that was looked up last: all of it, or as much as ends in what is lacking."""

    name: str
    value: Any = None
    lack: str | None = None


class Instance(NamedTuple):
    kind: type


def _made_by(function: Any) -> Any:
    if isinstance(function, type) or not callable(function):
        return function
    own = inspect.unwrap(function)
    written = getattr(own, "__annotations__", {}).get("return")
    return getattr(own, "__globals__", {}).get(written) if isinstance(written, str) else None


@functools.cache
def instance(name: str) -> str | None:
    """The name of what calling `name` gives, if that is known to be an object of one of proa's classes."""
    found = find(name)
    kind = None if found.lack or isinstance(found.value, Instance) else _made_by(found.value)
    if not isinstance(kind, type) or not kind.__module__.startswith("proa"):
        return None
    return f"{name.partition('.')[0]}.Tensor()" if issubclass(kind, Tensor) else f"{name}()"


def _family(kind: type) -> list[type]:
    children: list[type] = type.__subclasses__(kind)
    return [kind, *(each for own in children for each in _family(own))]


@functools.cache
def _attributes(kind: type) -> set[str] | None:
    """All that an object of this class may have. None if it makes attributes by name."""
    names: set[str] = set()
    for own in {*kind.__mro__[:-1], *(_family(Tensor) if issubclass(kind, Tensor) else ())}:
        names |= {*dir(own), *inspect.get_annotations(own)}
        is_base = own in Layer.__mro__ or own.__name__ == "Cell" or issubclass(own, Tensor)
        for name, member in vars(own).items():
            used = set(
                getattr(getattr(inspect.unwrap(member) if callable(member) else None, "__code__", None), "co_names", ())
            )
            if not is_base and (name == "__getattr__" or used & {"setattr", "vars", "__dict__", "add_sublayer"}):
                return None
            names |= used
    return names


def _member(name: str, kind: type, last: str) -> Found:
    if isinstance(member := inspect.getattr_static(kind, last, None), FunctionType):
        return Found(name, MethodType(member, UNKNOWN))
    known = _attributes(kind)
    return Found(name, UNKNOWN, "is missing" if known is not None and last not in known else None)


def _module(name: str) -> ModuleType | None:
    real_name = real_name_of(name) or name
    try:
        if name == "paddle.fluid":
            borrowed("core")  # No program is starting.
        return importlib.import_module(real_name)
    except ModuleNotFoundError as error:
        if not f"{real_name}.".startswith(f"{error.name}."):
            raise
        return None


@functools.cache
def find(name: str, is_import: bool = False) -> Found:
    """Look `name` up as attributes do, or as an `import` statement does."""
    if name.endswith("()"):
        return Found(name, Instance(_made_by(find(name[:-2]).value)))
    parent, _, last = name.rpartition(".")
    owner = find(parent, is_import) if parent else Found("")
    if owner.lack or owner.value is UNKNOWN:
        return owner
    if isinstance(owner.value, Instance):
        return _member(name, owner.value.kind, last)
    try:
        if parent and not is_import and name != "paddle.fluid" and hasattr(owner.value, last):
            value = getattr(owner.value, last)
        elif (value := _module(name) if not parent or isinstance(owner.value, ModuleType) else None) is None:
            return Found(name, lack="is not a module" if parent and hasattr(owner.value, last) else "is missing")
    except ImportError as error:  # such as that of an optional dependency
        return Found(name, lack=f"cannot be imported: {error}")
    reason = getattr(value, "unsupported", None) if callable(value) else None
    return Found(name, value, f"is not available: {reason}" if isinstance(reason, str) else None)


@functools.cache
def exports(module: str) -> list[str] | None:
    """The names that `from module import *` gives. None if there is no such module."""
    found = find(module, True)
    if found.lack:
        return None
    return list(getattr(found.value, "__all__", None) or [name for name in vars(found.value) if name[0] != "_"])


def signature(function: Any) -> inspect.Signature | None:
    disable_static()  # In static mode the functions are diverted.
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


def _outermost(function: Any) -> Any:
    return function.__init__ if isinstance(function, type) else getattr(function, "__func__", function)  # type: ignore[misc]


def most_positional(function: Any) -> int | None:
    """How many arguments `function` takes by position, if that is certain."""
    if (found := signature(function)) is None or hasattr(_outermost(function), "__wrapped__"):
        return None
    kinds = [each.kind for each in found.parameters.values()]
    return (
        None
        if inspect.Parameter.VAR_POSITIONAL in kinds
        else sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds)
    )


def refused(function: Any, keywords: Iterable[str]) -> list[str]:
    """Those of `keywords` that `function` certainly does not take."""
    found = signature(function)
    if found is None or any(each.kind is each.VAR_KEYWORD for each in found.parameters.values()):
        return []
    known = {name for name, each in found.parameters.items() if each.kind in _BY_NAME}
    wrapper = _outermost(function)
    known |= set(getattr(wrapper, "_aliases", ()))
    while hasattr(wrapper, "__wrapped__") and not hasattr(wrapper, "__signature__"):
        home = getattr(wrapper, "__globals__", {}).get("__name__")
        if home == arguments.__name__:
            known |= arguments.further_keywords(wrapper.__wrapped__)
        elif home == "proa._lib.spellings":
            known |= set(wrapper._aliases)
        elif home not in _PASS_KEYWORDS_ON:
            return []
        wrapper = wrapper.__wrapped__
    return [keyword for keyword in keywords if keyword not in known]
