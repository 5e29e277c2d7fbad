"""Activations as cells."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.primitives import elementwise as e
from proa._engine.core.tensor import Tensor as Core
from proa._lib.ops.softmax import exact_log_softmax, exact_softmax
from proa.compat.mindspore import ops
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn._table import define_cells
from proa.compat.mindspore.ops._table import ROWS
from proa.nn import functional

__all__ = ["get_activation", "PReLU", "RReLU"]


def _over(function: Any, x: Core, axis: Any) -> Core:
    return function(x, axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis)


define_cells(globals(), {
    "ReLU": lambda x: e.relu(x),
    "ReLU6": lambda x: ROWS["relu6"](x),
    "Tanh": lambda x: e.tanh(x),
    "Sigmoid": lambda x: e.sigmoid(x),
    "LeakyReLU": lambda x, *, alpha=0.2: ROWS["leaky_relu"](x, alpha),
    "ELU": lambda x, *, alpha=1.0: functional.elu(x, alpha),
    "CELU": lambda x, *, alpha=1.0: functional.celu(x, alpha),
    "SeLU": lambda x: functional.selu(x),
    "GELU": lambda x, *, approximate=True: functional.gelu(x, approximate),
    "FastGelu": lambda x: x * e.sigmoid(1.702 * x),
    "SiLU": lambda x: functional.silu(x),
    "Mish": lambda x: functional.mish(x),
    "GLU": lambda x, *, axis=-1: functional.glu(x, axis),
    "HSwish": lambda x: ROWS["hardswish"](x),
    "HSigmoid": lambda x: functional.hardsigmoid(x, 1 / 6),
    "Hardtanh": lambda x, *, min_val=-1.0, max_val=1.0: ROWS["hardtanh"](x, min_val, max_val),
    "HShrink": lambda x, *, lambd=0.5: e.masked(~(e.abs_(x) <= lambd), x),
    "SoftShrink": lambda x, *, lambd=0.5: functional.softshrink(x, lambd),
    "Tanhshrink": lambda x: functional.tanhshrink(x),
    "Threshold": lambda x, *, threshold, value: ROWS["threshold"](x, threshold, value),
    "Softsign": lambda x: functional.softsign(x),
    "LogSigmoid": lambda x: functional.log_sigmoid(x),
    "Softmax": lambda x, *, axis=-1: _over(exact_softmax, x, axis),
    "Softmin": lambda x, *, axis=-1: _over(exact_softmax, -x, axis),
    "Softmax2d": lambda x: exact_softmax(x, -3),
    "LogSoftmax": lambda x, *, axis=-1: exact_log_softmax(x, axis),
})  # fmt: skip


class PReLU(Cell):
    """x where it is positive, and else w * x, with a learned `w` for all channels or for each."""

    def __init__(self, channel: int = 1, w: Any = 0.25) -> None:
        super().__init__()
        slopes = np.asarray(w, np.float32)
        if slopes.shape not in ((), (channel,)):
            raise ValueError(f"PReLU: w must be a number or {channel} numbers, got the shape {slopes.shape}.")
        self.w = Parameter(np.broadcast_to(slopes, (channel,)), "a")

    def construct(self, x: Tensor) -> Tensor:
        return ops.prelu(x, self.w)


class RReLU(Cell):
    """A leaky ReLU whose slopes are drawn from [lower, upper] at every call, in and out of training."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3) -> None:
        super().__init__()
        self.lower, self.upper = lower, upper

    def construct(self, x: Tensor) -> Tensor:
        return ops.rrelu(x, self.lower, self.upper)


def get_activation(name: str | None, prim_name: str | None = None) -> Cell | None:
    """A new activation cell, by its name in lower case."""
    kinds = {each.lower(): globals()[each] for each in __all__[1:]} | {"fast_gelu": globals()["FastGelu"]}
    if name and name not in kinds:
        raise KeyError(f"get_activation: there is no activation {name!r}; choose from {', '.join(kinds)}.")
    return kinds[name]() if name else None
