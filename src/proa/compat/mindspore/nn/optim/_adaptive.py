"""Optimizers that give each element a rate of its own."""

from __future__ import annotations

from typing import Any, ClassVar

from proa import tensor as paddle
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._lib.optimization import rules as core
from proa.compat.mindspore import _rules, ops
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.nn._schedules import PolynomialDecayLR
from proa.compat.mindspore.nn.optim._built_in import BuiltIn

__all__ = [
    "Adam", "LazyAdam", "AdamOffload", "AdamWeightDecay", "AdaMax", "Lamb", "Adagrad", "ProximalAdagrad", "Adadelta",
    "RMSProp", "FTRL", "Rprop",
]  # fmt: skip


class _Moments(BuiltIn):
    _renamed: ClassVar = {"eps": "epsilon"}

    def _numbers(self, beta1: float, beta2: float, eps: float) -> dict[str, Any]:
        self._require(lambda x: 0 <= x < 1, "in [0, 1)", beta1=beta1, beta2=beta2)
        self._require(lambda x: x > 0, "positive", eps=eps)
        self.beta1, self.beta2, self.eps = Tensor(float(beta1)), Tensor(float(beta2)), Tensor(float(eps))
        if any(each._leaf.dtype is dtypes.float64 for each in self.parameters):
            self.beta1, self.beta2, self.eps = (Tensor(float(each), dtypes.float64) for each in (beta1, beta2, eps))
        return {"beta1": self.beta1, "beta2": self.beta2, "eps": self.eps}


