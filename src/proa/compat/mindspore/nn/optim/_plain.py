"""Optimizers with one rate for all elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa._engine import release
from proa._engine.core.primitives.elementwise import sqrt
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.value import Value
from proa._lib.optimization import rules as core
from proa._lib.optimization.clipping import sum_of_squares
from proa.compat.mindspore import _rules, ops
from proa.compat.mindspore._parameter import Parameter, ParameterTuple
from proa.compat.mindspore._tensor import Tensor, as_core, shell
from proa.compat.mindspore.nn.optim._built_in import BuiltIn
from proa.compat.mindspore.nn.optim._optimizer import Optimizer

__all__ = ["SGD", "Momentum", "ASGD", "LARS"]


class _Operators(tuple[Any, ...]):
    """An operator for each parameter. In 1.x all shared one, which a call of this stands for."""

    shared: Any

    def __call__(self, *args: Any) -> Any:
        return self.shared(*args)


class SGD(BuiltIn):
    """u = momentum * u + (1 - dampening) * g, beginning at g; w -= lr * u."""

    _seen: Value | None = None  # the momentum that the rule was chosen for

    def __init__(
        self, params: Any, learning_rate: Any = 0.1, momentum: float = 0.0, dampening: float = 0.0,
        weight_decay: Any = 0.0, nesterov: bool = False, loss_scale: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._require(lambda x: x >= 0, "at least 0", momentum=momentum, dampening=dampening)
        if nesterov and (momentum <= 0 or dampening):
            raise ValueError("SGD: nesterov needs a positive momentum and no dampening.")
        self.momentum = Parameter(float(momentum), "momentum")
        self.dampening, self.nesterov = dampening, nesterov
        self.accum, self.stat = self._slot("accum"), self._slot("stat", 1)
        numbers = {"momentum": self.momentum, "dampening": dampening}
        self._use(_rules.sgd, [self.accum, self.stat], numbers, {"nesterov": nesterov, "has_momentum": momentum > 0})
        if not self.dynamic_weight_decay:  # The operator takes only a number.
            made = {decay: ops.SGD(dampening, decay, nesterov) for decay in {*self._decays, weight_decay}}
            self.opt = _Operators(made[decay] for decay in self._decays)
            self.opt.shared = made[weight_decay]

    def _step(self, values: list[Value], skip: Core | None = None) -> None:
        if self.momentum._tensor._value is not self._seen:  # Without momentum a step is another, cheaper rule.
            rule, slots, numbers, attrs, tallies = self._plan
            now = attrs | {"has_momentum": float(self.momentum) > 0}
            if now != attrs:
                vars(self).update(_plan=(rule, slots, numbers, now, tallies), _prepared=None)
            vars(self)["_seen"] = self.momentum._tensor._value
        super()._step(values, skip)

    def _is_decayed(self, parameter: Parameter) -> bool:
        return release.of("mindspore") < (2, 1) or super()._is_decayed(parameter)


class Momentum(BuiltIn):
    """u = momentum * u + g; w -= lr * u, or with `use_nesterov`, w -= lr * (g + momentum * u)."""

    def __init__(
        self, params: Any, learning_rate: Any, momentum: float, weight_decay: Any = 0.0, loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._require(lambda x: x >= 0, "at least 0", momentum=momentum)
        self.momentum, self.use_nesterov = Parameter(float(momentum), "momentum"), use_nesterov
        self.params, self.moments = self.parameters, self._slot("moments")
        self._use(core.momentum, [self.moments], {"momentum": self.momentum}, {"nesterov": bool(use_nesterov)})
        self.opt = ops.ApplyMomentum(use_nesterov=use_nesterov)


class ASGD(BuiltIn):
    """Gradient descent with a falling rate. `ax` holds the mean of the weights since the step `t0`."""

    _counts_steps = True

    def __init__(
        self, params: Any, learning_rate: Any = 0.1, lambd: float = 1e-4, alpha: float = 0.75, t0: float = 1e6,
        weight_decay: Any = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay)
        self.mu = ParameterTuple(Parameter(1.0, f"mu_{each.name}") for each in self.parameters)
        self.eta = ParameterTuple(Parameter(0.0, f"eta_{each.name}") for each in self.parameters)
        self.ax = self._slot("ax_")
        self._use(_rules.asgd, [self.mu, self.eta, self.ax], {"lambd": lambd, "alpha": alpha, "t0": t0})


class LARS(Optimizer):
    """Scales each gradient by the ratio of its weight's norm to its own, and then applies `optimizer`."""

    def __init__(
        self, optimizer: Optimizer, epsilon: float = 1e-5, coefficient: float = 0.001, use_clip: bool = False,
        lars_filter: Callable[[Parameter], bool] = lambda x: "LayerNorm" not in x.name and "bias" not in x.name,
    ) -> None:  # fmt: skip
        super().__init__(0.0, optimizer.parameters, 0.0, optimizer.loss_scale)
        del self.learning_rate, self.global_step
        vars(self).update(learning_rate=optimizer.learning_rate, global_step=optimizer.global_step)
        self.opt, self.epsilon, self.coefficient, self.use_clip = optimizer, epsilon, coefficient, use_clip
        self.lars_flag = tuple(map(lars_filter, self.parameters))
        # Unscaling and decay come before the ratio, so they move here from the optimizer within.
        self._decays, none = optimizer._decays, (0.0,) * self.param_length
        vars(optimizer).update(_decays=none, decay_flags=none, loss_scale=1.0, need_scale=False, _prepared=None)

    def _adapted(self, weight: Core, grad: Core, decay: Any, rate: Any) -> Core:
        size, length = sqrt(sum_of_squares(weight)), sqrt(sum_of_squares(grad))
        settings: Any = {"coefficient": self.coefficient, "epsilon": self.epsilon, "clips": self.use_clip}
        return _rules.lars(weight, grad, size, length, as_core(decay), as_core(rate), **settings)

    def construct(self, gradients: Sequence[Tensor]) -> Any:
        opt = self.opt
        rates = opt._now(opt.learning_rate if opt.is_group_lr else [opt.learning_rate] * self.param_length)
        rows = zip(self.parameters, self.scale_grad(gradients), opt._now(self._decays), rates, self.lars_flag)
        return opt([
            shell(self._adapted(weight._leaf, grad._tensor, decay, rate)) if adapts else grad
            for weight, grad, decay, rate, adapts in rows
        ])  # fmt: skip
