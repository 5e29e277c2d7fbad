"""The steps that users' own optimizers call. Each writes to its first arguments, the weight and its state."""

from __future__ import annotations

import functools
from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.optimization import rules as core
from proa._lib.optimization.rules import State
from proa.compat.mindspore import _rules as rules
from proa.compat.mindspore._tensor import Function, Tensor, as_core, shell
from proa.compat.mindspore.ops._state import assign
from proa.compat.mindspore.ops._table import define, refuse


def _step(written: str, returned: int | None = None) -> Function:
    """Make an operator of a rule. Its new values go to the arguments that `written` names, in that order.

    The result is the first `returned` of those, or all.
    """

    def decorate(rule: Function) -> Function:
        names = rule.__code__.co_varnames[: rule.__code__.co_argcount]

        @functools.wraps(rule)
        def call(*args: Any, **kwargs: Any) -> Any:
            given = dict(zip(names, args)) | {name: kwargs.pop(name) for name in names[len(args) :] if name in kwargs}
            if len(args) > len(names) or len(given) < len(names):
                raise TypeError(f"An optimizer's operator takes {', '.join(names)}; got {len(args)} arguments.")
            targets = [given[name] for name in written.split()]
            weight = as_core(targets[0])
            wide = dtypes.accumulator(targets[0]._stored().dtype)
            cores = {name: _operand(name, value, wide) for name, value in given.items()}
            if "grad" in cores and cores["grad"].size != 1 and cores["grad"].shape != weight.shape:
                raise ShapeError(f"The gradient {cores['grad'].shape} does not fit the weight {weight.shape}.")
            for target, new in zip(targets, rule(**cores, **kwargs)):
                assign(target, shell(new))
            return targets[0] if len(targets[:returned]) == 1 else tuple(targets[:returned])

        return call

    return decorate


def _operand(name: str, value: Any, dtype: Any) -> Core:
    x = as_core(value._stored() if isinstance(value, Tensor) else value, dtype).detach()
    return reshaped(x, ()) if x.size == 1 and name in _NUMBERS else x


_NUMBERS = {"lr", "beta1", "beta2", "beta1_power", "beta2_power", "epsilon", "decay", "momentum", "weight_decay"}


def _adam(
    var: Core, m: Core, v: Core, beta1_power: Core, beta2_power: Core, lr: Core, beta1: Core, beta2: Core,
    epsilon: Core, grad: Core, *, use_locking: bool = False, use_nesterov: bool = False,
) -> State:  # fmt: skip
    """Adam, with epsilon added before the bias is corrected."""
    numbers = {"lr": lr, "beta1": beta1, "beta2": beta2, "epsilon": epsilon, "power1": beta1_power}
    return core.early_adam(var, grad, m, v, **numbers, power2=beta2_power, nesterov=use_nesterov)


def _adam_change(m: Tensor, v: Tensor, *rest: Any, use_locking: bool = False, use_nesterov: bool = False) -> Tensor:
    """Adam's change to a weight, for the arguments of `Adam` without the weight."""
    return _step("var m v", 1)(_adam)(shell(paddle.zeros_like(m._stored())), m, v, *rest, use_nesterov=use_nesterov)


def _sparse_adam(
    var: Tensor, m: Tensor, v: Tensor, beta1_power: Any, beta2_power: Any, lr: Any, beta1: Any, beta2: Any,
    epsilon: Any, grad: Any, indices: Any, *, use_locking: bool = False, use_nesterov: bool = False,
) -> Any:  # fmt: skip
    """`Adam`, where `grad` holds the rows `indices` of a gradient that is otherwise zero."""
    refuse("FusedSparseAdam", use_nesterov=(use_nesterov, False))
    rows = as_core(grad)
    whole = paddle.index_add(paddle.zeros(var.shape, rows.dtype), as_core(indices), 0, rows)
    numbers = beta1_power, beta2_power, lr, beta1, beta2, epsilon
    return _step("var m v")(_adam)(var, m, v, *numbers, shell(whole))


