"""Adam and its relatives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from proa._core.tensor import Tensor
from proa._ir.dtypes import DType
from proa.optimizer import _rules
from proa.optimizer._optimizer import Clip, Decay, Optimizer, Parameters, Rate
from proa.optimizer._prepared import Method, Slot

Number = float | Tensor


class _Moments(Optimizer):
    """An optimizer that keeps moving averages at the rates `beta1` and `beta2`."""

    _settings: tuple[str, ...] = ("_beta1", "_beta2", "_epsilon")

    def _set_betas(self, beta1: Number, beta2: Number, epsilon: Number) -> None:
        self._require_fractions(beta1=beta1, beta2=beta2)
        self._require_non_negative(epsilon=epsilon)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon


def _numbers(settings: Mapping[str, Any], **others: Any) -> dict[str, Any]:
    return {name: settings[name] for name in ("beta1", "beta2", "epsilon")} | others


def _adam_slots(settings: Mapping[str, Any], dtype: DType | None = None) -> list[Slot]:
    powers = [Slot(f"{beta}_pow_acc", float(settings[beta]), (1,)) for beta in ("beta1", "beta2")]
    peak = [Slot("moment2_max", dtype=dtype)] if settings.get("amsgrad") else []
    return [Slot("moment1", dtype=dtype), Slot("moment2", dtype=dtype), *powers, *peak]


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
        self._set_betas(beta1, beta2, epsilon)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._lazy_mode, self._multi_precision, self._amsgrad = lazy_mode, multi_precision, amsgrad

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        is_lazy = bool(settings["lazy_mode"]) and getattr(param, "_has_lazy_rows", False)
        return Method(_rules.adam, _adam_slots(settings), _numbers(settings), is_lazy=is_lazy)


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
                slots=_adam_slots(settings, param.dtype if settings["use_lowprecision_moment"] else None),
                numbers=_numbers(settings, decay=decay),
                rate=1.0 if settings["lr_ratio"] is None else settings["lr_ratio"],
            )
        )
