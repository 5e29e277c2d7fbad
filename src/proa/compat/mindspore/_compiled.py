"""Follows where the original would run compiled code, in which some of a tensor's operators mean other things."""

from __future__ import annotations

import threading
from typing import Any


class Call:
    """A call of compiled code."""

    __slots__ = ("args", "kwargs", "before", "augmented")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.before: dict[Any, Any] = {}  # what each argument held until items were assigned to it
        self.augmented: list[tuple[Any, Any]] = []  # each parameter on the left of a `+=`, with its value then


class _Local(threading.local):
    call: Call | None = None  # the innermost


compiled = _Local()
