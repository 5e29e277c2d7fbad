"""Schedules that write an optimizer's rates at each `step`. Those that scale the present rate can be chained."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence
from typing import Any

from proa._lib.ops.support import check_choice
from proa._lib.optimization import schedules
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.experimental.optim._base import Optimizer

__all__ = [
    "LRScheduler", "StepLR", "MultiStepLR", "ExponentialLR", "ConstantLR", "LinearLR", "PolynomialLR", "LambdaLR",
    "MultiplicativeLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "CyclicLR", "SequentialLR",
    "ReduceLROnPlateau",
]  # fmt: skip


def _for_each_group(optimizer: Optimizer, setting: Any) -> list[Any]:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"A schedule needs an optimizer of experimental.optim or mint, got {type(optimizer).__name__}.")
    given = list(setting) if isinstance(setting, list | tuple) else [setting] * len(optimizer.lrs)
    if len(given) != len(optimizer.lrs):
        raise ValueError(f"A schedule got {len(given)} settings for {len(optimizer.lrs)} groups.")
    return given


class LRScheduler:
    """A subclass gives the rates of `last_epoch` in `get_lr`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer, self.groups_num = optimizer, len(_for_each_group(optimizer, None))
        for group in optimizer.param_groups:
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError("To resume a schedule, each group needs its initial_lr.")
            group.setdefault("initial_lr", group["lr"].value())
        self.base_lrs, self._last_lr = [group["initial_lr"] for group in optimizer.param_groups], list(optimizer.lrs)
        self.last_epoch = Parameter(float(last_epoch), f"last_epoch_{type(self).__name__}")
        self.step()

    def _rate(self, epoch: Any, base: float, group: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define get_lr.")

    def _get_closed_form_lr(self) -> list[Any]:
        return [self._rate(float(self.last_epoch), float(base), group) for group, base in enumerate(self.base_lrs)]

    def get_lr(self) -> list[Any]:
        """The rate of each group."""
        return self._get_closed_form_lr()

    def get_last_lr(self) -> list[Tensor]:
        """The rates that were last written."""
        return [rate.value() for rate in self._last_lr]

    def step(self, epoch: Any = None) -> bool:
        """Go on to the next epoch, or to `epoch`."""
        self.last_epoch.set_data(float(self.last_epoch) + 1 if epoch is None else float(epoch))
        is_direct = epoch is not None and isinstance(self, _Scaling)
        for rate, new in zip(self._last_lr, self._get_closed_form_lr() if is_direct else self.get_lr(), strict=True):
            rate.set_data(float(new))
        return True


class _Scaling(LRScheduler):
    """Multiplies the present rate by as much as `_factor` has changed."""

    def __init__(self, optimizer: Optimizer, last_epoch: int, factor: Callable[[float], float]) -> None:
        self._factor = factor
        super().__init__(optimizer, last_epoch)

    def _rate(self, epoch: float, base: float, group: int) -> float:
        return base * self._factor(epoch)

    def get_lr(self) -> list[Any]:
        before = self._factor(epoch - 1) if (epoch := float(self.last_epoch)) else 1
        return [float(rate) * self._factor(epoch) / before for rate in self._last_lr] if before else super().get_lr()


class StepLR(_Scaling):
    """Times `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        super().__init__(optimizer, last_epoch, lambda epoch: gamma ** (epoch // step_size))


class MultiStepLR(_Scaling):
    """Times `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Sequence[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        super().__init__(optimizer, last_epoch, lambda epoch: gamma ** sum(each <= epoch for each in milestones))


class ExponentialLR(_Scaling):
    """Times `gamma` in each epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        super().__init__(optimizer, last_epoch, lambda epoch: gamma**epoch)


class ConstantLR(_Scaling):
    """Times `factor` for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        super().__init__(optimizer, last_epoch, lambda epoch: factor if epoch < total_iters else 1)


class LinearLR(_Scaling):
    """Times a factor that goes from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0, total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        ends = start_factor, end_factor
        super().__init__(
            optimizer, last_epoch, lambda epoch: schedules.linear(*ends, min(epoch, total_iters), total_iters)
        )


class PolynomialLR(_Scaling):
    """Falls to 0 in `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        super().__init__(optimizer, last_epoch, lambda epoch: max(1 - epoch / total_iters, 0) ** power)


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(epoch)`."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas = _for_each_group(optimizer, lr_lambda)
        super().__init__(optimizer, last_epoch)

    def _rate(self, epoch: float, base: float, group: int) -> Any:
        return base * self.lr_lambdas[group](int(epoch))


class MultiplicativeLR(LambdaLR):
    """The present rate times `lr_lambda(epoch)`."""

    def _rate(self, epoch: float, base: float, group: int) -> Any:
        return super()._rate(epoch, float(self._last_lr[group]), group) if epoch else self._last_lr[group]


class CosineAnnealingLR(LRScheduler):
    """Half a cosine down to `eta_min` in `T_max` epochs, and up again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _rate(self, epoch: float, base: float, group: int) -> Any:
        return schedules.cosine(base, self.eta_min, epoch, self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines, of which the first takes `T_0` epochs and each later one `T_mult` times as many."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0, last_epoch: int = -1
    ) -> None:
        if T_0 < 1 or T_mult < 1:
            raise ValueError(f"CosineAnnealingWarmRestarts: T_0 and T_mult must be positive, got {T_0} and {T_mult}.")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def _rate(self, epoch: float, base: float, group: int) -> Any:
        length = self.T_0
        while self.T_mult > 1 and epoch >= length:
            epoch, length = epoch - length, length * self.T_mult
        return schedules.cosine(base, self.eta_min, epoch % length, length)


class CyclicLR(LRScheduler):
    """Up from `base_lr` to `max_lr` and down again, with a height that `mode` or `scale_fn` changes."""

    def __init__(
        self, optimizer: Optimizer, base_lr: Any, max_lr: Any, step_size_up: int = 2000, step_size_down: Any = None,
        mode: str = "triangular", gamma: float = 1.0, scale_fn: Any = None, scale_mode: str = "cycle",
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        modes = {"triangular": lambda n: 1, "triangular2": lambda n: 2.0 ** (1 - n), "exp_range": lambda n: gamma**n}
        check_choice("CyclicLR", "mode", mode, modes)
        self.scale_fn, self._counts_cycles = (
            scale_fn or modes[mode],
            scale_mode == "cycle" if scale_fn else mode != "exp_range",
        )
        self._lows, self.max_lrs = _for_each_group(optimizer, base_lr), _for_each_group(optimizer, max_lr)
        self._up, self._down = step_size_up, step_size_down or step_size_up
        super().__init__(optimizer, last_epoch)

    def _rate(self, epoch: float, base: float, group: int) -> Any:
        cycle, place = divmod(epoch, self._up + self._down)
        height = min(place / self._up, 1 - (place - self._up) / self._down)
        height *= self.scale_fn(cycle + 1 if self._counts_cycles else epoch)
        return schedules.linear(self._lows[group], self.max_lrs[group], height)


class SequentialLR(LRScheduler):
    """Each of `schedulers` until the next of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[Any], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        if len(schedulers) != len(milestones) + 1:
            raise ValueError(f"SequentialLR: {len(schedulers)} schedulers need {len(schedulers) - 1} milestones.")
        self._schedulers, self._starts = schedulers, [0, *milestones]
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        place = bisect.bisect_right(self._starts, epoch := float(self.last_epoch)) - 1
        self._schedulers[place].step(0 if epoch == self._starts[place] else None)
        return self.get_last_lr()


class ReduceLROnPlateau:
    """Multiplies the rates by `factor` once a metric has not improved for more than `patience` steps."""

    def __init__(
        self, optimizer: Optimizer, mode: str = "min", factor: float = 0.1, patience: int = 10, threshold: float = 1e-4,
        threshold_mode: str = "rel", cooldown: int = 0, min_lr: Any = 0, eps: float = 1e-8,
    ) -> None:  # fmt: skip
        check_choice("ReduceLROnPlateau", "mode", mode, ("min", "max"))
        check_choice("ReduceLROnPlateau", "threshold_mode", threshold_mode, ("rel", "abs"))
        self.optimizer, self.min_lrs, self._sign = (
            optimizer,
            _for_each_group(optimizer, min_lr),
            1 if mode == "min" else -1,
        )
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.best, self.wait, self.cooldown_counter = self._sign * math.inf, 0, 0

    def step(self, metrics: Any) -> bool:
        """Take one more value of the metric."""
        margin = self._sign * self.threshold
        bar = self.best * (1 - margin) if self.threshold_mode == "rel" else self.best - margin
        self.best, self.wait = (
            (now, 0) if self._sign * (now := float(metrics)) < self._sign * bar else (self.best, self.wait + 1)
        )
        if self.cooldown_counter:
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self.wait > self.patience:
            self.cooldown_counter, self.wait = self.cooldown, 0
            for rate, least in zip(self.optimizer.lrs, self.min_lrs):
                if float(rate) - (new := max(float(rate) * self.factor, least)) > self.eps:
                    rate.set_data(float(new))
        return True

    def get_last_lr(self) -> list[Tensor]:
        """The present rates."""
        return [rate.value() for rate in self.optimizer.lrs]
