"""The tensor: a mutable handle on an immutable value, with its place on the tape."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from proa._engine.core.checks import any_below
from proa._engine.core.recorder import computed, peek
from proa._engine.core.single import indexable
from proa._engine.core.sizes import Size, count_of
from proa._engine.core.value import Value, entry_frame, new_object
from proa._engine.ir import dtypes
from proa._engine.ir.buffer import Buffer, check_fits
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.graph import Number
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Shape, Spec
from proa._engine.ir.symbols import Late, Symbol

if TYPE_CHECKING:
    from proa._engine.core.autograd.tape import TapeNode
    from proa._engine.core.members import Members  # the operators and methods that are attached later
else:
    Members = object


class Tensor(Members):
    """An n-dimensional array that records what is done with it. Make one with `to_tensor`."""

    _value: Value  # After a write to shared elements, `sharing` works it out on demand.
    _node: TapeNode | None = None  # the op that made it, when gradients flow through that op
    _grad: Tensor | None = None
    _grad_rows: Any = None  # a row-sparse gradient, see autograd.leaves
    _has_wide_grad = False  # a 16-bit leaf whose gradient accumulates in float32
    _is_on_host = False  # asked to be, while work runs on another device
    _hooks: Any = None
    _link: Any = None  # its place among those that share elements, see `sharing`
    stop_gradient: bool = True

    __hash__ = object.__hash__
    __array_priority__ = 100  # so that `array + tensor` is a tensor

    @property
    def shape(self) -> list[int]:
        """The sizes of the axes."""
        return Size(self._value.spec.shape)

    @property
    def dtype(self) -> DType:
        return self._value.spec.dtype

    @property
    def ndim(self) -> int:
        return self._value.spec.ndim

    @property
    def size(self) -> int:
        """The number of elements. A program may also call it: `x.size()` is the shape, and `x.size(0)` one size."""
        spec = self._value.spec
        return count_of(spec.shape) if spec.scope is None else spec.size

    def numpy(self, set_to_1d: bool = False) -> np.ndarray:
        """A copy of the elements. As in Paddle, bfloat16 comes as its bits in uint16, and 8-bit floats in int8.

        The argument has no effect: an array of one element can be indexed anyway.
        """
        array = read(self)
        return indexable(array.view(np.uint16) if self.dtype is dtypes.bfloat16 else array)


_LEAST, _MOST = dtypes.int64.limits


@hot
def wrap(value: Value, node: TapeNode | None = None) -> Tensor:
    tensor = new_object(Tensor)
    tensor._value = value
    tensor._node = node
    tensor.stop_gradient = node is None
    return tensor


def explain_non_tensor(name: str, error: AttributeError) -> None:
    """Raise a clear error if `error` came from treating something else as a tensor."""
    if error.name == "_value" and not isinstance(error.obj, Tensor):
        kind = type(error.obj).__name__
        raise DTypeError(f"{name}: expected a Tensor, got {kind}. Convert it with to_tensor.") from None


def explain_in_caller(error: AttributeError) -> None:
    """`explain_non_tensor`, under the name of the function or layer that the user called."""
    frame = entry_frame()
    owner, function = frame.f_locals.get("self"), frame.f_locals.get("function")
    name = getattr(function, "__name__", frame.f_code.co_name) if owner is None else type(owner).__name__
    explain_non_tensor(name, error)


def spec_of(tensor: Tensor) -> Spec:
    try:
        return tensor._value.spec
    except AttributeError as error:
        explain_in_caller(error)
        raise


def read(tensor: Tensor) -> np.ndarray:
    """A row-major copy of the elements, with bfloat16 as a real NumPy type."""
    spec = spec_of(tensor)
    check_fits(spec.nbytes, spec)
    value = tensor._value  # While it is held, no plan of another thread overwrites it.
    data = computed(value)
    return (data.array(spec) if type(data) is Buffer else peek(value)).copy()


@hot
def from_array(array: np.ndarray, order: Shape | None = None) -> Tensor:
    """A tensor that holds a copy of `array`. uint16 is taken as the bits of bfloat16."""
    spec = Spec(array.shape, dtypes.as_dtype(array.dtype), order)
    if spec.dtype is dtypes.bfloat16 and array.dtype.kind == "u":
        array = array.astype(np.uint16, copy=False).view(spec.dtype.numpy)
    elif spec.dtype.is_float8:
        array = array.view(np.int8)
    value = new_object(Value)
    value.spec, value.data = spec, Buffer.holding(array, spec)
    return wrap(value)


def from_bits(array: np.ndarray, dtype: DType) -> Tensor:
    """A tensor that holds a copy of the bytes of `array`. Its last axis is scaled to fit `dtype`."""
    array = array.view(dtype.numpy)
    return wrap(Value(spec := Spec(array.shape, dtype), Buffer.holding(array, spec)))


@hot
def filled(spec: Spec, number: Number) -> Tensor:
    """A tensor with `number` in every element. It takes no memory, and is an input of plans, not structure."""
    dtype = spec.dtype
    if type(number) is Symbol and dtype.is_integer:
        pass
    elif dtype.is_float:
        number = Late(float, number) if type(number) is Symbol or type(number) is Late else float(number)
    elif dtype is dtypes.bool_:
        number = int(bool(number))
    elif dtype.is_float8:
        number = int(dtypes.float8_bits(number, dtype))
    elif not _LEAST <= (number := int(number)) <= _MOST:
        raise OverflowError(f"{number} does not fit in {dtype.name}.")
    if spec.ndim:
        if any_below(spec.shape, 0):
            raise ShapeError(f"A shape cannot have a negative size, got {list(spec.shape)}.")
        check_fits(spec.nbytes, spec)
    return wrap(Value(spec, number))


_SCALARS = {dtype: Spec((), dtype) for dtype in dtypes.EVERY}


@hot
def scalar(number: Number, dtype: DType) -> Tensor:
    return filled(_SCALARS[dtype], number)


def zeros_like(tensor: Tensor) -> Tensor:
    return filled(tensor._value.spec, 0)
