"""Layers that were built in static mode. `Model` gives their variables values, and from then on works eagerly."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from proa._engine.core.autograd import leaves
from proa._engine.core.tensor import Tensor
from proa._engine.core.value import new_object
from proa._lib import mode
from proa._lib.layers.layer import Layer
from proa._lib.parameters import ParamAttr, Parameter
from proa._lib.programs.variable import TRAINING_ATTRIBUTES, Variable
from proa.optimizer import Optimizer
from proa.static import Executor, Scope, default_startup_program, global_scope

P = ParamSpec("P")
R = TypeVar("R")


def eager(function: Callable[P, R]) -> Callable[P, R]:
    """`function`, with ops that give values in either mode."""

    # With `eagerly()` itself as the decorator, errors would name a line of contextlib as the user's.
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        outer, leaves.always_adds = leaves.always_adds, True
        try:
            with mode.eagerly():
                return function(*args, **kwargs)
        finally:
            leaves.always_adds = outer

    return call


def variable_places(layer: Layer) -> list[tuple[Any, str, Variable]]:
    """Each table and name under which `layer` keeps a variable, and that variable."""
    tables = [table for part in layer.sublayers(include_self=True) for table in (part._parameters, part._buffers)]
    return [(table, name, item) for table in tables for name, item in table.items() if isinstance(item, Variable)]


def give_values(layer: Layer) -> None:
    """Put tensors in place of the variables of `layer`. Programs and the global scope share the parameters."""
    places = variable_places(layer)
    scope = global_scope()
    unset = [v for _, _, v in places if v.persistable and v._tensor is None and scope.find_var(v.name) is None]
    if unset:  # Only their part of the startup program runs, so other models keep what they have learnt.
        Executor().run(default_startup_program(), fetch_list=unset, return_numpy=False, use_prune=True)
    for table, name, variable in places:
        if variable.persistable:
            table[name] = _shared(variable)
        else:
            program = variable.block.program
            (table[name],) = Executor().run(program, fetch_list=[variable], return_numpy=False, use_prune=True)


def _shared(variable: Variable) -> Tensor:
    if variable._tensor is None:
        tensor = variable.get_value()
        if isinstance(variable, Parameter):
            value, tensor = tensor._value, new_object(Parameter)
            tensor._describe(value, variable.name, ParamAttr(trainable=not variable.stop_gradient))
            vars(tensor).update({key: getattr(variable, key) for key in TRAINING_ATTRIBUTES})
        variable._tensor = global_scope().var(variable.name)._tensor = tensor
        variable.block.program._captured[tensor] = variable
        Scope._changes += 1
    return variable._tensor


def point_at_values(optimizer: Optimizer, layers: Iterable[Layer]) -> None:
    """Have `optimizer` update the tensors that its variables stand for, or if it has none, those of `layers`."""
    for group in optimizer._groups():
        group["params"][:] = [_shared(p) if isinstance(p, Variable) else p for p in group["params"]]
    if not optimizer._parameters():
        optimizer._param_groups[:] = dict.fromkeys(p for layer in layers for p in layer.parameters())
    if mode.leave_static is not None:  # There these would look for the state in the scope.
        for name in "state_dict", "set_state_dict":
            vars(optimizer)[name] = functools.partial(_call_eagerly, optimizer, name)


@eager
def _call_eagerly(optimizer: Optimizer, method: str, *args: Any, **kwargs: Any) -> Any:
    return getattr(type(optimizer), method)(optimizer, *args, **kwargs)
