"""An optimizer that keeps a matrix's second moments by row and by column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._engine.core.primitives.elementwise import widened
from proa._engine.core.tensor import Tensor as Core
from proa.compat.mindspore._parameter import Parameter, ParameterTuple
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.common.initializer import initializer
from proa.compat.mindspore.nn.optim._optimizer import Optimizer
from proa.compat.mindspore.ops._state import assign, assign_add
from proa.tensor import minimum

__all__ = ["AdaFactor"]


def _size(x: Core) -> Core:
    return (x * x).mean().sqrt()


def _moved(state: Parameter, new: Core, keep: Any) -> Core:
    assign(state, shell(state._leaf * keep + new * (1 - keep)))
    return state._leaf


class AdaFactor(Optimizer):
    """Shazeer and Stern (2018). With `relative_step` the rate is min(0.01, 1 / sqrt(step)), unless it is a schedule."""

    def __init__(
        self, params: Any, learning_rate: Any = None, eps: Any = (1e-30, 1e-3), clip_threshold: float = 1.0,
        decay_rate: float = 0.8, beta1: float | None = 0.9, weight_decay: float = 0.0, scale_parameter: bool = True,
        relative_step: bool = True, warmup_init: bool = False, compression: bool = False, loss_scale: float = 1.0,
    ) -> None:  # fmt: skip
        if (learning_rate is None and not relative_step) or (warmup_init and not relative_step):
            raise ValueError("AdaFactor: without relative_step, give a learning_rate and no warmup_init.")
        super().__init__(0.0 if learning_rate is None else learning_rate, params, weight_decay, loss_scale)
        is_number = learning_rate is None or isinstance(learning_rate, int | float)
        self.relative_step, self.scale_parameter = relative_step and is_number, scale_parameter and is_number
        self.eps, self.clip_threshold, self.decay_rate = eps, clip_threshold, decay_rate
        self.beta1, self.warmup_init, self._shrinkage = beta1 or 0.0, warmup_init, weight_decay
        self.exp_avg = self.parameters.clone("exp_avg", "zeros") if beta1 else None
        self.exp_avg_sq_row = self._zeros("row_", lambda shape: shape[:-1] if len(shape) > 1 else (1,))
        self.exp_avg_sq_col = self._zeros("col_", lambda shape: shape[:-2] + shape[-1:] if len(shape) > 1 else (1,))
        self.exp_avg_sq = self._zeros("", lambda shape: (1,) if len(shape) > 1 else shape)
        self.step = Parameter(initializer(0, 1), "afactor_step")

    def _zeros(self, kind: str, shape_of: Any) -> ParameterTuple:
        return ParameterTuple(
            Parameter(initializer(0, shape_of(each.shape)), f"exp_avg_sq_{kind}{each.name}") for each in self.parameters
        )

    def _direction(self, index: int, grad: Core, keep: Core) -> Core:
        squares = grad * grad + self.eps[0]
        if grad.ndim < 2:
            update = grad / _moved(self.exp_avg_sq[index], squares, keep).sqrt()
        else:
            rows = _moved(self.exp_avg_sq_row[index], squares.mean(-1), keep)
            columns = _moved(self.exp_avg_sq_col[index], squares.mean(-2), keep)
            update = grad / (rows / rows.mean(-1, True)).sqrt().unsqueeze(-1) / columns.sqrt().unsqueeze(-2)
        return update / (_size(update) / self.clip_threshold).clip(1.0)

    def construct(self, gradients: Sequence[Tensor]) -> Tensor:
        rates = self.get_lr()
        assign_add(self.step, 1)
        step = self.step._leaf.reshape([])
        keep = 1 - step**-self.decay_rate
        relative = minimum(1e-6 * step, step**-0.5) if self.warmup_init else (step**-0.5).clip(max=0.01)
        for index, (parameter, grad) in enumerate(zip(self.parameters, self.scale_grad(gradients), strict=True)):
            weight = widened(parameter._leaf)
            rate = relative if self.relative_step else (rates[index] if self.is_group_lr else rates)._tensor
            rate = rate * _size(weight).clip(self.eps[1]) if self.scale_parameter else rate
            update = self._direction(index, widened(grad._tensor), keep) * rate
            if self.exp_avg is not None:
                update = _moved(self.exp_avg[index], update, self.beta1)
            decay = self._decays[index] if self.is_group else self._shrinkage
            assign(parameter, shell(weight * (1 - decay * rate) - update))
        assign_add(self.global_step, 1)
        return Tensor(True)
