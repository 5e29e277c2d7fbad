"""Callbacks that report."""

from __future__ import annotations

import math
import time
from typing import Any

from proa._lib.training.checkpoint import Counting
from proa._lib.workers.arguments import count
from proa.compat.mindspore.train.callback._base import Callback, RunContext, mean_loss, step_in_epoch
from proa.compat.mindspore.train.summary import SummaryRecord

__all__ = ["LossMonitor", "TimeMonitor", "History", "SummaryCollector"]


class LossMonitor(Counting, Callback):
    """Prints the loss every `per_print_times` steps, and raises if it is not finite."""

    _COUNTERS = ("_last_print_time",)

    def __init__(self, per_print_times: int = 1) -> None:
        self._per_print_times = count("LossMonitor", "per_print_times", per_print_times, 0)
        self._last_print_time = 0

    def step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        loss, epoch, step = mean_loss(state.net_outputs), state.get("cur_epoch_num", 1), step_in_epoch(state)
        if isinstance(loss, float) and not math.isfinite(loss):
            raise ValueError(f"LossMonitor: the loss is {loss} in epoch {epoch}, step {step}, so training stops.")
        if state.cur_step_num <= self._last_print_time:  # A new run has begun.
            self._last_print_time = 0
        if 0 < self._per_print_times <= state.cur_step_num - self._last_print_time:
            self._last_print_time = state.cur_step_num
            print(f"epoch: {epoch} step: {step}, loss is {loss}", flush=True)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if state.get("metrics"):
            print(f"Eval result: epoch {state.cur_epoch_num}, metrics: {state.metrics}", flush=True)
        self.epoch_end(run_context)  # type: ignore[attr-defined]


class TimeMonitor(Callback):
    """Prints how long each epoch and its steps took, and with `data_time` the wait for data."""

    def __init__(self, data_size: int | None = None, data_time: bool = False) -> None:
        self.data_size, self.data_time = data_size, data_time
        self.epoch_time = self._idle_since = time.time()
        self._waited = 0.0

    def epoch_begin(self, run_context: RunContext) -> None:
        self.epoch_time = self._idle_since = time.time()
        self._waited = 0.0

    def step_begin(self, run_context: RunContext) -> None:
        self._waited += time.time() - self._idle_since

    def step_end(self, run_context: RunContext) -> None:
        self._idle_since = time.time()

    def epoch_end(self, run_context: RunContext) -> None:
        state, spent = run_context.original_args(), (time.time() - self.epoch_time) * 1000
        steps = state.get("batch_num") or self.data_size or 1
        line = f"{state.get('mode', '').title()} epoch time: {spent:5.3f} ms, per step time: {spent / steps:5.3f} ms"
        print(line + (f" (data time: {self._waited * 1000 / steps:5.3f} ms)" if self.data_time else ""), flush=True)


class History(Counting, Callback):
    """Keeps each epoch's last loss, under "net_output", and its metrics, in `history`."""

    _COUNTERS = ("history", "epoch")

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: dict[str, list[int]] = {"epoch": []}

    def begin(self, run_context: RunContext) -> None:
        self.epoch = {"epoch": []}

    def epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        self.epoch["epoch"].append(state.get("cur_epoch_num", 1))
        for name, value in {"net_output": mean_loss(state.net_outputs), **(state.get("metrics") or {})}.items():
            self.history.setdefault(name, []).append(value)


class SummaryCollector(Callback):
    """Writes the loss every `collect_freq` steps for TensorBoard. The options that choose more have no effect."""

    def __init__(self, summary_dir: Any, collect_freq: int = 10, *more: Any, **options: Any) -> None:
        self._record, self._frequency = (
            SummaryRecord(summary_dir),
            count("SummaryCollector", "collect_freq", collect_freq),
        )

    def on_train_step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if state.cur_step_num == 1 or state.cur_step_num % self._frequency == 0:
            self._record.add_value("scalar", "loss/auto", mean_loss(state.net_outputs))
            self._record.record(state.cur_step_num)

    def __exit__(self, *error: Any) -> None:
        self._record.close()
