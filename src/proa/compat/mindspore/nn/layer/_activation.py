"""Activations as cells."""

from __future__ import annotations

from proa._core.primitives import elementwise as e
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn._table import define_cells
from proa.nn import functional

__all__ = ["get_activation"]

define_cells(globals(), {
    "ReLU": lambda x: e.relu(x),
    "ReLU6": lambda x: functional.relu6(x),
    "Tanh": lambda x: e.tanh(x),
    "Sigmoid": lambda x: e.sigmoid(x),
    "LeakyReLU": lambda x, *, alpha=0.2: functional.leaky_relu(x, alpha),
    "ELU": lambda x, *, alpha=1.0: functional.elu(x, alpha),
    "GELU": lambda x, *, approximate=True: functional.gelu(x, approximate),
    "SiLU": lambda x: functional.silu(x),
    "HSwish": lambda x: functional.hardswish(x),
    "HSigmoid": lambda x: functional.hardsigmoid(x, 1 / 6),
    "Softmax": lambda x, *, axis=-1: functional.softmax(x, axis),
    "LogSoftmax": lambda x, *, axis=-1: functional.log_softmax(x, axis),
})  # fmt: skip


def get_activation(name: str | None, prim_name: str | None = None) -> Cell | None:
    """A new activation cell, by its name in lower case."""
    kinds = {each.lower(): globals()[each] for each in __all__[1:]}
    if name and name not in kinds:
        raise KeyError(f"get_activation: there is no activation {name!r}; choose from {', '.join(kinds)}.")
    return kinds[name]() if name else None
