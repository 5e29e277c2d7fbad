"""Optimizers that give each element a rate of its own, from the history of its gradient."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.optimization import rules
from proa._lib.optimization.prepared import Method, Slot
from proa.optimizer._groups import Clip, Decay, Parameters, own_rate
from proa.optimizer._optimizer import Optimizer, Rate


class Adagrad(Optimizer):
    """a += g * g; w -= lr * g / (sqrt(a) + epsilon)."""

    _settings = ("_epsilon", "initial_accumulator_value")

    def __init__(
        self, learning_rate: Rate, epsilon: float = 1e-6, parameters: Parameters = None, weight_decay: Decay = None,
        grad_clip: Clip = None, name: str | None = None, initial_accumulator_value: float = 0.0,
    ) -> None:  # fmt: skip
        self._require_non_negative(epsilon=epsilon, initial_accumulator_value=initial_accumulator_value)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._epsilon, self.initial_accumulator_value = epsilon, initial_accumulator_value

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        slots, epsilon = [Slot("moment", settings["initial_accumulator_value"])], settings["epsilon"]
        return Method(rules.adagrad, slots, {"epsilon": epsilon}, rests_at_zero=float(epsilon) > 0)


class Adadelta(Optimizer):
    """w -= lr * g * sqrt((u + epsilon) / (s + epsilon)), where s and u average the squared gradients and steps."""

    _settings = ("_rho", "_epsilon")

    def __init__(
        self, learning_rate: Rate = 0.001, epsilon: float = 1e-6, rho: float = 0.95, parameters: Parameters = None,
        weight_decay: Decay = None, grad_clip: Clip = None, name: str | None = None,
    ) -> None:  # fmt: skip
        self._require_non_negative(epsilon=epsilon, rho=rho)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._epsilon, self._rho = epsilon, rho

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        return Method(rules.adadelta, [Slot("_avg_squared_grad"), Slot("_avg_squared_update")], settings)


class RMSProp(Optimizer):
    """u = momentum * u + lr * g / sqrt(s + epsilon); w -= u.

    s is the moving average of g * g at the rate `rho`, less the squared average of g if `centered`.
    """

    _settings = ("_rho", "_epsilon", "_momentum", "_centered")

    def __init__(
        self, learning_rate: Rate, rho: float = 0.95, epsilon: float = 1e-6, momentum: float = 0.0,
        centered: bool = False, parameters: Parameters = None, weight_decay: Decay = None, grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        self._require_non_negative(rho=rho, epsilon=epsilon, momentum=momentum)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._rho, self._epsilon, self._momentum, self._centered = rho, epsilon, momentum, centered

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        numbers = dict(settings)
        attrs = {"centered": bool(numbers.pop("centered"))}
        return Method(rules.rmsprop, [Slot("momentum"), Slot("mean_square"), Slot("mean_grad")], numbers, attrs)


class Rprop(Optimizer):
    """Moves each element against its gradient's sign, by a size of its own that starts at the learning rate.

    A size is multiplied by `etas[1]` while the sign holds and by `etas[0]` when it flips, within
    `learning_rate_range`. It suits full batches only.
    """

    _settings = ("_learning_rate_range", "_etas")

    def __init__(
        self, learning_rate: float = 0.001, learning_rate_range: Sequence[float] = (1e-5, 50),
        parameters: Parameters = None, etas: Sequence[float] = (0.5, 1.2), grad_clip: Clip = None,
        multi_precision: bool = False, name: str | None = None,
    ) -> None:  # fmt: skip
        (low, high), (shrink, grow) = learning_rate_range, etas
        expected = f"a number within a positive learning_rate_range, which is {learning_rate_range}"
        self._require(lambda rate: 0 < low <= rate <= high, expected, learning_rate=learning_rate)
        if not 0 < shrink < 1 < grow:
            raise ValueError(f"Rprop: expected 0 < etas[0] < 1 < etas[1], got {etas}.")
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._learning_rate_range, self._etas, self._multi_precision = (low, high), (shrink, grow), multi_precision

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        numbers = zip(("shrink", "grow", "smallest", "largest"), (*settings["etas"], *settings["learning_rate_range"]))
        if own_rate(param) != 1:
            warnings.warn("Rprop: the learning_rate of a group or a parameter has no effect.", stacklevel=2)
        return Method(rules.rprop, [Slot("prevs"), Slot("learning_rates", self.get_lr())], dict(numbers))
