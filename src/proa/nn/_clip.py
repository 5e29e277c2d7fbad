"""Gradient clipping. Each kind is a pure function of the gradients, which an optimizer traces into its step."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence

from proa._core import views
from proa._core.autograd.tape import grad_mode
from proa._core.primitive import composite
from proa._core.primitives.elementwise import astype, maximum, minimum, sqrt, where, widened
from proa._core.primitives.reduction import sum_to
from proa._core.tensor import Tensor, scalar
from proa._ir import dtypes

Pairs = list[tuple[Tensor, Tensor]]


@composite
def sum_of_squares(x: Tensor) -> Tensor:
    """A 0-d tensor of at least 32 bits."""
    return sum_to(widened(x) * widened(x), ())


@composite
def _shrinkage(limit: Tensor, *squares: Tensor) -> Tensor:
    """The factor that brings the norm down to `limit`. A norm that is NaN stays visible."""
    norm = sqrt(functools.reduce(operator.add, squares))
    limit = astype(limit, norm.dtype)
    return where(norm <= limit, scalar(1, norm.dtype), limit / norm)


@composite
def _scaled(x: Tensor, factor: Tensor) -> Tensor:
    return astype(widened(x) * astype(factor, dtypes.accumulator(x.dtype)), x.dtype)


@composite
def _clamped(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return minimum(maximum(x, astype(low, x.dtype)), astype(high, x.dtype))


class ClipGradBase:
    """The base of the clips. A subclass overrides `_dygraph_clip`, which maps (parameter, gradient) pairs."""

    _rewrites_grad = False  # whether `.grad` shows the clipped values afterwards

    def _bounds(self) -> tuple[float, ...]:
        raise NotImplementedError(f"{type(self).__name__} must define _dygraph_clip(params_grads).")

    def _keeps_zeros(self) -> bool:
        return True

    @staticmethod
    def _clipped(grads: Sequence[Tensor], bounds: Sequence[Tensor]) -> list[Tensor]:
        raise NotImplementedError

    def _is_traceable(self) -> bool:
        kind = type(self)
        return kind._dygraph_clip is ClipGradBase._dygraph_clip and kind.__call__ is ClipGradBase.__call__

    def _dygraph_clip(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> Pairs:
        pairs = [(param, grad) for param, grad in params_grads if grad is not None]
        chosen = [index for index, (param, _) in enumerate(pairs) if getattr(param, "need_clip", True)]
        bounds = [scalar(bound, dtypes.float64) for bound in self._bounds()]
        for index, new in zip(chosen, self._clipped([pairs[i][1] for i in chosen], bounds) if chosen else ()):
            if self._rewrites_grad:
                views.write(pairs[index][1], new._value)
            else:
                pairs[index] = pairs[index][0], new
        return pairs

    def __call__(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> Pairs:
        """The pairs with their gradients clipped. A parameter whose `need_clip` is False keeps its own."""
        with grad_mode(False):
            return self._dygraph_clip(params_grads)


class ClipGradByValue(ClipGradBase):
    """Limits every element of the gradients to [min, max]. `min` is -max by default."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if not self.min <= self.max:
            raise ValueError(f"ClipGradByValue: min {self.min} is not at most max {self.max}.")

    def _bounds(self) -> tuple[float, ...]:
        return self.min, self.max

    def _keeps_zeros(self) -> bool:
        return self.min <= 0 <= self.max

    @staticmethod
    def _clipped(grads: Sequence[Tensor], bounds: Sequence[Tensor]) -> list[Tensor]:
        return [_clamped(grad, *bounds) for grad in grads]

    def __str__(self) -> str:
        return f"ClipGradByValue(max={self.max}, min={self.min})"


class _NormClip(ClipGradBase):
    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = float(clip_norm)
        if not self.clip_norm >= 0:
            raise ValueError(f"{type(self).__name__}: clip_norm cannot be negative, got {clip_norm}.")

    def _bounds(self) -> tuple[float, ...]:
        return (self.clip_norm,)

    def __str__(self) -> str:
        return f"{type(self).__name__}(clip_norm={self.clip_norm})"


class ClipGradByNorm(_NormClip):
    """Scales down each gradient whose own L2 norm is above `clip_norm`."""

    @staticmethod
    def _clipped(grads: Sequence[Tensor], bounds: Sequence[Tensor]) -> list[Tensor]:
        return [_scaled(grad, _shrinkage(*bounds, sum_of_squares(grad))) for grad in grads]


class ClipGradByGlobalNorm(_NormClip):
    """Scales all gradients by one factor, so that their joint L2 norm is at most `clip_norm`.

    It rewrites `.grad`. Each parameter group of an optimizer has a norm of its own.
    """

    _rewrites_grad = True

    def __init__(self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False) -> None:
        super().__init__(clip_norm)
        self.group_name, self.auto_skip_clip = group_name, auto_skip_clip

    @staticmethod
    def _clipped(grads: Sequence[Tensor], bounds: Sequence[Tensor]) -> list[Tensor]:
        factor = _shrinkage(*bounds, *map(sum_of_squares, grads))
        return [_scaled(grad, factor) for grad in grads]
