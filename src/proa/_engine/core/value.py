"""The immutable values that tensors point at."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING

from proa._engine.ir.graph import Site
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Spec

if TYPE_CHECKING:
    from proa._engine.core.recorder import Recorder
    from proa._engine.ir.buffer import Buffer

    Data = Buffer | int | float | Recorder | Exception | None

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


class Value:
    """An array that never changes; writing to a tensor points it at a new value.

    `data` is a `Buffer`, a number that fills every element, the recorder that has yet to compute it, or
    the exception that its computation ended in. It is None where only the spec is known.
    """

    __slots__ = ("spec", "data")

    @hot
    def __init__(self, spec: Spec, data: Data) -> None:
        self.spec, self.data = spec, data


new_object = object.__new__  # for the recording path, where a call of `__init__` would show


@contextlib.contextmanager
def no_collection() -> Iterator[None]:
    """Pause the cycle collector. Graphs are many small objects without cycles, and it would scan them in vain."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


def user_site() -> Site | None:
    """The innermost line on the stack that is not proa's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return None if frame is None else Site(frame.f_code.co_filename, frame.f_lineno)


def entry_frame() -> FrameType:
    """The frame through which the user's code last entered proa."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_back.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame
