"""Paddle's switches between its two kinds of program. proa has one kind."""

from __future__ import annotations

import contextlib
from contextlib import AbstractContextManager

from proa._lib.programs import hooks

__all__ = ["IrGuard", "OldIrGuard", "DygraphPirGuard", "DygraphOldIrGuard"]


def IrGuard() -> AbstractContextManager[None]:
    """A context in static mode, after which the earlier mode holds again."""
    return hooks.api().static_mode()


def DygraphPirGuard() -> AbstractContextManager[None]:
    """A context that leaves the mode as it is."""
    return contextlib.nullcontext()


OldIrGuard, DygraphOldIrGuard = IrGuard, DygraphPirGuard
