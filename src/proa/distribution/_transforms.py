"""Maps between random variables, with the logarithms of their Jacobians' determinants."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Sequence
from typing import Any

import proa
from proa._engine.core.checks import broadcast_shapes
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa.distribution._base import Distribution, Sizes, parameters, summed
from proa.nn import functional


class Type(enum.Enum):
    """Whether a transform is one-to-one, onto, both or neither."""

    BIJECTION, INJECTION, SURJECTION, OTHER = "bijection", "injection", "surjection", "other"


class Transform:
    """A map of tensors. A subclass defines `_forward`, `_inverse` and one of the two `_*_log_det_jacobian`."""

    _type = Type.INJECTION
    _ranks = 0, 0  # of the events that it takes and gives

    def _is_injective(self) -> bool:
        return self._type in (Type.BIJECTION, Type.INJECTION)

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}.")

    def _checked(self, x: Tensor, side: int) -> Tensor:
        if not isinstance(x, Tensor):
            raise TypeError(f"{type(self).__name__}: expected a Tensor, got {type(x).__name__}.")
        if x.ndim < self._ranks[side]:
            raise ShapeError(f"{type(self).__name__}: expected at least {self._ranks[side]} axes, got {x.shape}.")
        return x

    def __call__(self, input: Any) -> Any:
        """A tensor mapped, a distribution transformed, or this chained before another transform."""
        from proa.distribution._transformed import TransformedDistribution  # which is made of transforms

        if isinstance(input, Distribution):
            return TransformedDistribution(input, [self])
        return ChainTransform([self, input]) if isinstance(input, Transform) else self.forward(input)

    def forward(self, x: Tensor) -> Tensor:
        """y from x."""
        return self._forward(self._checked(x, 0))

    def inverse(self, y: Tensor) -> Any:
        """x from y."""
        return self._inverse(self._checked(y, 1))

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        """log |det dy/dx| at `x`."""
        if not self._is_injective():
            raise self._lacks("Jacobian determinant, as it is not one-to-one")
        return self._forward_log_det_jacobian(self._checked(x, 0))

    def inverse_log_det_jacobian(self, y: Tensor) -> Any:
        """log |det dx/dy| at `y`."""
        return self._inverse_log_det_jacobian(self._checked(y, 1))

    def forward_shape(self, shape: Sizes) -> Sizes:
        """The shape of y for an x of `shape`."""
        return self._forward_shape(shape)

    def inverse_shape(self, shape: Sizes) -> Sizes:
        """The shape of x for a y of `shape`."""
        return self._inverse_shape(shape)

    def _forward(self, x: Tensor) -> Tensor:
        raise self._lacks("_forward")

    def _inverse(self, y: Tensor) -> Any:
        raise self._lacks("_inverse")

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        if type(self)._inverse_log_det_jacobian is Transform._inverse_log_det_jacobian:
            raise self._lacks("_forward_log_det_jacobian or _inverse_log_det_jacobian")
        return -self._inverse_log_det_jacobian(self._forward(x))

    def _inverse_log_det_jacobian(self, y: Tensor) -> Any:
        return -self.forward_log_det_jacobian(self._inverse(y))

    def _forward_shape(self, shape: Sizes) -> Sizes:
        return shape

    def _inverse_shape(self, shape: Sizes) -> Sizes:
        return shape


class AbsTransform(Transform):
    """y = |x|. Its inverse gives both x, the negative first."""

    _type = Type.SURJECTION

    def _forward(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Any:
        return -y, y

    def _inverse_log_det_jacobian(self, y: Tensor) -> Any:
        return proa.zeros([], y.dtype), proa.zeros([], y.dtype)


class AffineTransform(Transform):
    """y = loc + scale * x."""

    def __init__(self, loc: Any, scale: Any) -> None:
        self.loc, self.scale = parameters(loc, scale)

    def _forward(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Any:
        return (y - self.loc) / self.scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self.scale.abs().log()

    def _forward_shape(self, shape: Sizes) -> Sizes:
        return broadcast_shapes("AffineTransform", tuple(shape), tuple(self.loc.shape), tuple(self.scale.shape))

    _inverse_shape = _forward_shape


class ExpTransform(Transform):
    """y = exp(x)."""

    def _forward(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Any:
        return y.log()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class PowerTransform(Transform):
    """y = x ** power, for positive x."""

    def __init__(self, power: Any) -> None:
        (self.power,) = parameters(power)

    def _forward(self, x: Tensor) -> Tensor:
        return x**self.power

    def _inverse(self, y: Tensor) -> Any:
        return y ** (1 / self.power)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return (self.power * x ** (self.power - 1)).abs().log()

    def _forward_shape(self, shape: Sizes) -> Sizes:
        return broadcast_shapes("PowerTransform", tuple(shape), tuple(self.power.shape))

    _inverse_shape = _forward_shape


class SigmoidTransform(Transform):
    """y = sigmoid(x)."""

    def _forward(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def _inverse(self, y: Tensor) -> Any:
        return y.log() - (-y).log1p()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return functional.log_sigmoid(x) + functional.log_sigmoid(-x)


class TanhTransform(Transform):
    """y = tanh(x)."""

    def _forward(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Any:
        return y.atanh()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return 2 * (math.log(2) - x + functional.log_sigmoid(2 * x))


class SoftmaxTransform(Transform):
    """The softmax along the last axis. Its inverse is one of many."""

    _type, _ranks = Type.OTHER, (1, 1)

    def _forward(self, x: Tensor) -> Tensor:
        return functional.softmax(x, -1)

    def _inverse(self, y: Tensor) -> Any:
        return y.log()


class StickBreakingTransform(Transform):
    """From any vector to one that is longer by 1, is positive and sums to 1. Zeros give equal shares."""

    _ranks = 1, 1

    def _logs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The logarithms of each piece but the last, and of what is left after it."""
        x = x - proa.arange(x.shape[-1], 0, -1, x.dtype).log()
        left = functional.log_sigmoid(-x).cumsum(-1)
        return left + x, left

    def _forward(self, x: Tensor) -> Tensor:
        pieces, left = self._logs(x)
        return proa.concat([pieces, left[..., -1:]], -1).exp()

    def _inverse(self, y: Tensor) -> Any:
        pieces = y[..., :-1]
        return (pieces * proa.arange(pieces.shape[-1], 0, -1, y.dtype) / (1 - pieces.cumsum(-1))).log()

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        pieces, left = self._logs(x)
        return pieces.sum(-1) + left[..., -1]

    def _forward_shape(self, shape: Sizes) -> Sizes:
        return (*shape[:-1], shape[-1] + 1)

    def _inverse_shape(self, shape: Sizes) -> Sizes:
        return (*shape[:-1], shape[-1] - 1)