def _amsgrad(
    var: Core, m: Core, v: Core, vhat: Core, beta1_power: Core, beta2_power: Core, lr: Core, beta1: Core, beta2: Core,
    epsilon: Core, grad: Core, *, use_locking: bool = False,
) -> State:  # fmt: skip
    """Adam on the largest second moment so far."""
    numbers = {"lr": lr, "beta1": beta1, "beta2": beta2, "epsilon": epsilon, "power1": beta1_power}
    return core.early_adam(var, grad, m, v, vhat, **numbers, power2=beta2_power, nesterov=False)


def _momentum(
    variable: Core, accumulation: Core, lr: Core, grad: Core, momentum: Core, *, use_nesterov: bool = False,
    use_locking: bool = False, gradient_scale: float = 1.0,
) -> State:  # fmt: skip
    """The heavy-ball step."""
    grad = grad if gradient_scale == 1 else grad * gradient_scale
    return core.momentum(variable, grad, accumulation, lr=lr, momentum=momentum, nesterov=use_nesterov)


def _sgd(
    parameters: Core, grad: Core, lr: Core, accum: Core, momentum: Core, stat: Core, *, dampening: float = 0.0,
    weight_decay: float = 0.0, nesterov: bool = False,
) -> State:  # fmt: skip
    """Gradient descent with momentum. `stat` is positive before the first step."""
    numbers: Any = {"lr": lr, "momentum": momentum, "dampening": dampening, "nesterov": nesterov}
    grad = grad + weight_decay * parameters
    steps = [rules.sgd(parameters, grad, accum, stat, **numbers, has_momentum=has) for has in (True, False)]
    return tuple(paddle.where(momentum > 0, *pair) for pair in zip(*steps))


def _dual_averaging(
    var: Core, gradient_accumulator: Core, gradient_squared_accumulator: Core, grad: Core, lr: Core, l1: Core, l2: Core,
    global_step: Core, *, use_locking: bool = False,
) -> State:  # fmt: skip
    """Adagrad by dual averaging (Duchi and others, 2011)."""
    total, squares = gradient_accumulator + grad, gradient_squared_accumulator + grad * grad
    return -lr * rules.shrunk(total, l1 * global_step) / (l2 * global_step * lr + e.sqrt(squares)), total, squares


def _adagrad(var: Core, accum: Core, lr: Any, grad: Core, epsilon: float, update_slots: bool) -> State:
    accum = accum + grad * grad if update_slots else accum
    return var - lr * grad / (e.sqrt(accum) + epsilon), accum


def _by_sign(scale: Function) -> Function:
    """A step that grows where the gradient agrees with its average (Bello and others, 2017)."""

    def rule(var: Core, m: Core, lr: Core, base: Core, sign_decay: Core, beta: Core, grad: Core) -> State:
        m = beta * m + (1 - beta) * grad
        return var - lr * scale(base, sign_decay * paddle.sign(grad) * paddle.sign(m)) * grad, m

    return _step("var m")(rule)


def _lars(
    weight: Tensor, gradient: Tensor, norm_weight: Tensor, norm_gradient: Tensor, weight_decay: Any, learning_rate: Any,
    *, epsilon: float = 1e-5, hyperpara: float = 0.001, use_clip: bool = False,
) -> Tensor:  # fmt: skip
    """The decayed gradient times the layer's trust ratio, from the sums of squares of weight and gradient."""
    norms = e.sqrt(as_core(norm_weight)), e.sqrt(as_core(norm_gradient))
    cores = as_core(weight), as_core(gradient), *norms, as_core(weight_decay), as_core(learning_rate)
    return shell(rules.lars(*cores, coefficient=hyperpara, epsilon=epsilon, clips=use_clip))


