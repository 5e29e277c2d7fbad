"""`proa run --profile`."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator

from proa._engine.ir import profile
from proa._engine.ir.profile import Profile
from proa._lib.profile_report import console_on, show, write_trace


@contextlib.contextmanager
def profiled(trace_file: str) -> Iterator[None]:
    """Profile the body, and report however it ends."""
    path, process, stream = os.path.abspath(trace_file), os.getpid(), sys.stderr  # The program may change all three.
    try:
        open(path, "a").close()  # Fail now, not after an hour of training.
    except OSError as error:
        raise SystemExit(_cannot_write(trace_file, error)) from None
    recorded = profile.active = Profile()
    start = time.perf_counter_ns()
    try:
        yield
    finally:
        elapsed, profile.active = time.perf_counter_ns() - start, None
        if os.getpid() == process:
            try:
                write_trace(path, recorded, start)
                note = f"Trace: {trace_file} (open it at ui.perfetto.dev)"
                if len(recorded.events) >= profile.MAX_EVENTS:
                    note += f". It holds the first {profile.MAX_EVENTS:,} events; the tables count all."
            except OSError as error:
                note = _cannot_write(trace_file, error)
            if not stream.closed:
                console = console_on(stream)
                show(console, recorded, elapsed, _peak_gflops(recorded))
                console.print(note, soft_wrap=True)


def _cannot_write(trace_file: str, error: OSError) -> str:
    return f"proa run: cannot write the trace to {trace_file!r}: {error.strerror}"


def _peak_gflops(recorded: Profile) -> float | None:
    if not any(work.flops for work in recorded.calls):
        return None
    from proa._engine.backends.cpu.peak import measure_gflops

    return measure_gflops()
