"""One call around each whole backward pass. Hooks on parameters would make it walk the tape at every step."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

from proa._core.autograd import backward as core

_running = threading.local()


@functools.cache
def install(before: Callable[[], Callable[[], None]]) -> None:
    """Call `before` ahead of each outermost pass, and what it returns afterwards. One process never pays for this."""
    plain = core.backward

    def backward(*args: Any, **kwargs: Any) -> None:
        if getattr(_running, "is_inside", False):
            return plain(*args, **kwargs)
        after = before()
        try:
            _running.is_inside = True
            plain(*args, **kwargs)
        finally:
            _running.is_inside = False
        after()

    for name, module in list(sys.modules.items()):
        if name.startswith("proa."):
            vars(module).update({key: backward for key, value in vars(module).items() if value is plain})
