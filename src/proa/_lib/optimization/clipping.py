"""What an optimizer's step asks of a way to clip gradients."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from proa._engine.core import views
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import widened
from proa._engine.core.primitives.reduction import sum_to
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes

Pairs = list[tuple[Tensor, Tensor]]


@composite
def sum_of_squares(x: Tensor) -> Tensor:
    """A 0-d tensor of at least 32 bits."""
    return sum_to(widened(x) * widened(x), ())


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
