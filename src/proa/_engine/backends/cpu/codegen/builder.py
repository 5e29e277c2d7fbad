"""Builds one LLVM function from loops, conditions and vector operations, so that kernels read like algorithms.

No fast-math flag is ever set: LLVM may not reorder or contract the arithmetic written here.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.codegen.values import I32, I64, PTR, Type, Val

_KERNEL_PARAMETERS = (PTR, I64, I64, PTR)


class Variable:
    """A mutable value. LLVM keeps it in a register."""

    def __init__(self, code: Builder, first: Val) -> None:
        self.code, self.type = code, first.type
        self.place = code.stack(max(first.type.lanes, 1) * first.type.itemsize)
        self.value = first

    @property
    def value(self) -> Val:
        return self.code.load(self.type, self.place)

    @value.setter
    def value(self, new: Any) -> None:
        self.code.store(self.place, self.code.value(new, self.type))


class Builder:
    """By default the function is a kernel: `(arguments, first unit, end of units, this thread's scratch)`."""

    def __init__(self, parameters: Sequence[Type] = _KERNEL_PARAMETERS, result: Type | None = None) -> None:
        self.target, self.result = host.target(), result
        self.parameters = [Val(self, type, f"%p{index}") for index, type in enumerate(parameters)]
        self.arguments: dict[str, Val] = {}
        self.imports: dict[str, int] = {}
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._declarations: dict[str, None] = {}
        self._count = 0
        self._prefixes: dict[str, Val] = {}  # how many lanes each mask from `first_lanes` has

    def source(self, name: str) -> str:
        bits = self.target.vector_bytes * 8
        attributes = f'nounwind "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}" "no-builtins"'
        head = f"define {self.result or 'void'} @{name}({', '.join(map(str, self.parameters))}) {attributes} {{"
        end = "unreachable" if self.result else "ret void"
        return "\n".join([head, *self._entry, *self._lines, end, "}", *self._declarations])

    # Values

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def emit(self, type: Type, instruction: str) -> Val:
        name = "%" + self._fresh()
        self._lines.append(f"{name} = {instruction}")
        return Val(self, type, name)

    def statement(self, instruction: str) -> None:
        self._lines.append(instruction)

    def value(self, x: Any, type: Type) -> Val:
        """`x` itself, or a Python number as a constant of `type`."""
        return x if isinstance(x, Val) else Val(self, type, type.literal(x))

    def matched(self, a: Any, b: Any) -> tuple[Val, Val]:
        """Two operands of one type: numbers become constants, and a scalar is spread over a vector's lanes."""
        a = self.value(a, b.type if isinstance(b, Val) else I64)
        b = self.value(b, a.type)
        if a.type.lanes != b.type.lanes:
            a, b = (a, b.splat(a.type.lanes)) if a.type.lanes else (a.splat(b.type.lanes), b)
        assert a.type == b.type, f"{a.type} meets {b.type}"
        return a, b

    def variable(self, first: Any, type: Type = I64) -> Variable:
        return Variable(self, self.value(first, type))

    def stack(self, nbytes: int, alignment: int = 64) -> Val:
        name = "%" + self._fresh()
        self._entry.append(f"{name} = alloca [{nbytes} x i8], align {alignment}")
        return Val(self, PTR, name)

    def external(self, symbol: str, *, is_near: bool = False) -> Val:
        """The address of a symbol that is given when the code is linked. One that `is_near` is linked with it."""
        self._declarations[f"@{symbol} = external {'hidden ' * is_near}global i8"] = None
        return Val(self, PTR, "@" + symbol)

    def imported(self, symbol: str, address: int) -> Val:
        """A function of this process. Its address is no part of the code, which is cached."""
        self.imports[symbol] = address
        return self.external(symbol)

    def lane_numbers(self, type: Type) -> Val:
        return Val(self, type, f"<{', '.join(f'{type.element} {lane}' for lane in range(type.lanes))}>")

    def integer(self, name: str) -> Val:
        """The kernel argument `name`, one 64-bit word."""
        if name not in self.arguments:
            body, self._lines = self._lines, self._entry
            self.arguments[name] = self.parameters[0][len(self.arguments)]
            self._lines = body
        return self.arguments[name]

    def pointer(self, name: str) -> Val:
        return self.integer(name).convert("inttoptr", "ptr")

    def integers(self, names: str) -> list[Val]:
        return [self.integer(name) for name in names.split()]

    def pointers(self, names: str) -> list[Val]:
        return [self.pointer(name) for name in names.split()]

    def lanes(self, element: Type) -> int:
        """How many of `element` fill a register."""
        return self.target.vector_bytes // element.itemsize

    # Operations

    def call(self, function: str | Val, result: Type | None, *arguments: Any) -> Val:
        """Call a function by name or through a pointer. Python integers are passed as int64."""
        values = [self.value(argument, I64) for argument in arguments]
        if isinstance(function, str):
            types = ", ".join(str(v.type) for v in values)
            self._declarations[f"declare {result or 'void'} @{function}({types})"] = None
        callee = "@" + function if isinstance(function, str) else function.name
        text = f"call {result or 'void'} {callee}({', '.join(map(str, values))})"
        if result is None:
            self.statement(text)
            return self.value(0, I64)
        return self.emit(result, text)

    def intrinsic(self, name: str, first: Val, *rest: Any) -> Val:
        others = [self.matched(first, other)[1] for other in rest]
        return self.call(f"llvm.{name}.{first.type.suffix}", first.type, first, *others)

    def fma(self, a: Val, b: Any, c: Any) -> Val:
        """a * b + c, rounded once where the CPU can."""
        if a.type.is_float and self.target.has_fma:
            return self.intrinsic("fma", a, b, c)
        return a * b + c

    def select(self, condition: Val, a: Any, b: Any) -> Val:
        a, b = self.matched(a, b)
        return self.emit(a.type, f"select {condition}, {a}, {b}")

    def min(self, a: Any, b: Any) -> Val:
        return self.intrinsic("smin", *self.matched(a, b))

    def max(self, a: Any, b: Any) -> Val:
        return self.intrinsic("smax", *self.matched(a, b))

    def any(self, mask: Val) -> Val:
        return self.call(f"llvm.vector.reduce.or.{mask.type.suffix}", Type("i1"), mask)

    def first_lanes(self, count: Val, lanes: int) -> Val:
        """A mask of the first `count` lanes; `count` may be outside [0, lanes]."""
        clamped = self.max(self.min(count, lanes), 0).resize("i32")
        mask = self.lane_numbers(Type("i32", lanes)) < clamped
        self._prefixes[mask.name] = clamped
        return mask

    # Memory

    def load(self, type: Type, address: Val, mask: Val | None = None) -> Val:
        """Lanes outside `mask` touch no memory and read as zero. A vector of addresses is gathered."""
        if mask is None and not address.type.lanes:
            return self.emit(type, f"load {type}, {address}, align {type.itemsize}")
        if (
            mask is not None
            and mask.name in self._prefixes
            and not address.type.lanes
            and not self.target.has_masked_loads
        ):
            return self._load_in_pieces(type, address, self._prefixes[mask.name])
        mask = self.value(1, type.of("i1")) if mask is None else mask
        name = f"llvm.masked.{'gather' if address.type.lanes else 'load'}.{type.suffix}.{address.type.suffix}"
        return self.call(name, type, address, self.value(type.itemsize, I32), mask, self.value(0, type))

    def store(self, address: Val, value: Val, mask: Val | None = None) -> None:
        type = value.type
        if mask is None and not address.type.lanes:
            self.statement(f"store {value}, {address}, align {type.itemsize}")
            return
        if (
            mask is not None
            and mask.name in self._prefixes
            and not address.type.lanes
            and not self.target.has_masked_stores
        ):
            self._store_in_pieces(address, value, self._prefixes[mask.name])
            return
        mask = self.value(1, type.of("i1")) if mask is None else mask
        name = f"llvm.masked.{'scatter' if address.type.lanes else 'store'}.{type.suffix}.{address.type.suffix}"
        self.call(name, None, value, address, self.value(type.itemsize, I32), mask)

    def _load_in_pieces(self, type: Type, address: Val, count: Val) -> Val:
        """The first `count` lanes, by one plain load for each bit of `count`, from the last piece to the first."""
        rest, size = self.value(0, Type(type.element, 1)), 1
        while size < type.lanes:
            grown = self.variable(rest.shuffle(self.value(0, rest.type), range(2 * size)))
            with self.when((count & size).ne(0)):
                piece = self.load(rest.type, address + (count & -2 * size).resize("i64") * type.itemsize)
                grown.value = piece.shuffle(rest, range(2 * size))
            rest, size = grown.value, 2 * size
        whole = self.variable(rest)
        with self.when(count.eq(size)):
            whole.value = self.load(type, address)
        return whole.value

    def _store_in_pieces(self, address: Val, value: Val, count: Val) -> None:
        """The first `count` lanes, by one plain store for each bit of `count`."""
        size, place = value.type.lanes, self.variable(address)
        with self.when(count.eq(size)):
            self.store(address, value)
        while size := size // 2:
            low = value.shuffle(value, range(size))
            rest = self.variable(low)
            with self.when((count & size).ne(0)):
                self.store(place.value, low)
                place.value += size * value.type.itemsize
                rest.value = value.shuffle(value, range(size, 2 * size))
            value = rest.value

    def prefetch(self, address: Val, *, to_write: bool = False, is_soon: bool = True) -> None:
        """Ask for a cache line, in the second level unless it `is_soon` needed. No address makes it fault."""
        self.call("llvm.prefetch.p0", None, address, *(self.value(n, I32) for n in (int(to_write), 2 + is_soon, 1)))

    def relax(self) -> None:
        """One turn of a loop that only waits."""
        if self.target.spin_hint:
            declaration, call = self.target.spin_hint
            self._declarations[declaration] = None
            self.statement(call)

    # Control flow

    def label(self) -> str:
        return self._fresh()

    def open(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.statement(f"br label %{label}")

    def give(self, value: Any) -> None:
        """Return from a function that has a result."""
        assert self.result is not None
        self.statement(f"ret {self.value(value, self.result)}")
        self.open(self._fresh())

    @contextlib.contextmanager
    def when(self, condition: Val) -> Iterator[None]:
        body, after = self._fresh(), self._fresh()
        self.statement(f"br {condition}, label %{body}, label %{after}")
        self.open(body)
        yield
        self.jump(after)
        self.open(after)

    @contextlib.contextmanager
    def forever(self) -> Iterator[str]:
        """A loop that ends at `leave(loop, condition)`."""
        head, after = self._fresh(), self._fresh()
        self.jump(head)
        self.open(head)
        yield after
        self.jump(head)
        self.open(after)

    def leave(self, loop: str, condition: Val) -> None:
        onward = self._fresh()
        self.statement(f"br {condition}, label %{loop}, label %{onward}")
        self.open(onward)

    def range(self, start: Any, stop: Any = None, step: Any = 1) -> Iterator[Val]:
        """A run-time loop: the body of the Python `for` is emitted once."""
        start, stop = (0, start) if stop is None else (start, stop)
        counter = self.variable(start)
        with self.forever() as loop:
            index = counter.value
            self.leave(loop, index >= stop)
            yield index
            counter.value = index + step

    def units(self) -> Iterator[Val]:
        """The loop over this call's share of a kernel's work."""
        return self.range(self.parameters[1], self.parameters[2])

    def vectors(self, count: Val, lanes: int) -> Iterator[tuple[Val, Val | None]]:
        """A loop over `count` elements, emitted twice: whole vectors with no mask, then the masked tail."""
        whole = count & -lanes
        for index in self.range(0, whole, lanes):
            yield index, None
        with self.when(whole < count):
            yield whole, self.first_lanes(count - whole, lanes)

    def split(self, index: Val, *sizes: Val) -> list[Val]:
        """`index` as digits, most significant first. `sizes` are the bases of all digits but the first."""
        digits = []
        for size in reversed(sizes):
            digits.append(index % size)
            index = index // size
        return [index, *reversed(digits)]
