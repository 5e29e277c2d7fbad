"""Callbacks that change the course of training."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from proa._lib.training.checkpoint import Counting
from proa.compat.mindspore import log
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore.communication.management import _peers
from proa.compat.mindspore.parallel._utils import _is_data_parallel
from proa.compat.mindspore.train.callback._base import Callback, RunContext, mean_loss

__all__ = ["EarlyStopping", "ReduceLROnPlateau", "LearningRateScheduler"]

_ERRORS = "loss eval_loss mae mse perplexity hausdorff_distance mean_surface_distance root_mean_square_distance"


class _Watching(Counting, Callback):
    """Follows one number from epoch to epoch."""

    def __init__(self, monitor: str, min_delta: float, patience: int, verbose: bool, mode: str) -> None:
        if mode not in ("auto", "min", "max"):
            raise ValueError(f"{type(self).__name__}: mode must be 'auto', 'min' or 'max', got {mode!r}.")
        self.monitor, self.min_delta, self.patience, self.verbose = monitor, abs(min_delta), patience, verbose
        self._sign = -1 if mode == "min" or (mode == "auto" and monitor in _ERRORS.split()) else 1
        self.on_train_begin(None)

    def on_train_begin(self, run_context: RunContext | None) -> None:
        self.wait, self.best = 0, -self._sign * math.inf

    def _beats(self, value: float, other: float) -> bool:
        return self._sign * value > self._sign * other + self.min_delta

    def _value(self, state: Any) -> float | None:
        """The mean over the ranks, so that all decide alike."""
        known = state.get("eval_results", {}) | {"loss": mean_loss(state.get("net_outputs"))}
        if known.get(self.monitor) is None:
            log.warning("%s: this epoch has no %r, only %s.", type(self).__name__, self.monitor, list(known))
            return None
        if np.size(value := known[self.monitor]) != 1:
            raise ValueError(f"{type(self).__name__}: {self.monitor!r} must be one number, got {value!r:.80}.")
        return float(np.mean(_peers().gather_objects(value, self.monitor) if _is_data_parallel() else value))


class EarlyStopping(_Watching):
    """Stops after `patience` epochs in which `monitor` has not improved by `min_delta`, nor beaten `baseline`."""

    _COUNTERS = ("best", "wait", "stopped_epoch", "_best_weights")

    def __init__(
        self, monitor: str = "eval_loss", min_delta: float = 0, patience: int = 0, verbose: bool = False,
        mode: str = "auto", baseline: float | None = None, restore_best_weights: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(monitor, min_delta, patience, verbose, mode)
        self.baseline, self.restore_best_weights = baseline, restore_best_weights

    def on_train_begin(self, run_context: RunContext | None) -> None:
        super().on_train_begin(run_context)
        self.stopped_epoch = 0
        self._best_weights: list[Parameter] = []

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        if (value := self._value(state)) is None:
            return
        self.wait += 1
        if self._beats(value, self.best):
            self.best = value
            if self.restore_best_weights:
                self._best_weights = [each.clone() for each in state.train_network.get_parameters()]
            if self.baseline is None or self._beats(value, self.baseline):
                self.wait = 0
        if self.wait >= max(self.patience, 1):
            self.stopped_epoch = state.cur_epoch_num
            run_context.request_stop()
            for parameter, best in zip(state.train_network.get_parameters(), self._best_weights):
                parameter.set_data(best)
            if self.verbose:
                print(f"Epoch {self.stopped_epoch:05d}: early stopping")


def _rate(state: Any) -> Parameter:
    trainer = state.train_network.network if state.dataset_sink_mode else state.train_network
    rate = getattr(state.optimizer or getattr(trainer, "optimizer", None), "learning_rate", None)
    if not isinstance(rate, Parameter):
        raise ValueError("A callback can change the learning rate only if it is one number, without a schedule.")
    return rate


class ReduceLROnPlateau(_Watching):
    """Multiplies the rate by `factor` after `patience` epochs without improvement, then waits `cooldown` more."""

    _COUNTERS = ("best", "wait", "cooldown_counter")

    def __init__(
        self, monitor: str = "eval_loss", factor: float = 0.1, patience: int = 10, verbose: bool = False,
        mode: str = "auto", min_delta: float = 1e-4, cooldown: int = 0, min_lr: float = 0,
    ) -> None:  # fmt: skip
        super().__init__(monitor, min_delta, patience, verbose, mode)
        if not 0 < factor < 1:
            raise ValueError(f"ReduceLROnPlateau: factor must lie between 0 and 1, got {factor}.")
        self.factor, self.cooldown, self.min_lr = factor, cooldown, min_lr

    def on_train_begin(self, run_context: RunContext | None) -> None:
        super().on_train_begin(run_context)
        self.cooldown_counter = 0

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        rate, value = _rate(state), self._value(state)
        if value is None:
            return
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self._beats(value, self.best):
            self.best, self.wait = value, 0
        elif not self.cooldown_counter:
            self.wait += 1
            if self.wait >= self.patience:
                self.cooldown_counter, self.wait = self.cooldown, 0
                if float(rate) > self.min_lr:
                    rate.set_data(float(max(float(rate) * self.factor, self.min_lr)))
                    if self.verbose:
                        print(f"Epoch {state.cur_epoch_num:05d}: the learning rate is now {rate.asnumpy()}.")


class LearningRateScheduler(Callback):
    """After each step, sets the rate to `learning_rate_function(rate, step)`."""

    def __init__(self, learning_rate_function: Callable[[float, int], float]) -> None:
        self.learning_rate_function = learning_rate_function

    def step_end(self, run_context: RunContext) -> None:
        rate = _rate(state := run_context.original_args())
        rate.set_data(float(self.learning_rate_function(float(str(rate.asnumpy())), state.cur_step_num)))
