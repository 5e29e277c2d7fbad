"""The private attributes of Paddle's optimizers that programs read, computed from proa's own state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes
from proa._lib.optimization.prepared import MASTER


class _derived:
    """A property that a subclass may replace by assigning to it."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        return self if owner is None else self.compute(owner)


class Inspectable:
    """The dicts are made anew at each read, but hold the tensors that the optimizer updates."""

    _moment1_acc_str, _moment2_acc_str, _velocity_acc_str = "moment1", "moment2", "velocity"
    _beta1_pow_acc_str, _beta2_pow_acc_str = "beta1_pow_acc", "beta2_pow_acc"

    @_derived
    def type(self: Any) -> str:
        return next(kind for kind in self.__class__.__mro__ if kind.__module__.startswith("proa.")).__name__.lower()

    @_derived
    def _accumulators(self: Any) -> dict[str, dict[str, Tensor]]:
        found = defaultdict[str, dict[str, Tensor]](dict)
        for param, slots in self._slots.items():
            for name in slots:
                if name != MASTER:
                    found[name][param.name] = slots[name]
        return found

    @_derived
    def _master_weights(self: Any) -> dict[str, Tensor]:
        return {param.name: slots[MASTER] for param, slots in self._slots.items() if MASTER in slots}

    @_derived
    def _default_dict(self: Any) -> dict[str, Any]:
        shared = {"weight_decay": self.regularization, "grad_clip": self._grad_clip}
        return shared | {name.lstrip("_"): getattr(self, name) for name in self._settings}

    def _global_learning_rate(self: Any, program: None = None) -> Tensor:
        return scalar(self.get_lr(), dtypes.accumulator(dtypes.default_float()))

    def _get_accumulator_master(self: Any, name: str, param: Tensor) -> Tensor:
        return self._get_accumulator(name, param)
