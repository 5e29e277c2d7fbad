"""Distributions over counts and classes."""

from __future__ import annotations

import math
from typing import Any

import proa
from proa._engine.core import old_rules
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.arguments import ints
from proa.distribution._base import Distribution, ExponentialFamily, Sizes, parameters, register_kl, xlogy
from proa.nn import functional


def inside(probs: Tensor) -> Tensor:
    """Probabilities kept from 0 and 1, so that their logarithms are finite."""
    eps = proa.finfo(probs.dtype).eps
    return probs.clip(eps, 1 - eps)


def _coin_surprise(p: Tensor, q: Tensor) -> Tensor:
    """The cross-entropy of two coins."""
    return -xlogy(p, q) - xlogy(1 - p, 1 - q)


def _coins(p: Tensor, q: Tensor) -> Tensor:
    return _coin_surprise(p, q) - _coin_surprise(p, p)


@old_rules.current
def _counts(largest: Tensor, rank: int) -> Tensor:
    """0 to `largest` along a first axis. Their number depends on a value, so this reads it."""
    result: Tensor = proa.arange(math.ceil(float(largest.max())) + 1, dtype="float64").reshape([-1] + [1] * rank)
    return result


@old_rules.current
def _expected(logs: Tensor, values: Tensor) -> Tensor:
    """The sum over the first axis of exp(logs) * values, in which what cannot happen does not count."""
    return (logs.exp() * values.masked_fill(logs == -math.inf, 0)).sum(0)


class Bernoulli(ExponentialFamily):
    """1 with the probability `probs`, and otherwise 0."""

    def __init__(self, probs: Any, name: str | None = None) -> None:
        self._hold(name, probs=inside(*parameters(probs)))
        self.logits = self.probs.log() - (-self.probs).log1p()

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, shape: Sizes = ()) -> Tensor:
        return (proa.rand(self._extend_shape(shape), self._dtype) < self.probs).astype(self._dtype)

    def rsample(self, shape: Sizes = (), temperature: float = 1.0) -> Tensor:
        """Logits of relaxed samples, whose sigmoid approaches 0 or 1 as `temperature` falls."""
        return (self.logits + self._uniform(shape).logit()) / temperature

    def cdf(self, value: Any) -> Tensor:
        """The probability of at most `value`."""
        value = self._value(value)
        return (value >= 0).astype(self._dtype) * (1 - self.probs * (value < 1).astype(self._dtype))

    def entropy(self) -> Tensor:
        return _coin_surprise(self.probs, self.probs)

    def log_prob(self, value: Any) -> Tensor:
        value = self._value(value)
        return value * self.probs.log() + (1 - value) * (-self.probs).log1p()


class Geometric(Distribution):
    """The number of failures before the first success, which each trial has with the probability `probs`."""

    def __init__(self, probs: Any) -> None:
        self._hold(probs=probs)

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return (self._uniform(shape).log() / (-self.probs).log1p()).floor()

    def entropy(self) -> Tensor:
        return _coin_surprise(self.probs, self.probs) / self.probs

    def log_prob(self, value: Any) -> Tensor:
        return xlogy(self._value(value), 1 - self.probs) + self.probs.log()

    def pmf(self, k: Any) -> Tensor:
        """The probability of `k` failures."""
        return self.prob(k)

    def log_pmf(self, k: Any) -> Tensor:
        """The logarithm of `pmf`."""
        return self.log_prob(k)

    def cdf(self, k: Any) -> Tensor:
        """The probability of at most `k` failures."""
        return 1 - (1 - self.probs) ** (self._value(k) + 1)


class Binomial(Distribution):
    """The number of successes in `total_count` trials, each with the probability `probs`."""

    total_count: Tensor

    def __init__(self, total_count: Any, probs: Any) -> None:
        self._hold(total_count=total_count, probs=probs)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Sizes = ()) -> Tensor:
        return proa.binomial(self._spread(self.total_count, shape), self._spread(self.probs, shape)).astype(self._dtype)

    def _wide_log_prob(self, k: Tensor) -> Tensor:
        n, p = self.total_count.astype("float64"), self.probs.astype("float64")
        rest = (n - k).clip(0)
        ways = (n + 1).lgamma() - (k + 1).lgamma() - (rest + 1).lgamma()
        return (ways + xlogy(k, p) + xlogy(rest, 1 - p)).masked_fill(k > n, -math.inf)

    def log_prob(self, value: Any) -> Tensor:
        return self._wide_log_prob(self._value(value).astype("float64")).astype(self._dtype)

    def entropy(self) -> Tensor:
        logs = self._wide_log_prob(_counts(self.total_count, self.probs.ndim))
        return -_expected(logs, logs).astype(self._dtype)


