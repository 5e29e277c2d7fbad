"""A running mean, outside the program."""

from __future__ import annotations

from typing import Any

import numpy as np

__all__ = ["WeightedAverage"]


class WeightedAverage:
    """The weighted mean of numbers or arrays."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all values."""
        self.numerator: Any = None
        self.denominator: Any = None

    def add(self, value: Any, weight: Any) -> None:
        """Count `value` with `weight`."""
        if np.size(weight) != 1:
            raise ValueError(f"WeightedAverage.add: weight must be one number, got {weight!r}.")
        total, weights = (0, 0) if self.numerator is None else (self.numerator, self.denominator)
        self.numerator, self.denominator = total + value * weight, weights + weight

    def eval(self) -> Any:
        """The mean since the last `reset`."""
        if self.numerator is None:
            raise ValueError("WeightedAverage.eval: there is no data; call add first.")
        return self.numerator / self.denominator
