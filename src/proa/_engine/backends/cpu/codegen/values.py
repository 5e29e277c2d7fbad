"""Scalars and vectors of generated code, with Python's operators."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from proa._engine.backends.cpu.codegen.builder import Builder

_BITS = {"half": 16, "float": 32, "double": 64, "ptr": 64}


class Type(NamedTuple):
    """An LLVM element type, as a vector if it has lanes."""

    element: str
    lanes: int = 0

    @property
    def is_float(self) -> bool:
        return self.element in ("half", "float", "double")

    @property
    def bits(self) -> int:
        return _BITS.get(self.element) or int(self.element[1:])

    @property
    def itemsize(self) -> int:
        return -(-self.bits // 8)

    @property
    def suffix(self) -> str:
        """How intrinsics name this type."""
        element = "p0" if self.element == "ptr" else f"f{self.bits}" if self.is_float else self.element
        return f"v{self.lanes}{element}" if self.lanes else element

    def of(self, element: str) -> Type:
        return Type(element, self.lanes)

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    def literal(self, number: float) -> str:
        if self.is_float:
            if self.element == "float":
                (number,) = struct.unpack("f", struct.pack("f", number))
            text = "0x" + struct.pack(">d", number).hex().upper()
        elif self.element == "i1":
            text = "true" if number else "false"
        else:
            half = 1 << (self.bits - 1)
            text = str((int(number) + half) % (2 * half) - half)
        return f"splat ({self.element} {text})" if self.lanes else text


I32, I64, F32, PTR = map(Type, ("i32", "i64", "float", "ptr"))


def _binary(on_floats: str | None, on_integers: str | None, *, swap: bool = False) -> Any:
    def method(self: Val, other: Any) -> Val:
        a, b = self.code.matched(self, other)
        a, b = (b, a) if swap else (a, b)
        instruction = on_floats if a.type.is_float else on_integers
        assert instruction, f"no such operation on {a.type}"
        return self.code.emit(a.type.of("i1") if "cmp" in instruction else a.type, f"{instruction} {a}, {b.name}")

    return method


class Val:
    """A value in a function being built. Integers are signed, but for `//`, `%` and `>>`; pointers count bytes."""

    __slots__ = ("code", "type", "name")

    def __init__(self, code: Builder, type: Type, name: str) -> None:
        self.code, self.type, self.name = code, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("A generated value is known only at run time; use `when` or `select`.")

    def __add__(self, other: Any) -> Val:
        if self.type.element != "ptr":
            return _add(self, other)
        offset = self.code.value(other, I64)
        return self.code.emit(offset.type.of("ptr"), f"getelementptr i8, {self}, {offset}")

    def __neg__(self) -> Val:
        return self.code.emit(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __invert__(self) -> Val:
        return self ^ -1

    __radd__ = _binary("fadd", "add", swap=True)
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", swap=True)
    __mul__, __rmul__ = _binary("fmul", "mul"), _binary("fmul", "mul", swap=True)
    __truediv__, __rtruediv__ = _binary("fdiv", None), _binary("fdiv", None, swap=True)
    __floordiv__, __mod__ = _binary(None, "udiv"), _binary(None, "urem")
    __and__, __or__, __xor__ = _binary(None, "and"), _binary(None, "or"), _binary(None, "xor")
    __lshift__, __rshift__ = _binary(None, "shl"), _binary(None, "lshr")
    __lt__, __le__ = _binary("fcmp olt", "icmp slt"), _binary("fcmp ole", "icmp sle")
    __gt__, __ge__ = _binary("fcmp ogt", "icmp sgt"), _binary("fcmp oge", "icmp sge")
    eq, ne = _binary("fcmp oeq", "icmp eq"), _binary("fcmp une", "icmp ne")
    below = _binary(None, "icmp ult")  # unsigned
    signed_div, signed_rem = _binary(None, "sdiv"), _binary("frem", "srem")
    signed_shift = _binary(None, "ashr")

    def convert(self, instruction: str, element: str) -> Val:
        """Apply one of LLVM's casts, such as "bitcast" or "sitofp"."""
        result = self.type.of(element)
        return self if result == self.type else self.code.emit(result, f"{instruction} {self} to {result}")

    def resize(self, element: str, *, signed: bool = True) -> Val:
        """A wider or narrower number of the same kind."""
        grows = Type(element).bits > self.type.bits
        if self.type.is_float:
            return self.convert("fpext" if grows else "fptrunc", element)
        return self.convert(("sext" if signed else "zext") if grows else "trunc", element)

    def splat(self, lanes: int) -> Val:
        vector = Type(self.type.element, lanes)
        first = self.code.emit(vector, f"insertelement {vector} poison, {self}, i32 0")
        return first.shuffle(first, [0] * lanes)

    def shuffle(self, other: Val, picks: Any) -> Val:
        """Lanes of `self` followed by `other`, by number."""
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self.code.emit(Type(self.type.element, len(picks)), f"shufflevector {self}, {other}, {mask}")

    def lane(self, index: int) -> Val:
        return self.code.emit(Type(self.type.element), f"extractelement {self}, i32 {index}")

    def __getitem__(self, index: Any) -> Val:
        """The int64 at a word index from this pointer."""
        return self.code.load(I64, self + index * 8)

    def __setitem__(self, index: Any, word: Any) -> None:
        self.code.store(self + index * 8, self.code.value(word, I64))


_add = _binary("fadd", "add")
