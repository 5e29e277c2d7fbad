"""A profile as tables and as a trace file."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from proa._engine.ir.graph import Site
from proa._engine.ir.profile import Profile

_MAX_KERNELS = 25
_MAX_REASONS = 10

# In ASCII, or the library would draw a grid instead wherever the stream is not UTF-8, as on Windows.
_RULED = box.Box("    \n    \n -- \n" + "    \n" * 5, ascii=True)


def console_on(stream: TextIO) -> Console:
    return Console(file=stream, width=None if stream.isatty() else 200, markup=False, emoji=False, highlight=False)


def write_trace(path: str, recorded: Profile, origin: int) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write(json.dumps(chrome_trace(recorded, origin)))


def show(console: Console, recorded: Profile, elapsed: int, peak: float | None) -> None:
    """Print the tables for a run of `elapsed` nanoseconds."""
    lines = _short_names(
        {work.site for work in recorded.calls} | {site for _, site in [*recorded.cuts, *recorded.plans]}
    )
    kernels, planning = recorded.kernel_time.total(), recorded.phase_time["planning"]
    console.print("", _kernel_table(recorded, peak, lines) if recorded.calls else "No kernels ran in this process.", "")

    phases = _table(f"Time by phase, of {elapsed / 1e9:.2f} s", ["Phase"], ["Calls", "ms", "Share"])
    rows = [("kernels", f"{recorded.calls.total():,}", kernels)]
    for name in sorted(recorded.phase_time, key=lambda name: name != "planning"):
        label = "  of which compiling" if name == "compiling" else name
        rows.append((label, f"{recorded.phase_calls[name]:,}", recorded.phase_time[name]))
    rows.append(("Python and the rest", "", max(elapsed - kernels - planning, 0)))
    for label, calls, spent in rows:
        phases.add_row(label, calls, *_time_and_share(spent, elapsed))
    console.print(phases, "")

    for title, count_name, counts in (
        ("Where graphs were cut", "Cuts", recorded.cuts),
        ("Why plans were made", "Plans", recorded.plans),
    ):
        if counts:
            table, ranked = _table(title, ["Reason", "Line"], [count_name]), counts.most_common()
            for (reason, site), count in ranked[:_MAX_REASONS]:
                table.add_row(reason, "" if reason == "exit" else lines[site], f"{count:,}")
            if rest := ranked[_MAX_REASONS:]:
                table.add_row(f"{len(rest)} more", "", f"{sum(count for _, count in rest):,}")
            console.print(table, "")


def _families(names: set[str]) -> dict[str, str]:
    """For each name, one that has a * for the sizes that change, where that covers it."""
    patterns = {name: re.compile(re.escape(name).replace(r"\*", r"(\d+|\*)")) for name in names if "*" in name}
    widest = sorted(patterns, key=lambda name: -name.count("*"))
    return {name: next((other for other in widest if patterns[other].fullmatch(name)), name) for name in names}


def _kernel_table(recorded: Profile, peak: float | None, lines: dict[Site | None, str]) -> Table:
    # Launches that differ only in their cost, or in sizes that change, share a row.
    families = _families({work.name for work in recorded.calls})
    totals: dict[tuple[str, Site | None], Counter[str]] = {}
    for work, calls in recorded.calls.items():
        row = totals.setdefault((families[work.name], work.site), Counter())
        row.update(calls=calls, time=recorded.kernel_time[work], flops=calls * work.flops, bytes=calls * work.nbytes)
    ranked = sorted(totals.items(), key=lambda item: -item[1]["time"])
    whole = recorded.kernel_time.total()

    title = "Time by kernel" + (f" (measured float32 peak: {peak:.0f} GFLOP/s)" if peak else "")
    table = _table(title, ["Kernel", "Line"], ["Calls", "ms", "Share", "Rate", "Peak"])
    for (name, site), row in ranked[:_MAX_KERNELS]:
        rate = (row["flops"] or row["bytes"]) / max(row["time"], 1)
        table.add_row(
            name,
            lines[site],
            f"{row['calls']:,}",
            *_time_and_share(row["time"], whole),
            f"{rate:.1f} {'GFLOP/s' if row['flops'] else 'GB/s'}",
            f"{rate / peak:.0%}" if row["flops"] and peak else "",
        )
    if rest := [row for _, row in ranked[_MAX_KERNELS:]]:
        row = sum(rest, Counter())
        table.add_row(f"{len(rest)} more", "", f"{row['calls']:,}", *_time_and_share(row["time"], whole))
    return table


def _table(title: str, texts: list[str], numbers: list[str]) -> Table:
    columns = [Column(name, overflow="fold") for name in texts]
    columns += [Column(name, justify="right", no_wrap=True) for name in numbers]
    heading = Text(title, style="bold")
    return Table(*columns, title=heading, title_justify="left", box=_RULED, show_edge=False, padding=(0, 1, 0, 0))


def _time_and_share(spent: int, whole: int) -> tuple[str, str]:
    return f"{spent / 1e6:,.2f}", f"{spent / max(whole, 1):.1%}"


def _short_names(sites: set[Site | None]) -> dict[Site | None, str]:
    """Each site without the folders that its file shares with all files of that name."""
    namesakes: dict[str, set[str]] = {}
    for site in filter(None, sites):
        namesakes.setdefault(os.path.basename(site.file), set()).add(site.file)
    names: dict[Site | None, str] = {None: ""}
    for site in filter(None, sites):
        shared = os.path.commonprefix(list(namesakes[os.path.basename(site.file)]))  # noqa: RUF071
        names[site] = str(site)[shared.rfind(os.sep) + 1 :]
    return names


def chrome_trace(recorded: Profile, origin: int) -> dict[str, Any]:
    """The events in Chrome's trace format, in microseconds since `origin`."""
    events: list[dict[str, Any]] = [
        {"ph": "M", "pid": 1, "tid": 1, "name": "process_name", "args": {"name": "proa"}},
        {"ph": "M", "pid": 1, "tid": 1, "name": "thread_name", "args": {"name": "kernels"}},
        {"ph": "M", "pid": 1, "tid": 2, "name": "thread_name", "args": {"name": "phases"}},
    ]
    for what, start, end in recorded.events:
        event: dict[str, Any] = {"ph": "X", "pid": 1, "ts": (start - origin) / 1e3, "dur": (end - start) / 1e3}
        if isinstance(what, str):
            event.update(tid=2, cat="phase", name=what)
        else:
            details = {"line": str(what.site or ""), "flops": what.flops, "bytes": what.nbytes}
            event.update(tid=1, cat="kernel", name=what.name, args=details)
        events.append(event)
    return {"traceEvents": events, "displayTimeUnit": "ms"}
