"""The way up to the fluid dialect, for models that call its functions or hold Paddle's own operators."""

import importlib
from typing import Any

is_borrowing = False  # The import is not the program's own, so it must not change the mode or the release.
chose_the_mode = False  # Static mode is on because proa chose Paddle 1.x, and the program has not asked for it.


def mode_hint() -> str:
    """What to add to an error that a program of Paddle 2 meets in a static mode that it never wanted."""
    if not chose_the_mode:
        return ""
    return (
        " Static mode is on because proa took this for a program of Paddle 1.x. If it is for Paddle 2, "
        "start it with `proa run --as paddle==2.4`."
    )


def borrowed(module: str) -> Any:
    """A module of the dialect."""
    global is_borrowing
    outer, is_borrowing = is_borrowing, True
    try:
        return importlib.import_module(f"proa.compat.fluid.{module}")
    finally:
        is_borrowing = outer
