"""Switches that Paddle programs set before they build a model."""

from __future__ import annotations

from typing import Self


class LazyGuard:
    """A block in which Paddle leaves new parameters without values. In proa they get theirs, when first needed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass


def disable_signal_handler() -> None:
    """Accepted without effect: proa has no handlers for crashes to remove."""
