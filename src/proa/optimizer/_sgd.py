"""Gradient descent with one rate for all elements."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._lib.optimization import rules
from proa._lib.optimization.prepared import Method, Slot
from proa.optimizer._groups import Clip, Decay, Parameters
from proa.optimizer._optimizer import Optimizer, Rate


class SGD(Optimizer):
    """w -= lr * g. With `multi_precision`, a 16-bit parameter is updated through a float32 copy."""

    def __init__(
        self, learning_rate: Rate = 0.001, parameters: Parameters = None, weight_decay: Decay = None,
        grad_clip: Clip = None, multi_precision: bool = False, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision = multi_precision

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        return Method(rules.sgd, rests_at_zero=True)


class Momentum(Optimizer):
    """u = momentum * u + g; w -= lr * u, or with `use_nesterov`, w -= lr * (g + momentum * u).

    The gradient is multiplied by `rescale_grad` after clipping and before weight decay.
    """

    _settings = ("_momentum", "_use_nesterov", "_rescale_grad")

    def __init__(
        self, learning_rate: Rate = 0.001, momentum: float = 0.9, parameters: Parameters = None,
        use_nesterov: bool = False, weight_decay: Decay = None, grad_clip: Clip = None, multi_precision: bool = False,
        rescale_grad: float = 1.0, use_multi_tensor: bool = False, name: str | None = None,
    ) -> None:  # fmt: skip
        self._require(lambda _: True, "a number", momentum=momentum, rescale_grad=rescale_grad)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._momentum, self._use_nesterov, self._rescale_grad = momentum, use_nesterov, rescale_grad
        self._multi_precision = multi_precision

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        numbers = {"momentum": settings["momentum"]}
        if isinstance(rescale := settings["rescale_grad"], Tensor) or rescale != 1:
            numbers["rescale"] = rescale
        return Method(rules.momentum, [Slot("velocity")], numbers, {"nesterov": bool(settings["use_nesterov"])})


class ASGD(Optimizer):
    """w -= lr * the mean of the last `batch_num` gradients."""

    _settings = ("_batch_num",)

    def __init__(
        self, learning_rate: Rate = 0.001, batch_num: int = 1, parameters: Parameters = None,
        weight_decay: Decay = None, grad_clip: Clip = None, multi_precision: bool = False, name: str | None = None,
    ) -> None:  # fmt: skip
        self._require(lambda count: count >= 1 and count.is_integer(), "a positive integer", batch_num=batch_num)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._batch_num, self._multi_precision = batch_num, multi_precision

    def _method(self, param: Tensor, settings: Mapping[str, Any]) -> Method:
        recent = Slot("y", shape=(int(settings["batch_num"]), *param.shape))
        return Method(rules.asgd, [Slot("d"), recent, Slot("m", shape=(1,), dtype=dtypes.int64)])
