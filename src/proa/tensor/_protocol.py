"""The members of `Tensor` that are not functions of the API: conversion, copying, printing and Python's protocols."""

from __future__ import annotations

import copy
import functools
import itertools
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from proa._engine import release
from proa._engine.core import indexing, old_rules, views
from proa._engine.core.operands import as_tensor
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.recorder import computed, peek
from proa._engine.core.tensor import Tensor, filled, from_array, read
from proa._engine.core.value import new_object
from proa._engine.ir import dtypes
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.dtypes import as_dtype
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.spec import Shape, Spec
from proa._lib.arguments import converted, dtype_or, ints
from proa._lib.places import CPU, Place, current, is_device, resolve
from proa.tensor._inplace import overwrite

__all__ = ["set_printoptions"]

_UNPACK = {d: struct.Struct(d.numpy.char).unpack_from for d in dtypes.ALL if d is not dtypes.bfloat16}
_NOT_COPIED = {"_value", "_node", "_grad", "_grad_rows", "_hooks", "_link", "_cleared", "_exposed"}
_DLPACK_CPU = 1
_serial = itertools.count()
_printing: dict[str, Any] = {
    "precision": 8,
    "threshold": 1000,
    "edgeitems": 3,
    "suppress_small": True,
    "max_line_width": 80,
}


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Set how tensors print: digits, the size above which only `edgeitems` entries show at each end, and so on."""
    given = precision, threshold, edgeitems, None if sci_mode is None else not sci_mode, linewidth
    _printing.update({key: value for key, value in zip(_printing, given) if value is not None})


def _numbers(x: Tensor) -> np.ndarray:
    """A view of the elements in a dtype that NumPy knows."""
    array = peek(x._value)
    if x.dtype.is_float8:
        return dtypes.float8_numbers(array, x.dtype)
    return array.astype(np.float32) if x.dtype is dtypes.bfloat16 else array


def _item(x: Tensor, *index: int) -> Any:
    """The only element as a Python number; or the one at a flat position, or at one position for each axis."""
    value = x._value
    spec = value.spec
    if index:
        return _numbers(x).item(*index)
    if spec.size != 1:
        raise ShapeError(f"Only a tensor of one element converts to a Python number, got shape {list(spec.shape)}.")
    data = computed(value)
    if type(data) is Buffer and spec.dtype in _UNPACK:
        return _UNPACK[spec.dtype](*data.bytes())[0]
    return _numbers(x).item()


def _rebuilt(kind: type[Tensor], array: np.ndarray, order: Shape) -> Tensor:
    tensor = new_object(kind)
    tensor._value = from_array(array, order)._value
    return tensor


def _own_attributes(x: Tensor) -> dict[str, Any]:
    return {key: value for key, value in vars(x).items() if key not in _NOT_COPIED}


class Storage:
    """The elements of a tensor, as older programs reach them through `get_tensor`."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def set(self, array: Any, place: Any = None) -> None:
        """Replace the elements, shape and dtype with those of `array`."""
        resolve("set", place)
        contents = converted(array, None)
        if (contents.shape, contents.dtype) == (self._tensor.shape, self._tensor.dtype):
            views.write(self._tensor, contents._value)
        else:
            overwrite("set", self._tensor, contents)

    def _share_data_with(self, other: Storage) -> Storage:
        views.tie(self._tensor, other._tensor)
        return self

    def shape(self) -> list[int]:
        """The sizes of the axes."""
        return self._tensor.shape

    _get_dims = shape

    def _is_initialized(self) -> bool:
        return self._tensor._is_initialized()

    def _clear(self) -> None:
        self._tensor._clear_data()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._tensor.__array__(dtype, copy)


