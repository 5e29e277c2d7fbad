"""Whether ops are called directly or added to a static program. `proa.static` does the adding."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from proa._lib.places import resolve


class _Thread(threading.local):
    is_eager = False  # although the process is in static mode


thread = _Thread()
leave_static: Callable[[], None] | None = None  # None in dynamic mode
only_thread: int | None = None  # if static mode is on for one thread alone, which is tracing a model


def in_dynamic_mode() -> bool:
    """Whether ops give tensors that have values."""
    return leave_static is None or thread.is_eager or only_thread not in (None, threading.get_ident())


def disable_static(place: Any = None) -> None:
    """Work in dynamic mode, on `place`."""
    resolve("disable_static", place)
    if leave_static is not None:
        leave_static()


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """Have this thread's ops give values, in either mode."""
    outer, thread.is_eager = thread.is_eager, True
    try:
        yield
    finally:
        thread.is_eager = outer
