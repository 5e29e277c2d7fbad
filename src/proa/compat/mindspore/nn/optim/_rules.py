"""The update rules in which MindSpore differs from the core's, written in the same manner."""

from __future__ import annotations

from proa._engine.core.primitives.elementwise import abs_, masked, maximum, sign, sqrt, where
from proa._engine.core.tensor import Tensor, zeros_like
from proa._lib.optimization import rules as core
from proa._lib.optimization.rules import State, _average


def sgd(
    param: Tensor, grad: Tensor, velocity: Tensor, is_first: Tensor,
    *, lr: Tensor, momentum: Tensor, dampening: Tensor, nesterov: bool, has_momentum: bool,
) -> State:  # fmt: skip
    """The first step sets the velocity to the gradient, undamped."""
    if not has_momentum:
        return param - lr * grad, velocity, is_first
    velocity = where(is_first > 0, grad, momentum * velocity + (1 - dampening) * grad)
    return param - lr * (grad + momentum * velocity if nesterov else velocity), velocity, zeros_like(is_first)


def adam(
    param: Tensor, grad: Tensor, mean: Tensor, square: Tensor, *peak: Tensor,
    lr: Tensor, beta1: Tensor, beta2: Tensor, eps: Tensor, power1: Tensor, power2: Tensor, nesterov: bool,
) -> State:  # fmt: skip
    """Epsilon is added before the bias is corrected."""
    mean, square = _average(mean, grad, beta1), _average(square, grad * grad, beta2)
    peak = tuple(maximum(highest, square) for highest in peak)
    direction = (_average(mean, grad, beta1) if nesterov else mean) / (sqrt(peak[0] if peak else square) + eps)
    return param - (lr * sqrt(1 - power2) / (1 - power1)) * direction, mean, square, *peak


def adam_weight_decay(
    param: Tensor, grad: Tensor, mean: Tensor, square: Tensor,
    *, lr: Tensor, beta1: Tensor, beta2: Tensor, eps: Tensor, decay: Tensor | None = None,
) -> State:  # fmt: skip
    """No bias correction."""
    mean, square = _average(mean, grad, beta1), _average(square, grad * grad, beta2)
    direction = mean / (sqrt(square) + eps)
    return param - lr * (direction if decay is None else direction + decay * param), mean, square


def adamax(
    param: Tensor, grad: Tensor, mean: Tensor, peak: Tensor,
    *, lr: Tensor, beta1: Tensor, beta2: Tensor, eps: Tensor, power1: Tensor,
) -> State:  # fmt: skip
    mean, peak = _average(mean, grad, beta1), maximum(beta2 * peak, abs_(grad))
    return param - (lr / (1 - power1)) * (mean / (peak + eps)), mean, peak


def lamb(
    param: Tensor, grad: Tensor, mean: Tensor, square: Tensor,
    *, lr: Tensor, beta1: Tensor, beta2: Tensor, eps: Tensor, step: Tensor, decay: Tensor | None = None,
) -> State:  # fmt: skip
    numbers = {"lr": lr, "beta1": beta1, "beta2": beta2, "epsilon": eps, "decay": lr * 0 if decay is None else decay}
    return core.lamb(param, grad, mean, square, beta1**step, beta2**step, **numbers, adapts=True)[:3]


def adagrad(param: Tensor, grad: Tensor, squares: Tensor, *, lr: Tensor, update_slots: bool) -> State:
    squares = squares + grad * grad if update_slots else squares
    return param - masked(squares != 0, lr * grad / sqrt(squares)), squares


def proximal_adagrad(param: Tensor, grad: Tensor, squares: Tensor, *, lr: Tensor, l1: Tensor, l2: Tensor) -> State:
    squares = squares + grad * grad
    rate = masked(squares != 0, lr / sqrt(squares))
    moved = param - rate * grad
    return sign(moved) * maximum(abs_(moved) - rate * l1, zeros_like(moved)) / (1 + rate * l2), squares


def rmsprop(
    param: Tensor, grad: Tensor, square: Tensor, velocity: Tensor, *mean: Tensor,
    lr: Tensor, decay_rate: Tensor, momentum: Tensor, epsilon: Tensor,
) -> State:  # fmt: skip
    numbers = {"lr": lr, "rho": decay_rate, "epsilon": epsilon, "momentum": momentum}
    slots = velocity, square, mean[0] if mean else grad
    param, velocity, square, centre = core.rmsprop(param, grad, *slots, **numbers, centered=bool(mean))
    return (param, square, velocity, centre)[: 3 + len(mean)]


def ftrl(
    param: Tensor, grad: Tensor, squares: Tensor, linear: Tensor, *, lr: Tensor, l1: Tensor, l2: Tensor, power: float
) -> State:
    """McMahan and others (2013)."""
    grown = squares + grad * grad
    linear = linear + grad - (grown**power - squares**power) / lr * param
    return masked(abs_(linear) > l1, (sign(linear) * l1 - linear) / (grown**power / lr + 2 * l2)), grown, linear


def asgd(
    param: Tensor, grad: Tensor, share: Tensor, eta: Tensor, average: Tensor,
    *, lr: Tensor, lambd: Tensor, alpha: Tensor, t0: Tensor, step: Tensor,
) -> State:  # fmt: skip
    """Polyak and Juditsky (1992). The rate and the newest weights' share in the average are set for the next step."""
    eta = where(step == 1, lr, eta)
    param = param * (1 - lambd * eta) - eta * grad
    average = where(share == 1, param, average + (param - average) * share)
    return param, 1 / maximum(step - t0, step * 0 + 1), lr / (1 + lambd * lr * step) ** alpha, average


def rprop(param: Tensor, grad: Tensor, previous: Tensor, sizes: Tensor, *, step: Tensor, **numbers: Tensor) -> State:
    return core.rprop(param, grad, previous, where(step == 1, numbers["lr"], sizes), **numbers)
