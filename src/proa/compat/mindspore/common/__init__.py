"""Tensors, parameters, types and initializers, under their older paths."""

import importlib as _importlib
from typing import Any as _Any

__all__ = ["Tensor", "Parameter", "ParameterTuple", "dtype", "set_seed", "get_seed", "jit", "ms_function"]


def __getattr__(name: str) -> _Any:
    # This package is imported, for its initializers, before the one above it is complete.
    root = _importlib.import_module("proa.compat.mindspore")
    if name not in vars(root).get("_COMMON", ()):
        raise AttributeError(f"module 'mindspore.common' has no attribute {name!r}", name=name)
    return getattr(root, name)
