"""CPython's objects as generated code sees them, and the few routines that compiled functions are made of.

A routine borrows its arguments and gives a new reference. On an exception it gives null, or -1 for an integer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.values import I32, I64, PTR, Type, Val
from proa._engine.backends.cpu.python.references import Reference

_TYPE, _SIZE, _LIST_ITEMS, _LIST_ROOM = 8, 16, 24, 32  # offsets in bytes
END = 1  # what `advance` gives in place of an item


class Objects(Builder):
    """A function that handles objects, with the GIL held. The symbols of its `references` begin with `prefix`."""

    def __init__(self, prefix: str, result: Type, parameters: list[Type]) -> None:
        super().__init__(parameters, result)
        self.null, self.prefix = Val(self, PTR, "null"), prefix
        self.references: dict[str, Reference] = {}
        self._symbols: dict[Any, str] = {}

    def refer(self, rule: str, argument: Any = None) -> Val:
        """An address that is known once the code is linked."""
        symbol = self._symbols.setdefault((rule, repr(argument)), f"{self.prefix}.{len(self._symbols)}")
        self.references[symbol] = rule, argument
        return self.external(symbol)

    def constant(self, thing: Any) -> Val:
        """A literal, or a built-in class."""
        return self.refer("global", thing.__name__) if isinstance(thing, type) else self.refer("literal", thing)

    def api(self, name: str, result: Type | None, *arguments: Any) -> Val:
        """Call a function of Python's C API."""
        self.references[name] = "api", name
        return self.call(self.external(name), result, *arguments)

    def routine(self, body: Callable[..., None], *arguments: Any) -> Val:
        return self.call(self.external(body.__name__, is_near=True), ROUTINES[body][0], *arguments)

    def keep(self, thing: Val) -> Val:
        """Count one more reference. An immortal object has a negative count, which stays."""
        count = self.load(I32, thing)
        self.store(thing, count + (count >= 0).resize("i32", signed=False))
        return thing

    def release(self, thing: Val) -> None:
        """`thing` may be null."""
        self.routine(release, thing)

    def type_of(self, thing: Val) -> Val:
        return self.load(PTR, thing + _TYPE)

    def has_type(self, thing: Val, kind: type) -> Val:
        return self.type_of(thing).eq(self.constant(kind))

    def is_sequence(self, thing: Val) -> Val:
        return self.has_type(thing, list) | self.has_type(thing, tuple)

    def size_of(self, sequence: Val) -> Val:
        return self.load(I64, sequence + _SIZE)

    def items_of(self, sequence: Val, kind: type | None = None) -> Val:
        """Where the items of a list or a tuple lie."""
        if kind is not None:
            return self.load(PTR, sequence + _LIST_ITEMS) if kind is list else sequence + tuple.__basicsize__
        items = self.variable(self.items_of(sequence, tuple))
        with self.when(self.has_type(sequence, list)):
            items.value = self.items_of(sequence, list)
        return items.value

    def at(self, items: Val, index: Any) -> Val:
        return self.load(PTR, items + index * 8)


ROUTINES: dict[Callable[..., None], tuple[Type, list[Type]]] = {}  # with their signatures


def routine(result: Type, *parameters: Type) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def decorate(body: Callable[..., None]) -> Callable[..., None]:
        ROUTINES[body] = result, list(parameters)
        return body

    return decorate


def routine_code(body: Callable[..., None]) -> Objects:
    code = Objects(body.__name__, *ROUTINES[body])
    body(code, *code.parameters)
    return code


@routine(I32, PTR)
def release(code: Objects, thing: Val) -> None:
    with code.when(thing.ne(code.null)):
        with code.when((count := code.load(I32, thing)) > 1):
            code.store(thing, count - 1)
            code.give(0)
        code.api("Py_DecRef", None, thing)
    code.give(0)


@routine(I32, PTR)
def truth(code: Objects, thing: Val) -> None:
    for known in (False, None, True):
        with code.when(thing.eq(code.constant(known))):
            code.give(bool(known))
    with code.when(code.is_sequence(thing)):
        code.give(code.size_of(thing).ne(0).resize("i32", signed=False))
    code.give(code.api("PyObject_IsTrue", I32, thing))


@routine(PTR, PTR, PTR)
def item(code: Objects, owner: Val, key: Val) -> None:
    with code.when(code.is_sequence(owner) & code.has_type(key, int)):
        index, size = code.api("PyLong_AsLongLongAndOverflow", I64, key, flag := code.stack(4)), code.size_of(owner)
        index = code.select(index < 0, index + size, index)
        with code.when(index.below(size) & code.load(I32, flag).eq(0)):
            code.give(code.keep(code.at(code.items_of(owner), index)))
    with code.when(code.has_type(owner, dict)):
        with code.when((found := code.api("PyDict_GetItemWithError", PTR, owner, key)).ne(code.null)):
            code.give(code.keep(found))
        with code.when(code.api("PyErr_Occurred", PTR).ne(code.null)):
            code.give(code.null)
    code.give(code.api("PyObject_GetItem", PTR, owner, key))


@routine(PTR, PTR)
def iterate(code: Objects, iterable: Val) -> None:
    """What `advance` takes. A list or a tuple needs no iterator."""
    with code.when(code.is_sequence(iterable)):
        code.give(code.keep(iterable))
    code.give(code.api("PyObject_GetIter", PTR, iterable))


