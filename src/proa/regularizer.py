"""Penalties on the size of parameters. An optimizer adds their gradient to the loss's, after clipping."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitives.elementwise import sign
from proa._engine.core.tensor import Tensor

__all__ = ["L1Decay", "L2Decay", "WeightDecayRegularizer"]


class WeightDecayRegularizer:
    """The base of `L1Decay` and `L2Decay`."""

    def __init__(self, coeff: float = 0.0) -> None:
        try:
            self._coeff = float(coeff)
        except (TypeError, ValueError):
            raise TypeError(f"{type(self).__name__}: coeff must be a number, got {coeff!r}.") from None

    @staticmethod
    def _slope(param: Tensor) -> Tensor:
        """The penalty's gradient for a coefficient of 1."""
        raise NotImplementedError

    def __call__(self, param: Tensor, grad: Tensor | None = None, block: Any = None) -> Tensor:
        """The term that is added to the gradient of `param`."""
        return self._slope(param) * self._coeff

    def __str__(self) -> str:
        return f"{type(self).__name__}, coeff={self._coeff:f}"


class L1Decay(WeightDecayRegularizer):
    """The penalty coeff * sum(|w|), which adds coeff * sign(w) to the gradient."""

    @staticmethod
    def _slope(param: Tensor) -> Tensor:
        return sign(param)


class L2Decay(WeightDecayRegularizer):
    """The penalty coeff * sum(w * w) / 2, which adds coeff * w to the gradient."""

    @staticmethod
    def _slope(param: Tensor) -> Tensor:
        return param
