"""Distributions over real numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa import distribution as core
from proa import tensor as paddle
from proa._engine.core.tensor import Tensor as Core
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.nn.probability.distribution._family import Family
from proa.nn.functional import log_sigmoid, sigmoid

__all__ = [
    "Normal", "LogNormal", "Laplace", "StudentT", "Cauchy", "Gumbel", "Logistic", "Uniform", "Exponential", "Gamma",
    "Beta",
]  # fmt: skip


def _standard(made: Any, x: Core) -> Core:
    result: Core = (x - made.loc) / made.scale
    return result


def _normal_below(z: Core) -> Any:
    """By the incomplete gamma function, which unlike 1 + erf keeps the digits of the lower tail."""
    is_far = z < -1
    tail = paddle.gammaincc(paddle.full_like(z, 0.5), z.masked_fill(~is_far, -1) ** 2 / 2)
    return paddle.where(is_far, tail, 1 + (z * math.sqrt(0.5)).erf()) / 2


class _Logistic(core.Distribution):
    def __init__(self, loc: Core, scale: Core) -> None:
        self._hold(loc=loc, scale=scale)

    loc: Core
    scale: Core
    mean = property(lambda self: self.loc)
    variance = property(lambda self: (self.scale * math.pi) ** 2 / 3)

    def entropy(self) -> Core:
        return self.scale.log() + 2

    def log_prob(self, value: Any) -> Core:
        z = _standard(self, value)
        result: Core = log_sigmoid(z) + log_sigmoid(-z) - self.scale.log()
        return result

    def rsample(self, shape: Any = ()) -> Core:
        return self.loc + self.scale * self._uniform(shape).logit()


class Normal(Family):
    """The Gaussian with the standard deviation `sd`."""

    _kind = core.Normal
    _positive = ("sd",)

    def __init__(
        self,
        mean: Any = None,
        sd: Any = None,
        seed: int | None = None,
        dtype: Any = mstype.float32,
        name: str = "Normal",
    ) -> None:
        super().__init__(seed, dtype, name, mean=mean, sd=sd)

    def _below(self, made: Any, x: Core) -> Any:
        return _normal_below(_standard(made, x))

    def _survival_function(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._at(lambda made, x: _normal_below(-_standard(made, x)), value, args, kwargs)


class LogNormal(Family):
    """The exponential of a `Normal`."""

    _kind = core.LogNormal
    _positive = ("scale",)

    def __init__(
        self,
        loc: Any = None,
        scale: Any = None,
        seed: int | None = 0,
        dtype: Any = mstype.float32,
        name: str = "LogNormal",
    ) -> None:
        super().__init__(seed, dtype, name, loc=loc, scale=scale)

    def _below(self, made: Any, x: Core) -> Any:
        return _normal_below(_standard(made, x.masked_fill(x <= 0, 1).log())) * (x > 0).astype(x.dtype)

    def _peak(self, made: Any) -> Any:
        return (made.loc - made.scale**2).exp()


class Laplace(Family):
    """The density exp(-|x - mean| / sd) / (2 sd)."""

    _kind = core.Laplace
    _positive = ("sd",)

    def __init__(
        self,
        mean: Any = None,
        sd: Any = None,
        seed: int | None = None,
        dtype: Any = mstype.float32,
        name: str = "Laplace",
    ) -> None:
        super().__init__(seed, dtype, name, mean=mean, sd=sd)


class StudentT(Family):
    """Student's distribution with `df` degrees of freedom, shifted by `mean` and stretched by `sd`."""

    _kind = core.StudentT
    _positive = ("df", "sd")

    def __init__(
        self,
        df: Any = None,
        mean: Any = None,
        sd: Any = None,
        seed: int | None = None,
        dtype: Any = mstype.float32,
        name: str = "StudentT",
    ) -> None:
        super().__init__(seed, dtype, name, df=df, mean=mean, sd=sd)


class Cauchy(Family):
    """The density 1 / (pi scale (1 + ((x - loc) / scale) ** 2))."""

    _kind = core.Cauchy
    _positive = ("scale",)

    def __init__(
        self,
        loc: Any = None,
        scale: Any = None,
        seed: int | None = None,
        dtype: Any = mstype.float32,
        name: str = "Cauchy",
    ) -> None:
        super().__init__(seed, dtype, name, loc=loc, scale=scale)