class Members:
    """A namespace for what is attached to `Tensor`."""

    persistable = False
    item = _item
    detach = views.detach
    is_contiguous = views.is_contiguous
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem

    def __init__(
        self: Any,
        value: Any = (),
        *sizes: int,
        dtype: Any = None,
        place: Any = None,
        name: str | None = None,
        stop_gradient: bool = True,
        zero_copy: bool = False,
        persistable: bool = False,
    ) -> None:
        """The elements of a tensor, shared; an array, copied unless `zero_copy`; a list as floats; or sized zeros."""
        resolve("Tensor", place)
        if isinstance(value, int):
            self._value = filled(Spec(ints("Tensor", (value, *sizes)), dtype_or(dtype)), 0)._value
        elif sizes:
            raise TypeError(f"Tensor: only sizes can follow the first argument, got {sizes!r:.80}. Use keywords.")
        else:
            keeps_dtype = dtype is None and isinstance(value, Tensor | np.ndarray)
            self._value = converted(value, None if keeps_dtype else dtype_or(dtype))._value
            value = views.from_shared_array(value) if zero_copy and isinstance(value, np.ndarray) else value
            if isinstance(value, Tensor) and value.dtype is self.dtype:
                views.tie(self, value)
        self.stop_gradient = stop_gradient
        if persistable:
            self.persistable = True
        if name is not None:
            self.name = name

    @functools.cached_property
    def name(self) -> str:
        """A name that no other tensor was given."""
        return f"generated_tensor_{next(_serial)}"

    @property
    def place(self: Any) -> Place:
        """The device that work runs on, or the host for a tensor that was sent there."""
        return CPU if self._is_on_host else current()

    @property
    def data(self: Any) -> Tensor:
        """A view that gradients do not flow through. After `x.data = y`, `x` shares the elements of `y`."""
        return views.detach(self)

    @data.setter
    def data(self: Any, value: Tensor) -> None:
        views.tie(self, as_tensor(value))

    def _share_buffer_to(self: Any, other: Tensor) -> None:
        views.tie(other, self)

    _share_underline_tensor_to = _share_buffer_to

    def _slice(self: Any, begin_idx: int, end_idx: int) -> Tensor:
        return views.detach(self)[begin_idx:end_idx]

    @property
    def T(self: Any) -> Tensor:
        """A view with the axes in reverse order."""
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self: Any) -> Tensor:
        """A view with the last two axes swapped."""
        return self.swapaxes(-2, -1)

    def dim(self: Any) -> int:
        """The number of axes."""
        return self.ndim

    ndimension = dim

    def element_size(self: Any) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    def astype(self: Any, dtype: Any) -> Tensor:
        """This tensor in `dtype`; itself if it has that already."""
        return astype(self, as_dtype(dtype))

    def type_as(self: Any, other: Tensor) -> Tensor:
        """This tensor in the dtype of `other`."""
        return astype(self, other.dtype)

    def to(
        self: Any, *args: Any, device: Any = None, dtype: Any = None, blocking: Any = None, non_blocking: Any = None
    ) -> Tensor:
        """This tensor on a device, in a dtype, or both; another tensor stands for its own."""
        for arg in args:
            if isinstance(arg, Tensor):
                dtype = arg.dtype
            elif is_device(arg):
                device = arg
            elif not isinstance(arg, bool | None):
                dtype = arg
        result = astype(self, dtype_or(dtype, self.dtype))
        if result is self and dtype is not None and release.of("paddle") >= (3,):  # which copies
            result = views.alias(self)
        if device is not None and (place := resolve("to", device)) != result.place:
            result = views.alias(result)
            result._is_on_host = place is CPU
        return result

    def cpu(self: Any) -> Tensor:
        """`to("cpu")`."""
        return self if self.place is CPU else self.to(CPU)

    def cuda(self: Any, device_id: int | None = None, blocking: bool = True) -> Tensor:
        """`to("gpu")`."""
        return self.to("gpu" if device_id is None else f"gpu:{device_id}")

    def contiguous(self: Any) -> Tensor:
        """This tensor, or a copy if it is not contiguous. No op needs it, but a copy shares no writes."""
        return self if views.is_contiguous(self) else views.alias(self)

    def detach_(self: Any) -> Tensor:
        """Take this tensor off the tape."""
        views.tie(self, views.detach(self))
        self._node, self.stop_gradient = None, True
        return self

    def apply(self: Any, func: Callable[[Tensor], Tensor]) -> Tensor:
        """`func` of this tensor."""
        return func(self)

    def value(self: Any) -> Tensor:
        """This tensor, for programs that write `x.value().get_tensor()`."""
        return self

    def get_tensor(self: Any) -> Storage:
        """A handle that can read and replace the elements."""
        return Storage(self)

    def tolist(self: Any) -> Any:
        """The elements as nested lists of Python numbers."""
        return _numbers(self).tolist()

    def __len__(self: Any) -> int:
        if not self.ndim:
            raise TypeError("A 0-d tensor has no length.")
        return self._value.spec.shape[0]

    def __iter__(self: Any) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, element: Any) -> bool:
        return bool((self == as_tensor(element)).any())

    def __bool__(self: Any) -> bool:
        if self.size != 1:
            raise ShapeError(f"The truth of a tensor of shape {self.shape} is ambiguous. Use any() or all().")
        element = _item(self)
        return (
            element > 0 if old_rules.has_fluids_operators() else bool(element)
        )  # A negative number is false in Paddle 1.x.

    def __float__(self: Any) -> float:
        return float(_item(self))

    def __complex__(self: Any) -> complex:
        return complex(_item(self))

    def __int__(self: Any) -> int:
        return int(_item(self))

    def __index__(self: Any) -> int:
        if self.dtype.is_float or self.size != 1:
            raise DTypeError(f"Only a tensor of one integer can serve as an index or size, got {self._value.spec}.")
        return int(_item(self))

    def __pos__(self: Any) -> Tensor:
        return self

    def __matmul__(self: Any, other: Any) -> Tensor:
        return self.matmul(as_tensor(other))

    def __rmatmul__(self: Any, other: Any) -> Tensor:
        return as_tensor(other).matmul(self)

    def __format__(self: Any, spec: str) -> str:
        return format(_item(self), spec) if spec or not self.ndim else str(self)

    def __repr__(self: Any) -> str:
        options = _printing
        if not options["suppress_small"]:
            options = options | {"formatter": {"float_kind": f"{{:.{options['precision']}e}}".format}}
        body = np.array2string(_numbers(self), separator=", ", prefix=" " * 7, **options)
        head = f"shape={self.shape}, dtype={self.dtype.name}, place={self.place}, stop_gradient={self.stop_gradient}"
        return f"Tensor({head},\n       {body})"

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A tensor cannot become an array without a copy.")
        return self.numpy() if dtype is None else _numbers(self).astype(dtype)

    def __dlpack__(self: Any, *, copy: bool | None = None, **options: Any) -> Any:
        if self.dtype is dtypes.bfloat16 or self.dtype.is_float8:
            raise BufferError(f"__dlpack__: {self.dtype.name} cannot be exported.")
        return (read(self) if copy else views.shared_array(self)).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def __reduce__(self: Any) -> tuple[Any, ...]:
        import ml_dtypes  # slow to load

        array = read(self).view(getattr(ml_dtypes, self.dtype.name)) if self.dtype.is_float8 else self.numpy()
        return _rebuilt, (type(self), array, self._value.spec.order), _own_attributes(self)

    def __copy__(self: Any) -> Tensor:
        twin = new_object(type(self))
        vars(twin).update(_own_attributes(self), _value=self._value)
        return twin

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Tensor:
        twin = memo[id(self)] = new_object(type(self))
        twin._value = self._value
        vars(twin).update(copy.deepcopy(_own_attributes(self), memo))
        if "name" in vars(twin):  # Optimizers key their state by name.
            twin.name = f"{self.name}_deepcopy_{next(_serial)}"
        return twin
