"""The update rules: pure functions of one parameter.

Each takes the parameter, its gradient and its slots, and returns the new parameter and slots. Numbers that
may change between steps arrive by name as 0-d tensors, as do slots that hold one number. Everything is in at
least 32 bits. Factors common to all elements are gathered first, so that the loop over them stays short.
"""

from __future__ import annotations

from proa._engine.core.primitives.elementwise import abs_, astype, masked, maximum, minimum, sign, sqrt, where
from proa._engine.core.primitives.lookup import scatter, take
from proa._engine.core.tensor import Tensor, scalar
from proa._lib.optimization.clipping import sum_of_squares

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


def early_adam(
    param: Tensor, grad: Tensor, mean: Tensor, square: Tensor, *peak: Tensor,
    lr: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor, power1: Tensor, power2: Tensor, nesterov: bool = False,
) -> State:  # fmt: skip
    """Adam with epsilon added before the bias is corrected. The caller advances the powers."""
    mean, square = _average(mean, grad, beta1), _average(square, grad * grad, beta2)
    peak = tuple(maximum(highest, square) for highest in peak)
    direction = (_average(mean, grad, beta1) if nesterov else mean) / (sqrt(peak[0] if peak else square) + epsilon)
    return param - (lr * sqrt(1 - power2) / (1 - power1)) * direction, mean, square, *peak


def adamax(
    param: Tensor, grad: Tensor, mean: Tensor, peak: Tensor, power1: Tensor,
    *, lr: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor,
) -> State:  # fmt: skip
    """Adam with a decaying maximum of |grad| in place of the root mean square."""
    mean, peak = _average(mean, grad, beta1), maximum(abs_(grad), beta2 * peak + epsilon)
    return param - (lr / (1 - power1)) * (mean / peak), mean, peak, power1 * beta1


def nadam(
    param: Tensor, grad: Tensor, decay_power: Tensor, power2: Tensor, product: Tensor, mean: Tensor, square: Tensor,
    *, lr: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor, momentum_decay: Tensor,
) -> State:  # fmt: skip
    """Dozat (2016). The momentum of step t is beta1 * (1 - 0.96**(t * momentum_decay) / 2)."""
    decay_power, power2 = decay_power * 0.96, power2 * beta2
    fading = 0.5 * decay_power**momentum_decay
    now, ahead = beta1 * (1 - fading), beta1 * (1 - fading * 0.96**momentum_decay)
    product = product * now
    mean, square = _average(mean, grad, beta1), _average(square, grad * grad, beta2)
    blend = (ahead / (1 - product * ahead)) * mean + ((1 - now) / (1 - product)) * grad
    root = sqrt(1 - power2)
    return param - (lr * root) * (blend / (sqrt(square) + epsilon * root)), decay_power, power2, product, mean, square


def radam(
    param: Tensor, grad: Tensor, power1: Tensor, power2: Tensor, lag: Tensor, mean: Tensor, square: Tensor,
    *, lr: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor,
) -> State:  # fmt: skip
    """Liu and others (2020). `lag` holds t * beta2**t / (1 - beta2**t), which spares a count of the steps."""
    power1, power2 = power1 * beta1, power2 * beta2
    lag = (lag * (beta2 - power2) + power2) / (1 - power2)
    limit = 2 / (1 - beta2) - 1
    length = limit - 2 * lag
    mean, square = _average(mean, grad, beta1), _average(square, grad * grad, beta2)
    rectifier = sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)) * sqrt(1 - power2)
    direction = where(length > 5, rectifier * mean / (sqrt(square) + epsilon), mean)
    return param - (lr / (1 - power1)) * direction, power1, power2, lag, mean, square


