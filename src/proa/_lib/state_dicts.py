"""Moves values into the tensors of a layer."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from proa._engine.core import devices, views
from proa._engine.core.autograd import leaves
from proa._engine.core.primitives.elementwise import astype, conform
from proa._engine.core.tensor import Tensor, from_array, spec_of, wrap
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import DTypeError


class Mismatch(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def load(
    targets: Mapping[str, Tensor], state: Mapping[str, Any], *, by_path: bool, strict: bool = False
) -> tuple[list[str], list[str]]:
    """Fill `targets` from `state`, or change nothing if that raises. Returns the missing and the unused keys."""
    if not isinstance(state, Mapping):
        raise TypeError(f"set_state_dict: expected a dict of tensors or arrays, got {type(state).__name__}.")
    missing, found = [], []
    for path, target in targets.items():
        key = path if by_path else target.name
        if key not in state:
            warnings.warn(f"set_state_dict: {key} is not in the given state, and keeps its value.", stacklevel=3)
            missing.append(path)
            continue
        given = state[key]
        source = wrap(given._value) if isinstance(given, Tensor) else from_array(np.asarray(given))
        if source.shape != target.shape:
            warnings.warn(f"set_state_dict: skipped {key}: it is {source.shape}, not {target.shape}.", stacklevel=3)
            missing.append(path)
        elif source.dtype.is_float != target.dtype.is_float:
            raise DTypeError(f"set_state_dict: {key} is {spec_of(source)}, but the layer has {spec_of(target)}.")
        else:
            found.append((key, target, source))
    used = {key for key, _, _ in found}
    unexpected = [key for key in state if key not in used]
    if strict and (missing or unexpected):
        raise RuntimeError(f"load_state_dict: missing or of another shape: {missing}; unexpected: {unexpected}.")
    for _, target, source in found:
        views.write(target, conform(source, spec_of(target))._value)
    return missing, unexpected


def convert(tensor: Tensor, dtype: DType) -> None:
    """Change a floating-point tensor and its gradient to `dtype` in place, so that optimizers keep hold of it."""
    if tensor.dtype.is_float and tensor.dtype is not dtype:
        for part in (leaves.get_grad(tensor), tensor):
            if part is not None:
                with devices.setting_up():
                    views.write(part, astype(wrap(part._value), dtype)._value)
