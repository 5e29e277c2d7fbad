"""Distributions over counts and classes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa import distribution as core
from proa import tensor as paddle
from proa._engine.core.tensor import Tensor as Core
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.nn._operators import operator
from proa.compat.mindspore.nn.probability.distribution._family import Family

__all__ = ["Bernoulli", "Geometric", "Poisson", "Categorical"]


def _check_shares(name: str, probs: Tensor | None) -> None:
    if probs is not None and not ((probs > 0) & (probs < 1)).all():
        raise ValueError(f"{name}: probs must lie between 0 and 1, got {probs}.")


def _is_count(x: Core) -> Core:
    return (x >= 0).astype(x.dtype)


class _Classes:
    """The core's `Categorical` has Paddle's two meanings of its argument. Here the shares count as they are given."""

    def __init__(self, probs: Core) -> None:
        if not probs.ndim:
            raise ValueError("Categorical: probs must have at least one axis.")
        self.probs, self.classes = probs, paddle.arange(probs.shape[-1]).astype(probs.dtype)

    @property
    def mean(self) -> Any:
        return (self.probs * self.classes).sum(-1, keepdim=True)

    @property
    def variance(self) -> Any:
        return (self.probs * (self.classes - self.mean) ** 2).sum(-1, keepdim=True)

    def _surprise(self, other: _Classes) -> Any:
        is_possible = self.probs > 0
        return -(self.probs * paddle.where(is_possible, other.probs, 1.0).log()).sum(-1)

    def entropy(self) -> Any:
        return self._surprise(self)

    def kl_divergence(self, other: _Classes) -> Any:
        return self._surprise(other) - self.entropy()

    def log_prob(self, x: Core) -> Any:
        is_chosen = x.trunc().unsqueeze(-1) == self.classes
        share = (self.probs * is_chosen.astype(x.dtype)).sum(-1)
        return paddle.where(is_chosen.any(-1), share.log(), math.nan)

    def cdf(self, x: Core) -> Any:
        return (self.probs * (self.classes <= x.unsqueeze(-1)).astype(x.dtype)).sum(-1)

    def sample(self, shape: Any) -> Core:
        return core.Categorical(self.probs.detach().log()).sample(shape)


class Bernoulli(Family):
    """1 with the probability `probs`, and otherwise 0."""

    _kind = core.Bernoulli
    _is_reparameterized = False

    def __init__(
        self, probs: Any = None, seed: int | None = None, dtype: Any = mstype.int32, name: str = "Bernoulli"
    ) -> None:
        super().__init__(seed, dtype, name, probs=probs)
        _check_shares(name, self._given_probs)

    def _peak(self, made: Any) -> Any:
        return made.probs > 0.5


class Geometric(Family):
    """The number of failures before the first success."""

    _kind = core.Geometric
    _is_reparameterized = False

    def __init__(
        self, probs: Any = None, seed: int | None = None, dtype: Any = mstype.int32, name: str = "Geometric"
    ) -> None:
        super().__init__(seed, dtype, name, probs=probs)
        _check_shares(name, self._given_probs)

    def _log_density(self, made: Any, x: Core) -> Any:
        return made.log_prob(x.floor().clip(0)) + _is_count(x).log()

    def _below(self, made: Any, x: Core) -> Any:
        return made.cdf(x.floor().clip(-1))

    def _peak(self, made: Any) -> Any:
        return paddle.zeros_like(made.probs)


class Poisson(Family):
    """The number of independent events, of which `rate` are expected."""

    _kind = core.Poisson
    _positive = ("rate",)
    _is_reparameterized = False

    def __init__(
        self, rate: Any = None, seed: int | None = None, dtype: Any = mstype.float32, name: str = "Poisson"
    ) -> None:
        super().__init__(seed, dtype, name, rate=rate)

    def _log_density(self, made: Any, x: Core) -> Any:
        return made.log_prob(x.clip(0)) + _is_count(x).log()

    def _below(self, made: Any, x: Core) -> Any:
        return paddle.gammaincc(*paddle.broadcast_tensors([x.floor().clip(0) + 1, made.rate])) * _is_count(x)

    def _peak(self, made: Any) -> Any:
        return made.rate.floor()


class Categorical(Family):
    """A class along the last axis of `probs`, which `mean` and `var` keep with the size 1."""

    _kind = _Classes
    _is_reparameterized = False
    select = operator("Select")

    def __init__(
        self, probs: Any = None, seed: int | None = None, dtype: Any = mstype.int32, name: str = "Categorical"
    ) -> None:
        super().__init__(seed, dtype, name, probs=probs)
        _check_shares(name, self._given_probs)
        if probs is not None and not (self.probs.ndim and np.allclose(self.probs.asnumpy().sum(-1), 1, atol=1e-3)):
            raise ValueError(f"{name}: probs must sum to 1 along their last axis, got {probs}.")

    @property
    def batch_shape(self) -> tuple[int, ...] | None:
        """The shape of `probs` without the classes."""
        return None if self._given_probs is None else tuple(self._given_probs.shape[:-1])

    def _peak(self, made: Any) -> Any:
        return made.probs.argmax(-1)
