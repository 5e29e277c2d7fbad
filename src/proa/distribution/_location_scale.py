"""Distributions that shift and stretch one standard shape."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import proa
from proa._engine.core.tensor import Tensor
from proa.distribution._base import Distribution, Sizes, parameters, register_kl
from proa.distribution._gamma import gamma_sample
from proa.distribution._transformed import TransformedDistribution
from proa.distribution._transforms import ExpTransform

_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


def _seeded(seed: int) -> dict[str, Any]:
    """Keywords for a random function. A seed other than 0 gives the same numbers at each call."""
    return {"generator": proa.Generator().manual_seed(seed)} if seed else {}


class _LocationScale(Distribution):
    loc: Tensor
    scale: Tensor

    def __init__(self, loc: Any, scale: Any, name: str | None = None) -> None:
        self._hold(name, loc=loc, scale=scale)

    def _standard(self, value: Any) -> Tensor:
        return (self._value(value) - self.loc) / self.scale

    def icdf(self, value: Any) -> Tensor:
        """The value below which this share of the events lies."""
        raise self._lacks("icdf")

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self.icdf(self._uniform(shape))


class Normal(_LocationScale):
    """The Gaussian with the mean `loc` and the standard deviation `scale`."""

    def __init__(self, loc: Any, scale: Any, name: str | None = None) -> None:
        super().__init__(loc, scale, name)
        if isinstance(loc, Tensor) and isinstance(scale, Tensor):  # Paddle keeps their shapes.
            self.loc, self.scale = parameters(loc, scale)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale**2

    def sample(self, shape: Sizes = (), seed: int = 0) -> Tensor:
        """Random events. As in Paddle, gradients flow through them."""
        return self.loc + self.scale * proa.randn(self._extend_shape(shape), self._dtype, **_seeded(seed))

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self.sample(shape)

    def entropy(self) -> Tensor:
        return self._spread(self.scale.log() + (0.5 + _LOG_ROOT_TAU), ())

    def log_prob(self, value: Any) -> Tensor:
        return -0.5 * self._standard(value) ** 2 - self.scale.log() - _LOG_ROOT_TAU


class LogNormal(TransformedDistribution):
    """The exponential of a `Normal`."""

    def __init__(self, loc: Any, scale: Any) -> None:
        normal = Normal(loc, scale)
        self.loc, self.scale = normal.loc, normal.scale
        super().__init__(normal, [ExpTransform()])

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale**2 / 2).exp()

    @property
    def variance(self) -> Tensor:
        return (self.scale**2).expm1() * self.mean**2

    def entropy(self) -> Tensor:
        return self._base.entropy() + self.loc


class Laplace(_LocationScale):
    """The density exp(-|x - loc| / scale) / (2 scale)."""

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale**2

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()

    def log_prob(self, value: Any) -> Tensor:
        return -self._standard(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Any) -> Tensor:
        """The probability of at most `value`."""
        z = self._standard(value)
        tail = 0.5 * proa.where(z < 0, z, -z).exp()
        return proa.where(z < 0, tail, 1 - tail)

    def icdf(self, value: Any) -> Tensor:
        share = self._value(value)
        depth = (2 * proa.where(share < 0.5, share, 1 - share)).log()
        return self.loc + self.scale * proa.where(share < 0.5, depth, -depth)


class Cauchy(_LocationScale):
    """The density 1 / (pi scale (1 + ((x - loc) / scale) ** 2)). It has no mean or variance."""

    def _lacks(self, what: str) -> Any:
        return ValueError(f"The Cauchy distribution has no {what}.")

    def sample(self, shape: Sizes = (), name: str | None = None) -> Tensor:
        return super().sample(shape)

    def rsample(self, shape: Sizes = (), name: str | None = None) -> Tensor:
        return super().rsample(shape)

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()

    def log_prob(self, value: Any) -> Tensor:
        return -(self._standard(value) ** 2).log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Any) -> Tensor:
        """The probability of at most `value`."""
        return self._standard(value).atan() / math.pi + 0.5

    def icdf(self, value: Any) -> Tensor:
        return self.loc + self.scale * (math.pi * (self._value(value) - 0.5)).tan()


class Gumbel(_LocationScale):
    """The distribution of maxima, with the cdf exp(-exp(-(x - loc) / scale))."""

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Tensor:
        return (self.scale * math.pi) ** 2 / 6

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + np.euler_gamma)

    def log_prob(self, value: Any) -> Tensor:
        z = self._standard(value)
        return -z - (-z).exp() - self.scale.log()

    def cdf(self, value: Any) -> Tensor:
        """The probability of at most `value`."""
        return (-(-self._standard(value)).exp()).exp()

    def icdf(self, value: Any) -> Tensor:
        return self.loc - self.scale * (-self._value(value).log()).log()


class StudentT(_LocationScale):
    """Student's distribution with `df` degrees of freedom. Moments that do not exist are NaN or infinite."""

    df: Tensor

    def __init__(self, df: Any, loc: Any, scale: Any, name: str | None = None) -> None:
        self._hold(name, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale**2 * self.df / (self.df - 2).masked_fill(self.df <= 2, 1)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def _drawn(self, shape: Sizes, *, is_reparameterized: bool) -> Tensor:
        half, noise = self._spread(self.df / 2, shape), proa.randn(self._extend_shape(shape), self._dtype)
        spread = gamma_sample(half if is_reparameterized else half.detach())
        return self.loc + self.scale * noise * (half / spread).sqrt()

    def sample(self, shape: Sizes = ()) -> Tensor:
        """Random events. As in Paddle, gradients flow through them, but not through the gamma variate."""
        return self._drawn(shape, is_reparameterized=False)

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self._drawn(shape, is_reparameterized=True)

    def _log_area(self) -> Tensor:
        return (self.scale * (math.pi * self.df).sqrt()).log() + (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()

    def entropy(self) -> Tensor:
        power = (self.df + 1) / 2
        return self._log_area() + power * (power.digamma() - (self.df / 2).digamma())

    def log_prob(self, value: Any) -> Tensor:
        return -(self.df + 1) / 2 * (self._standard(value) ** 2 / self.df).log1p() - self._log_area()


class Uniform(Distribution):
    """The same density everywhere between `low` and `high`."""

    low: Tensor
    high: Tensor

    def __init__(self, low: Any, high: Any, name: str | None = None) -> None:
        self._hold(name, low=low, high=high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low) ** 2 / 12

    def sample(self, shape: Sizes = (), seed: int = 0) -> Tensor:
        """Random events. As in Paddle, gradients flow through them."""
        return self.low + (self.high - self.low) * proa.rand(self._extend_shape(shape), self._dtype, **_seeded(seed))

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self.sample(shape)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()

    def log_prob(self, value: Any) -> Tensor:
        value = self._value(value)
        return ((self.low < value) & (value < self.high)).astype(self._dtype).log() - self.entropy()


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale) ** 2
    return 0.5 * (ratio + q._standard(p.loc) ** 2 - 1 - ratio.log())


register_kl(LogNormal, LogNormal)(lambda p, q: _normals(p._base, q._base))


@register_kl(Laplace, Laplace)
def _laplaces(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-gap / p.scale).exp() + gap / q.scale - ratio.log() - 1


@register_kl(Cauchy, Cauchy)
def _cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale + q.scale) ** 2 + (p.loc - q.loc) ** 2) / (4 * p.scale * q.scale)).log()


@register_kl(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((q.low > p.low) | (q.high < p.high), math.inf)