@routine(PTR, PTR, I64)
def advance(code: Objects, source: Val, index: Val) -> None:
    end = code.value(END, I64).convert("inttoptr", "ptr")
    with code.when(code.is_sequence(source)):
        with code.when(index < code.size_of(source)):
            code.give(code.keep(code.at(code.items_of(source), index)))
        code.give(end)
    found = code.api("PyIter_Next", PTR, source)
    with code.when(found.ne(code.null)):
        code.give(found)
    code.give(code.select(code.api("PyErr_Occurred", PTR).eq(code.null), end, code.null))


def _exactly(iterable: Iterable[Any], count: int) -> list[Any]:
    if len(items := list(iterable)) != count:
        raise ValueError(f"{'too many' if len(items) > count else 'not enough'} values to unpack (expected {count})")
    return items


@routine(PTR, PTR, I64)
def unpacked(code: Objects, iterable: Val, count: Val) -> None:
    """A list or a tuple of exactly `count` items."""
    with code.when(code.is_sequence(iterable)), code.when(code.size_of(iterable).eq(count)):
        code.give(code.keep(iterable))
    code.store(arguments := code.stack(16), iterable)
    code.store(arguments + 8, number := code.api("PyLong_FromSsize_t", PTR, count))
    with code.when(number.eq(code.null)):
        code.give(code.null)
    items = code.api("PyObject_Vectorcall", PTR, code.refer("global", "_exactly"), arguments, 2, code.null)
    code.release(number)
    code.give(items)


@routine(PTR, I64)
def new_list(code: Objects, count: Val) -> None:
    """With room to grow, since most that start short are then appended to."""
    with code.when((made := code.api("PyList_New", PTR, count + 8)).ne(code.null)):
        code.store(made + _SIZE, count)
    code.give(made)


@routine(PTR, PTR, PTR)
def append(code: Objects, owner: Val, new: Val) -> None:
    with code.when(code.has_type(owner, list)):
        with code.when((size := code.size_of(owner)) < code.load(I64, owner + _LIST_ROOM)):
            code.store(code.items_of(owner, list) + size * 8, code.keep(new))
            code.store(owner + _SIZE, size + 1)
            code.give(code.keep(code.constant(None)))
        with code.when(code.api("PyList_Append", I32, owner, new) < 0):
            code.give(code.null)
        code.give(code.keep(code.constant(None)))
    code.store(arguments := code.stack(16), owner)
    code.store(arguments + 8, new)
    code.give(code.api("PyObject_VectorcallMethod", PTR, code.constant("append"), arguments, 2, code.null))


@routine(PTR)
def caught(code: Objects) -> None:
    """The exception that was raised, which is then no longer pending."""
    parts = [code.stack(8) for _ in range(3)]
    code.api("PyErr_Fetch", None, *parts)
    code.api("PyErr_NormalizeException", None, *parts)
    kind, error, traceback = [code.at(part, 0) for part in parts]
    with code.when(traceback.ne(code.null)):
        code.api("PyException_SetTraceback", I32, error, traceback)
    code.release(kind)
    code.release(traceback)
    code.give(error)


@routine(PTR, PTR, I64)
def tuple_of(code: Objects, items: Val, count: Val) -> None:
    made = code.api("PyTuple_New", PTR, count)
    with code.when(made.ne(code.null)):
        for index in code.range(count):
            code.store(code.items_of(made, tuple) + index * 8, code.keep(code.at(items, index)))
    code.give(made)


@routine(PTR, PTR, PTR)
def keywords(code: Objects, values: Val, names: Val) -> None:
    """The dict of a call's keyword arguments."""
    made = code.api("PyDict_New", PTR)
    with code.when(made.ne(code.null) & names.ne(code.null)):
        for index in code.range(code.size_of(names)):
            name = code.at(code.items_of(names, tuple), index)
            with code.when(code.api("PyDict_SetItem", I32, made, name, code.at(values, index)) < 0):
                code.release(made)
                code.give(code.null)
    code.give(made)


@routine(I32, PTR, PTR, I64, PTR, I64, PTR)
def bind(code: Objects, out: Val, own: Val, total: Val, given: Val, count: Val, names: Val) -> None:
    """Fill `out` from a call. `own` has each parameter's name and its default. 0 if that takes the interpreter."""
    for index in code.range(total):
        code.store(out + index * 8, code.null)
    for index in code.range(count):
        code.store(out + index * 8, code.at(given, index))
    with code.when(names.ne(code.null)):
        for place in code.range(code.size_of(names)):
            name, found = code.at(code.items_of(names, tuple), place), code.variable(-1)
            for index in code.range(count, total):
                found.value = code.select(code.at(own, 2 * index).eq(name), index, found.value)
            with code.when(found.value < 0):
                code.give(0)
            code.store(out + found.value * 8, code.at(given, count + place))
    for index in code.range(count, total):
        with code.when(code.at(out, index).eq(code.null)):
            code.store(out + index * 8, default := code.at(own, 2 * index + 1))
            with code.when(default.eq(code.null)):
                code.give(0)
    code.give(1)
