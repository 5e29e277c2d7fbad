"""Arrays of tensors, which an operator never changes but gives anew; and what else branches and loops need."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.tensor import Tensor, filled, from_array
from proa._engine.ir.errors import RangeError
from proa._engine.ir.spec import Spec
from proa._lib.interchange.table import rule
from proa._lib.programs.structured import TensorList, carried

_MOST_SKIPPED = 1 << 20


def _write(array: TensorList, x: Tensor, index: int) -> TensorList:
    if not 0 <= (index := int(index)) <= len(array.items) + _MOST_SKIPPED:
        raise RangeError(f"array_write: the index {index} is out of range for {len(array.items)} tensors.")
    written = TensorList(array.items)
    written.items += [filled(Spec((0,), x.dtype), 0)] * (index + 1 - len(array.items))
    written.items[index] = carried(x)
    return written


def _read(array: TensorList, index: Any) -> Tensor:
    index, count = int(index[0] if isinstance(index, list) else index), len(array.items)
    if not -count <= index < count:
        raise RangeError(f"array_read: the index {index} is out of range for {count} tensors.")
    return carried(array.items[index])


def _pop(array: TensorList, index: int) -> tuple[TensorList, Tensor]:
    item, rest = _read(array, index), TensorList(array.items)
    del rest.items[index]
    return rest, item


def _joined(array: TensorList, axis: int, use_stack: bool) -> tuple[Tensor, Tensor]:
    sizes = np.array([1 if use_stack else item.shape[axis] for item in array.items], np.int32)
    return (tensor.stack if use_stack else tensor.concat)(array.items, axis), from_array(sizes)


def _assert(condition: Tensor, data: Any, message: str = "") -> tuple[()]:
    if not condition.numpy().all():
        raise AssertionError(f"An assertion of the model has failed. {message}".strip())
    return ()


rule("create_array", "", TensorList, "-dtype")
rule("array_write_", "..$", _write)
rule("array_read", ".$", _read)
rule("slice_array_dense", ".#", _read)
rule("array_pop", ".", _pop, "index", 2)
rule("array_length", ".", lambda array: from_array(np.array([len(array.items)], np.int64)))
rule("array_to_tensor", ".", _joined, "axis use_stack", 2)
rule("select_input", "...", lambda choice, first, second: carried(second if choice.item() else first))
rule("assert", ".*", _assert, "-summarize! message", 0)
