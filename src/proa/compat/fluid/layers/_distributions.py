"""Distributions whose parameters are variables, lists, arrays or floats."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._lib.programs.op import op
from proa.compat.fluid.layers._creation import assign, gaussian_random, uniform_random
from proa.compat.fluid.layers._support import at_least_1d
from proa.nn import functional

__all__ = ["Uniform", "Normal", "Categorical", "MultivariateNormalDiag"]

_HALF_LOG_TAU = math.log(math.tau) / 2


def _variables(*given: Any) -> list[Tensor]:
    if not any(isinstance(each, Tensor) for each in given):
        given = tuple(np.broadcast_arrays(*given))
    return [each if isinstance(each, Tensor) else assign(np.array(each, np.float32)) for each in given]


@op
def _sample(start: Tensor, spread: Tensor, shape: list[int], is_gaussian: bool, seed: int, is_scalar: bool) -> Tensor:
    sizes = shape if is_scalar else shape + tensor.broadcast_shape(start.shape, spread.shape)
    if is_gaussian:
        return start + spread * gaussian_random(sizes, seed=seed, dtype=start.dtype)
    return start + spread * uniform_random(sizes, start.dtype, 0.0, 1.0, seed)


class Uniform:
    """Uniform between `low` and `high`."""

    def __init__(self, low: Any, high: Any) -> None:
        self._is_scalar = isinstance(low, float) and isinstance(high, float)
        self.low, self.high = _variables(low, high)

    def sample(self, shape: Sequence[int], seed: int = 0) -> Tensor:
        """Samples of `shape`, followed by the shape of the parameters."""
        return _sample(self.low, self.high - self.low, list(shape), False, seed, self._is_scalar)

    def log_prob(self, value: Tensor) -> Tensor:
        """The log of the density."""
        is_inside = tensor.logical_and(self.low < value, value < self.high)
        return tensor.log(tensor.cast(is_inside, value.dtype)) - self.entropy()

    def entropy(self) -> Tensor:
        """In nats."""
        return tensor.log(self.high - self.low)


class Normal:
    """Gaussian with the mean `loc` and the standard deviation `scale`."""

    def __init__(self, loc: Any, scale: Any) -> None:
        self._is_scalar = isinstance(loc, float) and isinstance(scale, float)
        self.loc, self.scale = _variables(loc, scale)

    def sample(self, shape: Sequence[int], seed: int = 0) -> Tensor:
        """Samples of `shape`, followed by the shape of the parameters."""
        return _sample(self.loc, self.scale, list(shape), True, seed, self._is_scalar)

    def log_prob(self, value: Tensor) -> Tensor:
        """The log of the density."""
        return tensor.square((value - self.loc) / self.scale) * -0.5 - tensor.log(self.scale) - _HALF_LOG_TAU

    def entropy(self) -> Tensor:
        """In nats."""
        return tensor.log(self.scale + tensor.zeros_like(self.loc)) + (0.5 + _HALF_LOG_TAU)

    def kl_divergence(self, other: Normal) -> Tensor:
        """From this distribution to `other`."""
        ratio, distance = self.scale / other.scale, (self.loc - other.loc) / other.scale
        return (ratio * ratio + distance * distance - 1) * 0.5 - tensor.log(ratio)


class Categorical:
    """Over the last axis of `logits`."""

    def __init__(self, logits: Any) -> None:
        (self.logits,) = _variables(logits)

    def _expected(self, values: Tensor) -> Tensor:
        return tensor.sum(functional.softmax(self.logits) * values, -1, keepdim=True)

    def entropy(self) -> Tensor:
        """In nats."""
        return -self._expected(functional.log_softmax(self.logits))

    def kl_divergence(self, other: Categorical) -> Tensor:
        """From this distribution to `other`."""
        return self._expected(functional.log_softmax(self.logits) - functional.log_softmax(other.logits))


@op
def _total(x: Tensor) -> Tensor:
    return at_least_1d(tensor.sum(x))


class MultivariateNormalDiag:
    """Gaussian with the mean `loc` [k] and the diagonal covariance matrix `scale` [k, k]."""

    def __init__(self, loc: Any, scale: Any) -> None:
        (self.loc,), (self.scale,) = _variables(loc), _variables(scale)

    def _by_axis(self) -> Normal:
        return Normal(self.loc, tensor.sqrt(tensor.diagonal(self.scale)))

    def entropy(self) -> Tensor:
        """In nats."""
        return _total(self._by_axis().entropy())

    def kl_divergence(self, other: MultivariateNormalDiag) -> Tensor:
        """From this distribution to `other`."""
        return _total(self._by_axis().kl_divergence(other._by_axis()))
