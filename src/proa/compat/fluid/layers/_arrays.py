"""Tensor arrays: lists of tensors that a loop fills. In dygraph they are Python's lists."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.tensor import Tensor, filled, from_array
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.program import default_main_program
from proa._lib.programs.structured import TensorList, carried
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import append_call, declare, variable_like

__all__ = ["create_array", "array_write", "array_read", "array_length", "tensor_array_to_tensor"]


def _items(array: Any) -> list[Any]:
    return array.items if isinstance(array, TensorList) else array


def _new(kind: str, shape: Any, dtype: Any) -> Variable:
    program = default_main_program()
    return Variable(program.current_block(), f"{program._name(kind)}.out", shape, dtypes.as_dtype(dtype))


def _checked(name: str, array: Any) -> Variable:
    if not getattr(array, "_is_array", False):
        raise TypeError(f"{name}: expected a tensor array from create_array or array_write, got {array!r}.")
    return array


def create_array(dtype: Any) -> Any:
    """An empty tensor array."""
    if in_dynamic_mode():
        return []
    array = _new("array", (), dtype)
    array._is_array = True
    declare(array, TensorList)
    return array


def _write(array: Any, x: Tensor, i: Tensor) -> None:
    items, index = _items(array), int(i)
    if index < 0:
        raise IndexError(f"array_write: the index {index} is negative.")
    items += [filled(Spec((0,), x.dtype), 0) for _ in range(len(items), index + 1)]
    items[index] = carried(x)


def array_write(x: Tensor, i: Tensor, array: Any = None) -> Any:
    """Put `x` at the index `i` of `array`, or of a new one, which is returned."""
    array = create_array(x.dtype) if array is None else array
    if in_dynamic_mode():
        _write(array, x, i)
        return array
    x = default_main_program()._adopted(x)
    known = _checked("array_write", array)._shape
    array._shape = tuple(a if a == b else -1 for a, b in zip(known, x.shape)) if len(known) == x.ndim else x._shape
    array._dtype, array.lod_level = x.dtype, x.lod_level
    array._stop_gradient = array._stop_gradient and x.stop_gradient
    append_call("array_write", _write, (array, x, i), None, [array])
    return array


def _read(array: Any, i: Tensor) -> Tensor:
    items, index = _items(array), int(i)
    if not 0 <= index < len(items):
        raise IndexError(f"array_read: the index {index} is out of range [0, {len(items)}).")
    return carried(items[index])


def array_read(array: Any, i: Tensor) -> Tensor:
    """The tensor at the index `i`."""
    if in_dynamic_mode():
        return _read(array, i)
    result = variable_like(_checked("array_read", array), f"{default_main_program()._name('array_read')}.tmp_0")
    result._is_array = False
    append_call("array_read", _read, (array, i), result)
    return result


def _length(array: Any) -> Tensor:
    return filled(Spec((1,), dtypes.int64), len(_items(array)))


def array_length(array: Any) -> Any:
    """How many tensors it holds: int64 of shape [1], and in dygraph an integer."""
    if in_dynamic_mode():
        return len(array)
    result = _new("array_length", [1], "int64")
    append_call("array_length", _length, (_checked("array_length", array),), result)
    return result


def _joined(array: Any, axis: int, use_stack: bool) -> tuple[Tensor, Tensor]:
    items = _items(array)
    sizes = np.array([item.shape[axis] for item in items], np.int32)
    return (tensor.stack if use_stack else tensor.concat)(items, axis), from_array(sizes)


def tensor_array_to_tensor(
    input: Any, axis: int = 1, name: str | None = None, use_stack: bool = False
) -> tuple[Tensor, Tensor]:
    """The tensors joined or stacked along `axis`, and the size that each has there."""
    if in_dynamic_mode():
        return _joined(input, axis, use_stack)
    shape = list(_checked("tensor_array_to_tensor", input).shape)
    place = axis % (len(shape) + use_stack)
    shape[place : place + (not use_stack)] = [-1]
    results = _new("tensor_array_to_tensor", shape, input.dtype), _new("tensor_array_sizes", [-1], "int32")
    results[0]._stop_gradient = input.stop_gradient
    append_call("tensor_array_to_tensor", _joined, (input, axis, use_stack), list(results))
    return results
