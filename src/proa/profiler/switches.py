"""The profiler of Paddle up to 2.4, which is one for the process."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from proa.profiler._profiler import Profiler

__all__ = ["start_profiler", "stop_profiler", "profiler"]

_running: list[Profiler] = []


def start_profiler(state: str, tracer_option: str = "Default") -> None:
    """Begin to record kernels. Neither argument has an effect."""
    if not _running:
        _running.append(Profiler(on_trace_ready=lambda _: None))
        _running[0].start()


def stop_profiler(sorted_key: str | None = None, profile_path: str | None = None) -> None:
    """Print the tables, by total time, and write a Chrome trace if a path is given."""
    if _running:
        ended = _running.pop()
        ended.stop()
        ended.summary()
        if profile_path is not None:
            ended.export(profile_path)


@contextlib.contextmanager
def profiler(
    state: str, sorted_key: str | None = None, profile_path: str | None = None, tracer_option: str = "Default"
) -> Iterator[None]:
    """`start_profiler` and `stop_profiler` around a block."""
    start_profiler(state, tracer_option)
    try:
        yield
    finally:
        stop_profiler(sorted_key, profile_path)


def reset_profiler() -> None:
    """Drop what has been recorded so far."""
    if _running:
        _running.pop().stop()
        start_profiler("All")
