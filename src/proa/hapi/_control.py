"""The callbacks that steer training: its learning rate, and when it stops."""

from __future__ import annotations

import math
import os
import warnings
from typing import Any

from proa._lib.files.atomic import check_writable
from proa._lib.training.checkpoint import Counting
from proa.hapi._callback import Callback, Logs, check_counts, logged_number
from proa.optimizer import lr


class ModelCheckpoint(Callback):
    """Calls `Model.save` with "<save_dir>/<epoch>" after epochs 0, `save_freq`, and so on, and last with "final"."""

    def __init__(self, save_freq: int = 1, save_dir: str | os.PathLike[str] | None = None) -> None:
        check_counts("ModelCheckpoint", save_freq=save_freq)
        super().__init__()
        self.save_freq, self.save_dir = save_freq, save_dir

    def _save(self, name: str) -> None:
        if self.save_dir:
            self.model.save(path := os.path.join(self.save_dir, name))
            if self.params.get("verbose"):
                print(f"Saved {os.path.abspath(path)}.", flush=True)

    def on_train_begin(self, logs: Any = None) -> None:
        if self.save_dir:  # A folder that cannot be written is found before any training.
            check_writable(self.save_dir)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if epoch % self.save_freq == 0:
            self._save(str(epoch))

    def on_train_end(self, logs: Any = None) -> None:
        self._save("final")


class LRScheduler(Callback):
    """Steps the optimizer's schedule after each batch or each epoch. `fit` adds one, by batch, unless given one."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        if by_step and by_epoch:
            raise ValueError("LRScheduler: by_step and by_epoch exclude each other. Pass by_step=False as well.")
        super().__init__()
        self.by_step, self.by_epoch = by_step, by_epoch

    def _schedule(self) -> lr.LRScheduler | None:
        rate = getattr(self.model._optimizer, "_learning_rate", None)
        return rate if isinstance(rate, lr.LRScheduler) else None

    def on_train_begin(self, logs: Any = None) -> None:
        if (self.by_step or self.by_epoch) and isinstance(self._schedule(), lr.ReduceOnPlateau):
            raise TypeError(
                "Model.fit cannot step optimizer.lr.ReduceOnPlateau, which needs a metric. Use a constant rate with "
                "callbacks.ReduceLROnPlateau, or pass callbacks.LRScheduler(by_step=False) and step it yourself."
            )

    def on_train_batch_end(self, step: int, logs: Any = None) -> None:
        if self.by_step and (schedule := self._schedule()) is not None:
            schedule.step()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.by_epoch and (schedule := self._schedule()) is not None:
            schedule.step()


class Watcher(Counting, Callback):
    """Follows one entry of the evaluation's logs."""

    def __init__(self, monitor: str, mode: str, patience: int, verbose: int, min_delta: float) -> None:
        super().__init__()
        if mode not in ("auto", "min", "max"):
            raise ValueError(f"{type(self).__name__}: mode must be 'auto', 'min' or 'max', got {mode!r}.")
        self.monitor, self.mode, self.patience, self.verbose = monitor, mode, patience, verbose
        self.min_delta = min_delta
        self._sign = 1 if mode == "max" or (mode == "auto" and "acc" in monitor) else -1
        self._restart()

    def _restart(self) -> None:
        raise NotImplementedError

    def _observe(self, value: float) -> None:
        raise NotImplementedError

    def _beats(self, value: float, best: float) -> bool:
        return self._sign * value > self._sign * best + self.min_delta

    def on_train_begin(self, logs: Any = None) -> None:
        self._restart()

    def on_eval_end(self, logs: Logs | None = None) -> None:
        value = logged_number((logs or {}).get(self.monitor))
        if value is not None:
            return self._observe(value)
        warnings.warn(
            f"{type(self).__name__} has no effect: monitor={self.monitor!r} is not a number in the evaluation's logs, "
            f"which have {list(logs or ())}.",
            stacklevel=2,
        )


class EarlyStopping(Watcher):
    """Ends `fit` once `patience` evaluations in a row have not improved `monitor` by more than `min_delta`.

    With mode "auto", a name that contains "acc" should rise and any other fall. `save_best_model` writes
    "best_model" in the `save_dir` of `fit` at each improvement, so without one it does nothing.
    """

    _COUNTERS = ("best_value", "wait_epoch", "stopped_epoch", "_epoch")
    save_dir: str | os.PathLike[str] | None = None

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        self.baseline, self.save_best_model = baseline, save_best_model
        super().__init__(monitor, mode, patience, verbose, abs(min_delta))

    def _restart(self) -> None:
        self.best_value = -self._sign * math.inf if self.baseline is None else self.baseline
        self.wait_epoch = self.stopped_epoch = self._epoch = 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def _observe(self, value: float) -> None:
        self.stopped_epoch += 1
        self.wait_epoch += 1
        if self._beats(value, self.best_value):
            self.best_value, self.wait_epoch = value, 0
            if self.save_best_model and self.save_dir:
                self.model.save(os.path.join(self.save_dir, "best_model"))
        if self.wait_epoch >= self.patience:
            self.model.stop_training = True
            if self.verbose:
                print(f"Epoch {self._epoch + 1}: Early stopping.")


class ReduceLROnPlateau(Watcher):
    """Multiplies a constant learning rate by `factor` once `patience` evaluations have not improved `monitor`.

    It then rests for `cooldown` evaluations, and never goes below `min_lr`.
    """

    _COUNTERS = ("best", "wait", "cooldown_counter", "epoch")

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        if not 0 <= factor < 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be in [0, 1), got {factor!r}.")
        self.factor, self.cooldown, self.min_lr = factor, cooldown, min_lr
        super().__init__(monitor, mode, patience, verbose, min_delta)

    def _restart(self) -> None:
        self.best = -self._sign * math.inf
        self.wait = self.cooldown_counter = self.epoch = 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch = epoch

    def _observe(self, value: float) -> None:
        optimizer = self.model._optimizer
        rate = getattr(optimizer, "_learning_rate", None)
        if not isinstance(rate, float):
            message = f"ReduceLROnPlateau has no effect: it needs a constant learning rate, got {type(rate).__name__}."
            return warnings.warn(message, stacklevel=2)
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self._beats(value, self.best):
            self.best, self.wait = value, 0
        elif not self.cooldown_counter:
            self.wait += 1
            if self.wait >= self.patience and rate > self.min_lr:
                optimizer.set_lr(max(rate * self.factor, self.min_lr))
                self.wait, self.cooldown_counter = 0, self.cooldown
                if self.verbose:
                    print(
                        f"Epoch {self.epoch + 1}: ReduceLROnPlateau reducing learning rate to {optimizer.get_lr():g}."
                    )
