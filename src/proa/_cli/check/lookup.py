"""What a dotted name of Paddle or MindSpore stands for in proa."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NamedTuple

from proa._lib import arguments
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
    parent, _, last = name.rpartition(".")
    owner = find(parent, is_import) if parent else Found("")
    if owner.lack:
        return owner
    try:
        if parent and not is_import and hasattr(owner.value, last):
            value = getattr(owner.value, last)
        elif (value := _module(name) if not parent or isinstance(owner.value, ModuleType) else None) is None:
            return Found(name, lack="is not a module" if parent and hasattr(owner.value, last) else "is missing")
    except ImportError as error:  # such as that of an optional dependency
        return Found(name, lack=f"cannot be imported: {error}")
    reason = getattr(value, "unsupported", None) if callable(value) else None
    return Found(name, value, f"is not available: {reason}" if isinstance(reason, str) else None)


def exports(module: str) -> list[str]:
    """The names that `from module import *` gives."""
    found = find(module, True)
    if found.lack:
        return []
    return list(getattr(found.value, "__all__", None) or [name for name in vars(found.value) if name[0] != "_"])


def signature(function: Any) -> inspect.Signature | None:
    disable_static()  # In static mode the functions are diverted.
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return None


def refused(function: Any, keywords: Iterable[str]) -> list[str]:
    """Those of `keywords` that `function` certainly does not take."""
    found = signature(function)
    if found is None or any(each.kind is each.VAR_KEYWORD for each in found.parameters.values()):
        return []
    known = {name for name, each in found.parameters.items() if each.kind in _BY_NAME}
    wrapper = function.__init__ if isinstance(function, type) else function  # type: ignore[misc]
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
