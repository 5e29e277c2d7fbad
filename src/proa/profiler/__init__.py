"""Profiles parts of a program from inside it. `proa run --profile` does the whole with no change."""

from proa._lib.paths import provide
from proa._lib.unsupported import unsupported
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

switch_job_schedule_profiler = unsupported(
    "paddle.profiler.utils.switch_job_schedule_profiler", "there is no pipeline."
)

provide(__name__, {"utils": __name__})
