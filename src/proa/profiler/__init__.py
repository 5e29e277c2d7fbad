"""Profiles parts of a program from inside it. `proa run --profile` does the whole with no change."""

from proa.profiler._profiler import (
    Profiler,
    ProfilerState,
    ProfilerTarget,
    RecordEvent,
    SortedKeys,
    export_chrome_tracing,
    make_scheduler,
)

__all__ = [
    "Profiler", "RecordEvent", "make_scheduler", "export_chrome_tracing", "ProfilerState", "ProfilerTarget",
    "SortedKeys",
]  # fmt: skip
