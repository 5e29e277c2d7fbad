"""The continuous Bernoulli distribution (Loaiza-Ganem and Cunningham, 2019)."""

from __future__ import annotations

from typing import Any

import proa
from proa._engine.core.tensor import Tensor
from proa.distribution._base import Distribution, Sizes, like, parameters, register_kl
from proa.distribution._discrete import inside


class ContinuousBernoulli(Distribution):
    """The density proportional to probs ** x * (1 - probs) ** (1 - x) on [0, 1].

    For `probs` within `lims`, where the closed forms cancel, it uses series in the logit.
    """

    def __init__(self, probs: Any, lims: tuple[float, float] = (0.499, 0.501)) -> None:
        self._hold(probs=inside(*parameters([probs] if isinstance(probs, int | float) else probs)))
        self.lims = proa.to_tensor(lims, self._dtype)
        self._is_near = (self.probs >= lims[0]) & (self.probs <= lims[1])
        self._logit = self.probs.astype("float64").logit()
        self._far = self._logit.masked_fill(self._is_near, 1)

    def _either(self, series: Tensor, closed: Tensor) -> Tensor:
        return like(proa.where(self._is_near, series, closed), self._dtype)

    def _log_area(self) -> Tensor:
        """The logarithm of the integral of exp(logit * x)."""
        t = self._logit
        return self._either(t / 2 + t**2 / 24 - t**4 / 2880, (self._far.expm1() / self._far).log())

    @property
    def mean(self) -> Tensor:
        return self._either(0.5 + self._logit / 12 - self._logit**3 / 720, -1 / (-self._far).expm1() - 1 / self._far)

    @property
    def variance(self) -> Tensor:
        return self._either(1 / 12 - self._logit**2 / 240, 1 / self._far**2 - 0.25 / (self._far / 2).sinh() ** 2)

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self.icdf(self._uniform(shape))

    def log_prob(self, value: Any) -> Tensor:
        return like(self._logit * self._value(value), self._dtype) - self._log_area()

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def cdf(self, value: Any) -> Tensor:
        """The probability of at most `value`."""
        x = self._value(value).clip(0, 1).astype("float64")
        return self._either(x + self._logit * x * (x - 1) / 2, (self._far * x).expm1() / self._far.expm1())

    def icdf(self, value: Any) -> Tensor:
        """The value below which this share of the events lies."""
        u = self._value(value).astype("float64")
        return self._either(u + self._logit * u * (1 - u) / 2, (u * self._far.expm1()).log1p() / self._far)


register_kl(ContinuousBernoulli, ContinuousBernoulli)(lambda p, q: p.log_prob(p.mean) - q.log_prob(p.mean))