class Poisson(Distribution):
    """The number of independent events, of which `rate` are expected."""

    rate: Tensor

    def __init__(self, rate: Any) -> None:
        self._hold(rate=[rate] if isinstance(rate, int | float) else rate)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, shape: Sizes = ()) -> Tensor:
        return proa.poisson(self._spread(self.rate.detach(), shape))

    def _wide_log_prob(self, k: Tensor) -> Tensor:
        rate = self.rate.astype("float64")
        return xlogy(k, rate) - rate - (k + 1).lgamma()

    def log_prob(self, value: Any) -> Tensor:
        return self._wide_log_prob(self._value(value).astype("float64")).astype(self._dtype)

    def entropy(self) -> Tensor:
        logs = self._wide_log_prob(_counts(self.rate + 12 * self.rate.sqrt() + 30, self.rate.ndim))
        return -_expected(logs, logs).astype(self._dtype)


def _classes(weights: Tensor, count: int) -> Tensor:
    """`count` classes for each row of weights, along a new first axis."""
    drawn = proa.multinomial(weights.reshape([-1, weights.shape[-1]]), count, True)
    result: Tensor = drawn.t().reshape([count, *weights.shape[:-1]])
    return result


class Categorical(Distribution):
    """A class index along the last axis.

    As in Paddle, `sample`, `entropy` and `kl_divergence` take the softmax of `logits`, while `probs` and `log_prob`
    divide `logits` by their sum.
    """

    def __init__(self, logits: Any, name: str | None = None) -> None:
        (self.logits,) = parameters(logits)
        self.name, self.dtype = name or "Categorical", self.logits.dtype
        super().__init__()

    def _logs(self) -> Tensor:
        result: Tensor = functional.log_softmax(self.logits, -1)
        return result

    def sample(self, shape: Sizes = ()) -> Tensor:
        sizes = ints("sample", shape)
        return _classes(self._logs().exp(), math.prod(sizes)).reshape([*sizes, *self.logits.shape[:-1]])

    def entropy(self) -> Tensor:
        logs = self._logs().moveaxis(-1, 0)
        return -_expected(logs, logs)

    def prob(self, value: Any) -> Tensor:
        """The shares of the classes in `value`: a vector for every row alike, or classes for each row."""
        shares = self.logits / self.logits.sum(-1, keepdim=True)
        value = value if isinstance(value, Tensor) else proa.to_tensor(value)
        if shares.ndim == 1 or value.ndim <= 1:
            picked = shares.index_select(value.reshape([-1]), -1)
            return picked.reshape([*shares.shape[:-1], *value.shape])
        return shares.take_along_axis(value, -1)

    def log_prob(self, value: Any) -> Tensor:
        return self.prob(value).log()


class Multinomial(Distribution):
    """How often each class comes in `total_count` draws with the relative weights `probs`."""

    def __init__(self, total_count: int, probs: Any) -> None:
        (weights,) = parameters(probs)
        if not isinstance(total_count, int) or total_count < 1:
            raise ValueError(f"Multinomial: total_count must be a positive integer, got {total_count!r}.")
        if not weights.ndim:
            raise ShapeError("Multinomial: probs must have at least 1 dimension.")
        self.total_count, self.probs, self._dtype = total_count, weights / weights.sum(-1, keepdim=True), weights.dtype
        super().__init__(weights.shape[:-1], weights.shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.probs * self.total_count

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Sizes = ()) -> Tensor:
        drawn = _classes(self._spread(self.probs, shape), self.total_count)
        return (drawn[..., None] == proa.arange(self.event_shape[0])).sum(0).astype(self._dtype)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs)
        counts = _counts(each.total_count, self.probs.ndim)
        orders = _expected(each._wide_log_prob(counts), (counts + 1).lgamma().expand([-1, *self.probs.shape]))
        total = (orders - xlogy(self.mean, self.probs)).sum(-1) - math.lgamma(self.total_count + 1)
        return total.astype(self._dtype)

    def log_prob(self, value: Any) -> Tensor:
        value = self._value(value)
        return (value.sum(-1) + 1).lgamma() + (xlogy(value, self.probs) - (value + 1).lgamma()).sum(-1)


@register_kl(Binomial, Binomial)
def _binomials(p: Binomial, q: Binomial) -> Tensor:
    counts = _counts(p.total_count, max(p.probs.ndim, q.probs.ndim))
    own, other = proa.broadcast_tensors([p._wide_log_prob(counts), q._wide_log_prob(counts)])
    return _expected(own, own - other).astype(p._dtype)


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    own, other = (x.moveaxis(-1, 0) for x in proa.broadcast_tensors([p._logs(), q._logs()]))
    return _expected(own, own - other)[..., None]


register_kl(Bernoulli, Bernoulli)(lambda p, q: _coins(p.probs, q.probs))
register_kl(Geometric, Geometric)(lambda p, q: _coins(p.probs, q.probs) / p.probs)
register_kl(Poisson, Poisson)(lambda p, q: xlogy(p.rate, p.rate) - xlogy(p.rate, q.rate) + q.rate - p.rate)
