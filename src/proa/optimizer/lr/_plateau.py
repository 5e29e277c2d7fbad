"""A schedule that follows a metric."""

from __future__ import annotations

import math
from typing import Any

from proa.optimizer.lr._scheduler import LRScheduler


class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor`, down to `min_lr`, when a metric has not improved for over `patience` epochs.

    To improve is to beat the best so far ("min" or "max") by `threshold`, as a share of it ("rel") or as it is
    ("abs"). After a cut, `cooldown` epochs do not count. A cut of at most `epsilon` is not made.
    """

    def __init__(
        self, learning_rate: float, mode: str = "min", factor: float = 0.1, patience: int = 10, threshold: float = 1e-4,
        threshold_mode: str = "rel", cooldown: int = 0, min_lr: float = 0, epsilon: float = 1e-8, verbose: bool = False,
    ) -> None:  # fmt: skip
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        self._require(self.mode in ("min", "max"), "mode", mode, "'min' or 'max'")
        self._require(self.threshold_mode in ("rel", "abs"), "threshold_mode", threshold_mode, "'rel' or 'abs'")
        self._require(factor < 1, "factor", factor, "below 1")
        self._start(learning_rate, 0, verbose)
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.epsilon = cooldown, min_lr, epsilon
        self.cooldown_counter = self.num_bad_epochs = 0
        self.best: float | None = None

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def get_lr(self) -> float:
        return self.last_lr

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """End an epoch whose metric was `metrics`: a number, or a tensor or array of one."""
        if not hasattr(metrics, "__float__"):
            raise TypeError(f"ReduceOnPlateau: metrics must be a number or a tensor, got {metrics!r:.80}.")
        self._require(math.prod(shape := getattr(metrics, "shape", ())) == 1, "metrics", shape, "of one element")
        metric = float(metrics.item() if hasattr(metrics, "item") else metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            return
        self.num_bad_epochs += 1
        if self.best is None or self._is_better(metric, self.best):
            self.best, self.num_bad_epochs = metric, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            if self.last_lr - (lower := max(self.last_lr * self.factor, self.min_lr)) > self.epsilon:
                self._set(lower)

    def _is_better(self, current: float, best: float) -> bool:
        margin = self.threshold * (best if self.threshold_mode == "rel" else 1)
        return current < best - margin if self.mode == "min" else current > best + margin