define({
    "Adam": _step("var m v")(_adam),
    "FusedSparseAdam": _sparse_adam,
    "AdamNoUpdateParam": _adam_change,
    "ApplyAdamWithAmsgradV2": _step("var m v vhat")(_amsgrad),
    "AdamWeightDecay": _step("var m v")(
        lambda var, m, v, lr, beta1, beta2, epsilon, decay, grad, *, use_locking=False: core.lamb(
            var, grad, m, v, lr=lr, beta1=beta1, beta2=beta2, epsilon=epsilon, decay=decay, adapts=False)),
    "ApplyAdaMax": _step("var m v")(lambda var, m, v, beta1_power, lr, beta1, beta2, epsilon, grad: rules.adamax(
        var, grad, m, v, lr=lr, beta1=beta1, beta2=beta2, epsilon=epsilon, power1=beta1_power)),
    "ApplyMomentum": _step("variable accumulation", 1)(_momentum),
    "FusedWeightScaleApplyMomentum": _step("variable accumulation", 1)(
        lambda weight_decay, loss_scale, variable, accumulation, lr, grad, momentum: _momentum(
            variable, accumulation, lr, (variable * weight_decay + grad) * loss_scale, momentum)),
    "SGD": _step("parameters accum stat", 1)(_sgd),
    "ApplyGradientDescent": _step("var")(lambda var, alpha, delta: core.sgd(var, delta, lr=alpha)),
    "ApplyProximalGradientDescent": _step("var")(lambda var, alpha, l1, l2, delta: [
        rules.shrunk(var - alpha * delta, alpha * l1) / (1 + alpha * l2)]),
    "ApplyAdadelta": _step("var accum accum_update")(
        lambda var, accum, accum_update, lr, rho, epsilon, grad: core.adadelta(
            var, grad, accum, accum_update, lr=lr, rho=rho, epsilon=epsilon)),
    "ApplyAdagrad": _step("var accum")(lambda var, accum, lr, grad, *, update_slots=True: rules.adagrad(
        var, grad, accum, lr=lr, update_slots=update_slots)),
    "ApplyAdagradV2": _step("var accum")(lambda var, accum, lr, grad, *, epsilon, update_slots=True: _adagrad(
        var, accum, lr, grad, epsilon, update_slots)),
    "ApplyAdagradDA": _step("var gradient_accumulator gradient_squared_accumulator", 1)(_dual_averaging),
    "ApplyProximalAdagrad": _step("var accum")(
        lambda var, accum, lr, l1, l2, grad, *, use_locking=False: rules.proximal_adagrad(
            var, grad, accum, lr=lr, l1=l1, l2=l2)),
    "ApplyFtrl": _step("var accum linear", 1)(
        lambda var, accum, linear, grad, lr, l1, l2, lr_power, *, use_locking=False: core.ftrl(
            var, grad, accum, linear, lr=lr, l1=l1, l2=l2, power=lr_power)),
    "ApplyRMSProp": _step("var mean_square moment", 1)(
        lambda var, mean_square, moment, lr, grad, decay, momentum, epsilon, *, use_locking=False: rules.rmsprop(
            var, grad, mean_square, moment, lr=lr, rho=decay, momentum=momentum, epsilon=epsilon)),
    "ApplyCenteredRMSProp": _step("var mean_square moment mean_gradient", 1)(
        lambda var, mean_gradient, mean_square, moment, grad, lr, decay, momentum, epsilon, *, use_locking=False: (
            rules.rmsprop(var, grad, mean_square, moment, mean_gradient, lr=lr, rho=decay, momentum=momentum,
                          epsilon=epsilon))),
    "ApplyAddSign": _by_sign(lambda alpha, agreement: alpha + agreement),
    "ApplyPowerSign": _by_sign(lambda logbase, agreement: e.exp(logbase * agreement)),
    "LARSUpdate": _lars,
}, is_translated=False)  # fmt: skip
