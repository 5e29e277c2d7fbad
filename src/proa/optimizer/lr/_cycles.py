"""Schedules that fall along a cosine, or rise and fall."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

from proa._lib.optimization.schedules import cosine, linear
from proa.optimizer.lr._scheduler import LRScheduler


class CosineAnnealingDecay(LRScheduler):
    """From `learning_rate` to `eta_min` along half a cosine of `T_max` epochs, and after that up again."""

    def __init__(
        self, learning_rate: float, T_max: int, eta_min: float = 0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self._require_counts(T_max=T_max)
        self.T_max, self.eta_min = T_max, float(eta_min)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines from `learning_rate` to `eta_min`. The first lasts `T_0` epochs; lengths grow by `T_mult`."""

    def __init__(
        self, learning_rate: float, T_0: int, T_mult: int = 1, eta_min: float = 0, last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:  # fmt: skip
        self._require_counts(T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def step(self, epoch: float | None = None) -> None:
        """Go to the next epoch, or to `epoch`, which may be a fraction."""
        epoch = self.last_epoch + 1 if epoch is None else epoch
        self._require(epoch >= 0, "epoch", epoch, "at least 0")
        self.T_i, self.T_cur = self.T_0, epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_i, self.T_cur = self.T_i * self.T_mult, self.T_cur - self.T_i
        self.last_epoch = math.floor(epoch)
        self._set(self.get_lr())

    def get_lr(self) -> float:
        return cosine(self.base_lr, self.eta_min, self.T_cur / self.T_i)


class OneCycleLR(LRScheduler):
    """Up from `max_learning_rate / divide_factor` for `phase_pct` of `total_steps`, then down to `end_learning_rate`.

    With `three_phase`, it first comes back to its start, as fast as it rose. `anneal_strategy` is "cos" or "linear".
    """

    def __init__(
        self, max_learning_rate: float, total_steps: int, divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001, phase_pct: float = 0.3, anneal_strategy: str = "cos",
        three_phase: bool = False, last_epoch: int = -1, verbose: bool = False,
    ) -> None:  # fmt: skip
        self._require_counts(total_steps=total_steps)
        self._require(max_learning_rate >= 0, "max_learning_rate", max_learning_rate, "at least 0")
        self._require(end_learning_rate >= 0, "end_learning_rate", end_learning_rate, "at least 0")
        self._require(divide_factor > 0, "divide_factor", divide_factor, "positive")
        self._require(0 <= phase_pct <= 1, "phase_pct", phase_pct, "in [0, 1]")
        self._require(phase_pct < 0.5 or not three_phase, "phase_pct", phase_pct, "below 0.5 with three_phase")
        self._require(anneal_strategy in ("cos", "linear"), "anneal_strategy", anneal_strategy, "'cos' or 'linear'")
        first, top = max_learning_rate / divide_factor, phase_pct * total_steps - 1
        back = [(2 * top, first)] if three_phase else []
        self._corners = [(0.0, first), (top, max_learning_rate), *back, (total_steps - 1, end_learning_rate)]
        self.total_steps, self.anneal_func = total_steps, cosine if anneal_strategy == "cos" else linear
        super().__init__(first, last_epoch, verbose)

    def get_lr(self) -> float:
        t = self.last_epoch
        self._require(t <= self.total_steps, "the number of steps", t, f"at most total_steps={self.total_steps}")
        phases = list(itertools.pairwise(self._corners))
        (begin, start), (finish, end) = next((phase for phase in phases if t <= phase[1][0]), phases[-1])
        return self.anneal_func(start, end, (t - begin) / (finish - begin) if finish != begin else 1)


class CyclicLR(LRScheduler):
    """Triangles between the two rates (Smith, 2017), `step_size_up` epochs up and `step_size_down` down.

    Their height stays ("triangular"), halves each cycle ("triangular2"), or follows exp_gamma**t ("exp_range").
    A `scale_fn` replaces the mode, and gets the "cycle", from 1, or the "iterations", as `scale_mode` says.
    """

    def __init__(
        self, base_learning_rate: float, max_learning_rate: float, step_size_up: int, step_size_down: int | None = None,
        mode: str = "triangular", exp_gamma: float = 1.0, scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle", last_epoch: int = -1, verbose: bool = False,
    ) -> None:  # fmt: skip
        step_size_down = step_size_up if step_size_down is None else step_size_down
        modes = ("triangular", "triangular2", "exp_range")
        self._require_counts(step_size_up=step_size_up, step_size_down=step_size_down)
        self._require(max_learning_rate >= 0, "max_learning_rate", max_learning_rate, "at least 0")
        self._require(mode in modes or scale_fn is not None, "mode", mode, f"one of {modes}")
        self._require(scale_mode in ("cycle", "iterations"), "scale_mode", scale_mode, "'cycle' or 'iterations'")
        self.max_lr, self.step_size_up, self.step_size_down = float(max_learning_rate), step_size_up, step_size_down
        self.mode, self.gamma, self.scale_fn, self.scale_mode = mode, exp_gamma, scale_fn, scale_mode
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        up, down, t = self.step_size_up, self.step_size_down, self.last_epoch
        cycles, place = divmod(t, up + down)
        if self.scale_fn is not None:
            height = self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else t)
        else:
            height = self.gamma**t if self.mode == "exp_range" else 0.5**cycles if self.mode == "triangular2" else 1
        return linear(self.base_lr, self.max_lr, height * min(place / up, (up + down - place) / down))
