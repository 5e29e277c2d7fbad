"""What compiled code refers to. It is cached with these descriptions, and linked with each process's addresses."""

from __future__ import annotations

import builtins
import ctypes
import functools
import inspect
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import BuiltinFunctionType, CodeType, FunctionType, MemberDescriptorType, MethodDescriptorType
from typing import Any, cast

from proa._engine.backends.cpu.codegen.machine import address_in, immortal

Reference = tuple[str, Any]  # the name of a rule below, and an argument that `marshal` can store

# Python 3.11 keeps an object's fields in an array, until its `__dict__` is asked for. Here it points to that.
VALUES, _MOST_VALUES = -32, 30 * 8
ABSENT = -(1 << 20)  # in place of an offset there: an object that has the array cannot have this field
CALLING = 0x82  # the convention of twins: arguments in an array, and keywords by their names
_TP_NEW = 65  # the number of that slot
_HOOKS = "__getattribute__", "__setattr__", "__del__"
_rules: dict[str, Callable[[Any, Any], int]] = {}


def address_of(reference: Reference, function: Any, twins: Mapping[FunctionType, Any]) -> int:
    rule, argument = reference
    if rule == "global" and type(callee := named(function, argument)) is FunctionType and callee in twins:
        return id(twins[callee])
    return _rules[rule](function, argument)


def named(function: FunctionType, name: str) -> Any:
    """What a global name stands for."""
    return function.__globals__[name] if name in function.__globals__ else getattr(builtins, name)


def _rule(rule: Callable[[Any, Any], int]) -> Callable[[Any, Any], int]:
    return _rules.setdefault(rule.__name__.lstrip("_"), rule)


def _words(words: Iterable[int]) -> int:
    address: int = immortal(array("q", [*words, 0])).buffer_info()[0]
    return address


def _interned(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_interned, value))
    return sys.intern(value) if type(value) is str else value


@_rule
def _literal(function: FunctionType, value: Any) -> int:
    return id(immortal(_interned(value)))


@_rule
def _global(function: FunctionType, name: str) -> int:
    return id(immortal(named(function, name)))


@_rule
def _variable(function: FunctionType, name: str) -> int:
    """The module's dict, the name, and the place in that dict where it was last found."""
    return _words([id(function.__globals__), _literal(function, name)])


@_rule
def _member(function: FunctionType, names: tuple[str, str]) -> int:
    """`_variable`, in a module that the function names."""
    return _words([id(vars(named(function, names[0]))), _literal(function, names[1])])


@_rule
def _method(function: FunctionType, site: tuple[str, int]) -> int:
    """The name, a version that no class has, and room for the method and its code."""
    return _words([_literal(function, site[0]), -1, 0])


@_rule
def _built_in(function: FunctionType, _: None) -> int:
    return id(BuiltinFunctionType)


@_rule
def _method_descriptor(function: FunctionType, _: None) -> int:
    return id(MethodDescriptorType)


@_rule
def _original(function: FunctionType, _: None) -> int:
    return id(function)


@_rule
def _interpreted(function: FunctionType, code: CodeType) -> int:
    return id(immortal(FunctionType(code, function.__globals__)))


@_rule
def _parameters(function: FunctionType, first: int) -> int:
    """The name of each, and its default or null."""
    own = list(inspect.signature(function).parameters.values())[first:]
    pairs = [(_literal(function, each.name), 0 if each.default is each.empty else id(each.default)) for each in own]
    return _words(word for pair in pairs for word in pair)


@_rule
def _api(function: FunctionType, name: str) -> int:
    return address_in(ctypes.pythonapi, name)


@_rule
def _object_new(function: FunctionType, _: None) -> int:
    get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(("PyType_GetSlot", ctypes.pythonapi))
    address: int = get_slot(object, _TP_NEW)
    return address


@_rule
def _attribute(function: FunctionType, name: str) -> int:
    return _places_of(sys.intern(name))


def _classes_from(base: type) -> Iterator[type]:
    kinds: list[type] = type.__subclasses__(base)
    for kind in kinds:
        if str(vars(kind).get("__module__")).startswith("proa."):
            yield kind
            yield from _classes_from(kind)


@functools.cache
def _declared() -> dict[str, list[type]]:
    """By name, the classes of the engine and their heirs that declare such a field, and let nothing get in its way."""
    found: dict[str, list[type]] = {}
    for kind in _classes_from(object):
        is_own = all(base.__module__.startswith("proa.") for base in kind.__mro__[:-1])
        if is_own and all(getattr(kind, hook, None) is getattr(object, hook, None) for hook in _HOOKS):
            bases = [vars(base) for base in kind.__mro__ if base.__module__.startswith("proa._")]
            for name in {
                name for own in bases for name in (*own.get("__slots__", ()), *own.get("__annotations__", ()))
            }:
                found.setdefault(name, []).append(kind)
    return found


def _word_at(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


@functools.cache
def _places_of(name: str) -> int:
    """The name, and then each class in which its place is known: the class, that place, and any default or null.

    The place of a slot is its offset. That of another field is the complement of its offset among the `VALUES`.
    """
    words = [id(immortal(name))]
    for kind in _declared().get(name, ()):
        found = inspect.getattr_static(kind, name, ...)
        if type(found) is MemberDescriptorType:
            setattr(probe := cast(Any, object).__new__(kind), name, name)
            words += id(kind), _offset_of(name, id(probe), kind.__basicsize__), 0
        elif sys.version_info < (3, 12) and kind.__dictoffset__ and not inspect.isdatadescriptor(found):
            setattr(probe := cast(Any, object).__new__(kind), name, name)
            default = id(found) * (found is None or found is False)
            if values := _word_at(id(probe) + VALUES):
                words += id(kind), ~_offset_of(name, values, _MOST_VALUES), default
            elif default:
                words += id(kind), ABSENT, default
    return _words(words)


def _offset_of(thing: object, start: int, nbytes: int) -> int:
    return next(offset for offset in range(0, nbytes, 8) if _word_at(start + offset) == id(thing))
