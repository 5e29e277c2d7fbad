"""MindSpore's element types, and the few types of Python values that programs compare with."""

from __future__ import annotations

import builtins
import enum
from typing import Any

import numpy as np

from proa._engine.ir import dtypes as _core

__all__ = [
    "Type", "Bool", "Int", "UInt", "Float", "Complex", "TensorType", "bool_", "bool", "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128",
    "byte", "short", "intc", "intp", "long", "ubyte", "ushort", "uintc", "uintp", "half", "single", "double", "int_",
    "uint", "float_", "string", "list_", "tuple_", "number", "type_none", "tensor", "tensor_type", "int_type",
    "uint_type", "float_type", "number_type", "dtype_to_nptype", "dtype_to_pytype", "pytype_to_dtype",
    "get_py_obj_dtype", "issubclass_",
]  # fmt: skip

QuantDtype = enum.Enum(  # type: ignore[misc]
    "QuantDtype",
    {f"{kind}{bits}": first + bits - 1 for kind, first in (("INT", 0), ("UINT", 100)) for bits in range(1, 17)},
    module=__name__,
)
QuantDtype.__doc__ = "The integer types that quantization aims at."

_BY_NAME: dict[str, Type] = {}


class Type:
    """A type. There is one object for each, so they compare by identity."""

    def __init__(self, title: str, core: _core.DType | None = None) -> None:
        self._title, self._name, self._held_as = title, title.lower(), core
        _BY_NAME[self._name] = self

    @property
    def _core(self) -> _core.DType:
        if self._held_as is None:
            raise TypeError(f"proa has no tensors of the type {self}.")
        return self._held_as

    def __str__(self) -> str:
        return self._title

    def __repr__(self) -> str:
        return f"mindspore.{self._name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self._name,)


def _named(name: str) -> Type:
    return _BY_NAME[name]


class Bool(Type):
    """The type of truth values."""


class Int(Type):
    """A signed integer type."""


class UInt(Type):
    """An unsigned integer type. Those wider than 8 bits are held in a signed type."""


class Float(Type):
    """A floating-point type."""


class Complex(Type):
    """A complex type."""


class TensorType(Type):
    """The type of a tensor."""


bool_ = bool = Bool("Bool", _core.bool_)
int8 = byte = Int("Int8", _core.int8)
int16 = short = Int("Int16", _core.int16)
int32 = intc = Int("Int32", _core.int32)
int64 = intp = long = Int("Int64", _core.int64)
uint8 = ubyte = UInt("UInt8", _core.uint8)
uint16 = ushort = UInt("UInt16", _core.int32)
uint32 = uintc = UInt("UInt32", _core.int64)
uint64 = uintp = UInt("UInt64", _core.int64)
float16 = half = Float("Float16", _core.float16)
bfloat16 = Float("BFloat16", _core.bfloat16)
float32 = single = Float("Float32", _core.float32)
float64 = double = Float("Float64", _core.float64)
complex64 = Complex("Complex64", _core.complex64)
complex128 = Complex("Complex128", _core.complex128)
int_, uint, float_ = Int("Int", _core.int64), UInt("UInt", _core.int64), Float("Float", _core.float32)
string, list_, tuple_, number, type_none = map(Type, ["String", "List", "Tuple", "Number", "None"])
tensor = tensor_type = TensorType("Tensor")

int_type = (int8, int16, int32, int64)
uint_type = (uint8, uint16, uint32, uint64)
float_type = (float16, float32, float64, bfloat16)
number_type = (*int_type, *uint_type, *float_type, complex64, complex128)

_OF_CORE = {each: _BY_NAME[each.name] for each in (*_core.ALL, *_core.COMPLEX)}
_OF_PYTHON: dict[Any, Type] = {
    builtins.bool: bool_, int: int64, float: float64, complex: complex128, str: string, list: list_, tuple: tuple_,
    type(None): type_none,
}  # fmt: skip


def dtype_to_nptype(type_: Type) -> Any:
    """NumPy's scalar type for `type_`."""
    return _core.bfloat16.numpy.type if type_ is bfloat16 else np.dtype(type_._name).type


def dtype_to_pytype(type_: Type) -> type:
    """The Python type whose values `type_` holds."""
    kinds = {Bool: builtins.bool, Int: int, UInt: int, Float: float, Complex: complex}
    return kinds.get(type(type_)) or {value: key for key, value in _OF_PYTHON.items()}[type_]


def pytype_to_dtype(obj: Any) -> Type:
    """The type that a Python or NumPy type, or a name, stands for."""
    if isinstance(obj, Type):
        return obj
    try:
        return _OF_PYTHON.get(obj) or _BY_NAME[obj.lower() if isinstance(obj, str) else np.dtype(obj).name]
    except (KeyError, TypeError):
        raise TypeError(f"Expected a type such as mindspore.float32, got {obj!r:.80}.") from None


def get_py_obj_dtype(obj: Any) -> Type:
    """The type of a value."""
    return tensor_type if hasattr(obj, "asnumpy") else pytype_to_dtype(obj if isinstance(obj, type) else type(obj))


def issubclass_(type_: Type, dtype: Type) -> builtins.bool:
    """Whether `type_` is `dtype`, or one of the family that it names."""
    if dtype is number:
        return isinstance(type_, Bool | Int | UInt | Float | Complex)
    return type_ is dtype or (dtype in (int_, uint, float_) and type(type_) is type(dtype))
