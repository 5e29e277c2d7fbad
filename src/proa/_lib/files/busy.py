"""Windows refuses to move a file that is open, and to open one that is being moved. A virus scanner opens them all."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

PATIENCE_SECONDS = 10 if sys.platform == "win32" else 0

Result = TypeVar("Result")


def patiently(step: Callable[..., Result], *arguments: Any) -> Result:
    """Take `step` once no other program is in its way."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return step(*arguments)
        except PermissionError as error:
            if not PATIENCE_SECONDS:
                raise
            if time.monotonic() > deadline:
                error.strerror = f"{error.strerror}; another program may have the file open"
                raise
        time.sleep(0.005)
