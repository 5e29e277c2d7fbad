"""What programs need from the floors above them, which those floors hand down."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple


class Api(NamedTuple):
    """The public calls that programs are made of."""

    static_mode: Callable[[], AbstractContextManager[None]]
    named: Callable[[str], Any]  # the function that a model file means by a name, or None if it may not call it
    public_name: Callable[[Any], str | None]  # the reverse
    auto_cast: Callable[..., Any]
    caches: Mapping[str, Any]  # the named tuples that may be arguments
    layers: Any  # describes and rebuilds the layers that record as one call


# The root package sets these three, which load on first use.
sparse_of: Any = None  # gives the COO form of a dense tensor
api: Callable[[], Api]
dialect_module: Any = None  # gives a module of the dialect whose calls and operators a model file may hold
stored_form: Callable[[Any], Any] | None = None  # for the calls of that dialect, once it is loaded
is_borrowing = False  # The import is not the program's own, so it must not change the mode or the release.
chose_the_mode = False  # Static mode is on because proa chose Paddle 1.x, and the program has not asked for it.


def mode_hint() -> str:
    """What to add to an error that a program of Paddle 2 meets in a static mode that it never wanted."""
    if not chose_the_mode:
        return ""
    return (
        " Static mode is on because proa took this for a program of Paddle 1.x. If it is for Paddle 2, "
        "start it with `proa run --as paddle==2.4`."
    )


def borrowed(module: str) -> Any:
    global is_borrowing
    outer, is_borrowing = is_borrowing, True
    try:
        return dialect_module(module)
    finally:
        is_borrowing = outer
