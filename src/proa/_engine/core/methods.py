"""How the API layers give `Tensor` its methods, which the core cannot import."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from proa._engine.core.tensor import Tensor

_OF_EVERY_CLASS = {"__module__", "__doc__", "__dict__", "__weakref__", "__annotations__"}

attached: dict[str, Any] = {}


def attach(members: Mapping[str, Any]) -> None:
    """Set functions and properties on `Tensor`. `members` may be the `vars` of a class that only groups them."""
    for name, member in members.items():
        if name not in _OF_EVERY_CLASS:
            setattr(Tensor, name, member)
            attached[name] = member