class ReshapeTransform(Transform):
    """Gives the last axes another shape."""

    def __init__(self, in_event_shape: Sizes, out_event_shape: Sizes) -> None:
        if math.prod(in_event_shape) != math.prod(out_event_shape):
            raise ShapeError(f"ReshapeTransform: {list(in_event_shape)} does not fill {list(out_event_shape)}.")
        self.in_event_shape, self.out_event_shape = tuple(in_event_shape), tuple(out_event_shape)
        self._ranks = len(in_event_shape), len(out_event_shape)

    def _batch(self, shape: Sizes, event: Sizes) -> Sizes:
        count = len(shape) - len(event)
        if count < 0 or tuple(shape[count:]) != event:
            raise ShapeError(f"ReshapeTransform: the shape {list(shape)} does not end in {list(event)}.")
        return shape[:count]

    def _forward(self, x: Tensor) -> Tensor:
        return x.reshape(self._forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Any:
        return y.reshape(self._inverse_shape(y.shape))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return proa.zeros(self._batch(x.shape, self.in_event_shape), x.dtype)

    def _forward_shape(self, shape: Sizes) -> Sizes:
        return (*self._batch(shape, self.in_event_shape), *self.out_event_shape)

    def _inverse_shape(self, shape: Sizes) -> Sizes:
        return (*self._batch(shape, self.out_event_shape), *self.in_event_shape)


class _Several(Transform):
    def __init__(self, transforms: Sequence[Transform]) -> None:
        if not isinstance(transforms, Sequence) or not all(isinstance(each, Transform) for each in transforms):
            raise TypeError(f"{type(self).__name__}: expected a sequence of transforms, got {transforms!r}.")
        self.transforms = transforms

    def _is_injective(self) -> bool:
        return all(each._is_injective() for each in self.transforms)


class ChainTransform(_Several):
    """`transforms` in turn."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        super().__init__(transforms)
        taken = given = 0
        for each in transforms:
            more = max(each._ranks[0] - given, 0)
            taken, given = taken + more, given + more + each._ranks[1] - each._ranks[0]
        self._ranks = taken, given

    def _forward(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda x, each: each.forward(x), self.transforms, x)

    def _inverse(self, y: Tensor) -> Any:
        return functools.reduce(lambda y, each: each.inverse(y), reversed(self.transforms), y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        total, rank = proa.zeros([], x.dtype), self._ranks[0]
        for each in self.transforms:
            total = total + over_events(each, x, rank)
            x, rank = each.forward(x), rank + each._ranks[1] - each._ranks[0]
        return total

    def _forward_shape(self, shape: Sizes) -> Sizes:
        return functools.reduce(lambda shape, each: each.forward_shape(shape), self.transforms, shape)

    def _inverse_shape(self, shape: Sizes) -> Sizes:
        return functools.reduce(lambda shape, each: each.inverse_shape(shape), reversed(self.transforms), shape)


class IndependentTransform(ChainTransform):
    """`base` with `reinterpreted_batch_rank` more axes counted as one event, over which its log-Jacobian is summed."""

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        if reinterpreted_batch_rank < 1:
            raise ValueError(f"IndependentTransform: the rank must be positive, got {reinterpreted_batch_rank}.")
        super().__init__([base])
        self._ranks = base._ranks[0] + reinterpreted_batch_rank, base._ranks[1] + reinterpreted_batch_rank


class StackTransform(_Several):
    """One of `transforms` for each slice along `axis`."""

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        super().__init__(transforms)
        self.axis = axis

    def _each(self, method: str, x: Tensor) -> Tensor:
        if x.shape[self.axis] != len(self.transforms):
            raise ShapeError(
                f"StackTransform: expected {len(self.transforms)} slices on axis {self.axis} of {x.shape}."
            )
        parts = [getattr(each, method)(part) for each, part in zip(self.transforms, x.unstack(self.axis))]
        return proa.stack(proa.broadcast_tensors(parts), self.axis)

    def _forward(self, x: Tensor) -> Tensor:
        return self._each("forward", x)

    def _inverse(self, y: Tensor) -> Any:
        return self._each("inverse", y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._each("forward_log_det_jacobian", x)


def over_events(transform: Transform, x: Tensor, rank: int) -> Tensor:
    """The log-Jacobian of `transform` at `x`, summed over events of `rank` axes."""
    logs, extra = transform.forward_log_det_jacobian(x), rank - transform._ranks[0]
    if extra > 0:  # One that is the same for every element still counts once for each.
        logs = logs + proa.zeros(x.shape[x.ndim - rank : x.ndim - transform._ranks[0]], logs.dtype)
    return summed(logs, extra)
