"""The methods of all distributions, each of which falls back on related ones."""

from __future__ import annotations

from typing import Any

from proa.compat.mindspore import ops
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.nn._cell import Cell

__all__ = ["Distribution", "TransformedDistribution"]

_METHODS = (
    "log_prob", "prob", "cdf", "log_cdf", "survival_function", "log_survival", "kl_loss", "cross_entropy", "mean",
    "mode", "sd", "var", "entropy", "sample", "get_dist_args", "get_dist_type",
)  # fmt: skip
# For a method that a class lacks: others, and how it follows from them.
_DERIVED: dict[str, dict[str, Any]] = {
    "log_prob": {"prob": ops.log},
    "prob": {"log_prob": ops.exp},
    "cdf": {"log_cdf": ops.exp, "survival_function": lambda p: 1 - p, "log_survival": lambda x: -ops.expm1(x)},
    "survival_function": {"log_survival": ops.exp, "cdf": lambda p: 1 - p, "log_cdf": lambda x: -ops.expm1(x)},
    "log_cdf": {"cdf": ops.log, "survival_function": lambda p: ops.log1p(-p)},
    "log_survival": {"survival_function": ops.log, "cdf": lambda p: ops.log1p(-p)},
    "sd": {"var": ops.sqrt},
    "var": {"sd": ops.square},
}


class Distribution(Cell):
    """A subclass defines `_log_prob`, `_sample` and so on. A call takes the name of a method, then its arguments."""

    def __init__(self, seed: int | None, dtype: Any, name: str, param: dict[str, Any]) -> None:
        super().__init__()
        if seed is not None and (not isinstance(seed, int) or seed < 0):
            raise ValueError(f"{name}: seed must be None or an integer from 0, got {seed!r}.")
        self.seed, self.dtype, self.name = seed, dtype, name
        self.parameters = {key: value for key, value in param.items() if key != "self" and key[0] != "_"}

    def _answer(self, name: str, *args: Any, **kwargs: Any) -> Any:
        for source, convert in {name: None, **_DERIVED.get(name, {})}.items():
            if (method := getattr(self, f"_{source}", None)) is not None:
                result = method(*args, **kwargs)
                return result if convert is None else convert(result)
        raise NotImplementedError(f"{self.cls_name} has no {name}.")

    def log_prob(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """The logarithm of `prob`."""
        return self._answer("log_prob", value, *args, **kwargs)

    def prob(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """The density, or the probability, at `value`."""
        return self._answer("prob", value, *args, **kwargs)

    def cdf(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """The probability of at most `value`."""
        return self._answer("cdf", value, *args, **kwargs)

    def log_cdf(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """The logarithm of `cdf`."""
        return self._answer("log_cdf", value, *args, **kwargs)

    def survival_function(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """The probability of more than `value`."""
        return self._answer("survival_function", value, *args, **kwargs)

    def log_survival(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        """The logarithm of `survival_function`."""
        return self._answer("log_survival", value, *args, **kwargs)

    def kl_loss(self, dist: str, *args: Any, **kwargs: Any) -> Any:
        """KL(this || other). It takes the other's class name and parameters, and then perhaps this one's."""
        return self._answer("kl_loss", dist, *args, **kwargs)

    def cross_entropy(self, dist: str, *args: Any, **kwargs: Any) -> Any:
        """The entropy plus `kl_loss`."""
        return self._answer("cross_entropy", dist, *args, **kwargs)

    def mean(self, *args: Any, **kwargs: Any) -> Any:
        """The expected value."""
        return self._answer("mean", *args, **kwargs)

    def mode(self, *args: Any, **kwargs: Any) -> Any:
        """The likeliest value."""
        return self._answer("mode", *args, **kwargs)

    def sd(self, *args: Any, **kwargs: Any) -> Any:
        """The standard deviation."""
        return self._answer("sd", *args, **kwargs)

    def var(self, *args: Any, **kwargs: Any) -> Any:
        """The variance."""
        return self._answer("var", *args, **kwargs)

    def entropy(self, *args: Any, **kwargs: Any) -> Any:
        """The entropy, in nats."""
        return self._answer("entropy", *args, **kwargs)

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        """Random values. It takes a shape, to which that of the parameters is appended."""
        return self._answer("sample", *args, **kwargs)

    def get_dist_args(self, *args: Any, **kwargs: Any) -> Any:
        """The parameters, in the order that `kl_loss` takes them."""
        return self._answer("get_dist_args", *args, **kwargs)

    def get_dist_type(self) -> Any:
        """The name that `kl_loss` takes."""
        return self._answer("get_dist_type")

    def construct(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if name not in _METHODS:
            raise ValueError(f"{self.cls_name}: there is no method {name!r}.")
        return getattr(self, name)(*args, **kwargs)


class TransformedDistribution(Distribution):
    """That of `bijector.forward(x)`, for x from `distribution`."""

    def __init__(
        self, bijector: Any, distribution: Distribution, seed: int | None = None, name: str = "transformed_distribution"
    ) -> None:
        super().__init__(seed, distribution.dtype, name, {"bijector": bijector, "distribution": distribution})
        if seed:
            raise NotImplementedError("TransformedDistribution: give the seed to the distribution within.")
        self.bijector, self.distribution = bijector, distribution
        self.is_linear_transformation = bijector.is_constant_jacobian

    def _log_prob(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        before = self.distribution.log_prob(self.bijector.inverse(value), *args, **kwargs)
        return ops.where(before == -float("inf"), before, before + self.bijector.inverse_log_jacobian(value))

    def _tail(self, same: str, opposite: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        x = self.bijector.inverse(value)
        result, falls = self.distribution(same, x, *args, **kwargs), self.bijector._falls()
        return result if falls is None else ops.where(falls, self.distribution(opposite, x, *args, **kwargs), result)

    def _cdf(self, *args: Any, **kwargs: Any) -> Any:
        return self._tail("cdf", "survival_function", *args, **kwargs)

    def _survival_function(self, *args: Any, **kwargs: Any) -> Any:
        return self._tail("survival_function", "cdf", *args, **kwargs)

    def _sample(self, *args: Any, **kwargs: Any) -> Any:
        return self.bijector.forward(self.distribution.sample(*args, **kwargs))

    def _mean(self, *args: Any, **kwargs: Any) -> Tensor:
        if not self.is_linear_transformation:
            raise ValueError("TransformedDistribution: the mean is known only for a linear bijector.")
        result: Tensor = self.bijector.forward(self.distribution.mean(*args, **kwargs))
        return result
