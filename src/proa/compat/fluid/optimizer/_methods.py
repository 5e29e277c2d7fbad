"""The optimizers of 1.x."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from proa import optimizer
from proa._engine.core.tensor import Tensor
from proa._lib.mode import in_dynamic_mode
from proa._lib.optimization import rules
from proa._lib.optimization.prepared import Method, Slot, adam_numbers, adam_slots
from proa.compat.fluid.optimizer import _rules
from proa.compat.fluid.optimizer._base import Optimizer

Settings = Mapping[str, Any]


def static_only(name: str) -> None:
    if in_dynamic_mode():
        raise RuntimeError(f"In dygraph, don't support {name}.")


class _WithSettings(Optimizer):
    def _set(self, common: tuple[Any, ...], **settings: Any) -> None:
        """Construct the base from `common`, with `settings` as attributes under a leading underscore."""
        for name, value in settings.items():
            if value is None and f"_{name}" not in self._callbacks:
                raise ValueError(f"{type(self).__name__}: {name} is not set.")
            setattr(self, f"_{name}", value)
        self._settings = tuple(f"_{name}" for name in settings)
        Optimizer.__init__(self, *common)


class SGDOptimizer(Optimizer):
    """w -= lr * g."""

    _method = optimizer.SGD._method


class MomentumOptimizer(_WithSettings):
    """u = momentum * u + g; w -= lr * u, or with `use_nesterov`, w -= lr * (g + momentum * u)."""

    _method = optimizer.Momentum._method

    def __init__(
        self, learning_rate: Any, momentum: float, parameter_list: Any = None, use_nesterov: bool = False,
        regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        common = learning_rate, parameter_list, regularization, grad_clip, name
        self._set(common, momentum=momentum, use_nesterov=use_nesterov, rescale_grad=1.0)


class DGCMomentumOptimizer(MomentumOptimizer):
    """Momentum whose gradients are compressed between GPUs. With one process there is nothing to compress."""

    def __init__(
        self, learning_rate: Any, momentum: float, rampup_begin_step: int, rampup_step: int = 1,
        sparsity: Any = (0.999,), parameter_list: Any = None, use_nesterov: bool = False,
        num_trainers: int | None = None, regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        static_only("DGCMomentumOptimizer")
        raise NotImplementedError("DGCMomentumOptimizer needs several GPUs, and is not supported. Use Momentum.")


class LarsMomentumOptimizer(_WithSettings):
    """Momentum with a rate for each parameter, in proportion to its norm over that of its gradient."""

    def __init__(
        self, learning_rate: Any, momentum: float, lars_coeff: float = 0.001, lars_weight_decay: float = 0.0005,
        parameter_list: Any = None, regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        common = learning_rate, parameter_list, regularization, grad_clip, name
        self._set(common, momentum=momentum, coeff=lars_coeff, decay=lars_weight_decay)

    def _method(self, param: Tensor, settings: Settings) -> Method:
        return Method(_rules.lars, [Slot("velocity")], settings)


class AdagradOptimizer(_WithSettings):
    """a += g * g; w -= lr * g / (sqrt(a) + epsilon)."""

    _method = optimizer.Adagrad._method

    def __init__(
        self, learning_rate: Any, epsilon: float = 1e-6, parameter_list: Any = None, regularization: Any = None,
        grad_clip: Any = None, name: str | None = None, initial_accumulator_value: float = 0.0,
    ) -> None:  # fmt: skip
        common = learning_rate, parameter_list, regularization, grad_clip, name
        self._set(common, epsilon=epsilon, initial_accumulator_value=initial_accumulator_value)


class DecayedAdagradOptimizer(_WithSettings):
    """Adagrad with a moving average of g * g in place of its sum."""

    def __init__(
        self, learning_rate: Any, decay: float = 0.95, epsilon: float = 1e-6, parameter_list: Any = None,
        regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        self._set((learning_rate, parameter_list, regularization, grad_clip, name), decay=decay, epsilon=epsilon)

    def _method(self, param: Tensor, settings: Settings) -> Method:
        return Method(_rules.decayed_adagrad, [Slot("moment")], settings)


class AdadeltaOptimizer(_WithSettings):
    """w -= g * sqrt((u + epsilon) / (s + epsilon)). As in 1.x, the learning rate has no part."""

    def __init__(
        self, learning_rate: Any, epsilon: float = 1e-6, rho: float = 0.95, parameter_list: Any = None,
        regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        self._set((learning_rate, parameter_list, regularization, grad_clip, name), epsilon=epsilon, rho=rho)

    def _method(self, param: Tensor, settings: Settings) -> Method:
        return Method(_rules.adadelta, [Slot("_avg_squared_grad"), Slot("_avg_squared_update")], settings)


class AdamOptimizer(_WithSettings):
    """w -= lr * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + epsilon).

    With `lazy_mode`, the rows of a sparse embedding that a step did not look up stay as they are.
    """

    def __init__(
        self, learning_rate: Any = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8,
        parameter_list: Any = None, regularization: Any = None, grad_clip: Any = None, name: str | None = None,
        lazy_mode: bool = False,
    ) -> None:  # fmt: skip
        if not in_dynamic_mode() and (isinstance(beta1, Tensor) or isinstance(beta2, Tensor)):
            raise NotImplementedError("AdamOptimizer: beta1 and beta2 must be numbers, not variables.")
        common = learning_rate, parameter_list, regularization, grad_clip, name
        self._set(common, beta1=beta1, beta2=beta2, epsilon=epsilon, lazy_mode=lazy_mode)

    def _method(self, param: Tensor, settings: Settings) -> Method:
        is_lazy = bool(settings["lazy_mode"]) and getattr(param, "_has_lazy_rows", False)
        return Method(_rules.adam, adam_slots(settings), adam_numbers(settings), is_lazy=is_lazy)


class AdamaxOptimizer(_WithSettings):
    """Adam with a decaying maximum of |g| in place of sqrt(v)."""

    _method = optimizer.Adamax._method

    def __init__(
        self, learning_rate: Any = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8,
        parameter_list: Any = None, regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        common = learning_rate, parameter_list, regularization, grad_clip, name
        self._set(common, beta1=beta1, beta2=beta2, epsilon=epsilon)


class LambOptimizer(_WithSettings):
    """Adam's uncorrected direction plus `lamb_weight_decay` * w, rescaled to the norm of w."""

    _callbacks = ("_exclude",)

    def __init__(
        self, learning_rate: Any = 0.001, lamb_weight_decay: float = 0.01, beta1: float = 0.9, beta2: float = 0.999,
        epsilon: float = 1e-6, parameter_list: Any = None, regularization: Any = None, grad_clip: Any = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None, name: str | None = None,
    ) -> None:  # fmt: skip
        common, decay = (learning_rate, parameter_list, regularization, grad_clip, name), lamb_weight_decay
        self._set(common, beta1=beta1, beta2=beta2, epsilon=epsilon, decay=decay, exclude=exclude_from_weight_decay_fn)

    def _method(self, param: Tensor, settings: Settings) -> Method:
        decay = 0.0 if settings["exclude"] else settings["decay"]
        return Method(_rules.lamb, adam_slots(settings), adam_numbers(settings, decay=decay))


