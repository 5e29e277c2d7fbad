"""The report of a run's progress: lines for a log, or a bar for a terminal."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from proa.hapi._callback import Callback, Logs, check_counts, logged_number

if TYPE_CHECKING:
    from proa.hapi._bar import Bar

_REDRAW_SECONDS = 0.1


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(_shown, value))
    number = None if isinstance(value, int) else logged_number(value)
    return str(value) if number is None else format(number, ".4e" if 0 < abs(number) <= 1e-3 else ".4f")


def _pace(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.0f}{unit}/step"


def _can_redraw() -> bool:
    is_taken = hasattr(sys.stdout, "rich_proxied_file")  # by another bar
    is_terminal = getattr(sys.stdout, "isatty", bool)() and os.environ.get("TERM") not in ("dumb", "unknown")
    return is_terminal and not is_taken


class _Report:
    """The progress of one pass over the data."""

    def __init__(self, steps: int | None, names: Sequence[str], verbose: int, log_freq: int) -> None:
        self.steps, self.names, self.verbose, self.log_freq = steps, names, verbose, log_freq
        self.done = self.printed = self.samples = 0
        self.skipped = 0  # batches of this pass that were done before it was resumed
        self.started = self.marked = time.perf_counter()
        self.drawn = 0.0
        self.waited = self.worked = 0.0  # These and `recent_samples` cover the batches since the last line.
        self.recent_samples = 0
        self.bar: Bar | None = None

    def _lap(self) -> float:
        before, self.marked = self.marked, time.perf_counter()
        return self.marked - before

    def begin_batch(self) -> None:
        self.waited += self._lap()
        # The bar takes over stdout, so it starts only once the loader's workers have been forked.
        if not self.done and self.verbose == 1 and _can_redraw():
            from proa.hapi._bar import Bar

            self.bar = Bar()

    def end_batch(self, logs: Logs) -> None:
        self.worked += self._lap()
        self.done += 1
        self.samples += logs.get("batch_size", 1)
        self.recent_samples += logs.get("batch_size", 1)
        if self.bar is not None:
            if self.marked - self.drawn >= _REDRAW_SECONDS:
                self._show(logs)
        elif (reached := self.skipped + self.done) % self.log_freq == 0 and reached != self.steps:
            self._show(logs)

    def finish(self, logs: Logs) -> None:
        if self.printed != self.done:
            self._show(logs, is_last=True)
        self.close()

    def close(self) -> None:
        bar, self.bar = self.bar, None
        if bar is not None:
            bar.close()

    def _show(self, logs: Logs, *, is_last: bool = False) -> None:
        if not self.verbose:
            return
        reached = self.skipped + self.done
        count = f"step {reached:{len(str(self.steps))}}/{self.steps}" if self.steps else f"step {reached:3}"
        parts = [f"{name}: {_shown(logs[name])}" for name in self.names if name in logs]
        if self.verbose == 3:
            batches = self.done - self.printed
            parts += (
                f"avg_reader_cost: {self.waited / batches:.5f} sec",
                f"avg_batch_cost: {self.worked / batches:.5f} sec",
                f"ips: {self.recent_samples / max(self.waited + self.worked, 1e-9):.5f} samples/sec",
            )
        pace = (self.marked - self.started) / self.done
        if self.bar is None:
            print(" - ".join([count, *parts, _pace(pace)]), flush=True)
            self.printed, self.recent_samples, self.waited, self.worked = self.done, 0, 0.0, 0.0
            return
        if self.steps and not is_last:
            minutes, seconds = divmod(round(pace * max(self.steps - reached, 0)), 60)
            parts.append(f"ETA {minutes}:{seconds:02}")
        total = self.steps or (reached if is_last else None)
        self.bar.draw(count, reached, total, " - ".join([*parts, _pace(pace)]))
        self.drawn = self.marked


class ProgBarLogger(Callback):
    """Reports progress on standard output.

    `verbose` 0 is silent. 1 draws a bar on a terminal, and elsewhere acts as 2, which prints a line every
    `log_freq` batches and after the last. 3 adds the time spent on loading and on computing.
    """

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        check_counts("ProgBarLogger", log_freq=log_freq)
        if verbose not in (0, 1, 2, 3):
            raise ValueError(f"ProgBarLogger: verbose must be 0, 1, 2 or 3, got {verbose!r}.")
        super().__init__()
        self.log_freq, self.verbose = log_freq, verbose
        self._report = _Report(None, (), 0, 1)

    def _say(self, text: str) -> None:
        if self.verbose:
            print(text, flush=True)

    def _begin(self, title: str, settings: dict[str, Any]) -> None:
        self._say(title)
        self._report = _Report(settings["steps"], settings.get("metrics", ()), self.verbose, self.log_freq)

    def _end(self, logs: Logs | None) -> int:
        self._report.finish(logs or {})
        return self._report.samples

    def on_train_begin(self, logs: Any = None) -> None:
        self._say("The loss is that of the latest batch; metrics cover the epoch so far.")

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._begin(f"Epoch {epoch + 1}/{self.params['epochs']}", self.params)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._end(logs)

    def on_eval_begin(self, logs: Any = None) -> None:
        self._begin("Eval begin...", logs)

    def on_eval_end(self, logs: Any = None) -> None:
        self._say(f"Eval samples: {self._end(logs)}")

    def on_predict_begin(self, logs: Any = None) -> None:
        self._begin("Predict begin...", logs)

    def on_predict_end(self, logs: Any = None) -> None:
        self._say(f"Predict samples: {self._end(logs)}")

    def on_train_batch_begin(self, step: int, logs: Any = None) -> None:
        self._report.skipped = step - self._report.done
        self._report.begin_batch()

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        self._report.end_batch(logs or {})

    on_eval_batch_begin = on_predict_batch_begin = on_train_batch_begin
    on_eval_batch_end = on_predict_batch_end = on_train_batch_end

    def _release(self) -> None:
        self._report.close()
