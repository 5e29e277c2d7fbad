"""Leaves a run to the workers, so that the program can prepare its next batch and record its next graph meanwhile.

There is one such run at a time, and it cannot fail. Every later run waits for it first, and helps with what is left.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.backends.cpu import pool
from proa._engine.ir import buffer
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.hot import hot

is_allowed = True
_joining = threading.RLock()


@functools.cache
def entries() -> tuple[Callable[..., None], Callable[..., None]]:
    """`pool.post`, and `pool.join`, which releases the GIL."""
    post, join, word = pool.post(), pool.join(), ctypes.c_void_p
    return ctypes.PYFUNCTYPE(None, *[word] * 5)(post.address), ctypes.CFUNCTYPE(None, *[word] * 3)(join.address)


class Flight:
    """Each of `outputs` is whole once the word at `progress` reaches its number in `due`. It keeps `held` alive."""

    __slots__ = ("_pool", "_lane", "_progress", "_outputs", "_due", "_held")

    @hot
    def __init__(
        self, own: pool.Pool, lane: pool.Lane, progress: int, outputs: list[Buffer], due: Sequence[int], held: Any
    ) -> None:
        self._pool, self._lane, self._progress = own, lane, progress
        self._outputs, self._due, self._held = outputs, due, held

    @hot
    def take_off(self, executor: int, program: int, table: int, arena: int) -> None:
        post = entries()[0]
        with _joining:  # No signal handler can run between these two lines, and no other thread can land.
            buffer.flight = self
            post(self._lane.address, executor, program, table, arena)

    @hot
    def wait_for(self, wanted: Buffer) -> None:
        if wanted in self._outputs:
            with _joining:
                if buffer.flight is self:
                    entries()[1](self._lane.address, self._progress, self._due[self._outputs.index(wanted)])

    @hot
    def land(self) -> None:
        with _joining:
            if buffer.flight is self:
                entries()[1](self._lane.address, self._progress, pool.WHOLE)
            if buffer.flight is self:
                buffer.flight = None
                self._pool.idle.append(self._lane)


@atexit.register
def _ground() -> None:
    """The workers must not outlive the memory that they write to."""
    global is_allowed
    is_allowed = False
    buffer.land()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_joining._at_fork_reinit)  # type: ignore[attr-defined]
