"""Schedules that warm up or decay. In their formulas, t is `last_epoch`."""

from __future__ import annotations

import bisect
import itertools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from proa._lib.optimization import schedules
from proa.optimizer.lr._scheduler import LRScheduler


class PiecewiseDecay(LRScheduler):
    """`values[i]` for the first boundary `i` that t has not reached, and then the last value."""

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self._require(len(boundaries) > 0, "boundaries", boundaries, "a list that is not empty")
        self._require(len(values) > len(boundaries), "values", values, f"longer than the {len(boundaries)} boundaries")
        self.boundaries, self.values = boundaries, values
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def get_lr(self) -> float:
        return schedules.piecewise(self.last_epoch, self.boundaries, self.values)


class StepDecay(LRScheduler):
    """The rate is multiplied by `gamma` every `step_size` epochs."""

    def __init__(
        self, learning_rate: float, step_size: int, gamma: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self._require_counts(step_size=step_size)
        self._require(gamma < 1, "gamma", gamma, "below 1")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return schedules.exponential(self.last_epoch, self.base_lr, self.step_size, self.gamma, staircase=True)


class MultiStepDecay(LRScheduler):
    """The rate is multiplied by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not isinstance(milestones, Sequence):
            raise TypeError(f"MultiStepDecay: milestones must be a list, got {milestones!r}.")
        self._require(all(a < b for a, b in itertools.pairwise(milestones)), "milestones", milestones, "increasing")
        self._require(gamma < 1, "gamma", gamma, "below 1")
        self.milestones, self.gamma = milestones, gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect.bisect_right(self.milestones, self.last_epoch)


class _ByGamma(LRScheduler):
    _gamma_range = (0.0, math.inf)

    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        low, high = self._gamma_range
        self._require(low < gamma < high, "gamma", gamma, f"in ({low}, {high})")
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)


class ExponentialDecay(_ByGamma):
    """learning_rate * gamma**t."""

    _gamma_range = (0.0, 1.0)

    def get_lr(self) -> float:
        return schedules.exponential(self.last_epoch, self.base_lr, 1, self.gamma)


class NaturalExpDecay(_ByGamma):
    """learning_rate * exp(-gamma * t)."""

    def get_lr(self) -> float:
        return schedules.natural_exp(self.last_epoch, self.base_lr, 1, self.gamma)


class InverseTimeDecay(_ByGamma):
    """learning_rate / (1 + gamma * t)."""

    _gamma_range = (-math.inf, math.inf)

    def get_lr(self) -> float:
        return schedules.inverse_time(self.last_epoch, self.base_lr, 1, self.gamma)


class PolynomialDecay(LRScheduler):
    """From `learning_rate` to `end_lr` as (1 - t / decay_steps)**power.

    With `cycle`, the horizon moves on by `decay_steps` each time t passes it.
    """

    def __init__(
        self, learning_rate: float, decay_steps: int, end_lr: float = 0.0001, power: float = 1.0, cycle: bool = False,
        last_epoch: int = -1, verbose: bool = False,
    ) -> None:  # fmt: skip
        self._require_counts(decay_steps=decay_steps)
        self._require(power > 0, "power", power, "positive")
        self.decay_steps, self.end_lr, self.power, self.cycle = decay_steps, end_lr, power, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        settings = self.base_lr, self.decay_steps, self.end_lr, self.power, self.cycle
        return schedules.polynomial(self.last_epoch, *settings)


class LinearLR(LRScheduler):
    """`learning_rate` times a factor that goes evenly from `start_factor` to `end_factor` in `total_steps`."""

    def __init__(
        self, learning_rate: float, total_steps: int, start_factor: float = 1 / 3, end_factor: float = 1.0,
        last_epoch: int = -1, verbose: bool = False,
    ) -> None:  # fmt: skip
        self._require(total_steps > 0, "total_steps", total_steps, "positive")
        self._require(0 < start_factor <= 1, "start_factor", start_factor, "in (0, 1]")
        self._require(0 <= end_factor <= 1, "end_factor", end_factor, "in [0, 1]")
        self.total_steps, self.start_factor, self.end_factor = total_steps, start_factor, end_factor
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        done = min(self.last_epoch / self.total_steps, 1)
        return self.base_lr * schedules.linear(self.start_factor, self.end_factor, done)


class _ByFunction(LRScheduler):
    def __init__(
        self, learning_rate: float, lr_lambda: Callable[[int], float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        if not callable(lr_lambda):
            raise TypeError(f"{type(self).__name__}: lr_lambda must be a function of the epoch, got {lr_lambda!r}.")
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)


class LambdaDecay(_ByFunction):
    """learning_rate * lr_lambda(t)."""

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(_ByFunction):
    """learning_rate * lr_lambda(1) * ... * lr_lambda(t)."""

    _known = (0, 1.0)  # an epoch and the product up to it, so that a step costs one call

    def get_lr(self) -> float:
        epoch, product = self._known if self._known[0] <= self.last_epoch else (0, 1.0)
        product = math.prod(map(self.lr_lambda, range(epoch + 1, self.last_epoch + 1)), start=product)
        self._known = max(self.last_epoch, 0), product
        return self.base_lr * product


class NoamDecay(LRScheduler):
    """learning_rate / sqrt(d_model) * min(t * warmup_steps**-1.5, 1 / sqrt(t)), as in Vaswani and others (2017)."""

    def __init__(
        self, d_model: int, warmup_steps: int, learning_rate: float = 1.0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self._require(d_model > 0, "d_model", d_model, "positive")
        self._require(warmup_steps > 0, "warmup_steps", warmup_steps, "positive")
        self.d_model, self.warmup_steps = d_model, warmup_steps
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return schedules.noam(self.last_epoch, self.d_model, self.warmup_steps, self.base_lr)


class LinearWarmup(LRScheduler):
    """From `start_lr` towards `end_lr` in `warmup_steps`; then `learning_rate`, a number or a schedule."""

    def __init__(
        self, learning_rate: float | LRScheduler, warmup_steps: int, start_lr: float, end_lr: float,
        last_epoch: int = -1, verbose: bool = False,
    ) -> None:  # fmt: skip
        if not isinstance(learning_rate, numbers.Real | LRScheduler):
            raise TypeError(f"LinearWarmup: learning_rate must be a number or an LRScheduler, got {learning_rate!r}.")
        self._require_counts(warmup_steps=warmup_steps)
        self._require(end_lr > start_lr, "end_lr", end_lr, f"above start_lr {start_lr}")
        self.learning_rate: float | LRScheduler = learning_rate
        self.warmup_steps, self.start_lr, self.end_lr = warmup_steps, start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return schedules.linear(self.start_lr, self.end_lr, self.last_epoch, self.warmup_steps)
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        inner = self.learning_rate
        return super().state_dict() | (
            {"LinearWarmup_LR": inner.state_dict()} if isinstance(inner, LRScheduler) else {}
        )

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict.get("LinearWarmup_LR", {}))
        super().set_state_dict(state_dict)
