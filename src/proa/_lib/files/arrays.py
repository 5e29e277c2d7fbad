"""Between tensors and the arrays that files hold."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from proa._engine.core.recorder import peek
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir import dtypes

_TENSOR_TYPES = {"uint16", *(dtype.name for dtype in dtypes.EVERY)}


def elements(source: Tensor | np.ndarray, held: list[Any]) -> np.ndarray:
    """The elements without a copy, with bfloat16 as its bits in uint16. They are valid while `held` is."""
    if isinstance(source, Tensor):
        is_variable = hasattr(type(source), "get_value") and source.persistable  # whose value is in the scope
        held.append((source.get_value() if is_variable else source)._value)  # type: ignore[attr-defined]
        source = peek(held[-1])
    return source.view(np.uint16) if source.dtype.name == "bfloat16" else source


def raw(array: np.ndarray) -> Any:
    """The bytes in row-major order, read-only; a copy only if they lie otherwise.

    They are an array, never a memoryview: Python crashes when it collects a cycle, such as a caught error's traceback,
    that holds a memoryview together with something that borrows from it.
    """
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    data.flags.writeable = False
    return data


def native(array: np.ndarray) -> np.ndarray:
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def fits_tensor(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.name in _TENSOR_TYPES


def tensor_of(array: np.ndarray, name: str | None = None) -> Tensor:
    # Kernels rely on a bool being 0 or 1.
    tensor = from_array(array.view(np.uint8) != 0 if array.dtype == bool else native(array))
    if name:
        tensor.name = name
    return tensor


def dtype_name(array: np.ndarray) -> str:
    return _name_of(array.dtype)


@functools.cache
def _name_of(dtype: np.dtype) -> str:
    return "bfloat16" if dtype.name == "uint16" else dtype.name
