"""The gamma distribution, and those that are made of it."""

from __future__ import annotations

from typing import Any

import proa
from proa._engine.core import old_rules
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa.distribution._base import ExponentialFamily, Sizes, parameters, register_kl, xlogy


def gamma_sample(shape: Tensor) -> Tensor:
    """Gamma numbers of scale 1. A number moves with `shape` so as to keep its quantile (Figurnov et al., 2018)."""
    drawn: Tensor = proa.standard_gamma(shape.detach())
    if shape.stop_gradient or not proa.is_grad_enabled():
        return drawn
    a, x = shape.detach().astype("float64"), drawn.astype("float64")
    step = 1e-5 * proa.minimum(a, a.sqrt())
    rise = proa.gammainc(a + step, x) - proa.gammainc(a - step, x)
    slope = -rise / (2 * step) * (a.lgamma() + x - (a - 1) * x.log()).exp()
    return drawn + (shape - shape.detach()) * slope.astype(shape.dtype)


class Gamma(ExponentialFamily):
    """The density proportional to x ** (concentration - 1) * exp(-rate * x)."""

    concentration: Tensor
    rate: Tensor

    def __init__(self, concentration: Any, rate: Any) -> None:
        self._hold(concentration=concentration, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return gamma_sample(self._spread(self.concentration, shape)) / self.rate

    def entropy(self) -> Tensor:
        a = self.concentration
        return a - self.rate.log() + a.lgamma() + (1 - a) * a.digamma()

    def log_prob(self, value: Any) -> Tensor:
        a, value = self.concentration, self._value(value)
        return a * self.rate.log() + xlogy(a - 1, value) - self.rate * value - a.lgamma()


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal numbers."""

    def __init__(self, df: Any) -> None:
        (self.df,) = parameters(df)
        super().__init__(self.df / 2, 0.5)


class Exponential(ExponentialFamily):
    """The density rate * exp(-rate * x)."""

    rate: Tensor

    def __init__(self, rate: Any) -> None:
        self._hold(rate=rate)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return 1 / self.rate**2

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self.icdf(self._uniform(shape))

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    def log_prob(self, value: Any) -> Tensor:
        return self.rate.log() - self.rate * self._value(value)

    def cdf(self, value: Any) -> Tensor:
        """The probability of at most `value`."""
        return -(-self.rate * self._value(value)).expm1()

    def icdf(self, value: Any) -> Tensor:
        """The value below which this share of the events lies."""
        return -(-self._value(value)).log1p() / self.rate


class Dirichlet(ExponentialFamily):
    """Vectors that sum to 1, with the density proportional to prod(x ** (concentration - 1))."""

    def __init__(self, concentration: Any) -> None:
        (self.concentration,) = parameters(concentration)
        if not self.concentration.ndim:
            raise ShapeError("Dirichlet: concentration must have at least 1 dimension.")
        self._dtype = self.concentration.dtype
        super().__init__(self.concentration.shape[:-1], self.concentration.shape[-1:])

    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    @old_rules.current
    def _log_area(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    @old_rules.current
    def _surprise(self, under: Dirichlet) -> Tensor:
        """The cross-entropy."""
        mean_log = self.concentration.digamma() - self._total().digamma()
        return under._log_area() - ((under.concentration - 1) * mean_log).sum(-1)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total()

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self._total() + 1)

    def rsample(self, shape: Sizes = ()) -> Tensor:
        # In logarithms, and from shapes above 1, since small shapes give numbers that all round to zero.
        a, limits = self._spread(self.concentration, shape), proa.finfo(self._dtype)
        logs = gamma_sample(a + 1).log() + self._uniform(shape).log() / a
        return (logs - logs.logsumexp(-1, keepdim=True)).exp().clip(limits.tiny, 1 - limits.eps)

    def entropy(self) -> Tensor:
        return self._surprise(self)

    def log_prob(self, value: Any) -> Tensor:
        return xlogy(self.concentration - 1, self._value(value)).sum(-1) - self._log_area()


class Beta(ExponentialFamily):
    """The density proportional to x ** (alpha - 1) * (1 - x) ** (beta - 1) on [0, 1]."""

    alpha: Tensor
    beta: Tensor

    def __init__(self, alpha: Any, beta: Any) -> None:
        self._hold(alpha=alpha, beta=beta)

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(proa.stack([self.alpha, self.beta], -1))

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self._dirichlet.rsample(shape)[..., 0]

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    def log_prob(self, value: Any) -> Tensor:
        value = self._value(value)
        return self._dirichlet.log_prob(proa.stack([value, 1 - value], -1))


@register_kl(Gamma, Gamma)
def _gammas(p: Gamma, q: Gamma) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * ratio.log() + a * (ratio - 1)


register_kl(Exponential, Exponential)(lambda p, q: q.rate / p.rate - (q.rate / p.rate).log() - 1)
register_kl(Dirichlet, Dirichlet)(lambda p, q: p._surprise(q) - p.entropy())
register_kl(Beta, Beta)(lambda p, q: p._dirichlet.kl_divergence(q._dirichlet))
