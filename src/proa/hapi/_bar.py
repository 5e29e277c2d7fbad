"""A bar at the foot of a terminal. What the program prints meanwhile appears above it."""

from __future__ import annotations

import sys

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text


class Bar:
    """It is drawn only on request: a drawing thread would compete with the kernels, and would not survive `fork`."""

    def __init__(self) -> None:
        # The program's own prints pass through this console, and must come out as they were written.
        console = Console(file=sys.stdout, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self.live = Live(console=console, auto_refresh=False, redirect_stderr=sys.stderr.isatty())
        self.live.start()

    def draw(self, count: str, done: int, total: int | None, figures: str) -> None:
        row = Table.grid(padding=(0, 1))
        width = min(30, max(10, self.live.console.width - 90))
        row.add_column(no_wrap=True)
        row.add_column(no_wrap=True)
        row.add_column(overflow="fold")
        row.add_row(Text(count), ProgressBar(total, done, width), Text(figures))
        self.live.update(row, refresh=True)

    def close(self) -> None:
        self.live.stop()
