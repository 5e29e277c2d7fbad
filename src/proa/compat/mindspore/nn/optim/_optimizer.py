"""The base of optimizers: groups, rates and decay, and the helpers that users' subclasses call."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from proa._engine import release
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa.compat.mindspore import ops
from proa.compat.mindspore._parameter import Parameter, ParameterTuple
from proa.compat.mindspore._tensor import Tensor, as_core, shell
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn._schedules import ListedRates
from proa.compat.mindspore.ops._state import assign_add

__all__ = ["Optimizer", "opt_init_args_register"]

_GROUP_KEYS = {"params", "lr", "weight_decay", "order_params", "grad_centralization"}


def opt_init_args_register(fn: Any) -> Any:
    """Decorate an optimizer's `__init__`. The original keeps the arguments for converting optimizers."""
    return fn


def centralized(grad: Core) -> Core:
    """`grad` less its mean over all axes but the first; as in the original, only if axis 1 is a multiple of 16."""
    if grad.ndim < 2 or grad.shape[1] % 16:
        return grad
    return grad - grad.mean(list(range(1, grad.ndim)), keepdim=True)


class Optimizer(Cell):
    """Updates `parameters` when it is called with their gradients, which it first divides by `loss_scale`.

    A rate is a number, one number for each step, or a schedule; `weight_decay` is a number or a schedule. In a plain
    list, parameters with "beta" or "gamma" in their names get no decay. A group is a dict of "params" and perhaps its
    own "lr", "weight_decay" and "grad_centralization"; one of "order_params" gives the order of the gradients.
    """

    _keeps_precision = True

    def __init__(self, learning_rate: Any, parameters: Any, weight_decay: Any = 0.0, loss_scale: float = 1.0) -> None:
        super().__init__(auto_prefix=False)
        if not isinstance(parameters, Iterable) or isinstance(parameters, Tensor):
            raise TypeError(f"{self.cls_name}: expected a list of parameters or groups, got {parameters!r:.80}.")
        if not (given := list(parameters)):
            raise ValueError(f"{self.cls_name}: the list of parameters is empty.")
        if not loss_scale > 0:
            raise ValueError(f"{self.cls_name}: loss_scale must be positive, got {loss_scale}.")
        self.loss_scale, self.need_scale = float(loss_scale), loss_scale != 1
        self.reciprocal_scale = Tensor(1 / loss_scale)
        self.global_step = Parameter(ops.zeros(1, dtypes.int32), "global_step")
        self.global_step_increase_tensor = Tensor([1], dtypes.int32)
        self.is_group = isinstance(given[0], dict)
        rows = self._grouped(given, learning_rate, weight_decay) if self.is_group else self._plain(given, weight_decay)
        if len({id(row[0]) for row in rows}) < len(rows):
            raise RuntimeError(f"{self.cls_name}: a parameter is listed twice.")
        params, rates, self._decays, self.grad_centralization_flags = zip(*rows)
        self.is_group_lr = self.is_group and any("lr" in group for group in given)
        if self.is_group_lr:
            self._keep_group_rates(rates)
        else:
            self.learning_rate = rate = self._rate(learning_rate, "learning_rate")
            self.dynamic_lr = isinstance(rate, Cell)
        self.parameters = self._parameters = ParameterTuple(params)
        self.param_length = len(params)
        self.decay_flags = tuple(isinstance(decay, Cell) or decay > 0 for decay in self._decays)
        self.exec_weight_decay = any(self.decay_flags)
        self.dynamic_weight_decay = any(isinstance(decay, Cell) for decay in self._decays)
        # As in the original, the attribute is for gradients that are still scaled.
        scaled = [
            decay if isinstance(decay, Cell) else decay * self.loss_scale for decay in (*self._decays, weight_decay)
        ]
        self.weight_decay = tuple(scaled[:-1]) if self.is_group else scaled[-1]
        self.hyper_map, self.map_, self.assignadd = ops.HyperMap(), ops.Map(), assign_add
        self.map_reverse, self.hyper_map_reverse = ops.Map(None, True), ops.HyperMap(None, True)
        self.use_parallel, self._target, self.unique = False, "CPU", True
        self.optim_filter, self.ps_parameters = (True,) * len(params), (False,) * len(params)
        self.cache_enable = self.ps_parameters
        self._asked_for_rate = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight_decay" and name in vars(self):  # which, as in the original, reaches what had some decay
            given = value if isinstance(value, tuple | list) else [value] * self.param_length
            if self.need_scale:
                given = [each if isinstance(each, Cell) else each / self.loss_scale for each in given]
            self._decays = tuple(each if flag else 0.0 for each, flag in zip(given, self.decay_flags, strict=True))
        super().__setattr__(name, value)

    @property
    def target(self) -> str:
        """Where the original would run a sparse update. Subclasses replace the setter."""
        return self._target

    @target.setter
    def target(self, value: str) -> None:
        self._set_base_target(value)

    def _set_base_target(self, value: str) -> None:
        self._target = value

    def _decay(self, decay: Any) -> Any:
        if not isinstance(decay, numbers.Real | Cell):
            raise TypeError(f"{self.cls_name}: weight_decay must be a number or a Cell, got {decay!r:.80}.")
        if not isinstance(decay, Cell) and decay < 0:
            raise ValueError(f"{self.cls_name}: weight_decay must not be negative, got {decay}.")
        return decay if isinstance(decay, Cell) else float(decay)

    def _is_decayed(self, parameter: Parameter) -> bool:
        return "beta" not in parameter.name and "gamma" not in parameter.name

    def _plain(self, params: list[Any], weight_decay: Any) -> list[tuple[Any, ...]]:
        decay = self._decay(weight_decay)
        return [(each, None, decay if self._is_decayed(each) else 0.0, False) for each in ParameterTuple(params)]

    def _grouped(self, groups: list[Any], learning_rate: Any, weight_decay: Any) -> list[tuple[Any, ...]]:
        rows, order = [], None
        default = self._rate(learning_rate, "learning_rate") if any("lr" in group for group in groups) else None
        for index, group in enumerate(groups):
            if unknown := group.keys() - _GROUP_KEYS:
                raise KeyError(f"{self.cls_name}: a group has the unknown keys {sorted(unknown)}.")
            if "order_params" in group:
                order = {id(each): place for place, each in enumerate(group["order_params"])}
                continue
            rate = self._rate(group["lr"], f"learning_rate_group_{index}") if "lr" in group else default
            settings = (
                rate,
                self._decay(group.get("weight_decay", weight_decay)),
                group.get("grad_centralization", False),
            )
            rows += [(each, *settings) for each in ParameterTuple(group["params"])]
        if order is not None and order.keys() != {id(row[0]) for row in rows}:
            raise ValueError(f"{self.cls_name}: order_params must list exactly the parameters of the groups.")
        return rows if order is None else sorted(rows, key=lambda row: order[id(row[0])])

    def _rate(self, rate: Any, name: str) -> Any:
        if isinstance(rate, Cell):
            return rate
        if not isinstance(rate, numbers.Real | Iterable) or isinstance(rate, str):
            raise TypeError(
                f"{self.cls_name}: a rate must be a number, a list, a Tensor or a schedule, got {rate!r:.80}."
            )
        if isinstance(rate, numbers.Real) and rate < 0:
            raise ValueError(f"{self.cls_name}: the learning rate must not be negative, got {rate}.")
        is_whole = isinstance(rate, numbers.Real) or hasattr(rate, "shape")
        rates = Tensor(rate if is_whole else list(rate), dtypes.float32)  # type: ignore[arg-type]
        if rates.ndim > 1:
            raise ValueError(f"{self.cls_name}: a tensor of rates must have 0 or 1 axes, got the shape {rates.shape}.")
        return ListedRates(rates, name) if rates.ndim else Parameter(rates, name)

    def _keep_group_rates(self, rates: Sequence[Any]) -> None:
        self.dynamic_lr = any(isinstance(rate, Cell) for rate in rates)
        self.learning_rate = self.group_lr = tuple(rates) if self.dynamic_lr else ParameterTuple(rates)
        for index, rate in enumerate({id(rate): rate for rate in rates}.values()) if self.dynamic_lr else ():
            setattr(self, f"learning_rate_{index}", rate)

    def _now(self, settings: Iterable[Any]) -> list[Any]:
        """Each setting, or for a schedule its present value. A schedule that several share runs once."""
        found: dict[int, Tensor] = {}
        for each in (settings := list(settings)):
            if isinstance(each, Cell) and id(each) not in found:
                found[id(each)] = shell(as_core(each(self.global_step), dtypes.float32).reshape([]))
        return [found.get(id(each), each) for each in settings]

    def get_lr(self) -> Any:
        """The rate of this step, or with rates by group one for each parameter."""
        rates = self._now(self.learning_rate if self.is_group_lr else [self.learning_rate])
        if self.dynamic_lr or self.dynamic_weight_decay:
            if release.of("mindspore") < (2, 1):
                assign_add(self.global_step, 1)
            self._asked_for_rate = True
        return tuple(rates) if self.is_group_lr else rates[0]

    def get_lr_parameter(self, param: Any) -> Any:
        """The rate, or the schedule, of a parameter or of each in a list."""
        if isinstance(param, list):
            return [self.get_lr_parameter(each) for each in param]
        if (place := next((i for i, each in enumerate(self.parameters) if each is param), None)) is None:
            raise ValueError(f"get_lr_parameter: {param!r:.80} is not among the optimizer's parameters.")
        return self.learning_rate[place] if self.is_group_lr else self.learning_rate

    def get_weight_decay(self) -> Any:
        """The decay of this step, or with groups one for each parameter."""
        decays = self._now(self.weight_decay if self.is_group else [self.weight_decay])
        tensors = [Tensor(decay, dtypes.float32) for decay in decays]
        return tuple(tensors) if self.is_group else tensors[0]

    def decay_weight(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """The gradients, which are still scaled, with weight decay added."""
        rows = zip(gradients, self.parameters, self._now(self._decays), self.decay_flags, strict=True)
        return tuple(g + (p * (decay * self.loss_scale)).astype(g.dtype) if flag else g for g, p, decay, flag in rows)

    def scale_grad(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """The gradients divided by `loss_scale`."""
        return tuple(grad * (1 / self.loss_scale) if self.need_scale else grad for grad in gradients)

    def gradients_centralization(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """The gradients, centred where their groups ask for it."""
        pairs = zip(gradients, self.grad_centralization_flags, strict=True)
        return tuple(shell(centralized(grad._tensor)) if flag else grad for grad, flag in pairs)

    def flatten_gradients(self, gradients: Any) -> Any:
        """The gradients as they are: parameters are never packed together here."""
        return gradients

    _grad_sparse_indices_deduplicate = flatten_gradients

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Subclasses written for 1.x leave it to `get_lr` to count the step, and later ones count it themselves.
        step, vars(self)["_asked_for_rate"] = self.global_step._leaf._value, False
        result = super().__call__(*args, **kwargs)
        if self._asked_for_rate and self.global_step._leaf._value is step:
            assign_add(self.global_step, 1)
        return result

    def _may_share(self) -> bool:
        return False
