"""Lets an array of one element convert to a number again. In 1.x every loss has the shape [1]."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

_IMMUTABLE = 1 << 8
_FLAGS = object.__basicsize__ + 19 * ctypes.sizeof(ctypes.c_void_p)  # where CPython keeps a type's `tp_flags`


def _of_one(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda array: convert(np.asarray(array).reshape(()) if array.ndim and array.size == 1 else array)


@functools.cache
def restore_conversions() -> None:
    """`float(array)`, `int(array)` and "%f" % array, which NumPy 2.4 refuses. No working program changes."""
    flags = ctypes.c_ulong.from_address(id(np.ndarray) + _FLAGS)
    if np.lib.NumpyVersion(np.__version__) < "2.4.0" or flags.value != np.ndarray.__flags__:
        return
    is_immutable = flags.value & _IMMUTABLE
    flags.value &= ~_IMMUTABLE  # Python lets only a mutable type take new methods.
    try:
        for name in ("__float__", "__int__"):
            setattr(np.ndarray, name, _of_one(getattr(np.ndarray, name)))
    finally:
        flags.value |= is_immutable
