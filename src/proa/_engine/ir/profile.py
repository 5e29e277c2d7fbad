"""Where the recorder and the back ends report their work while `proa run --profile` is on."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from proa._engine.ir.graph import Site

MAX_EVENTS = 500_000


class Work(NamedTuple):
    """One kernel launch of a plan: what it computes, for which line, and at what cost."""

    name: str
    site: Site | None
    flops: int
    nbytes: int


@dataclass
class Profile:
    """Times are nanoseconds on the clock of `time.perf_counter_ns`. Totals are whole; `events` stops when full."""

    calls: Counter[Work] = field(default_factory=Counter)
    kernel_time: Counter[Work] = field(default_factory=Counter)
    phase_calls: Counter[str] = field(default_factory=Counter)
    phase_time: Counter[str] = field(default_factory=Counter)
    cuts: Counter[tuple[str, Site | None]] = field(default_factory=Counter)
    plans: Counter[tuple[str, Site | None]] = field(default_factory=Counter)  # by why each was made
    events: list[tuple[Work | str, int, int]] = field(default_factory=list)

    def add(self, what: Work | str, start: int, end: int) -> None:
        """Count a kernel launch, or a phase of preparation such as "planning"."""
        if isinstance(what, str):
            self.phase_calls[what] += 1
            self.phase_time[what] += end - start
        else:
            self.calls[what] += 1
            self.kernel_time[what] += end - start
        if len(self.events) < MAX_EVENTS:
            self.events.append((what, start, end))


active: Profile | None = None
