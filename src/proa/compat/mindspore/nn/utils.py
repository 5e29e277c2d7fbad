"""Helpers for building cells."""

import contextlib
from collections.abc import Iterator

__all__ = ["no_init_parameters"]


@contextlib.contextmanager
def no_init_parameters() -> Iterator[None]:
    """Has no effect: parameters get their initial values at once."""
    yield
