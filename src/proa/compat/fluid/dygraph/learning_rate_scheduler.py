"""Rates for dygraph. Most advance at each `minimize`; those by epoch and `ReduceLROnPlateau` when they are told to."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.ops.support import check_choice
from proa._lib.optimization import schedules
from proa.compat.fluid.layers import _schedules
from proa.compat.fluid.layers._schedules import FormulaDecay, LearningRateDecay

__all__ = [
    "LearningRateDecay", "PiecewiseDecay", "NaturalExpDecay", "ExponentialDecay", "InverseTimeDecay", "PolynomialDecay",
    "CosineDecay", "NoamDecay", "LinearLrWarmup", "ReduceLROnPlateau", "StepDecay", "MultiStepDecay", "LambdaDecay",
]  # fmt: skip


class PiecewiseDecay(LearningRateDecay):
    """`layers.piecewise_decay`."""

    def __init__(
        self, boundaries: Sequence[float], values: Sequence[float], begin: int, step: int = 1, dtype: Any = "float32"
    ) -> None:
        super().__init__(begin, step, dtype)
        if len(values) <= len(boundaries):
            raise ValueError(f"PiecewiseDecay: {len(boundaries)} boundaries need one more value, got {len(values)}.")
        self.boundaries, self.values = boundaries, values

    def step(self) -> Tensor:
        return self.create_lr_var(schedules.piecewise(self.step_num, self.boundaries, self.values))


class _ByPeriods(FormulaDecay):
    _rule: Any

    def __init__(
        self, learning_rate: Any, decay_steps: float, decay_rate: float, staircase: bool = False, begin: int = 0,
        step: int = 1, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(type(self)._rule, (learning_rate, decay_steps, decay_rate, staircase), begin, step, dtype)


class NaturalExpDecay(_ByPeriods):
    """`layers.natural_exp_decay`."""

    _rule = schedules.natural_exp


class ExponentialDecay(_ByPeriods):
    """`layers.exponential_decay`."""

    _rule = schedules.exponential


class InverseTimeDecay(_ByPeriods):
    """`layers.inverse_time_decay`."""

    _rule = schedules.inverse_time


class PolynomialDecay(FormulaDecay):
    """`layers.polynomial_decay`."""

    def __init__(
        self, learning_rate: Any, decay_steps: float, end_learning_rate: float = 0.0001, power: float = 1.0,
        cycle: bool = False, begin: int = 0, step: int = 1, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        settings = learning_rate, decay_steps, end_learning_rate, power, cycle
        super().__init__(schedules.polynomial, settings, begin, step, dtype)


class CosineDecay(FormulaDecay):
    """`layers.cosine_decay`."""

    def __init__(
        self, learning_rate: Any, step_each_epoch: float, epochs: float, begin: int = 0, step: int = 1,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(_schedules._cosine, (learning_rate, step_each_epoch, epochs), begin, step, dtype)


class NoamDecay(FormulaDecay):
    """`layers.noam_decay`."""

    def __init__(
        self, d_model: Any, warmup_steps: Any, begin: int = 1, step: int = 1, dtype: Any = "float32",
        learning_rate: Any = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(schedules.noam, (d_model, warmup_steps, learning_rate), begin, step, dtype)


class LinearLrWarmup(FormulaDecay):
    """`layers.linear_lr_warmup`."""

    def __init__(
        self, learning_rate: Any, warmup_steps: float, start_lr: float, end_lr: float, begin: int = 1, step: int = 1,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(_schedules._warmup, (learning_rate, warmup_steps, start_lr, end_lr), begin, step, dtype)


class _Held(LearningRateDecay):
    """A rate that steps leave as it is."""

    learning_rate: Any

    def __call__(self) -> Tensor:
        rate = self.learning_rate
        return rate if isinstance(rate, Tensor) else self.create_lr_var(float(rate))

    def _coming(self) -> Tensor:
        return self()


def _check_factor(kind: str, decay_rate: float) -> None:
    if decay_rate >= 1:
        raise ValueError(f"{kind}: decay_rate must be below 1, got {decay_rate}.")


class ReduceLROnPlateau(_Held):
    """Multiplies the rate by `decay_rate` when more than `patience` calls of `step(loss)` have brought no new best."""

    _saved = ("cooldown_counter", "best_loss", "num_bad_epochs", "epoch_num", "learning_rate")

    def __init__(
        self, learning_rate: Any, mode: str = "min", decay_rate: float = 0.1, patience: int = 10, verbose: bool = False,
        threshold: float = 1e-4, threshold_mode: str = "rel", cooldown: int = 0, min_lr: float = 0, eps: float = 1e-8,
        dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype)
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        check_choice("ReduceLROnPlateau", "mode", self.mode, ("min", "max"))
        check_choice("ReduceLROnPlateau", "threshold_mode", self.threshold_mode, ("rel", "abs"))
        _check_factor("ReduceLROnPlateau", decay_rate)
        self.learning_rate, self.decay_rate, self.min_lr, self.eps = float(learning_rate), decay_rate, min_lr, eps
        self.patience, self.threshold, self.cooldown, self.verbose = patience, threshold, cooldown, verbose
        self.cooldown_counter = self.num_bad_epochs = self.epoch_num = 0
        self.best_loss: float | None = None

    def _improves(self, loss: float) -> bool:
        if (best := self.best_loss) is None:
            return True
        margin = self.threshold * (best if self.threshold_mode == "rel" else 1)
        return loss < best - margin if self.mode == "min" else loss > best + margin

    def step(self, loss: Any) -> None:  # type: ignore[override]
        """End an epoch with this loss."""
        value, self.epoch_num = float(loss), self.epoch_num + 1
        if self.cooldown_counter:
            self.cooldown_counter -= 1
        elif self._improves(value):
            self.best_loss, self.num_bad_epochs = value, 0
        elif self.num_bad_epochs < self.patience:
            self.num_bad_epochs += 1
        else:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            old = float(self.learning_rate)
            if old - (new := max(old * self.decay_rate, self.min_lr)) > self.eps:
                self.learning_rate = new
                if self.verbose:
                    print(f"Epoch {self.epoch_num}: the learning rate falls from {old:g} to {new:g}.")


class _LearningRateEpochDecay(_Held):
    _saved = ("epoch_num", "learning_rate")

    def __init__(self, learning_rate: float, dtype: Any = None) -> None:
        super().__init__(step=getattr(self, "step_size", 1), dtype=dtype or "float32")
        if learning_rate < 0:
            raise ValueError(f"{type(self).__name__}: learning_rate must not be negative, got {learning_rate}.")
        self.base_lr, self.epoch_num = float(learning_rate), 0
        self.epoch(0)

    def epoch(self, epoch: int | None = None) -> None:
        """Go on to the next epoch, or to this one."""
        self.epoch_num = self.epoch_num + 1 if epoch is None else epoch
        self.learning_rate = self.get_lr()

    def get_lr(self) -> Any:
        """The rate at `epoch_num`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr.")


