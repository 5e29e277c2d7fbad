"""Each optimizer's settings, and how they go into a rule of the core's."""

from __future__ import annotations

from typing import Any, ClassVar

from proa._engine.core.primitives.elementwise import sqrt, where
from proa._lib.optimization import rules as core
from proa._lib.optimization.rules import State, _average
from proa.compat.mindspore import _rules
from proa.compat.mindspore.experimental.optim._base import Ruled

__all__ = ["SGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Adagrad", "Adadelta", "RMSprop", "ASGD", "Rprop"]

Pair = tuple[float, float]


def _betas(settings: dict[str, Any]) -> dict[str, Any]:
    return {"lr": settings["lr"], "beta1": settings["betas1"], "beta2": settings["betas2"], "epsilon": settings["eps"]}


class SGD(Ruled):
    """u = momentum * u + (1 - dampening) * g, beginning at g; w -= lr * u."""

    _slots: ClassVar = {"accum": 0, "stat": 1}

    def __init__(
        self, params: Any, lr: float, momentum: float = 0, dampening: float = 0, weight_decay: float = 0.0,
        nesterov: bool = False, *, maximize: bool = False,
    ) -> None:  # fmt: skip
        if nesterov and (momentum <= 0 or dampening):
            raise ValueError("SGD: nesterov needs a positive momentum and no dampening.")
        settings = {"momentum": momentum, "dampening": dampening, "weight_decay": weight_decay, "nesterov": nesterov}
        super().__init__(params, lr=lr, maximize=maximize, **settings)

    @staticmethod
    def _rule(*state: Any, step: Any, dampening: Any, **own: Any) -> State:
        return _rules.sgd(
            *state, dampening=where(own["momentum"] > 0, dampening, dampening * 0), has_momentum=True, **own
        )


class Adam(Ruled):
    """Kingma and Ba (2015). The decay is added to the gradient."""

    _slots: ClassVar = {"exp_avg": 0, "exp_avg_sq": 0, "max_exp_avg_sq": 0}
    _counter = "state_step"

    def __init__(
        self, params: Any, lr: float = 1e-3, betas: Pair = (0.9, 0.999), eps: float = 1e-8, weight_decay: float = 0.0,
        amsgrad: bool = False, *, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize
        )

    @staticmethod
    def _rule(param: Any, grad: Any, mean: Any, square: Any, *peak: Any, step: Any, **own: Any) -> State:
        found = core.adam(param, grad, mean, square, own["betas1"] ** step, own["betas2"] ** step, *peak, **_betas(own))
        return found[:3] + found[5:]


class AdamW(Adam):
    """`Adam`, whose decay shrinks the weights directly."""

    _is_decoupled = True

    def __init__(
        self, params: Any, lr: float = 1e-3, betas: Pair = (0.9, 0.999), eps: float = 1e-8, weight_decay: float = 1e-2,
        amsgrad: bool = False, *, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)


class Adamax(Ruled):
    """`Adam` with a decaying maximum in place of the root mean square."""

    _slots: ClassVar = {"exp_avg": 0, "exp_inf": 0}

    def __init__(
        self, params: Any, lr: float = 2e-3, betas: Pair = (0.9, 0.999), eps: float = 1e-8, weight_decay: float = 0.0,
        *, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize)

    @staticmethod
    def _rule(param: Any, grad: Any, mean: Any, peak: Any, *, step: Any, **own: Any) -> State:
        return core.adamax(param, grad, mean, peak, own["betas1"] ** step, **_betas(own))[:3]


class NAdam(Ruled):
    """Dozat (2016)."""

    _slots: ClassVar = {"mu_product": [1], "exp_avg": 0, "exp_avg_sq": 0}

    def __init__(
        self, params: Any, lr: float = 2e-3, betas: Pair = (0.9, 0.999), eps: float = 1e-8, weight_decay: float = 0.0,
        momentum_decay: float = 4e-3,
    ) -> None:  # fmt: skip
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, momentum_decay=momentum_decay)

    @staticmethod
    def _rule(param: Any, grad: Any, *slots: Any, step: Any, **own: Any) -> State:
        powers = 0.96 ** (step - 1), own["betas2"] ** (step - 1)
        found = core.nadam(
            param, grad, powers[0], powers[1], *slots, momentum_decay=own["momentum_decay"], **_betas(own)
        )
        return found[:1] + found[3:]