class Adam(_Moments):
    """w -= lr * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + eps). Decay is added to the gradient."""

    def __init__(
        self, params: Any, learning_rate: Any = 1e-3, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8,
        use_locking: bool = False, use_nesterov: bool = False, weight_decay: Any = 0.0, loss_scale: float = 1.0,
        use_amsgrad: bool = False, *, use_lazy: bool = False, use_offload: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        numbers = self._numbers(beta1, beta2, eps)
        self.beta1_power, self.beta2_power = Parameter(1.0, "beta1_power"), Parameter(1.0, "beta2_power")
        self.moment1, self.moment2 = self._slot("moment1"), self._slot("moment2")
        slots = [self.moment1, self.moment2]
        if use_amsgrad:
            self.vhat = self._slot("vhat")
            slots.append(self.vhat)
        powers = {"power1": (self.beta1_power, "beta1"), "power2": (self.beta2_power, "beta2")}
        self._use(core.early_adam, slots, numbers, {"nesterov": bool(use_nesterov and not use_amsgrad)}, powers)
        self.use_locking, self.use_nesterov, self.use_amsgrad = use_locking, use_nesterov, use_amsgrad
        self.opt = ops.ApplyAdamWithAmsgradV2(use_locking) if use_amsgrad else ops.Adam(use_locking, use_nesterov)


class LazyAdam(Adam):
    """`Adam`, from which the original differs only for sparse gradients. Gradients are dense here."""


class AdamOffload(Adam):
    """`Adam`, which the original computes on the host."""


class AdamWeightDecay(_Moments):
    """w -= lr * (m / (sqrt(v) + eps) + weight_decay * w), without bias correction."""

    _adds_decay = False

    def __init__(
        self, params: Any, learning_rate: Any = 1e-3, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-6,
        weight_decay: Any = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay)
        self.moments1, self.moments2 = self._slot("adam_m"), self._slot("adam_v")
        self._use(core.lamb, [self.moments1, self.moments2], self._numbers(beta1, beta2, eps), {"adapts": False})
        self.fused_opt, self.use_fused_opt = ops.AdamWeightDecay(), True


class AdaMax(_Moments):
    """Adam with a decaying maximum of |g| in place of the root mean square."""

    def __init__(
        self, params: Any, learning_rate: Any = 0.001, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8,
        weight_decay: Any = 0.0, loss_scale: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.beta1_power = Parameter([1.0], "beta1_power")
        self.moment1, self.moment2 = self._slot("moment1"), self._slot("moment2")
        numbers, powers = self._numbers(beta1, beta2, eps), {"power1": (self.beta1_power, "beta1")}
        self._use(_rules.adamax, [self.moment1, self.moment2], numbers, tallies=powers)
        self.opt = ops.ApplyAdaMax()


class _WarmedDecay(PolynomialDecayLR):
    warmup_steps: int

    def _rate(self, step: Core) -> Core:
        rising = self.learning_rate * step / max(self.warmup_steps, 1)
        return paddle.where(step < self.warmup_steps, rising, super()._rate(step))


class Lamb(_Moments):
    """Adam's direction with decay, at the length lr * |w|. With `decay_steps`, the rate follows the schedule of 0.x."""

    _adds_decay, _counts_steps = False, True

    def __init__(
        self, params: Any, learning_rate: Any = None, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-6,
        weight_decay: Any = 0.0, *, decay_steps: int | None = None, warmup_steps: int = 0,
        start_learning_rate: float = 0.1, end_learning_rate: float = 1e-4, power: float = 1.0,
    ) -> None:  # fmt: skip
        if (learning_rate is None) == (decay_steps is None):
            raise TypeError("Lamb: give either learning_rate or decay_steps.")
        if decay_steps is not None:
            learning_rate = _WarmedDecay(start_learning_rate, end_learning_rate, decay_steps, power)
            learning_rate.warmup_steps = warmup_steps
        elif (warmup_steps, start_learning_rate, end_learning_rate, power) != (0, 0.1, 1e-4, 1.0):
            raise TypeError("Lamb: warmup_steps, start_learning_rate, end_learning_rate and power need decay_steps.")
        super().__init__(learning_rate, params, weight_decay)
        self.params = self.parameters
        self.moments1, self.moments2 = self._slot("lamb_m"), self._slot("lamb_v")
        self._use(_rules.lamb, [self.moments1, self.moments2], self._numbers(beta1, beta2, eps))


class Adagrad(BuiltIn):
    """a += g * g, beginning at `accum`; w -= lr * g / sqrt(a)."""

    def __init__(
        self, params: Any, accum: float = 0.1, learning_rate: Any = 0.001, update_slots: bool = True,
        loss_scale: float = 1.0, weight_decay: Any = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._require(lambda x: x >= 0, "at least 0", accum=accum)
        self.accum = self._slot("accum", accum)
        self._use(_rules.adagrad, [self.accum], {}, {"update_slots": update_slots})
        self.opt = ops.ApplyAdagrad(update_slots)


class ProximalAdagrad(BuiltIn):
    """`Adagrad`, followed by the shrinking that `l1` and `l2` ask for."""

    def __init__(
        self, params: Any, accum: float = 0.1, learning_rate: Any = 0.001, l1: float = 0.0, l2: float = 0.0,
        use_locking: bool = False, loss_scale: float = 1.0, weight_decay: Any = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._require(lambda x: x >= 0, "at least 0", accum=accum, l1=l1, l2=l2)
        self.accum = self._slot("accum", accum)
        self._use(_rules.proximal_adagrad, [self.accum], {"l1": l1, "l2": l2})
        self.l1, self.l2, self.opt = l1, l2, ops.ApplyProximalAdagrad(use_locking)


class Adadelta(BuiltIn):
    """Scales each gradient by the ratio of the root mean squares of earlier steps and gradients."""

    def __init__(
        self, params: Any, learning_rate: Any = 1.0, rho: float = 0.9, epsilon: float = 1e-6, loss_scale: float = 1.0,
        weight_decay: Any = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._require(lambda x: 0 <= x <= 1, "in [0, 1]", rho=rho)
        self.accum, self.accum_update = self._slot("accum"), self._slot("accum_update")
        self._use(core.adadelta, [self.accum, self.accum_update], {"rho": rho, "epsilon": epsilon})
        self.rho, self.epsilon, self.opt = rho, epsilon, ops.ApplyAdadelta()


class RMSProp(BuiltIn):
    """s = decay * s + (1 - decay) * g * g, beginning at 1; u = momentum * u + lr * g / sqrt(s + epsilon); w -= u."""

    _renamed: ClassVar = {"decay": "rho"}

    def __init__(
        self, params: Any, learning_rate: Any = 0.1, decay: float = 0.9, momentum: float = 0.0, epsilon: float = 1e-10,
        use_locking: bool = False, centered: bool = False, loss_scale: float = 1.0, weight_decay: Any = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._require(lambda x: x >= 0, "at least 0", decay=decay, momentum=momentum, epsilon=epsilon)
        slots = []
        if centered:
            self.mg = self._slot("mean_grad")
            slots.append(self.mg)
        self.ms, self.moment = self._slot("mean_square", 1), self._slot("moment")
        numbers = {"decay": decay, "momentum": momentum, "epsilon": epsilon}
        self._use(_rules.rmsprop, [self.ms, self.moment, *slots], numbers)
        self.decay, self.momentum, self.epsilon, self.centered = decay, momentum, epsilon, centered
        self.opt = (ops.ApplyCenteredRMSProp if centered else ops.ApplyRMSProp)(use_locking)


class FTRL(BuiltIn):
    """Follow the regularised leader."""

    def __init__(
        self, params: Any, initial_accum: float = 0.1, learning_rate: Any = 0.001, lr_power: float = -0.5,
        l1: float = 0.0, l2: float = 0.0, use_locking: bool = False, loss_scale: float = 1.0, weight_decay: Any = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._require(lambda x: x >= 0, "at least 0", initial_accum=initial_accum, l1=l1, l2=l2)
        self._require(lambda x: x <= 0, "at most 0", lr_power=lr_power)
        self.moments, self.linear = self._slot("moments", initial_accum), self._slot("linear")
        self._use(core.ftrl, [self.moments, self.linear], {"l1": l1, "l2": l2}, {"power": lr_power})
        self.l1, self.l2, self.lr_power, self.opt = l1, l2, lr_power, ops.ApplyFtrl(use_locking)

    def _is_decayed(self, parameter: Parameter) -> bool:
        return True


class Rprop(BuiltIn):
    """Steps against each gradient's sign, by a size that grows while the sign stays and shrinks when it turns."""

    _counts_steps = True

    def __init__(
        self, params: Any, learning_rate: Any = 0.1, etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50.0), weight_decay: Any = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay)
        if not (0 < etas[0] < 1 < etas[1] and step_sizes[0] <= step_sizes[1]):
            raise ValueError(f"Rprop: expected etas around 1 and rising step_sizes, got {etas} and {step_sizes}.")
        self.prev, self.step_size = self._slot("prev"), self._slot("step_size")
        numbers = dict(zip(("shrink", "grow", "smallest", "largest"), (*etas, *step_sizes), strict=True))
        self._use(_rules.rprop, [self.prev, self.step_size], numbers)
