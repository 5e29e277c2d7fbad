"""Operators of 1.x whose attributes Paddle 2 extended or renamed."""

from __future__ import annotations

from typing import Any

from proa import tensor
from proa.compat.fluid import layers
from proa.compat.fluid._operators._table import rule
from proa.compat.fluid.layers._support import integers


def _extreme(function: Any) -> Any:
    def index(X: Any, axis: Any = 0, keepdims: bool = False, flatten: bool = False, dtype: Any = None) -> Any:
        found = function(X, None if flatten else integers(axis)[0], keepdims, dtype or "int64")
        return found if found.ndim else tensor.reshape(found, [1])

    return index


def _cumsum(X: Any, axis: Any = -1, flatten: bool = False, exclusive: bool = False, reverse: bool = False) -> Any:
    return layers.cumsum(tensor.flatten(X) if flatten else X, -1 if flatten else integers(axis)[0], exclusive, reverse)


def _gather(X: Any, Index: Any, axis: Any = 0) -> Any:
    (axis,) = integers(axis)
    return layers.gather(X, Index) if axis == 0 and Index.ndim else tensor.gather(X, Index, axis)


for _name in ("argmax", "argmin"):
    rule(f"arg_{_name[3:]}", _extreme(getattr(tensor, _name)), "")
rule("mish", layers.mish)
rule("cumsum", _cumsum, "")
rule("gather", _gather, "Axis:axis", ignored="overwrite")
rule("flip", lambda X, axis: tensor.flip(X, axis), "dims:axis")
rule("roll", lambda X, shifts, axis=(): tensor.roll(X, integers(shifts), axis or None), "ShiftsTensor:shifts dims:axis")