class RMSPropOptimizer(_WithSettings):
    """u = momentum * u + lr * g / sqrt(s + epsilon); w -= u. s averages g * g, less the squared mean if `centered`."""

    _method = optimizer.RMSProp._method

    def __init__(
        self, learning_rate: Any, rho: float = 0.95, epsilon: float = 1e-6, momentum: float = 0.0,
        centered: bool = False, parameter_list: Any = None, regularization: Any = None, grad_clip: Any = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        common = learning_rate, parameter_list, regularization, grad_clip, name
        self._set(common, rho=rho, epsilon=epsilon, momentum=momentum, centered=centered)


class FtrlOptimizer(_WithSettings):
    """Follow the regularised leader, where `l1` makes weights exactly zero."""

    def __init__(
        self, learning_rate: Any, l1: float = 0.0, l2: float = 0.0, lr_power: float = -0.5, parameter_list: Any = None,
        regularization: Any = None, grad_clip: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        self._set((learning_rate, parameter_list, regularization, grad_clip, name), l1=l1, l2=l2, lr_power=lr_power)

    def _method(self, param: Tensor, settings: Settings) -> Method:
        numbers = {"l1": settings["l1"], "l2": settings["l2"]}
        return Method(rules.ftrl, [Slot("squared"), Slot("linear")], numbers, {"power": settings["lr_power"]})
