"""Names of `paddle.tensor` that `paddle` itself lacks. A tensor array is a Python list."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.errors import RangeError
from proa._lib.arguments import Ints, ints
from proa.tensor._creation import full, zeros
from proa.tensor._inplace import assign

__all__ = ["create_array", "array_length", "array_read", "array_write", "create_tensor", "fill_constant"]


def create_array(dtype: Any, initialized_list: Sequence[Tensor] | None = None) -> list[Tensor]:
    """A tensor array, empty or with the given tensors."""
    dtypes.as_dtype(dtype)
    if not all(isinstance(item, Tensor) for item in initialized_list or ()):
        raise TypeError("create_array: initialized_list must hold tensors.")
    return list(initialized_list or ())


def array_length(array: list[Tensor]) -> int:
    """How many tensors `array` holds."""
    return len(array)


def _position(name: str, i: Any, size: int) -> int:
    (index,) = ints(name, i)
    if not 0 <= index < size:
        raise RangeError(f"{name}: index {index} is out of range [0, {size}).")
    return index


def array_read(array: list[Tensor], i: Any) -> Tensor:
    """Entry `i` of `array`."""
    return array[_position("array_read", i, len(array))]


def array_write(x: Tensor, i: Any, array: list[Tensor] | None = None) -> list[Tensor]:
    """Store `x` as entry `i` of `array`, or of a new one; `i` may be just past the end."""
    array = [] if array is None else array
    index = _position("array_write", i, len(array) + 1)
    array[index : index + 1] = [x]
    return array


def create_tensor(dtype: Any, name: str | None = None, persistable: bool = False) -> Tensor:
    """A tensor with no elements, for `assign` to fill."""
    tensor = zeros([0], dtype)
    tensor.persistable = persistable
    if name is not None:
        tensor.name = name
    return tensor


def fill_constant(
    shape: Ints,
    dtype: Any,
    value: Any,
    force_cpu: bool = False,
    out: Tensor | None = None,
    place: Any = None,
    name: str | None = None,
) -> Tensor:
    """`full`, with its arguments in their older order."""
    result = full(shape, value, dtype, device=place)
    return result if out is None else assign(result, out)
