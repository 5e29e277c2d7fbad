"""The base of the schedules."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

from proa._engine.core.tensor import Tensor


class LRScheduler:
    """A learning rate that follows `last_epoch`. A subclass defines `get_lr`, which runs once for each `step`.

    The constructor takes the first step, so set what `get_lr` needs before calling it. To save more than the
    epoch and the rate, override `state_keys`.
    """

    base_lr: float
    last_lr: float
    last_epoch: int
    verbose: bool

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        self._start(learning_rate, last_epoch, verbose)
        self.step()

    def _start(self, learning_rate: float, last_epoch: int, verbose: bool) -> None:
        if not isinstance(learning_rate, numbers.Real):
            raise TypeError(f"{type(self).__name__}: learning_rate must be a number, got {learning_rate!r}.")
        self._require(learning_rate >= 0, "learning_rate", learning_rate, "at least 0")
        self.base_lr = self.last_lr = float(learning_rate)
        self.last_epoch, self.verbose = last_epoch, verbose

    def _require(self, holds: bool, name: str, value: Any, expected: str) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {name} must be {expected}, got {value!r}.")

    def _require_counts(self, **values: Any) -> None:
        for name, value in values.items():
            if not isinstance(value, numbers.Integral):
                raise TypeError(f"{type(self).__name__}: {name} must be an integer, got {value!r}.")
            self._require(int(value) > 0, name, value, "positive")

    def __call__(self) -> float:
        """The current rate."""
        return self.last_lr

    def get_lr(self) -> float:
        """The rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr.")

    def step(self, epoch: int | None = None) -> None:
        """Go to the next epoch, or to `epoch`."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set(self.get_lr() if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr)())

    def _set(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {rate}.")

    def state_keys(self) -> None:
        """Set `keys` to the names of the attributes that `state_dict` saves."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        """What `set_state_dict` needs to go on from here."""
        self.state_keys()
        values = {key: vars(self)[key] for key in self.keys if key in vars(self)}
        return {key: float(value) if isinstance(value, Tensor) else value for key, value in values.items()}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a saved state."""
        self.state_keys()
        if missing := [key for key in self.keys if key not in state_dict]:
            raise RuntimeError(f"{type(self).__name__}: the state has {list(state_dict)}, and lacks {missing}.")
        vars(self).update({key: state_dict[key] for key in self.keys})

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Another name for `set_state_dict`."""
        self.set_state_dict(state_dict)
