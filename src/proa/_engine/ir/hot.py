"""Marks the Python that runs for every op and every step. A process that records much compiles it to machine code.

Such a function keeps its meaning, but leaves no frame in a traceback, and is no place for a signal handler to run.
`backends/cpu/python` says which syntax it may use.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

marked: list[Any] = []


def hot(function: Function) -> Function:
    """Decorate a function of a module, or a plain method."""
    marked.append(function)
    return function
