"""Compares the arguments of a call with an `input_spec`, and describes them without holding on to them."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core import old_rules
from proa._engine.core.tensor import Tensor
from proa._engine.ir.dtypes import as_dtype
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib.programs.input_spec import InputSpec
from proa._lib.programs.variable import Variable
from proa._lib.trees import tree_map

_mapped = tree_map(leaf=Tensor | int | float | str | None, sequences="lists")


def _as_spec(given: Any) -> Any:
    if isinstance(given, Tensor | np.ndarray):
        return InputSpec(given.shape, given.dtype, given.name if isinstance(given, Variable) else None)
    return given


def as_specs(given: Any) -> Any:
    """`given`, with the example tensors and arrays in it turned into specs."""
    return _mapped(_as_spec, given)


def describe(value: Any) -> Any:
    """The `Spec` of a tensor, a plain value itself, and the type of any other object.

    A tensor that stayed referenced would have to be an output of its plan.
    """
    if isinstance(value, Tensor):
        return value._value.spec
    if isinstance(value, (list, tuple, dict)):
        return _mapped(describe, value)
    return value if value is None or isinstance(value, (int, float, str)) else type(value)


@old_rules.current
def check(spec: Any, value: Any, where: str) -> None:
    """Raise unless `value` fits `spec`. Entries that are not specs, and arguments that are None, always fit."""
    if value is None:
        return
    if isinstance(spec, InputSpec):
        if not isinstance(value, Tensor | np.ndarray):
            raise TypeError(f"{where} must be a tensor, as input_spec says, got {type(value).__name__}.")
        if value.ndim != len(spec.shape) or any(a != b and min(a, b) >= 0 for a, b in zip(spec.shape, value.shape)):
            raise ShapeError(
                f"{where} has shape {list(value.shape)}, but input_spec says {list(spec.shape)}. "
                "Write None for a size that varies."
            )
        if spec.dtype is not None and spec.dtype is not as_dtype(value.dtype):
            raise DTypeError(f"{where} is {value.dtype.name}, but input_spec says {spec.dtype.name}.")
    elif isinstance(spec, list):
        if not isinstance(value, list | tuple) or len(value) < len(spec):
            raise TypeError(f"{where} must be a list of {len(spec)} items, as input_spec says, got {describe(value)}.")
        for index, (inner, item) in enumerate(zip(spec, value)):
            check(inner, item, f"{where}[{index}]")
    elif isinstance(spec, dict):
        if not isinstance(value, dict) or not spec.keys() <= value.keys():
            raise TypeError(f"{where} must be a dict with {list(spec)}, as input_spec says, got {describe(value)}.")
        for key, inner in spec.items():
            check(inner, value[key], f"{where}[{key!r}]")
