"""Distributions that are made from others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa.distribution._base import Distribution, Sizes, kl_divergence, register_kl, summed
from proa.distribution._transforms import ChainTransform, Transform, over_events


class Independent(Distribution):
    """`base` with its last `reinterpreted_batch_rank` batch axes counted as part of one event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        if not 0 < reinterpreted_batch_rank <= len(base.batch_shape):
            raise ValueError(f"Independent: cannot take {reinterpreted_batch_rank} axes of {list(base.batch_shape)}.")
        self._base, self._rank = base, reinterpreted_batch_rank
        super().__init__(base.batch_shape[: -self._rank], base.batch_shape[-self._rank :] + base.event_shape)

    @property
    def mean(self) -> Tensor:
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        return self._base.variance

    def sample(self, shape: Sizes = ()) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self._base.rsample(shape)

    def entropy(self) -> Tensor:
        return summed(self._base.entropy(), self._rank)

    def log_prob(self, value: Any) -> Tensor:
        return summed(self._base.log_prob(value), self._rank)


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p._rank != q._rank:
        raise ShapeError(f"kl_divergence: the events have the shapes {list(p.event_shape)} and {list(q.event_shape)}.")
    return summed(kl_divergence(p._base, q._base), p._rank)


class TransformedDistribution(Distribution):
    """The events of `base`, passed through `transforms` in turn."""

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        self._base, self._transforms, self._chain = base, transforms, ChainTransform(transforms)
        whole, (taken, given) = base.batch_shape + base.event_shape, self._chain._ranks
        if len(whole) < taken:
            raise ShapeError(f"TransformedDistribution: the transforms need {taken} axes, got the shape {list(whole)}.")
        shape = tuple(self._chain.forward_shape(whole))
        batch = len(shape) - given - max(len(base.event_shape) - taken, 0)
        super().__init__(shape[:batch], shape[batch:])

    def sample(self, shape: Sizes = ()) -> Tensor:
        return self._chain.forward(self._base.sample(shape))

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self._chain.forward(self._base.rsample(shape))

    def log_prob(self, value: Any) -> Tensor:
        terms, rank = [], len(self.event_shape)
        for transform in reversed(self._transforms):
            value, rank = transform.inverse(value), rank + transform._ranks[0] - transform._ranks[1]
            terms.append(over_events(transform, value, rank))
        return summed(self._base.log_prob(value), rank - len(self._base.event_shape)) - sum(terms)
