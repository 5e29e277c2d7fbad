"""Profiles chosen steps of a loop, with the tables and the trace of `proa run --profile`."""

from __future__ import annotations

import contextlib
import enum
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from proa._engine.core import recorder
from proa._engine.core.trie import trie
from proa._engine.ir import profile
from proa._lib import profile_report

ProfilerState = enum.Enum("ProfilerState", "CLOSED READY RECORD RECORD_AND_RETURN", start=0)
ProfilerState.__doc__ = "What a profiler does in one step."
ProfilerTarget = enum.Enum("ProfilerTarget", "CPU GPU XPU CUSTOM_DEVICE", start=0)
ProfilerTarget.__doc__ = "A kind of device to profile. All work is the CPU's."
SortedKeys = enum.Enum("SortedKeys", "CPUTotal GPUTotal", start=0)
SortedKeys.__doc__ = "The order of a summary's rows, which is by total time."

Scheduler = Callable[[int], ProfilerState]


def make_scheduler(*, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0) -> Scheduler:
    """The state of each step, in `repeat` cycles, or without end if that is 0.

    >>> state = paddle.profiler.make_scheduler(closed=1, ready=0, record=2, repeat=1)
    >>> [state(step).name for step in range(4)]
    ['CLOSED', 'RECORD', 'RECORD_AND_RETURN', 'CLOSED']
    """
    if min(closed, ready, record - 1, repeat, skip_first) < 0:
        raise ValueError("make_scheduler: record must be positive, and the other counts not negative.")
    length = closed + ready + record

    def state(step: int) -> ProfilerState:
        cycle, at = divmod(step - skip_first, length)
        if cycle < 0 or 0 < repeat <= cycle or at < closed:
            return ProfilerState.CLOSED
        if at < closed + ready:
            return ProfilerState.READY
        return ProfilerState.RECORD_AND_RETURN if at == length - 1 else ProfilerState.RECORD

    return state


def export_chrome_tracing(dir_name: str, worker_name: str | None = None) -> Callable[[Profiler], None]:
    """An `on_trace_ready` that writes each trace to a new file in `dir_name`."""

    def write(profiler: Profiler) -> None:
        os.makedirs(dir_name, exist_ok=True)
        name = f"{worker_name or f'pid_{os.getpid()}'}_time_{time.time_ns()}.paddle_trace.json"
        profiler.export(os.path.join(dir_name, name))

    return write


class Profiler:
    """Times the kernels of the steps that `scheduler` chooses: all, a range (start, end), or by `make_scheduler`."""

    def __init__(
        self, *, targets: Iterable[ProfilerTarget] | None = None, scheduler: Scheduler | Sequence[int] | None = None,
        on_trace_ready: Callable[[Profiler], None] | None = None, record_shapes: bool = False,
        profile_memory: bool = False, timer_only: bool = False, with_flops: bool = False,
    ) -> None:  # fmt: skip
        if record_shapes or profile_memory:
            raise NotImplementedError("Profiler: record_shapes and profile_memory are not supported.")
        if isinstance(scheduler, Sequence):
            start, end = scheduler
            scheduler = make_scheduler(closed=start, ready=0, record=end - start, repeat=1)
        self.scheduler = scheduler or (lambda step: ProfilerState.RECORD)
        self.on_trace_ready = on_trace_ready or export_chrome_tracing("profiler_log")
        self.timer_only, self.step_num = timer_only, 0
        self._recorded: profile.Profile | None = None
        self._outer: profile.Profile | None = None
        self._is_on = self._is_recording = False
        self._origin = self._elapsed = 0
        self._last_step = time.perf_counter()
        self._steps, self._seconds, self._samples = 0, 0.0, 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        """Begin the first step. Graphs are planned again from here, with timers, so skip the first few steps."""
        recorder.synchronize()
        if not self.timer_only and not self._is_on:
            self._is_on, self._outer = True, profile.active
            trie.clear()
        self._begin_step()

    def step(self, num_samples: int | None = None) -> None:
        """End a step, in which `num_samples` were processed, and begin the next."""
        recorder.synchronize()
        self._steps, self._samples = self._steps + 1, self._samples + (num_samples or 0)
        self._seconds += time.perf_counter() - self._last_step
        if ProfilerState.RECORD is not self.scheduler(self.step_num) or not self._records(self.step_num + 1):
            self._end_recording()
        self.step_num += 1
        self._begin_step()

    def stop(self) -> None:
        """End the recording, if one is under way, and call `on_trace_ready`."""
        try:
            recorder.synchronize()
        finally:
            if self._is_on:
                self._is_on, profile.active = False, self._outer
                trie.clear()
        self._end_recording()

    def _records(self, step: int) -> bool:
        return self.scheduler(step) in (ProfilerState.RECORD, ProfilerState.RECORD_AND_RETURN)

    def _begin_step(self) -> None:
        if self._is_on and not self._is_recording:
            profile.active = profile.Profile()  # also for a step that is not kept, whose plans may be used later
            if self._records(self.step_num):
                self._is_recording, self._recorded, self._origin = True, profile.active, time.perf_counter_ns()
        self._last_step = time.perf_counter()

    def _end_recording(self) -> None:
        if self._is_recording:
            self._is_recording, self._elapsed = False, time.perf_counter_ns() - self._origin
            self.on_trace_ready(self)

    def step_info(self, unit: str | None = None) -> str:
        """The mean time and the rate of the steps since this was last called."""
        steps, seconds, samples = self._steps, self._seconds, self._samples
        self._steps, self._seconds, self._samples = 0, 0.0, 0
        if not seconds:
            return ""
        unit = unit or "samples" if samples else "steps"
        return f" batch_cost: {seconds / steps:.5f} s ips: {(samples or steps) / seconds:.3f} {unit}/s"

    def export(self, path: str = "", format: str = "json") -> None:
        """Write the last recording in Chrome's trace format."""
        if format != "json":
            raise NotImplementedError(f"Profiler.export: format={format!r} is not supported; use 'json'.")
        if self._recorded is not None:
            profile_report.write_trace(path, self._recorded, self._origin)

    def summary(
        self, sorted_by: Any = SortedKeys.CPUTotal, op_detail: bool = True, thread_sep: bool = False,
        time_unit: str = "ms",
    ) -> None:  # fmt: skip
        """Print the last recording by kernel and by phase, longest first, in milliseconds."""
        if thread_sep or time_unit != "ms":
            raise NotImplementedError(
                "Profiler.summary: thread_sep, and a time_unit other than 'ms', are not supported."
            )
        if self._recorded is not None:
            elapsed = time.perf_counter_ns() - self._origin if self._is_recording else self._elapsed
            profile_report.show(profile_report.console_on(sys.stdout), self._recorded, elapsed, None)


class RecordEvent(contextlib.ContextDecorator):
    """Names a stretch of the program in a profile. While one is being recorded, the graph is cut at both ends."""

    def __init__(self, name: str, event_type: Any = None) -> None:
        self.name, self._starts = name, list[int]()

    def begin(self) -> None:
        """Start the stretch."""
        if profile.active is not None:
            recorder.synchronize()
            self._starts.append(time.perf_counter_ns())

    def end(self) -> None:
        """End the stretch."""
        start = self._starts.pop() if self._starts else None
        if start is not None and profile.active is not None:
            recorder.synchronize()
            profile.active.add(self.name, start, time.perf_counter_ns())

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, *error: object) -> None:
        self.end()