class StepDecay(_LearningRateEpochDecay):
    """Multiplies the rate by `decay_rate` every `step_size` calls of `epoch`."""

    def __init__(self, learning_rate: float, step_size: int, decay_rate: float = 0.1) -> None:
        _check_factor("StepDecay", decay_rate)
        self.step_size, self.decay_rate = step_size, decay_rate
        super().__init__(learning_rate)

    def get_lr(self) -> float:
        return schedules.exponential(self.epoch_num, self.base_lr, self.step_size, self.decay_rate, staircase=True)


class MultiStepDecay(_LearningRateEpochDecay):
    """Multiplies the rate by `decay_rate` at each of the epochs `milestones`."""

    def __init__(self, learning_rate: float, milestones: Sequence[int], decay_rate: float = 0.1) -> None:
        _check_factor("MultiStepDecay", decay_rate)
        if sorted(set(milestones)) != list(milestones):
            raise ValueError(f"MultiStepDecay: milestones must rise, got {milestones}.")
        self.milestones, self.decay_rate = milestones, decay_rate
        super().__init__(learning_rate)

    def get_lr(self) -> float:
        return self.base_lr * self.decay_rate ** bisect.bisect_right(self.milestones, self.epoch_num)


class LambdaDecay(_LearningRateEpochDecay):
    """`learning_rate` times `lr_lambda` of the epoch."""

    def __init__(self, learning_rate: float, lr_lambda: Callable[[int], float]) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate)

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.epoch_num)
