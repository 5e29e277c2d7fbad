"""Groups of parameters with settings of their own, and their binding to the core's step."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._lib.optimization.prepared import Given, Method, Prepared, Slot
from proa.compat.mindspore import ops
from proa.compat.mindspore._parameter import Parameter, ParameterTuple
from proa.compat.mindspore._tensor import Tensor, as_core
from proa.compat.mindspore.nn._cell import Cell


class Optimizer(Cell):
    """Each of `param_groups` has its "params" and every one of `defaults`. Its "lr" is a parameter, also in `lrs`."""

    _keeps_precision = True

    def __init__(self, params: Any, defaults: Mapping[str, Any]) -> None:
        super().__init__(auto_prefix=False)
        if not (given := list(params)):
            raise ValueError(f"{self.cls_name}: the list of parameters is empty.")
        self.defaults, self.state = dict(defaults), collections.defaultdict[Any, Any](dict)
        vars(self).update(param_groups=[], group_start_id=[0])
        self.parameters, self.lrs = ParameterTuple(()), ParameterTuple(())
        self.hyper_map, self.map_ = ops.HyperMap(), ops.Map()
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Update these parameters too."""
        own = param_group["params"]
        param_group |= self.defaults | param_group | {"params": [own] if isinstance(own, Parameter) else list(own)}
        every = ParameterTuple([*self.parameters, *param_group["params"]])
        if len(set(every)) < len(every):
            raise ValueError(f"{self.cls_name}: a parameter is listed twice.")
        for name in "lr", "weight_decay", "eps", "momentum":
            if float(param_group.get(name, 0)) < 0:
                raise ValueError(f"{self.cls_name}: {name} must not be negative, got {param_group[name]}.")
        param_group["lr"] = Parameter(Tensor(param_group["lr"], dtypes.float32), f"learning_rate_group_{len(self.lrs)}")
        self.parameters, self.lrs = every, ParameterTuple([*self.lrs, param_group["lr"]])
        self.param_groups.append(param_group)
        self.group_start_id.append(len(every))


def _ruled(
    param: Core,
    grad: Core,
    *slots: Core,
    rule: Any,
    maximize: bool,
    is_decoupled: bool,
    weight_decay: Any = None,
    **rest: Any,
) -> Sequence[Core]:
    grad = -grad if maximize else grad
    if weight_decay is not None:
        param, grad = (
            (param * (1 - rest["lr"] * weight_decay), grad) if is_decoupled else (param, grad + weight_decay * param)
        )
    return rule(param, grad, *slots, **rest)


class Ruled(Optimizer):
    """A subclass has a `_rule`, which gets a group's settings by name, and `step` from 1."""

    _rule: Callable[..., Sequence[Core]]
    _slots: ClassVar[dict[str, Any]]  # the first value of each, or the setting that gives it; in a list, of a scalar
    _counter, _is_decoupled = "step_t", False
    _prepared: Any = None

    def __init__(self, params: Any, **defaults: Any) -> None:
        super().__init__(params, defaults)
        setattr(self, self._counter, Parameter(Tensor(0, dtypes.int32), self._counter))

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        if not all(0 <= beta < 1 for beta in param_group.get("betas", ())):
            raise ValueError(f"{self.cls_name}: betas must lie in [0, 1), got {param_group['betas']}.")
        for name, first in self._slots.items():
            if name != "max_exp_avg_sq" or param_group["amsgrad"] or name in vars(self):
                old, first = vars(self).get(name, ()), param_group[first] if isinstance(first, str) else first
                new = [self._slot(name, first, each) for each in self.parameters[len(old) :]]
                setattr(self, name, ParameterTuple([*old, *new]))

    def _slot(self, name: str, first: Any, param: Parameter) -> Parameter:
        shape, dtype = () if isinstance(first, list) else param.shape, dtypes.accumulator(param._leaf.dtype)
        made = Parameter(
            ops.fill(dtype, shape, first[0] if isinstance(first, list) else float(first)), f"{name}.{param.name}"
        )
        return made._laid_out(param._leaf._value.spec.order) if shape else made

    def _prepare(self, groups: list[dict[str, Any]]) -> Prepared:
        prepared = Prepared(1 + len(groups), [each.name for each in self.parameters])
        for place, (settings, start, end) in enumerate(zip(groups, self.group_start_id, self.group_start_id[1:]), 1):
            numbers: dict[str, Any] = {"lr": Given(place), "step": Given(0)}
            attrs = {"rule": type(self)._rule, "is_decoupled": self._is_decoupled, "maximize": False}
            for name, item in settings.items():
                if isinstance(item, bool):
                    attrs[name] = item
                elif isinstance(item, tuple | list):
                    numbers |= {f"{name}{index}": float(each) for index, each in enumerate(item, 1)}
                elif item or name != "weight_decay":
                    numbers[name] = float(item)
            names = [name for name in self._slots if name != "max_exp_avg_sq" or settings["amsgrad"]]
            for index in range(start, end):
                own = [getattr(self, name)[index] for name in names]
                slots = [
                    Slot(each.name, shape=None if each.shape == self.parameters[index].shape else ()) for each in own
                ]
                method = Method(_ruled, slots, numbers, attrs)
                prepared.add(self.parameters[index]._leaf, [each._leaf for each in own], method, None, False)
        prepared.tally(getattr(self, self._counter)._leaf, Given(0), None)
        return prepared

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_prepared": None}

    def construct(self, gradients: Sequence[Tensor]) -> bool:
        if len(gradients) != len(self.parameters):
            raise ValueError(f"{self.cls_name}: got {len(gradients)} gradients for {len(self.parameters)} parameters.")
        groups = [{key: group[key] for key in self.defaults if key != "lr"} for group in self.param_groups]
        if self._prepared is None or self._prepared[0] != groups:
            vars(self)["_prepared"] = groups, self._prepare(groups)
        given = [
            getattr(self, self._counter)._leaf,
            *(as_core(group["lr"], dtypes.float32) for group in self.param_groups),
        ]
        self._prepared[1].run([as_core(grad)._value for grad in gradients], 1.0, None, [each._value for each in given])
        return True
