"""The way up to the fluid dialect, for models that call its functions or hold Paddle's own operators."""

import importlib
from typing import Any

is_borrowing = False  # The import is not the program's own, so it must not change the mode or the release.


def borrowed(module: str) -> Any:
    """A module of the dialect."""
    global is_borrowing
    outer, is_borrowing = is_borrowing, True
    try:
        return importlib.import_module(f"proa.compat.fluid.{module}")
    finally:
        is_borrowing = outer
