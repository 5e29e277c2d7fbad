"""Paddle's switch to its newer kind of program. proa has one kind."""

from __future__ import annotations

from contextlib import AbstractContextManager

from proa._lib.programs import hooks

__all__ = ["IrGuard"]


def IrGuard() -> AbstractContextManager[None]:
    """A context in static mode, after which the earlier mode holds again."""
    return hooks.api().static_mode()
