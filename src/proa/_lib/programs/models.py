"""A model in memory: its stored tensors, and its methods."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from proa._engine.core.primitives.elementwise import conform
from proa._engine.core.recorder import set_default_float
from proa._engine.core.tensor import Tensor
from proa._engine.core.value import new_object
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError
from proa._engine.ir.spec import Spec
from proa._lib.files import arrays as file_arrays
from proa._lib.files.errors import FormatError, expect
from proa._lib.mode import in_dynamic_mode
from proa._lib.parameters import ParamAttr, Parameter
from proa._lib.programs.body import Body, Values
from proa._lib.programs.encoding import Function
from proa._lib.programs.input_spec import InputSpec


class Modes(NamedTuple):
    """One method of a model. Where there is no graph for training, `train` says why."""

    eval: Function
    train: Function | str


class Stored(NamedTuple):
    tensor: Tensor
    keys: list[str]  # in `state_dict`; none for a constant


@dataclasses.dataclass
class Method:
    inputs: list[InputSpec]
    eval: Body
    train: Body | str
    default_dtype: dtypes.DType
    feeding: list[tuple[int, bool]]  # for each input of a program, its levels of LoD and whether its shape is checked
    outputs: list[InputSpec]  # A file that does not declare them has float32 of any length for each.

    def __deepcopy__(self, memo: dict[int, Any]) -> Method:
        return self  # It never changes.

    def run(self, values: Values, inputs: Sequence[Tensor], training: bool) -> Any:
        body, outer = self.train if training else self.eval, dtypes.default_float()
        if isinstance(body, str):
            raise RuntimeError(f"This model was saved for evaluation only. Call eval(). In training mode: {body}")
        if outer is self.default_dtype:
            return body.run(values, *inputs)
        if not in_dynamic_mode():
            name = self.default_dtype.name
            raise DTypeError(f"This model was saved with the default dtype {name}. Call set_default_dtype({name!r}).")
        try:
            set_default_float(self.default_dtype)
            return body.run(values, *inputs)
        finally:
            set_default_float(outer)


Model = tuple[dict[int, Stored], dict[str, Method]]  # new tensors by their numbers, and the methods
Outside = Callable[[list[str]], Mapping[str, np.ndarray]]  # reads the variables that are in files of their own


def declared_tensor(name: str, array: np.ndarray, shape: Sequence[int], dtype: str) -> Tensor:
    """The array of a parameter's file, which must be what the graph declares."""
    fits = array.ndim == len(shape) and all(size in (-1, found) for size, found in zip(shape, array.shape))
    if not (fits or (array.size == 1 and not shape)) or file_arrays.dtype_name(array) != dtype:
        raise FormatError(
            f"Cannot load {name!r:.200}: the model needs {dtype}{list(shape)}, and the file of its parameters has "
            f"{file_arrays.dtype_name(array)}{list(array.shape)}."
        )
    return file_arrays.tensor_of(array)


def stored_as(entry: Any, tensor: Tensor) -> Stored:
    """`tensor` with the name, the layout and the part in training that `entry` gives it."""
    tensor, order = expect(Tensor, tensor), entry["order"]
    if sorted(expect(int, axis) for axis in order) != list(range(tensor.ndim)):
        raise ValueError(f"{order!r:.60} is not an order of the axes of {entry['name']!r:.60}")
    tensor, name = conform(tensor, Spec(tensor.shape, tensor.dtype, order)), expect(str, entry["name"])
    if (given := entry.get("parameter")) is not None:
        attr = ParamAttr(
            learning_rate=given["learning_rate"], trainable=bool(given["trainable"]), need_clip=bool(given["need_clip"])
        )
        value, tensor = tensor._value, new_object(Parameter)
        tensor._describe(value, name, attr)
    tensor.name = name
    return Stored(tensor, [expect(str, key) for key in expect(list, entry["keys"])])
