"""The update rules: pure functions of one parameter.

Each takes the parameter, its gradient and its slots, and returns the new parameter and slots. Numbers that
may change between steps arrive by name as 0-d tensors, as do slots that hold one number. Everything is in at
least 32 bits. Factors common to all elements are gathered first, so that the loop over them stays short.
"""

from __future__ import annotations

from proa._core.primitives.elementwise import maximum, sqrt
from proa._core.tensor import Tensor

State = tuple[Tensor, ...]


def _average(old: Tensor, new: Tensor, keep: Tensor) -> Tensor:
    return keep * old + (1 - keep) * new


def sgd(param: Tensor, grad: Tensor, *, lr: Tensor) -> State:
    return (param - lr * grad,)


def momentum(param: Tensor, grad: Tensor, velocity: Tensor, *, lr: Tensor, momentum: Tensor, nesterov: bool) -> State:
    """Heavy-ball step (Polyak, 1964), or Nesterov's in the form of Sutskever and others (2013)."""
    velocity = momentum * velocity + grad
    return param - lr * (grad + momentum * velocity if nesterov else velocity), velocity


def adagrad(param: Tensor, grad: Tensor, squares: Tensor, *, lr: Tensor, epsilon: Tensor) -> State:
    """Duchi, Hazan and Singer (2011)."""
    squares = squares + grad * grad
    return param - lr * grad / (sqrt(squares) + epsilon), squares


def adam(
    param: Tensor, grad: Tensor, mean: Tensor, square: Tensor, power1: Tensor, power2: Tensor, *peak: Tensor,
    lr: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor, decay: Tensor | None = None,
) -> State:  # fmt: skip
    """Kingma and Ba (2015); AMSGrad with a `peak` slot, and AdamW with a `decay`. Step t finds beta**t in a power."""
    mean, square = _average(mean, grad, beta1), _average(square, grad * grad, beta2)
    peak = tuple(maximum(highest, square) for highest in peak)
    if decay is not None:
        param = param * (1 - lr * decay)
    root = sqrt(1 - power2)
    direction = mean / (sqrt(peak[0] if peak else square) + epsilon * root)
    return param - (lr * root / (1 - power1)) * direction, mean, square, power1 * beta1, power2 * beta2, *peak
