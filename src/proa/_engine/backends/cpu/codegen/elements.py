"""How each dtype lives in memory and in registers. 16-bit floats are float32 in registers, and bool is i1."""

from __future__ import annotations

from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.values import Type, Val
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType


def in_register(dtype: DType, lanes: int = 0) -> Type:
    if dtype.is_float:
        return Type("double" if dtype is dtypes.float64 else "float", lanes)
    return Type("i1" if dtype is dtypes.bool_ else f"i{8 * dtype.itemsize}", lanes)


def in_memory(dtype: DType, lanes: int = 0) -> Type:
    return in_register(dtype, lanes) if dtype.itemsize > 2 else Type(f"i{8 * dtype.itemsize}", lanes)


def load(code: Builder, dtype: DType, address: Val, lanes: int = 0, mask: Val | None = None) -> Val:
    return _decode(code.load(in_memory(dtype, lanes), address, mask), dtype)


def store(code: Builder, dtype: DType, address: Val, value: Val, mask: Val | None = None) -> None:
    code.store(address, _encode(value, dtype), mask)


def rounded(value: Val, dtype: DType) -> Val:
    """`value` as it would be after a store and a load, so that fusing changes no bit."""
    return _decode(_encode(value, dtype), dtype) if dtype.is_half else value


def from_word(word: Val, dtype: DType) -> Val:
    """A number that was passed as the bits of a float64 or an int64."""
    if dtype.is_float:
        return convert(word.convert("bitcast", "double"), dtypes.float64, dtype)
    return convert(word, dtypes.int64, dtype)


def convert(value: Val, source: DType, target: DType) -> Val:
    element, signed = in_register(target).element, source not in (dtypes.uint8, dtypes.bool_)
    if target is dtypes.bool_:
        return value.ne(0)
    if source.is_float == target.is_float:
        return rounded(value.resize(element, signed=signed), target)
    if target.is_float:
        return rounded(value.convert("sitofp" if signed else "uitofp", element), target)
    wide = value.type.of("i64")
    return value.code.call(f"llvm.fptosi.sat.{wide.suffix}.{value.type.suffix}", wide, value).resize(element)


def _decode(raw: Val, dtype: DType) -> Val:
    if dtype is dtypes.bool_:
        return raw.ne(0)
    if dtype is dtypes.bfloat16:
        return (raw.resize("i32") << 16).convert("bitcast", "float")
    if dtype is dtypes.float16:
        if not raw.code.target.has_float16:
            raise NotImplementedError("float16 needs a CPU with the F16C instructions; bfloat16 works on any.")
        return raw.convert("bitcast", "half").resize("float")
    return raw


def _encode(value: Val, dtype: DType) -> Val:
    if dtype is dtypes.bool_:
        return value.resize("i8", signed=False)
    if dtype is dtypes.bfloat16:
        bits = value.convert("bitcast", "i32")
        nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return value.code.select(value.ne(value), 0x7FC0, nearest_even).resize("i16")
    if dtype is dtypes.float16:
        if not value.code.target.has_float16:
            raise NotImplementedError("float16 needs a CPU with the F16C instructions; bfloat16 works on any.")
        return value.resize("half").convert("bitcast", "i16")
    return value
