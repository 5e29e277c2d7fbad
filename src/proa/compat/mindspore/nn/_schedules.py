"""Learning rates that change: cells of the step count, and functions that list the rate of every step."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from proa import tensor as paddle
from proa._engine import release
from proa._engine.core.primitives.lookup import checked, take
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._lib.optimization import schedules
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor, as_core, shell
from proa.compat.mindspore.nn._cell import Cell

__all__ = [
    "LearningRateSchedule", "ExponentialDecayLR", "NaturalExpDecayLR", "InverseDecayLR", "CosineDecayLR",
    "PolynomialDecayLR", "WarmUpLR", "piecewise_constant_lr", "exponential_decay_lr", "natural_exp_decay_lr",
    "inverse_decay_lr", "cosine_decay_lr", "polynomial_decay_lr", "warmup_lr",
]  # fmt: skip


def _check_positive(name: str, **numbers: float) -> None:
    for what, number in numbers.items():
        if not 0 < number < math.inf:
            raise ValueError(f"{name}: {what} must be positive, got {number}.")


class LearningRateSchedule(Cell):
    """The base of schedules: `construct(global_step)` gives the rate. Steps count from 0."""

    _keeps_precision = True

    def __init__(self) -> None:
        super().__init__()

    def _keep(self, **numbers: float) -> None:
        _check_positive(self.cls_name, **numbers)
        vars(self).update(numbers)

    def _rate(self, step: Core) -> Core:
        raise NotImplementedError(f"{self.cls_name} must define construct.")

    def construct(self, global_step: Any) -> Tensor:
        return shell(self._rate(as_core(global_step, dtypes.float32)))


class ListedRates(LearningRateSchedule):
    """One rate for each step."""

    def __init__(self, rates: Any, name: str) -> None:
        super().__init__()
        self.learning_rate = Parameter(Tensor(rates, dtypes.float32), name)

    def construct(self, global_step: Any) -> Tensor:
        rates, step = self.learning_rate._leaf, as_core(global_step)
        if release.of("mindspore") < (2, 1):  # which goes on with the rate 0
            return shell(take(rates, paddle.where(step < rates.size, step, -1).astype(dtypes.int64), axis=0))
        # Callbacks ask for the rate once more after the last step.
        step = checked("learning_rate: the list has run out; step", step, rates.size + 1)
        return shell(take(rates, paddle.clip(step, max=rates.size - 1), axis=0))


def _natural_exp(step: Any, rate: float, length: int, factor: float, is_stair: bool) -> Any:
    return schedules.natural_exp(schedules.periods(step, length, True) * length if is_stair else step, rate, 1, factor)


def _cosine(step: Any, min_lr: float, max_lr: float, length: int) -> Any:
    return schedules.cosine(max_lr, min_lr, schedules.at_most(step, length), length)


class _Decay(LearningRateSchedule):
    _formula: Any

    def __init__(self, learning_rate: float, decay_rate: float, decay_steps: int, is_stair: bool = False) -> None:
        super().__init__()
        self._keep(learning_rate=learning_rate, decay_rate=decay_rate, decay_steps=decay_steps)
        self.is_stair = is_stair

    def _rate(self, step: Core) -> Core:
        return type(self)._formula(step, self.learning_rate, self.decay_steps, self.decay_rate, self.is_stair)


class ExponentialDecayLR(_Decay):
    """learning_rate * decay_rate ** p, where p is step / decay_steps, rounded down if `is_stair`."""

    _formula = schedules.exponential


class NaturalExpDecayLR(_Decay):
    """learning_rate * exp(-decay_rate * step). If `is_stair`, the step is rounded down to whole `decay_steps`."""

    _formula = _natural_exp


class InverseDecayLR(_Decay):
    """learning_rate / (1 + decay_rate * p), where p is step / decay_steps, rounded down if `is_stair`."""

    _formula = schedules.inverse_time


class CosineDecayLR(LearningRateSchedule):
    """Half a cosine from `max_lr` down to `min_lr`, where it stays."""

    def __init__(self, min_lr: float, max_lr: float, decay_steps: int) -> None:
        super().__init__()
        if not 0 <= min_lr < max_lr:
            raise ValueError(f"CosineDecayLR: expected 0 <= min_lr < max_lr, got {min_lr} and {max_lr}.")
        self._keep(max_lr=max_lr, decay_steps=decay_steps)
        self.min_lr = min_lr

    def _rate(self, step: Core) -> Core:
        return _cosine(step, self.min_lr, self.max_lr, self.decay_steps)


class PolynomialDecayLR(LearningRateSchedule):
    """Falls to `end_learning_rate` as (1 - step / decay_steps) ** power; `update_decay_steps` extends that span."""

    def __init__(
        self, learning_rate: float, end_learning_rate: float, decay_steps: int, power: float,
        update_decay_steps: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        self._keep(learning_rate=learning_rate, decay_steps=decay_steps, power=power)
        self.end_learning_rate, self.update_decay_steps = end_learning_rate, update_decay_steps

    def _rate(self, step: Core) -> Core:
        settings = self.decay_steps, self.end_learning_rate, self.power, self.update_decay_steps
        return schedules.polynomial(step, self.learning_rate, *settings)


class WarmUpLR(LearningRateSchedule):
    """Rises in a line from 0 to `learning_rate`, where it stays."""

    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__()
        self._keep(warmup_steps=warmup_steps)
        self.learning_rate = learning_rate

    def _rate(self, step: Core) -> Core:
        return self.learning_rate * (paddle.minimum(step, self.warmup_steps) / self.warmup_steps)


def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    """Each rate until its milestone, which counts steps."""
    lengths = [end - start for start, end in itertools.pairwise([0, *milestone])]
    if len(milestone) != len(learning_rates) or min(lengths) < 0:
        raise ValueError(f"piecewise_constant_lr: expected one rate for each rising milestone, got {milestone}.")
    return [rate for rate, length in zip(learning_rates, lengths) for _ in range(length)]


def _by_epoch(
    name: str, total_step: int, step_per_epoch: int, span: int, formula: Callable[..., float], *settings: Any
) -> list[float]:
    _check_positive(name, total_step=total_step, step_per_epoch=step_per_epoch, epochs=span)
    rates = [formula(epoch, *settings) for epoch in range(math.ceil(total_step / step_per_epoch))]
    return [rates[int(step // step_per_epoch)] for step in range(total_step)]


def _decay_list(name: str, cell: type[_Decay]) -> Callable[..., list[float]]:
    def rates(
        learning_rate: float, decay_rate: float, total_step: int, step_per_epoch: int, decay_epoch: int,
        is_stair: bool = False,
    ) -> list[float]:  # fmt: skip
        settings = learning_rate, decay_epoch, decay_rate, is_stair
        return _by_epoch(name, total_step, step_per_epoch, decay_epoch, cell._formula, *settings)

    rates.__name__, rates.__qualname__ = name, name
    rates.__doc__ = f"The rates of `{cell.__name__}`, counted in epochs."
    return rates


exponential_decay_lr = _decay_list("exponential_decay_lr", ExponentialDecayLR)
natural_exp_decay_lr = _decay_list("natural_exp_decay_lr", NaturalExpDecayLR)
inverse_decay_lr = _decay_list("inverse_decay_lr", InverseDecayLR)


def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    """The rates of `CosineDecayLR`, counted in epochs."""
    return _by_epoch("cosine_decay_lr", total_step, step_per_epoch, decay_epoch, _cosine, min_lr, max_lr, decay_epoch)


def polynomial_decay_lr(
    learning_rate: float, end_learning_rate: float, total_step: int, step_per_epoch: int, decay_epoch: int,
    power: float, update_decay_epoch: bool = False,
) -> list[float]:  # fmt: skip
    """The rates of `PolynomialDecayLR`, counted in epochs."""
    settings = learning_rate, decay_epoch, end_learning_rate, power, update_decay_epoch
    return _by_epoch("polynomial_decay_lr", total_step, step_per_epoch, decay_epoch, schedules.polynomial, *settings)


def warmup_lr(learning_rate: float, total_step: int, step_per_epoch: int, warmup_epoch: int) -> list[float]:
    """The rates of `WarmUpLR`, counted in epochs."""

    def rate(epoch: int) -> float:
        return schedules.linear(0, learning_rate, min(epoch, warmup_epoch), warmup_epoch)

    return _by_epoch("warmup_lr", total_step, step_per_epoch, warmup_epoch, rate)
