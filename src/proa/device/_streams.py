"""Streams and events. Ops run in the order of their calls, so every stream is the same one."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from proa._engine.core import devices
from proa._lib.places import resolve


class Event:
    """A point in the program, for timing the work between two of them.

    >>> start, end = paddle.device.Event(enable_timing=True), paddle.device.Event(enable_timing=True)
    >>> start.record(); y = paddle.ones([8]).exp(); end.record()
    >>> start.elapsed_time(end) > 0
    True
    """

    def __init__(
        self, device: Any = None, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if isinstance(device, bool):  # Paddle 3.2 dropped `device`, and the CUDA class never had it.
            device, enable_timing, interprocess = None, device, blocking
        if interprocess:
            raise NotImplementedError("Event: interprocess=True is not supported.")
        self.device, self.enable_timing = resolve("Event", device), enable_timing
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Mark this point. With `enable_timing`, the ops called so far run first."""
        if self.enable_timing:
            devices.wait()
            self._seconds = time.perf_counter()

    def synchronize(self) -> None:
        """Wait until every op called so far has run."""
        devices.wait()

    def query(self) -> bool:
        """True, once the ops called so far have run."""
        devices.wait()
        return True

    def elapsed_time(self, end_event: Event) -> float:
        """Milliseconds from this event to `end_event`."""
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("elapsed_time: both events need enable_timing=True, and must have been recorded.")
        return (end_event._seconds - self._seconds) * 1e3


class Stream:
    """A queue of ops. All are in order with one another already, so none has to wait."""

    def __init__(self, device: Any = None, priority: int = 2) -> None:
        self.device, self.priority = resolve("Stream", None if isinstance(device, int) else device), priority

    def record_event(self, event: Event | None = None) -> Event:
        """Record `event`, or a new one, and return it."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Have later ops come after `event`, as they always do."""

    def wait_stream(self, stream: Stream) -> None:
        """Have later ops come after those of `stream`, as they always do."""

    synchronize, query = Event.synchronize, Event.query


_current = Stream()


def current_stream(device: Any = None) -> Stream:
    """The stream that was set last."""
    return _current


def set_stream(stream: Stream) -> Stream:
    """Make `stream` the current one, and return the one before."""
    global _current
    earlier, _current = _current, stream
    return earlier


@contextlib.contextmanager
def stream_guard(stream: Stream | None = None) -> Iterator[None]:
    """Make `stream` the current one for a block."""
    earlier = set_stream(stream or _current)
    try:
        yield
    finally:
        set_stream(earlier)