class RAdam(Ruled):
    """Liu and others (2020)."""

    _slots: ClassVar = {"lag": [0], "exp_avg": 0, "exp_avg_sq": 0}

    def __init__(
        self, params: Any, lr: float = 1e-3, betas: Pair = (0.9, 0.999), eps: float = 1e-8, weight_decay: float = 0.0
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    @staticmethod
    def _rule(param: Any, grad: Any, *slots: Any, step: Any, **own: Any) -> State:
        found = core.radam(param, grad, own["betas1"] ** (step - 1), own["betas2"] ** (step - 1), *slots, **_betas(own))
        return found[:1] + found[3:]


class Adagrad(Ruled):
    """Duchi, Hazan and Singer (2011)."""

    _slots: ClassVar = {"accum": "initial_accumulator_value"}

    def __init__(
        self, params: Any, lr: float = 1e-2, lr_decay: float = 0.0, weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0, eps: float = 1e-10, *, maximize: bool = False,
    ) -> None:  # fmt: skip
        settings = {"weight_decay": weight_decay, "initial_accumulator_value": initial_accumulator_value}
        super().__init__(params, lr=lr, lr_decay=lr_decay, eps=eps, maximize=maximize, **settings)

    @staticmethod
    def _rule(*state: Any, step: Any, **own: Any) -> State:
        return core.adagrad(*state, lr=own["lr"] / (1 + (step - 1) * own["lr_decay"]), epsilon=own["eps"])


class Adadelta(Ruled):
    """Zeiler (2012)."""

    _slots: ClassVar = {"accum": 0, "accum_update": 0}

    def __init__(
        self, params: Any, lr: float = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0.0, *,
        maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize)

    @staticmethod
    def _rule(*state: Any, step: Any, eps: Any, **own: Any) -> State:
        return core.adadelta(*state, epsilon=eps, **own)


class RMSprop(Ruled):
    """Divides by the root mean square, to which `eps` is added."""

    _slots: ClassVar = {"moment": 0, "mean_square": 0, "mean_grad": 0}

    def __init__(
        self, params: Any, lr: float = 1e-2, alpha: float = 0.99, eps: float = 1e-8, weight_decay: float = 0.0,
        momentum: float = 0.0, centered: bool = False, maximize: bool = False,
    ) -> None:  # fmt: skip
        settings = {"weight_decay": weight_decay, "momentum": momentum, "centered": centered, "maximize": maximize}
        super().__init__(params, lr=lr, alpha=alpha, eps=eps, **settings)

    @staticmethod
    def _rule(param: Any, grad: Any, velocity: Any, square: Any, mean: Any, *, centered: bool, **own: Any) -> State:
        square, mean = (
            _average(square, grad * grad, own["alpha"]),
            _average(mean, grad, own["alpha"]) if centered else mean,
        )
        scaled = grad / (sqrt(square - mean * mean if centered else square) + own["eps"])
        return (
            *core.momentum(param, scaled, velocity, lr=own["lr"], momentum=own["momentum"], nesterov=False),
            square,
            mean,
        )


class ASGD(Ruled):
    """Polyak and Juditsky (1992). The averages are `ax`."""

    _slots: ClassVar = {"mu": [1], "eta": [0], "ax": 0}

    def __init__(
        self, params: Any, lr: float = 1e-2, lambd: float = 1e-4, alpha: float = 0.75, t0: float = 1e6,
        weight_decay: float = 0.0, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, lr=lr, lambd=lambd, alpha=alpha, t0=t0, weight_decay=weight_decay, maximize=maximize)

    _rule = staticmethod(_rules.asgd)


class Rprop(Ruled):
    """Steps by the gradient's sign, with a size for each element."""

    _slots: ClassVar = {"prev": 0, "step_size": 0}

    def __init__(
        self,
        params: Any,
        lr: float = 1e-2,
        etas: Pair = (0.5, 1.2),
        step_sizes: Pair = (1e-6, 50),
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr=lr, etas=etas, step_sizes=step_sizes, maximize=maximize)

    @staticmethod
    def _rule(*state: Any, etas1: Any, etas2: Any, step_sizes1: Any, step_sizes2: Any, **own: Any) -> State:
        return _rules.rprop(*state, shrink=etas1, grow=etas2, smallest=step_sizes1, largest=step_sizes2, **own)
