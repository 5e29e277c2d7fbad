"""An optimizer that keeps a matrix's second moments by row and by column."""

from __future__ import annotations

from typing import Any

from proa._engine.core.tensor import Tensor as Core
from proa._lib.optimization.rules import State, _average
from proa.compat.mindspore._parameter import Parameter, ParameterTuple
from proa.compat.mindspore.common.initializer import initializer
from proa.compat.mindspore.nn.optim._built_in import BuiltIn
from proa.tensor import minimum

__all__ = ["AdaFactor"]


def _size(x: Core) -> Core:
    return (x * x).mean().sqrt()


def _rule(
    param: Core, grad: Core, rows: Core, columns: Core, square: Core, *mean: Core,
    lr: Core, step: Core, decay_rate: Core, clip_threshold: Core, beta1: Core, eps: tuple[float, float],
    relative_step: bool, scale_parameter: bool, warmup_init: bool, decay: Core | None = None,
) -> State:  # fmt: skip
    keep, squares = 1 - step**-decay_rate, grad * grad + eps[0]
    if grad.ndim < 2:
        square = _average(square, squares, keep)
        update = grad / square.sqrt()
    else:
        rows, columns = _average(rows, squares.mean(-1), keep), _average(columns, squares.mean(-2), keep)
        update = grad / (rows / rows.mean(-1, True)).sqrt().unsqueeze(-1) / columns.sqrt().unsqueeze(-2)
    if relative_step:
        lr = minimum(1e-6 * step, step**-0.5) if warmup_init else (step**-0.5).clip(max=0.01)
    if scale_parameter:
        lr = lr * _size(param).clip(eps[1])
    update = update / (_size(update) / clip_threshold).clip(1.0) * lr
    mean = tuple(_average(old, update, beta1) for old in mean)
    param = param if decay is None else param * (1 - decay * lr)
    return param - (mean[0] if mean else update), rows, columns, square, *mean


class AdaFactor(BuiltIn):
    """Shazeer and Stern (2018). With `relative_step` the rate is min(0.01, 1 / sqrt(step)), unless it is a schedule."""

    _adds_decay = False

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
        self.eps, self.clip_threshold, self.decay_rate = tuple(eps), clip_threshold, decay_rate
        self.beta1, self.warmup_init = beta1 or 0.0, warmup_init
        self.exp_avg = self.parameters.clone("exp_avg", "zeros") if beta1 else None
        self.exp_avg_sq_row = self._zeros("row_", lambda shape: shape[:-1] if len(shape) > 1 else (1,))
        self.exp_avg_sq_col = self._zeros("col_", lambda shape: shape[:-2] + shape[-1:] if len(shape) > 1 else (1,))
        self.exp_avg_sq = self._zeros("", lambda shape: (1,) if len(shape) > 1 else shape)
        self.step = Parameter(initializer(0, 1), "afactor_step")
        slots = [self.exp_avg_sq_row, self.exp_avg_sq_col, self.exp_avg_sq, *([self.exp_avg] if self.exp_avg else [])]
        numbers = {name: vars(self)[name] for name in ("decay_rate", "clip_threshold", "beta1")}
        attrs = {name: vars(self)[name] for name in ("eps", "relative_step", "scale_parameter", "warmup_init")}
        self._use(_rule, slots, numbers, attrs, {"step": (self.step, None)})

    def _zeros(self, kind: str, shape_of: Any) -> ParameterTuple:
        return ParameterTuple(
            Parameter(initializer(0, shape_of(each.shape)), f"exp_avg_sq_{kind}{each.name}") for each in self.parameters
        )

    def _is_decayed(self, parameter: Parameter) -> bool:
        return True
