"""The update rules that differ from Paddle 3's, or that it dropped. See `proa._lib.optimization.rules`."""

from __future__ import annotations

from proa._engine.core.primitives.elementwise import abs_, masked, sign, sqrt, where
from proa._engine.core.tensor import Tensor
from proa._lib.optimization.clipping import sum_of_squares
from proa._lib.optimization.rules import State, _average


def adam(
    param: Tensor, grad: Tensor, mean: Tensor, square: Tensor, power1: Tensor, power2: Tensor,
    *, lr: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor,
) -> State:  # fmt: skip
    """Epsilon is added to the root of the uncorrected second moment."""
    mean, square = _average(mean, grad, beta1), _average(square, grad * grad, beta2)
    step = (lr * sqrt(1 - power2) / (1 - power1)) * (mean / (sqrt(square) + epsilon))
    return param - step, mean, square, power1 * beta1, power2 * beta2


def lamb(
    param: Tensor, grad: Tensor, mean: Tensor, square: Tensor, power1: Tensor, power2: Tensor,
    *, lr: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor, decay: Tensor,
) -> State:  # fmt: skip
    """Without bias correction."""
    mean, square = _average(mean, grad, beta1), _average(square, grad * grad, beta2)
    direction = mean / (sqrt(square) + epsilon) + decay * param
    size, length = sqrt(sum_of_squares(param)), sqrt(sum_of_squares(direction))
    lr = where((size > 0) & (length > 0), lr * (size / length), lr)
    return param - lr * direction, mean, square, power1, power2


def adadelta(
    param: Tensor, grad: Tensor, square: Tensor, step_square: Tensor, *, lr: Tensor, rho: Tensor, epsilon: Tensor
) -> State:
    """Zeiler (2012), which has no learning rate. 1.x works the step out again from the new average of the steps."""
    square = _average(square, grad * grad, rho)
    step = sqrt((step_square + epsilon) / (square + epsilon)) * grad
    step_square = _average(step_square, step * step, rho)
    return param - sqrt((step_square + epsilon) / (square + epsilon)) * grad, square, step_square


def decayed_adagrad(
    param: Tensor, grad: Tensor, square: Tensor, *, lr: Tensor, decay: Tensor, epsilon: Tensor
) -> State:
    square = _average(square, grad * grad, decay)
    return param - lr * grad / (sqrt(square) + epsilon), square


def ftrl(
    param: Tensor, grad: Tensor, squares: Tensor, linear: Tensor, *, lr: Tensor, l1: Tensor, l2: Tensor, power: float
) -> State:
    """McMahan and others (2013)."""
    total = squares + grad * grad
    old, new = (sqrt(each) if power == -0.5 else each**-power for each in (squares, total))
    linear = linear + grad - (new - old) / lr * param
    return masked(abs_(linear) > l1, (l1 * sign(linear) - linear) / (new / lr + 2 * l2)), total, linear


def lars(
    param: Tensor, grad: Tensor, velocity: Tensor, *, lr: Tensor, momentum: Tensor, coeff: Tensor, decay: Tensor
) -> State:
    """You, Gitman and Ginsburg (2017)."""
    size, length = sqrt(sum_of_squares(param)), sqrt(sum_of_squares(grad))
    lr = where((size > 0) & (length > 0), lr * coeff * size / (length + decay * size), lr)
    velocity = momentum * velocity + lr * (grad + decay * param)
    return param - velocity, velocity
