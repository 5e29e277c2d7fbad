"""Adam and its relatives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.optimization import rules
from proa._lib.optimization.prepared import Method, Slot, adam_numbers, adam_slots
from proa.optimizer._groups import Clip, Decay, Parameters
from proa.optimizer._optimizer import Optimizer, Rate

Number = float | Tensor


class _Moments(Optimizer):
    """An optimizer that keeps moving averages at the rates `beta1` and `beta2`."""

    _settings: tuple[str, ...] = ("_beta1", "_beta2", "_epsilon")

    def __init__(
        self, learning_rate: Rate = 0.001, beta1: Number = 0.9, beta2: Number = 0.999, epsilon: Number = 1e-8,
        parameters: Parameters = None, weight_decay: Decay = None, grad_clip: Clip = None, name: str | None = None,
    ) -> None:  # fmt: skip
        self._require_fractions(beta1=beta1, beta2=beta2)
        self._require_non_negative(epsilon=epsilon)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon


class Adam(_Moments):
    """w -= lr * m / (sqrt(v) + epsilon), with m and v the bias-corrected averages of g and g * g.

    `amsgrad` divides by the largest v so far. With `lazy_mode`, the rows of an `Embedding(sparse=True)` that a
    step did not look up stay as they are, and so do their averages.
    """

    _settings: tuple[str, ...] = (*_Moments._settings, "_lazy_mode", "_amsgrad")

    def __init__(
        self, learning_rate: Rate = 0.001, beta1: Number = 0.9, beta2: Number = 0.999, epsilon: Number = 1e-8,
        parameters: Parameters = None, weight_decay: Decay = None, grad_clip: Clip = None, lazy_mode: bool = False,
        multi_precision: bool = False, use_multi_tensor: bool = False, amsgrad: bool = False, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip, name)
        self._lazy_mode, self._multi_precision, self._amsgrad = lazy_mode, multi_precision, amsgrad

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        is_lazy = bool(settings["lazy_mode"]) and getattr(param, "_has_lazy_rows", False)
        return Method(rules.adam, adam_slots(settings), adam_numbers(settings), is_lazy=is_lazy)


class AdamW(Adam):
    """Adam with decoupled weight decay: w *= 1 - lr * weight_decay before each step.

    `apply_decay_param_fun(name)` says whether a parameter decays, and `lr_ratio(parameter)` multiplies its rate.
    `use_lowprecision_moment` keeps the averages of a 16-bit parameter in 16 bits.
    """

    _callbacks = ("_lr_ratio", "_apply_decay_param_fun")
    _settings = (*Adam._settings, "_weight_decay", "_use_lowprecision_moment", *_callbacks)

    def __init__(
        self, learning_rate: Rate = 0.001, beta1: Number = 0.9, beta2: Number = 0.999, epsilon: Number = 1e-8,
        parameters: Parameters = None, weight_decay: Number = 0.01, use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None, apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip = None, lazy_mode: bool = False, multi_precision: bool = False, amsgrad: bool = False,
        name: str | None = None,
    ) -> None:  # fmt: skip
        if use_lowprecision_moment not in (False, True):  # Paddle 2 had `lr_ratio` in this position.
            raise TypeError("AdamW: use_lowprecision_moment must be a bool. Pass lr_ratio and what follows by name.")
        if not hasattr(weight_decay, "__float__"):
            raise TypeError(f"AdamW: weight_decay must be a number, got {weight_decay!r}.")
        super().__init__(
            learning_rate, beta1, beta2, epsilon, parameters, None, grad_clip, lazy_mode, multi_precision,
            amsgrad=amsgrad, name=name,
        )  # fmt: skip
        self._weight_decay, self._use_lowprecision_moment = weight_decay, use_lowprecision_moment
        self._lr_ratio, self._apply_decay_param_fun = lr_ratio, apply_decay_param_fun

    def _ask(self, name: str, callback: Callable[..., Any], param: Tensor) -> Any:
        return float(callback(param)) if name == "_lr_ratio" else bool(callback(param.name))

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        decay = 0.0 if settings["apply_decay_param_fun"] is False else settings["weight_decay"]
        return (
            super()
            ._method(param, settings)
            ._replace(
                slots=adam_slots(settings, param.dtype if settings["use_lowprecision_moment"] else None),
                numbers=adam_numbers(settings, decay=decay),
                rate=1.0 if settings["lr_ratio"] is None else settings["lr_ratio"],
            )
        )


class Adamax(_Moments):
    """Adam with a decaying maximum of |g| in place of sqrt(v)."""

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        power = Slot("beta1_pow_acc", float(settings["beta1"]), (1,))
        return Method(rules.adamax, [Slot("moment"), Slot("inf_norm"), power], settings)


def _products_and_moments(*names: str) -> list[Slot]:
    return [*(Slot(name, 1, (1,), is_saved_wide=True) for name in names), Slot("moment1"), Slot("moment2")]


class NAdam(_Moments):
    """Adam with Nesterov's momentum, which warms up at a pace set by `momentum_decay`."""

    _settings = (*_Moments._settings, "_momentum_decay")

    def __init__(
        self, learning_rate: Rate = 0.002, beta1: Number = 0.9, beta2: Number = 0.999, epsilon: Number = 1e-8,
        momentum_decay: float = 0.004, parameters: Parameters = None, weight_decay: Decay = None,
        grad_clip: Clip = None, name: str | None = None,
    ) -> None:  # fmt: skip
        self._require_non_negative(momentum_decay=momentum_decay)
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip, name)
        self._momentum_decay = momentum_decay

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        return Method(rules.nadam, _products_and_moments("momentum_decay_pow", "beta2_pow", "mu_product"), settings)


class RAdam(_Moments):
    """Rectified Adam: plain momentum until v rests on enough steps, and then Adam at a rate that warms up."""

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        return Method(rules.radam, _products_and_moments("beta1_pow", "beta2_pow", "rho"), settings)


class Lamb(_Moments):
    """Adam's direction plus `lamb_weight_decay` * w, rescaled to the norm of w.

    `exclude_from_weight_decay_fn(parameter)` picks those that do not decay. Without decay there is no rescaling
    either, unless `always_adapt`.
    """

    _callbacks = ("_exclude_from_weight_decay_fn",)
    _settings = (*_Moments._settings, "_lamb_weight_decay", "always_adapt", *_callbacks)

    def __init__(
        self, learning_rate: Rate = 0.001, lamb_weight_decay: float = 0.01, beta1: Number = 0.9,
        beta2: Number = 0.999, epsilon: Number = 1e-6, parameters: Parameters = None, grad_clip: Clip = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None, multi_precision: bool = False,
        always_adapt: bool = False, name: str | None = None,
    ) -> None:  # fmt: skip
        self._require_non_negative(lamb_weight_decay=lamb_weight_decay)
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, None, grad_clip, name)
        self._lamb_weight_decay, self._exclude_from_weight_decay_fn = lamb_weight_decay, exclude_from_weight_decay_fn
        self._multi_precision, self.always_adapt = multi_precision, always_adapt

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        decay = 0.0 if settings["exclude_from_weight_decay_fn"] else settings["lamb_weight_decay"]
        attrs = {"adapts": bool(settings["always_adapt"]) or float(decay) > 0}
        return Method(rules.lamb, adam_slots(settings), adam_numbers(settings, decay=decay), attrs)
