"""Says where the calls of a program would run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def device_guard(device: str | None = None) -> Iterator[None]:
    """A context without effect: one device serves the whole process, and the results are the same on any."""
    yield
