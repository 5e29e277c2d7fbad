"""The operators that the original's cells keep as attributes, and that users' subclasses call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from proa.compat.mindspore import ops


def operator(name: str, settings: Callable[[Any], Mapping[str, Any]] = lambda cell: {}, **fixed: Any) -> Any:
    """An attribute that holds `ops.<name>`, made from the cell's `settings` when it is first read."""
    return functools.cached_property(lambda cell: getattr(ops, name)(**settings(cell), **fixed))