class Gumbel(Family):
    """The distribution of maxima, with the cdf exp(-exp(-(x - loc) / scale))."""

    _kind = core.Gumbel
    _positive = ("scale",)

    def __init__(
        self, loc: Any, scale: Any, seed: int | None = 0, dtype: Any = mstype.float32, name: str = "Gumbel"
    ) -> None:
        super().__init__(seed, dtype, name, loc=loc, scale=scale)

    def _divergence(self, own: Any, other: Any) -> Any:
        ratio, gap = own.scale / other.scale, _standard(other, own.loc)
        return gap - ratio.log() + np.euler_gamma * (ratio - 1) + ((ratio + 1).lgamma() - gap).expm1()


class Logistic(Family):
    """The cdf sigmoid((x - loc) / scale)."""

    _kind = _Logistic
    _positive = ("scale",)

    def __init__(
        self,
        loc: Any = None,
        scale: Any = None,
        seed: int | None = None,
        dtype: Any = mstype.float32,
        name: str = "Logistic",
    ) -> None:
        super().__init__(seed, dtype, name, loc=loc, scale=scale)

    def _below(self, made: Any, x: Core) -> Any:
        return sigmoid(_standard(made, x))

    def _log_cdf(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._at(lambda made, x: log_sigmoid(_standard(made, x)), value, args, kwargs)

    def _log_survival(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._at(lambda made, x: log_sigmoid(-_standard(made, x)), value, args, kwargs)


class Uniform(Family):
    """The same density everywhere from `low` to `high`, both included."""

    _kind = core.Uniform

    def __init__(
        self,
        low: Any = None,
        high: Any = None,
        seed: int | None = None,
        dtype: Any = mstype.float32,
        name: str = "Uniform",
    ) -> None:
        super().__init__(seed, dtype, name, low=low, high=high)
        if low is not None and high is not None and not (self.low < self.high).all():
            raise ValueError(f"{name}: low must be below high, got {low} and {high}.")

    def _log_density(self, made: Any, x: Core) -> Any:
        return ((made.low <= x) & (x <= made.high)).astype(x.dtype).log() - made.entropy()

    def _below(self, made: Any, x: Core) -> Any:
        return ((x - made.low) / (made.high - made.low)).clip(0, 1)


class Exponential(Family):
    """The density rate * exp(-rate * x)."""

    _kind = core.Exponential
    _positive = ("rate",)

    def __init__(
        self, rate: Any = None, seed: int | None = None, dtype: Any = mstype.float32, name: str = "Exponential"
    ) -> None:
        super().__init__(seed, dtype, name, rate=rate)

    def _log_density(self, made: Any, x: Core) -> Any:
        return made.log_prob(x) + (x >= 0).astype(x.dtype).log()

    def _below(self, made: Any, x: Core) -> Any:
        return made.cdf(x.clip(0))

    def _log_survival(self, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._at(lambda made, x: -made.rate * x.clip(0), value, args, kwargs)

    def _peak(self, made: Any) -> Any:
        return paddle.zeros_like(made.rate)


class Gamma(Family):
    """The density proportional to x ** (concentration - 1) * exp(-rate * x)."""

    _kind = core.Gamma
    _positive = ("concentration", "rate")

    def __init__(
        self,
        concentration: Any = None,
        rate: Any = None,
        seed: int | None = None,
        dtype: Any = mstype.float32,
        name: str = "Gamma",
    ) -> None:
        super().__init__(seed, dtype, name, concentration=concentration, rate=rate)

    def _below(self, made: Any, x: Core) -> Any:
        return paddle.gammainc(*paddle.broadcast_tensors([made.concentration, made.rate * x.clip(0)]))

    def _peak(self, made: Any) -> Any:
        return ((made.concentration - 1) / made.rate).masked_fill(made.concentration <= 1, math.nan)


class Beta(Family):
    """The density proportional to x ** (concentration1 - 1) * (1 - x) ** (concentration0 - 1)."""

    _kind = core.Beta
    _positive = ("concentration1", "concentration0")

    def __init__(
        self,
        concentration1: Any = None,
        concentration0: Any = None,
        seed: int | None = None,
        dtype: Any = mstype.float32,
        name: str = "Beta",
    ) -> None:
        super().__init__(seed, dtype, name, concentration1=concentration1, concentration0=concentration0)

    def _peak(self, made: Any) -> Any:
        peak = (made.alpha - 1) / (made.alpha + made.beta - 2)
        return peak.masked_fill((made.alpha <= 1) | (made.beta <= 1), math.nan)
