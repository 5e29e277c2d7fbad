"""Makes cells without parameters from functions of core tensors, as `ops._table` makes operators."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from proa.compat.mindspore._tensor import Function, Tensor, inner, outer, shell
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.ops._table import bound_settings, settings_of

# The original builds an operator from these cells' settings, and does not look at their attributes again.
_BUILT_ONCE = """
ELU CELU GLU HShrink SoftShrink Softmax LogSoftmax AdaptiveAvgPool2d SmoothL1Loss PoissonNLLLoss
"""


def stateless(name: str, function: Function, base: type[Cell] = Cell) -> type[Cell]:
    """A cell without parameters, from a function of core tensors whose keyword-only parameters are its settings."""
    settings = settings_of(function)
    names = tuple(settings.parameters)

    def initialize(self: Cell, *args: Any, **kwargs: Any) -> None:
        base.__init__(self)
        bound = bound_settings(name, settings, args, kwargs)
        vars(self).update(bound, _settings=dict(bound) if name in _BUILT_ONCE.split() else None)

    def construct(self: Cell, *inputs: Any, **named: Any) -> Any:
        built = self._settings
        settings = {key: inner(getattr(self, key) if built is None else built[key]) for key in names}
        return outer(function(*map(inner, inputs), **{key: inner(item) for key, item in named.items()}, **settings))

    def construct_unary(self: Cell, x: Tensor) -> Tensor:
        y = function(x._tensor)
        return outer(y) if type(y) is list else shell(y)

    members = {
        "__init__": initialize,
        "construct": construct_unary if len(inspect.signature(function).parameters) == 1 and not names else construct,
        "extend_repr": lambda self: ", ".join(f"{key}={getattr(self, key)}" for key in names),
        "__signature__": settings,
        "__doc__": function.__doc__ or f"The layer {name}.",
    }
    return type(name, (base,), members)


def define_cells(namespace: dict[str, Any], rows: Mapping[str, Any], base: type[Cell] = Cell) -> None:
    """Add a `stateless` cell for each row to a module's `globals()` and `__all__`."""
    for name, function in rows.items():
        namespace[name] = stateless(name, function, base)
        namespace[name].__module__ = namespace["__name__"]
        namespace["__all__"].append(name)