def lamb(
    param: Tensor, grad: Tensor, mean: Tensor, square: Tensor, *powers: Tensor,
    lr: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor, adapts: bool, decay: Tensor | None = None,
) -> State:  # fmt: skip
    """You and others (2020). If it `adapts`, the step's length is `lr` times the parameter's own norm.

    The bias is corrected only if there are `powers`, of beta1 and beta2.
    """
    mean, square = _average(mean, grad, beta1), _average(square, grad * grad, beta2)
    if powers:
        root = sqrt(1 - powers[1])
        direction = (root / (1 - powers[0])) * (mean / (sqrt(square) + epsilon * root))
    else:
        direction = mean / (sqrt(square) + epsilon)
    if decay is not None:
        direction = direction + decay * param
    if adapts:
        size, length = sqrt(sum_of_squares(param)), sqrt(sum_of_squares(direction))
        lr = where((size > 0) & (length > 0), lr * (size / length), lr)
    return param - lr * direction, mean, square, *(power * beta for power, beta in zip(powers, (beta1, beta2)))


def rmsprop(
    param: Tensor, grad: Tensor, velocity: Tensor, square: Tensor, mean: Tensor,
    *, lr: Tensor, rho: Tensor, epsilon: Tensor, momentum: Tensor, centered: bool,
) -> State:  # fmt: skip
    """Tieleman and Hinton (2012), `centered` as in Graves (2013). Epsilon is under the root."""
    square = spread = _average(square, grad * grad, rho)
    if centered:
        mean = _average(mean, grad, rho)
        spread = square - mean * mean
    velocity = momentum * velocity + lr * grad / sqrt(spread + epsilon)
    return param - velocity, velocity, square, mean


def adadelta(
    param: Tensor, grad: Tensor, square: Tensor, step_square: Tensor, *, lr: Tensor, rho: Tensor, epsilon: Tensor
) -> State:
    """Zeiler (2012)."""
    square = _average(square, grad * grad, rho)
    step = sqrt((step_square + epsilon) / (square + epsilon)) * grad
    return param - lr * step, square, _average(step_square, step * step, rho)


def ftrl(
    param: Tensor, grad: Tensor, squares: Tensor, linear: Tensor,
    *, lr: Tensor, l1: Tensor, l2: Tensor, power: float | Tensor,
) -> State:  # fmt: skip
    """McMahan and others (2013). Each element's rate goes with its sum of squares to the `power`."""
    total = squares + grad * grad
    old, new = (sqrt(x) if not isinstance(power, Tensor) and power == -0.5 else x**-power for x in (squares, total))
    linear = linear + grad - (new - old) / lr * param
    return masked(abs_(linear) > l1, (l1 * sign(linear) - linear) / (new / lr + 2 * l2)), total, linear


def rprop(
    param: Tensor, grad: Tensor, previous: Tensor, sizes: Tensor,
    *, shrink: Tensor, grow: Tensor, smallest: Tensor, largest: Tensor, lr: Tensor,
) -> State:  # fmt: skip
    """iRprop- (Igel and Huesken, 2000). `lr` gave the first `sizes`, and has no further part."""
    agreement = grad * previous
    factor = where(agreement > 0, grow, where(agreement < 0, shrink, scalar(1, grad.dtype)))
    sizes = minimum(maximum(sizes * factor, smallest), largest)
    grad = masked(~(agreement < 0), grad)
    return param - sign(grad) * sizes, grad, sizes


def averaged_step(param: Tensor, grad: Tensor, total: Tensor, oldest: Tensor, count: Tensor, lr: Tensor) -> State:
    """`grad` takes the place of `oldest` in the `total` of `count` gradients. Returns the parameter and the total."""
    total = total - oldest + grad
    return param - (lr / count) * total, total


def asgd(param: Tensor, grad: Tensor, total: Tensor, recent: Tensor, steps: Tensor, *, lr: Tensor) -> State:
    """Stochastic average gradient (Schmidt, Le Roux and Bach, 2013), over the ring of `recent` gradients."""
    size = recent.shape[0]
    oldest = steps % size
    count = astype(minimum(steps + 1, scalar(size, steps.dtype)), lr.dtype)
    param, total = averaged_step(param, grad, total, take(recent, oldest, axis=0), count, lr)
    return param, total, scatter(recent, oldest, grad, axis=0, add=False), steps + 1
