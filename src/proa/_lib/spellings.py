"""Second names for keywords and attributes, which other releases, or PyTorch's habits, have put in programs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)


def aliases_for(parameters: Sequence[str], table: Mapping[str, str]) -> dict[str, str]:
    """The aliases that a function gets from a table that serves many.

    A row maps some names to some others, and each of the former means the first parameter among the latter.
    """
    aliases: dict[str, str] = {}
    for others, meant in table.items():
        if own := next((name for name in parameters if name in meant.split()), None):
            aliases |= {name: own for name in others.split() if name not in parameters}
    return aliases


def respell(caller: str, keywords: dict[str, Any], aliases: Mapping[str, str]) -> None:
    """Move each of `keywords` that is an alias to its usual name."""
    for alias in keywords.keys() & aliases:
        if aliases[alias] in keywords:
            raise TypeError(f"{caller}: give {aliases[alias]} or {alias}, not both.")
        keywords[aliases[alias]] = keywords.pop(alias)


def also(**aliases: str) -> Callable[[Function], Function]:
    """Decorate a function so that it takes more keywords: `also(dim="axis")`."""

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            if keywords:
                respell(function.__qualname__, keywords, aliases)
            return function(*args, **keywords)

        vars(call)["_aliases"] = aliases
        return call

    return decorate


def same_as(name: str) -> Any:
    """A property that reads and writes the attribute `name`."""
    return property(functools.partial(_read, name), functools.partial(_write, name), doc=f"Another name for `{name}`.")


def _read(name: str, owner: Any) -> Any:
    return getattr(owner, name)


def _write(name: str, owner: Any, value: Any) -> None:
    setattr(owner, name, value)


def in_layout(data_format: str) -> Callable[[Class], Class]:
    """Decorate a class to give it the constructor that it inherits, with another default for `data_format`."""

    def decorate(cls: Any) -> Any:
        shared = cls.__init__
        names = shared.__code__.co_varnames[: shared.__code__.co_argcount][-len(shared.__defaults__) :]
        defaults = tuple(
            data_format if name == "data_format" else usual for name, usual in zip(names, shared.__defaults__)
        )
        own = FunctionType(shared.__code__, shared.__globals__, None, defaults, shared.__closure__)
        own.__kwdefaults__, own.__annotations__ = shared.__kwdefaults__, shared.__annotations__
        cls.__init__ = own
        return cls

    return decorate
