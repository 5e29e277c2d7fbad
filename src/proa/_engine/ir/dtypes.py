"""Element types and the rules that combine them."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from proa._engine.ir.errors import DTypeError
from proa._engine.ir.hot import hot


class DType:
    """An element type. There is one object for each, so they compare by identity."""

    __module__ = "proa"

    def __init__(self, name: str, itemsize: int) -> None:
        self.name, self.itemsize = name, itemsize
        self.is_complex = "complex" in self.name
        self.is_float8 = "float8" in self.name  # only stored, as the bits of int8; see `core/float8.py`
        self.is_float = ("float" in self.name and not self.is_float8) or self.is_complex  # whatever has gradients
        self.is_integer = "int" in self.name
        half = 1 << 8 * itemsize - 1
        self.limits = (0, 2 * half - 1) if name == "uint8" else (-half, half - 1)  # of an integer type
        self.is_half = self.is_float and self.itemsize == 2

    @functools.cached_property
    def numpy(self) -> np.dtype:
        if self.name != "bfloat16":
            return np.dtype("int8" if self.is_float8 else self.name)
        import ml_dtypes  # which takes longer to import than all of proa

        return np.dtype(ml_dtypes.bfloat16)

    def __repr__(self) -> str:
        return f"paddle.{self.name}"

    def __reduce__(self) -> str:
        return self.name  # A file has its public name, such as `proa.float32`, and so outlives this module's path.


bool_ = DType("bool", 1)
uint8 = DType("uint8", 1)
int8 = DType("int8", 1)
int16 = DType("int16", 2)
int32 = DType("int32", 4)
int64 = DType("int64", 8)
float16 = DType("float16", 2)
bfloat16 = DType("bfloat16", 2)
float32 = DType("float32", 4)
float64 = DType("float64", 8)
complex64 = DType("complex64", 8)
complex128 = DType("complex128", 16)
float8_e4m3fn = DType("float8_e4m3fn", 1)
float8_e5m2 = DType("float8_e5m2", 1)

ALL = (bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64)  # that kernels know
COMPLEX = (complex64, complex128)
FLOAT8 = (float8_e4m3fn, float8_e5m2)
EVERY = ALL + COMPLEX + FLOAT8
# Paddle spells bfloat16 as uint16 wherever NumPy is involved.
_KNOWN: dict[Any, DType] = {key: d for d in EVERY for key in (d, d.name)}
_KNOWN |= {d.numpy: d for d in ALL + COMPLEX if d is not bfloat16}
_KNOWN |= {"uint16": bfloat16, np.dtype(np.uint16): bfloat16}

_default = float32


@hot
def as_dtype(value: Any) -> DType:
    """The element type that a name, a NumPy type or a `DType` stands for."""
    try:
        return _KNOWN.get(value) or _KNOWN[np.dtype(value).name if value is not None else None]
    except (KeyError, TypeError):
        names = ", ".join(d.name for d in EVERY)
        raise DTypeError(f"dtype {value!r} is not supported; choose from {names}.") from None


class _Pinned(threading.local):
    default: DType | None = None


_pinned = _Pinned()


@hot
def default_float() -> DType:
    return _pinned.default or _default


@contextlib.contextmanager
def defaulting_to(dtype: DType) -> Iterator[None]:
    """Give this thread another default, to trace an op under the one that it was called with."""
    outer = _pinned.default
    try:
        _pinned.default = dtype
        yield
    finally:
        _pinned.default = outer


def set_default_float(dtype: DType) -> None:
    global _default
    if not dtype.is_float or dtype.is_complex:
        raise DTypeError(f"set_default_dtype: expected a floating type, got {dtype.name}.")
    _default = dtype


def promote(a: DType, b: DType) -> DType:
    """The type of `a + b`: complex beats float, which beats integer, which beats bool; then the wider wins."""
    if a is b:
        return a
    if a.is_float8 or b.is_float8:
        raise DTypeError(f"{a.name} and {b.name} have no common type. Convert with astype.")
    if a.is_complex or b.is_complex:
        return complex_of(promote(real_of(a), real_of(b)))
    if a.is_float != b.is_float:
        return a if a.is_float else b
    if {a, b} == {float16, bfloat16}:
        return float32
    if {a, b} == {uint8, int8}:
        return int16
    return max(a, b, key=ALL.index)


def real_of(dtype: DType) -> DType:
    """The type of the parts of a complex type; any other is its own."""
    return float32 if dtype is complex64 else float64 if dtype is complex128 else dtype


def complex_of(dtype: DType) -> DType:
    """The complex type that goes with `dtype`."""
    return complex128 if real_of(dtype if dtype.is_float else default_float()) is float64 else complex64


def accumulator(dtype: DType) -> DType:
    """The type that sums of `dtype` are carried in."""
    return float32 if dtype.is_half else dtype


def float8_bits(numbers: Any, dtype: DType) -> np.ndarray:
    """The nearest numbers of an 8-bit float type. As in Paddle, larger ones become the largest."""
    import ml_dtypes

    kind = getattr(ml_dtypes, dtype.name)
    largest = float(ml_dtypes.finfo(kind).max)
    return np.asarray(np.clip(np.asarray(numbers, np.float32), -largest, largest)).astype(kind).view(np.int8)


def float8_numbers(bits: np.ndarray, dtype: DType) -> np.ndarray:
    """The inverse, in float32."""
    import ml_dtypes

    table = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, dtype.name)).astype(np.float32)
    return np.asarray(table[bits.view(np.uint8)])
