"""Penalties on the size of parameters."""

from __future__ import annotations

from proa import regularizer as base
from proa.regularizer import WeightDecayRegularizer

__all__ = ["L1Decay", "L2Decay", "L1DecayRegularizer", "L2DecayRegularizer", "WeightDecayRegularizer"]


class _Decay(WeightDecayRegularizer):
    def __init__(self, regularization_coeff: float = 0.0) -> None:
        super().__init__(regularization_coeff)

    @property
    def _regularization_coeff(self) -> float:
        return self._coeff


class L1DecayRegularizer(_Decay, base.L1Decay):
    """Adds regularization_coeff * sign(w) to the gradient."""


class L2DecayRegularizer(_Decay, base.L2Decay):
    """Adds regularization_coeff * w to the gradient."""


L1Decay, L2Decay = L1DecayRegularizer, L2DecayRegularizer
