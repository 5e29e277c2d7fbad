"""An optimizer's parameters, their groups, and the settings that apply to each."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._engine.ir.hot import hot
from proa._lib.optimization.clipping import ClipGradBase
from proa._lib.optimization.prepared import Group
from proa.regularizer import L2Decay, WeightDecayRegularizer

Parameters = Iterable[Tensor] | Iterable[dict[str, Any]] | None
Decay = float | WeightDecayRegularizer | None
Clip = ClipGradBase | None

NO_ATTRIBUTES: dict[str, Any] = {}


def own_rate(param: Tensor) -> float:
    return float(getattr(param, "optimize_attr", NO_ATTRIBUTES).get("learning_rate", 1.0))


class Grouped:
    """As in Paddle, `_param_groups` is a plain list of tensors until there are groups."""

    # Each setting is an attribute, which a group overrides under the name without the underscore.
    _settings: tuple[str, ...] = ()

    def __init__(self, parameters: Parameters, weight_decay: Decay, grad_clip: Clip) -> None:
        kind = type(self).__name__
        if parameters is None:
            raise AttributeError(f"{kind}: parameters is required; pass parameters=model.parameters().")
        if isinstance(parameters, Tensor | dict) or not isinstance(parameters, Iterable):
            raise TypeError(
                f"{kind}: parameters must be a list of tensors or of groups, got one {type(parameters).__name__}."
            )
        self.regularization, self._grad_clip = self._regularizer(weight_decay), self._checked_clip(grad_clip)
        self._group_rates: dict[Tensor, float] = {}
        self._parameter_list: list[Any] = list(parameters)
        self._param_groups: list[Any] = []
        if self._parameter_list and isinstance(self._parameter_list[0], dict):
            for group in self._parameter_list:
                self._add_param_group(group)
        else:
            self._param_groups = self._parameter_list = self._checked_parameters(self._parameter_list)

    def _require(self, condition: Callable[[float], bool], expected: str, **values: Any) -> None:
        for name, value in values.items():
            if not (isinstance(value, numbers.Real | Tensor) and condition(float(value))):
                raise ValueError(f"{type(self).__name__}: {name} must be {expected}, got {value!r:.80}.")

    def _require_fractions(self, **values: Any) -> None:
        self._require(lambda value: 0 <= value < 1, "in [0, 1)", **values)

    def _require_non_negative(self, **values: Any) -> None:
        self._require(lambda value: value >= 0, "a number that is not negative", **values)

    def _regularizer(self, decay: Any) -> WeightDecayRegularizer | None:
        if isinstance(decay, numbers.Real):
            return L2Decay(float(decay))
        if decay is None or type(decay).__call__ is WeightDecayRegularizer.__call__:
            return decay
        raise TypeError(f"{type(self).__name__}: weight decay must be a number, L1Decay or L2Decay, got {decay!r}.")

    def _checked_clip(self, clip: Any) -> Clip:
        if clip is not None and not isinstance(clip, ClipGradBase):
            raise TypeError(f"{type(self).__name__}: grad_clip must be a clip such as nn.ClipGradByNorm, got {clip!r}.")
        return clip

    def _checked_parameters(self, params: Iterable[Any]) -> list[Tensor]:
        params = list(params)
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"{type(self).__name__}: a parameter must be a tensor, got {type(param).__name__}.")
        return list(dict.fromkeys(params))

    def _add_param_group(self, group: Group) -> None:
        kind = type(self).__name__
        if not isinstance(group, dict) or "params" not in group:
            raise ValueError(f"{kind}: a parameter group must be a dict with the key 'params', got {group!r:.80}.")
        params = group["params"]
        if isinstance(params, set):
            raise TypeError(f"{kind}: the 'params' of a group must have an order, which a set has not.")
        if "lr" in group:
            warnings.warn(
                f"{kind}: a group's 'lr' has no effect; its 'learning_rate' multiplies the rate.", stacklevel=2
            )
        group = group | {"params": self._checked_parameters([params] if isinstance(params, Tensor) else params)}
        if not set(self._parameters()).isdisjoint(group["params"]):
            raise ValueError(f"{kind}: a parameter appears in more than one group.")
        if self._param_groups and not isinstance(self._param_groups[0], dict):
            self._param_groups = [{"params": self._param_groups}]
            self._group_rates = dict.fromkeys(self._parameters(), 1.0)
        if not self._is_decoupled():  # As in Paddle, the group's decay replaces a parameter's own.
            for param in group["params"]:
                param.regularizer = None
        self._param_groups.append(group)
        self._impose_rates([group])

    def _impose_rates(self, groups: list[Any]) -> bool:
        """Give each group's rate to its parameters when either is new. Returns whether any had to be."""
        changed = False
        for group in groups if groups and isinstance(groups[0], dict) else ():
            rate = group.get("learning_rate", 1.0)
            self._require(lambda _: True, "a number in a group, where it is a multiplier", learning_rate=rate)
            for param in group["params"]:
                if self._group_rates.get(param) != float(rate):
                    self._group_rates[param], changed = float(rate), True
                    param.optimize_attr = getattr(param, "optimize_attr", NO_ATTRIBUTES) | {
                        "learning_rate": float(rate)
                    }
        return changed

    @hot
    def _groups(self) -> list[Group]:
        groups = self._param_groups
        return groups if groups and isinstance(groups[0], dict) else [{"params": groups}]

    def _parameters(self) -> list[Tensor]:
        return [param for group in self._groups() for param in group["params"]]

    def _regrouped(self, params: Iterable[Tensor]) -> list[Group]:
        """`params`, each with the settings of its group."""
        left = dict.fromkeys(params, True)
        groups = [group | {"params": [p for p in group["params"] if left.pop(p, False)]} for group in self._groups()]
        return [*groups, {"params": list(left)}]

    def _reads(self, key: str) -> bool:
        return (
            key in ("learning_rate", "weight_decay", "grad_clip")
            or key in self._settings
            or f"_{key}" in self._settings
        )

    def _is_decoupled(self) -> bool:
        return "_weight_decay" in self._settings

    def _penalty(self, group: Group, param: Tensor) -> WeightDecayRegularizer | None:
        decay = getattr(param, "regularizer", None)
        if decay is None:
            decay = self.regularization if self._is_decoupled() else group.get("weight_decay", self.regularization)
        return self._regularizer(decay)
