"""Marks on functions, for the export."""

from __future__ import annotations

from typing import Any


def unified(fn: Any = None, *, for_sot: bool = True, for_ast: bool = True) -> Any:
    """Says that a function or a class works in both modes as it is, and gives it back."""
    return unified if fn is None else fn
