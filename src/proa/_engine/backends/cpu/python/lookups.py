"""The routines that find a field, a global or a method. Each has a site, which remembers where that was."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from proa._engine.backends.cpu.codegen.values import I32, I64, PTR, Type, Val
from proa._engine.backends.cpu.python.objects import Objects, routine
from proa._engine.backends.cpu.python.references import ABSENT, CALLING, VALUES

# Offsets in bytes, which are the same in Python 3.11 to 3.14.
_GETATTRO, _FLAGS, _DICT_OFFSET, _VERSION = 144, 168, 288, 384  # in a class
_KEYS, _INDEX_BITS, _KIND, _COUNT, _INDICES = 32, 9, 10, 24, 32  # in a dict, and then in its keys
_DEFINITION, _DESCRIPTOR_DEFINITION, _CODE, _CONVENTION = 16, 40, 8, 16  # in a built-in, and then in its definition
_MANAGED_DICT, _METHOD_DESCRIPTOR = 1 << 4, 1 << 17  # flags
_ONLY_STRINGS = 1  # a kind of keys
_BYTE = Type("i8")


@contextlib.contextmanager
def _at_place(code: Objects, owner: Val, site: Val) -> Iterator[tuple[Val, Val, Val]]:
    """Where the place of a field is known: that, the default, and the word that describes it."""
    entry, kind = code.variable(site + 8), code.type_of(owner)
    with code.forever() as loop:
        code.leave(loop, (known := code.at(entry.value, 0)).eq(code.null))
        with code.when(known.eq(kind)):
            place = code.variable(owner + (offset := entry.value[1]))
            with code.when(offset < 0):
                code.leave(loop, (values := code.at(owner + VALUES, 0)).eq(code.null))
                place.value = code.select(offset.eq(ABSENT), entry.value + 16, values + ~offset)
            yield place.value, code.at(entry.value, 2), offset
        entry.value += 24


@routine(PTR, PTR, PTR)
def get(code: Objects, owner: Val, site: Val) -> None:
    with _at_place(code, owner, site) as (place, default, _):
        found = code.select((own := code.at(place, 0)).eq(code.null), default, own)
        with code.when(found.ne(code.null)):
            code.give(code.keep(found))
    code.give(code.api("PyObject_GetAttr", PTR, owner, code.at(site, 0)))


@routine(I32, PTR, PTR, PTR)
def put(code: Objects, owner: Val, site: Val, new: Val) -> None:
    with _at_place(code, owner, site) as (place, _, offset), code.when(offset.ne(ABSENT)):
        old = code.at(place, 0)
        code.store(place, code.keep(new))
        with code.when(old.ne(code.null)):
            code.release(old)
            code.give(0)
        with code.when(offset < 0):  # The order of the fields lies before the values, behind their count.
            counted = code.at(owner + VALUES, 0) + -2
            code.store(counted, count := code.load(_BYTE, counted) + 1)
            code.store(counted + (0 - count.resize("i64")), (~offset >> 3).resize("i8"))
        code.give(0)
    code.give(code.api("PyObject_SetAttr", I32, owner, code.at(site, 0), new))


@routine(PTR, PTR)
def variable(code: Objects, site: Val) -> None:
    """A module's global. It is nearly always where it last was, which spares a search."""
    names, name, (place, key, value) = code.at(site, 0), code.at(site, 1), [code.stack(8, 8) for _ in range(3)]
    keys = code.at(names + _KEYS, 0)
    with code.when(code.load(_BYTE, keys + _KIND).eq(_ONLY_STRINGS) & (site[2] < code.load(I64, keys + _COUNT))):
        indices = code.value(1, I64) << code.load(_BYTE, keys + _INDEX_BITS).resize("i64")
        with code.when(code.at(entry := keys + (_INDICES + indices + 16 * site[2]), 0).eq(name)):
            code.give(code.keep(code.at(entry, 1)))
    place[0] = 0
    with code.forever() as loop:
        code.leave(loop, code.api("PyDict_Next", I32, names, place, key, value).eq(0))
        with code.when(code.at(key, 0).eq(name)):
            site[2] = place[0] - 1
            code.give(code.keep(code.at(value, 0)))
    code.give(code.api("PyObject_GetItem", PTR, names, name))


@routine(PTR, PTR, PTR, I64, PTR)
def call_method(code: Objects, site: Val, arguments: Val, count: Val, names: Val) -> None:
    """The site has the name, and remembers the method of a class whose objects cannot have one of their own.

    A class gets a new version whenever it or a base changes, and until then it keeps the method alive.
    """
    name, owner = code.at(site, 0), code.at(arguments, 0)
    kind = code.type_of(owner)
    with code.when(code.load(I32, kind + _VERSION).resize("i64", signed=False).ne(site[1])):
        is_plain = code.at(kind + _GETATTRO, 0).eq(code.at(code.constant(object) + _GETATTRO, 0))
        has_fields = code.load(I64, kind + _DICT_OFFSET).ne(0) | (code.load(I32, kind + _FLAGS) & _MANAGED_DICT).ne(0)
        with code.when(has_fields | ~is_plain):
            code.give(code.api("PyObject_VectorcallMethod", PTR, name, arguments, count, names))
        found = code.api("_PyType_Lookup", PTR, kind, name)
        version, flags = code.load(I32, kind + _VERSION).resize("i64", signed=False), code.variable(0, I32)
        with code.when(found.ne(code.null) & version.ne(0)):
            flags.value = code.load(I32, code.type_of(found) + _FLAGS)
        with code.when((flags.value & _METHOD_DESCRIPTOR).eq(0)):
            code.give(code.api("PyObject_VectorcallMethod", PTR, name, arguments, count, names))
        site[1], site[2], site[3] = version, found.convert("ptrtoint", "i64"), 0
        with code.when(code.type_of(found).eq(code.refer("method_descriptor"))):
            definition, home = code.at(found + _DESCRIPTOR_DEFINITION, 0), code.at(found + _DEFINITION, 0)
            with code.when(code.load(I32, definition + _CONVENTION).eq(CALLING) & home.eq(kind)):
                site[3] = code.load(I64, definition + _CODE)
    with code.when(site[3].ne(0)):
        code.give(code.call(code.at(site, 3), PTR, owner, arguments + 8, count - 1, names))
    result = code.api("PyObject_Vectorcall", PTR, method := code.keep(code.at(site, 2)), arguments, count, names)
    code.release(method)
    code.give(result)


@routine(PTR, PTR, PTR, I64, PTR)
def call(code: Objects, callee: Val, arguments: Val, count: Val, names: Val) -> None:
    """A twin, or a built-in that is called like one, is entered directly."""
    with code.when(code.type_of(callee).eq(code.refer("built_in"))):
        definition = code.at(callee + _DEFINITION, 0)
        with code.when(code.load(I32, definition + _CONVENTION).eq(CALLING)):
            owner = code.at(callee + _DEFINITION, 1)
            code.give(code.call(code.at(definition + _CODE, 0), PTR, owner, arguments, count, names))
    code.give(code.api("PyObject_Vectorcall", PTR, callee, arguments, count, names))
