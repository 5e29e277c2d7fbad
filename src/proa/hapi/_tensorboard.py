"""Curves for TensorBoard."""

from __future__ import annotations

import os
import time
from typing import Any

from proa._engine.extras import install_hint
from proa._lib.training.checkpoint import Counting
from proa.hapi._callback import Callback, Logs, logged_number


class TensorBoard(Counting, Callback):
    """Writes TensorBoard events to `log_dir`: "train/<name>" by batch, from 1, and "eval/<name>" by epoch, from 0."""

    _COUNTERS = ("epoch", "train_step")

    def __init__(self, log_dir: str | os.PathLike[str]) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ImportError as error:
            raise ImportError(f"The TensorBoard callback needs tensorboardX. {install_hint('logs')}") from error
        super().__init__()
        self.log_dir, self._open = os.fspath(log_dir), SummaryWriter
        self.epoch = self.train_step = 0
        self._writer: Any = None

    @property
    def writer(self) -> Any:
        """The run's `tensorboardX.SummaryWriter`, to which a subclass may add more."""
        if self._writer is None:
            # File names hold only the second, so a run that follows at once would overwrite the last.
            self._writer = self._open(self.log_dir, flush_secs=5, filename_suffix=f".{time.time_ns()}")
        return self._writer

    def _write(self, mode: str, logs: Logs, position: int) -> None:
        for name in self.params["metrics"]:
            if (value := logged_number(logs.get(name))) is not None:
                self.writer.add_scalar(f"{mode}/{name}", value, position)

    def on_train_begin(self, logs: Any = None) -> None:
        self.train_step = 0
        self.writer.flush()  # A folder that cannot be written is found before any training.

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch = epoch

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        self.train_step += 1
        self._write("train", logs or {}, self.train_step)

    def on_eval_end(self, logs: Any = None) -> None:
        self._write("eval", logs or {}, self.epoch)

    def _release(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()
