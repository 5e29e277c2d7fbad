"""The update rules in which MindSpore differs from the core's, written in the same manner."""

from __future__ import annotations

from proa import tensor as paddle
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


def adamax(
    param: Tensor, grad: Tensor, mean: Tensor, peak: Tensor,
    *, lr: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor, power1: Tensor,
) -> State:  # fmt: skip
    mean, peak = _average(mean, grad, beta1), maximum(beta2 * peak, abs_(grad))
    return param - (lr / (1 - power1)) * (mean / (peak + epsilon)), mean, peak


def lamb(param: Tensor, grad: Tensor, mean: Tensor, square: Tensor, *, step: Tensor, **numbers: Tensor) -> State:
    powers = numbers["beta1"] ** step, numbers["beta2"] ** step
    return core.lamb(param, grad, mean, square, *powers, **numbers, adapts=True)[:3]


def lars(
    param: Tensor, grad: Tensor, size: Tensor, length: Tensor, decay: Tensor, lr: Tensor,
    *, coefficient: float, epsilon: float, clips: bool,
) -> Tensor:  # fmt: skip
    """The decayed gradient times the layer's trust ratio, from the norms `size` of `param` and `length` of `grad`."""
    trust = paddle.where((size > 0) & (length > 0), coefficient * size / (length + decay * size + epsilon), 1.0)
    return (paddle.minimum(trust / lr, 1.0) if clips else trust) * (grad + decay * param)


def adagrad(param: Tensor, grad: Tensor, squares: Tensor, *, lr: Tensor, update_slots: bool) -> State:
    squares = squares + grad * grad if update_slots else squares
    return param - masked(squares != 0, lr * grad / sqrt(squares)), squares


def shrunk(x: Tensor, by: Tensor) -> Tensor:
    return sign(x) * maximum(abs_(x) - by, zeros_like(x))


def proximal_adagrad(param: Tensor, grad: Tensor, squares: Tensor, *, lr: Tensor, l1: Tensor, l2: Tensor) -> State:
    squares = squares + grad * grad
    rate = masked(squares != 0, lr / sqrt(squares))
    return shrunk(param - rate * grad, rate * l1) / (1 + rate * l2), squares


def rmsprop(param: Tensor, grad: Tensor, square: Tensor, velocity: Tensor, *mean: Tensor, **numbers: Tensor) -> State:
    """Only a centred step has a `mean`."""
    slots = velocity, square, mean[0] if mean else grad
    param, velocity, square, centre = core.rmsprop(param, grad, *slots, **numbers, centered=bool(mean))
    return (param, square, velocity, centre)[: 3 + len(mean)]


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
