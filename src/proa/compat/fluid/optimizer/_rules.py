"""The update rules that differ from Paddle 3's, or that it dropped. See `proa._lib.optimization.rules`."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitives.elementwise import sqrt, where
from proa._engine.core.tensor import Tensor
from proa._lib.optimization import rules
from proa._lib.optimization.clipping import sum_of_squares
from proa._lib.optimization.rules import State, _average


def adam(
    param: Tensor, grad: Tensor, mean: Tensor, square: Tensor, power1: Tensor, power2: Tensor, **numbers: Any
) -> State:
    """Each parameter has its own powers."""
    new = rules.early_adam(param, grad, mean, square, power1=power1, power2=power2, **numbers)
    return *new, power1 * numbers["beta1"], power2 * numbers["beta2"]


def lamb(param: Tensor, grad: Tensor, mean: Tensor, square: Tensor, *powers: Tensor, **numbers: Tensor) -> State:
    """Without bias correction, so the powers stay as they are."""
    return *rules.lamb(param, grad, mean, square, **numbers, adapts=True), *powers


def adadelta(
    param: Tensor, grad: Tensor, square: Tensor, step_square: Tensor, *, lr: Tensor, rho: Tensor, epsilon: Tensor
) -> State:
    """Zeiler (2012), which has no learning rate. 1.x works the step out again from the new average of the steps."""
    _, square, step_square = rules.adadelta(param, grad, square, step_square, lr=lr, rho=rho, epsilon=epsilon)
    return param - sqrt((step_square + epsilon) / (square + epsilon)) * grad, square, step_square


def decayed_adagrad(
    param: Tensor, grad: Tensor, square: Tensor, *, lr: Tensor, decay: Tensor, epsilon: Tensor
) -> State:
    square = _average(square, grad * grad, decay)
    return param - lr * grad / (sqrt(square) + epsilon), square


def lars(
    param: Tensor, grad: Tensor, velocity: Tensor, *, lr: Tensor, momentum: Tensor, coeff: Tensor, decay: Tensor
) -> State:
    """You, Gitman and Ginsburg (2017)."""
    size, length = sqrt(sum_of_squares(param)), sqrt(sum_of_squares(grad))
    lr = where((size > 0) & (length > 0), lr * coeff * size / (length + decay * size), lr)
    velocity = momentum * velocity + lr * (grad + decay * param)
    return param - velocity, velocity
