"""Optimizers that give each element a rate of its own, from the history of its gradient."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from proa._core.tensor import Tensor
from proa.optimizer import _rules
from proa.optimizer._optimizer import Clip, Decay, Optimizer, Parameters, Rate
from proa.optimizer._prepared import Method, Slot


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
        return Method(_rules.adagrad, slots, {"epsilon": epsilon}, rests_at_zero=float(epsilon) > 0)
