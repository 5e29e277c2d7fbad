"""Which rules of older releases of Paddle hold for the code that is running.

They hold at every public name and operator, whoever calls it. Code of proa's own that is written for today's rules
says so with `current`; a function of `tensor`, a traced function and a gradient rule need not.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from proa._engine import release
from proa._engine.ir.hot import hot

Function = TypeVar("Function", bound=Callable[..., Any])

SHAPES = 1  # Before 2.5, what has no axes had the shape [1].
FLUID = 2  # 1.x has operators of its own.
CASTS = 4  # In 2.x, integers and bools do not promote.
VARIABLES = 8  # A program's variables show it other shapes than they declare, and before 3 are true.
ALL = SHAPES | FLUID | CASTS | VARIABLES


class _Thread(threading.local):
    rules = ALL


thread = _Thread()


@hot
def are_possible() -> bool:
    return release.of("paddle")[0] < 3


def run(rules: int, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` under none but these rules. It should not call back into the program."""
    outer = thread.rules
    try:
        thread.rules = outer & rules
        return function(*args, **kwargs)
    finally:
        thread.rules = outer


def only(rules: int, function: Function) -> Function:
    return cast(Function, functools.wraps(function)(lambda *args, **kwargs: run(rules, function, *args, **kwargs)))


def current(function: Function) -> Function:
    return only(0, function)


@hot
def has_old_shapes() -> bool:
    return release.of("paddle") < (2, 5) and bool(thread.rules & SHAPES)


def has_fluids_operators() -> bool:
    return release.may_be_fluid() and bool(thread.rules & FLUID)
