"""The profiler, which is one for the process."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from proa.profiler.switches import profiler, reset_profiler, start_profiler, stop_profiler

__all__ = ["profiler", "start_profiler", "stop_profiler", "reset_profiler", "cuda_profiler"]


@contextlib.contextmanager
def cuda_profiler(output_file: str, output_mode: str | None = None, config: Any = None) -> Iterator[None]:
    """`profiler` with its trace in `output_file`, in Chrome's format whatever the other arguments say."""
    with profiler("All", profile_path=output_file):
        yield
