"""Python's operators on a program's tensors, where those of Paddle 1.x give something else than later ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa import tensor
from proa._engine import release
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._lib.programs.record import declared
from proa._lib.programs.results import Result
from proa._lib.programs.structured import carried
from proa._lib.programs.variable import Variable
from proa.compat.fluid import layers

_ARITHMETIC = {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "floordiv": "floordiv", "mod": "mod", "pow": "pow",
}  # fmt: skip
_COMPARISONS = {
    "eq": "equal", "ne": "not_equal", "lt": "less_than", "le": "less_equal", "gt": "greater_than",
    "ge": "greater_equal",
}  # fmt: skip
_LAYERS = {name: f"elementwise_{layer}" for name, layer in _ARITHMETIC.items()} | _COMPARISONS
_KNOWN = (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64)  # 1.x has no operators on the others


def _fit(first: Any, second: Any) -> bool:
    return all(a == b or a in (-1, 1) or b in (-1, 1) for a, b in zip(first, second))


def _meet_at_first_axes(x: Tensor, y: Any) -> bool:
    """They do in a program, if `y` is declared with a first size of -1. Dygraph code that is traced never does that."""
    if not isinstance(y, Variable) or Variable._size_of is not None or y.shape[:1] != [-1] or x.ndim == y.ndim:
        return False
    if (set(x.shape) <= {1} and x.ndim < y.ndim) or not _fit(x.shape, y.shape):
        return False
    if _fit(x.shape[::-1], y.shape[::-1]):
        release.refuse_if_mixed(f"Paddle 1.x lines {y.shape} up with {x.shape} at the first axes, and 2.x at the last")
    return True


def _checked_remainder(old: Tensor, later: Tensor) -> Tensor:
    if (old != later).any():
        release.refuse_if_mixed("x % y of integers has the sign of x in Paddle 1.x, and that of y in 2.x")
    return carried(old)


def result(method: str, x: Tensor, y: Any) -> Tensor | None:
    """`x.__<method>__(y)`, or None where the rule of later releases gives that too."""
    name = method if method in _LAYERS else method.removeprefix("r")
    if name not in _LAYERS or x.dtype not in _KNOWN or not isinstance(y, Tensor | int | float | np.number):
        return None
    given, is_integer = y, x.dtype.is_integer
    if is_integer and name == "truediv":
        release.refuse_if_mixed("A quotient of integers is an integer in Paddle 1.x, and a float in 2.x")
    if isinstance(y, Tensor):
        y = y if y.dtype is x.dtype else y.astype(x.dtype)
    elif is_integer and isinstance(y, float | np.floating):
        is_refused = isinstance(y, float) and y % 1 and name in ("add", "sub", "mul")
        if is_refused or not np.isfinite(y) or (release.is_mixed() and not y % 1):
            return None
        release.refuse_if_mixed(f"Beside integers, Paddle 1.x takes {y} for {int(y)}, and 2.x does not")
        y = int(y)
    at_first = _meet_at_first_axes(x, y)
    is_special = name in (("truediv", "floordiv", "mod") if is_integer else ("eq", "ne"))
    if not (at_first or is_special or y is not given):
        return None
    layer, operands = getattr(layers, _LAYERS[name]), (x, y) if name == method else (y, x)
    if at_first and name in _COMPARISONS:
        rank = max(x.ndim, y.ndim)
        return layer(
            *(tensor.unsqueeze(each, list(range(each.ndim, rank))) if each.ndim < rank else each for each in operands)
        )
    found: Tensor = layer(*operands, 0) if at_first else layer(*operands)
    if is_integer and name == "mod" and release.is_mixed() and not at_first:
        like = Result(tuple(found.shape), found.dtype, getattr(found, "lod_level", 0))
        found = declared(_checked_remainder, (found, operands[0] % operands[1]), like)
    return found
