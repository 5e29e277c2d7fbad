"""What all distributions share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import proa
from proa._engine.core import old_rules
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError
from proa._engine.ir.spec import Shape
from proa._lib.arguments import ints

Sizes = Sequence[int]


def parameters(*values: Any) -> list[Tensor]:
    """Tensors of one floating dtype. Numbers and lists take that of the tensors and arrays beside them."""
    typed = [proa.to_tensor(v) if isinstance(v, np.ndarray) else v for v in values]
    kinds = [v.dtype for v in typed if isinstance(v, Tensor) and v.dtype.is_float]
    dtype = functools.reduce(dtypes.promote, kinds) if kinds else dtypes.default_float()
    if dtype.is_complex:
        raise DTypeError("A distribution cannot have complex parameters.")
    return [like(value, dtype) for value in typed]


@old_rules.current
def like(value: Any, dtype: dtypes.DType) -> Tensor:
    if not isinstance(value, Tensor):
        value = proa.to_tensor(value, dtype)
    result: Tensor = value if value.dtype is dtype else value.astype(dtype)
    return result


def broadcast(*values: Any) -> list[Tensor]:
    """`parameters` in one shape. One that has it already is kept, so that training it moves the distribution."""
    tensors = parameters(*values)
    if len({tuple(x.shape) for x in tensors}) == 1:
        return tensors
    return [x if x.shape == y.shape else y for x, y in zip(tensors, proa.broadcast_tensors(tensors))]


@old_rules.current
def xlogy(x: Tensor, y: Tensor) -> Tensor:
    """x * log(y), which is 0 where both are."""
    return x * proa.where((x == 0) & (y == 0), proa.ones_like(y), y).log()


@old_rules.current
def summed(x: Tensor, count: int) -> Tensor:
    """The sum over the last `count` axes."""
    return x.sum(list(range(-count, 0))) if count > 0 else x


class Distribution:
    """A batch of distributions over events. Samples have the shape `shape + batch_shape + event_shape`."""

    _dtype: dtypes.DType

    def __init__(self, batch_shape: Sizes = (), event_shape: Sizes = ()) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)

    def _hold(self, name: str | None = None, **given: Any) -> None:
        """Keep elementwise parameters as attributes."""
        tensors = broadcast(*given.values())
        vars(self).update(zip(given, tensors))
        self.name, self._dtype = name or type(self).__name__, tensors[0].dtype
        self.dtype = self._dtype
        Distribution.__init__(self, tensors[0].shape)

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}.")

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch of distributions."""
        return self._batch_shape

    @property
    def event_shape(self) -> Shape:
        """The shape of one event."""
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The root of the variance."""
        return self.variance**0.5

    def sample(self, shape: Sizes = ()) -> Tensor:
        """Random events, through which no gradient flows."""
        with proa.no_grad():
            return self.rsample(shape)

    def rsample(self, shape: Sizes = ()) -> Tensor:
        """Random events that are differentiable in the parameters."""
        raise self._lacks("rsample")

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise self._lacks("entropy")

    def log_prob(self, value: Any) -> Tensor:
        """The logarithm of the density, or of the probability, at `value`."""
        raise self._lacks("log_prob")

    def prob(self, value: Any) -> Tensor:
        """The density, or the probability, at `value`."""
        return self.log_prob(value).exp()

    def _prob(self, value: Any) -> Tensor:
        """`prob`."""
        return self.prob(value)

    probs: Any = _prob  # a parameter in some subclasses

    def kl_divergence(self, other: Distribution) -> Tensor:
        """KL(self || other)."""
        return kl_divergence(self, other)

    def _extend_shape(self, sample_shape: Sizes) -> Shape:
        return (*ints("sample", sample_shape), *self._batch_shape, *self._event_shape)

    def _value(self, value: Any) -> Tensor:
        return like(value, self._dtype)

    def _uniform(self, shape: Sizes) -> Tensor:
        """Numbers strictly between 0 and 1, one for each element of the samples."""
        limits = proa.finfo(self._dtype)
        result: Tensor = proa.rand(self._extend_shape(shape), self._dtype).clip(limits.eps / 4, 1 - limits.eps)
        return result

    def _spread(self, parameter: Tensor, shape: Sizes) -> Tensor:
        result: Tensor = parameter.expand(self._extend_shape(shape))
        return result


class ExponentialFamily(Distribution):
    """A distribution with the density exp(<t(x), theta> - F(theta) + k(x)), whose entropy follows from F."""

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        raise self._lacks("_natural_parameters")

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> Any:
        raise self._lacks("_mean_carrier_measure")

    @old_rules.current
    def _tangent(self, towards: Sequence[Any]) -> Tensor:
        """The value at `towards` of the plane that touches F at this distribution's parameters."""
        is_tracked = proa.is_grad_enabled() and not all(x.stop_gradient for x in self._natural_parameters)
        with proa.enable_grad():
            natural = [x.clone() for x in self._natural_parameters]
            for x in natural:
                x.stop_gradient = False
            total = self._log_normalizer(*natural)
            slopes = proa.grad(total.sum(), natural, create_graph=is_tracked)
        if not is_tracked:
            total, natural = total.detach(), [x.detach() for x in natural]
        for x, slope, target in zip(natural, slopes, towards):
            total = total + summed(slope * (target - x), len(self.event_shape))
        return total

    def entropy(self) -> Tensor:
        return self._tangent([0] * len(self._natural_parameters)) - self._mean_carrier_measure


Rule = Callable[[Any, Any], Tensor]
_RULES: dict[tuple[type, type], Rule] = {}


def register_kl(cls_p: type, cls_q: type) -> Callable[[Rule], Rule]:
    """Decorate a function that gives KL(p || q) for these classes and their subclasses."""
    if not (issubclass(cls_p, Distribution) and issubclass(cls_q, Distribution)):
        raise TypeError(f"register_kl: expected subclasses of Distribution, got {cls_p} and {cls_q}.")

    def register(rule: Rule) -> Rule:
        _RULES[cls_p, cls_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q), by the most specific registered rule."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _RULES:
                return _RULES[first, second](p, q)
    raise NotImplementedError(f"No KL divergence is known from {type(p).__name__} to {type(q).__name__}: register_kl.")


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise NotImplementedError(f"No KL divergence is known from {type(p).__name__} to {type(q).__name__}.")
    return q._log_normalizer(*q._natural_parameters) - p._tangent(q._natural_parameters)
