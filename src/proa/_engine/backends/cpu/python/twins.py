"""Makes the compiled twin of a function, and puts it wherever proa's modules and classes have the function."""

from __future__ import annotations

import ast
import atexit
import contextlib
import ctypes
import functools
import hashlib
import linecache
import marshal
import os
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

from proa._engine.backends.cpu import cache
from proa._engine.backends.cpu.codegen import builder, machine, values
from proa._engine.backends.cpu.python import expressions, frames, lookups, objects, references, statements
from proa._engine.ir.hot import marked

twins: dict[FunctionType, Any] = {}
_compiler: subprocess.Popen[bytes] | None = None
_looked_for: object = None  # what was so when the cache was last searched


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def are_possible() -> bool:
    """Whether this interpreter lays objects out as `objects` expects."""
    is_special = hasattr(sys, "gettotalrefcount") or sysconfig.get_config_var("Py_GIL_DISABLED")
    return sys.implementation.name == "cpython" and sys.version_info < (3, 15) and not is_special


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if type(inner) is CodeType:
            yield from _codes_in(inner)


@functools.lru_cache(1)
def _definitions(file: str) -> dict[CodeType, tuple[ast.FunctionDef, ast.Module]]:
    """By their code, so that a file which has changed since its import matches nothing."""
    module = ast.parse("".join(linecache.getlines(file)))
    trees = {
        min([tree.lineno, *(node.lineno for node in tree.decorator_list)]): tree
        for tree in ast.walk(module)
        if type(tree) is ast.FunctionDef
    }
    codes = _codes_in(compile(module, file, "exec", dont_inherit=True))
    return {code: (trees[code.co_firstlineno], module) for code in codes if code.co_firstlineno in trees}


def _owner(function: FunctionType) -> type | None:
    *classes, _ = function.__qualname__.split(".")
    return function.__globals__[classes[0]] if classes else None


@functools.cache
def _digest(name: str) -> bytes:
    module: Any = sys.modules[name]
    return hashlib.sha256(module.__loader__.get_data(module.__file__)).digest()


@functools.cache
def _translator() -> bytes:
    """A digest of all that the code of every function depends on."""
    own = [
        _digest(module.__name__)
        for module in (builder, values, expressions, frames, lookups, objects, references, statements)
    ]
    return hashlib.sha256(repr((sys.version, machine.settings(), own)).encode()).digest()


def _name_of(function: Any) -> str:
    """Of its entry in the cache."""
    # The code too, since the file may have changed after its import. A set has no fixed order.
    codes = [
        (
            code.co_qualname,
            code.co_firstlineno,
            code.co_code,
            code.co_names,
            [c for c in code.co_consts if type(c) not in (CodeType, frozenset)],
        )
        for code in _codes_in(function.__code__)
    ]
    own = _digest(function.__module__) + repr(codes).encode()
    return f"python_{hashlib.sha256(_translator() + own).hexdigest()}"


def _compile(function: Any, name: str) -> bytes | None:
    """Its symbol and its object code, with what that refers to. None if its source is not there."""
    if function in objects.ROUTINES:
        code, symbol = objects.routine_code(function), function.__name__
    elif trees := _definitions(function.__code__.co_filename).get(function.__code__):
        code, symbol = statements.translated(function, *trees, is_method=_owner(function) is not None), name
    else:
        return None
    cache.store(
        name, entry := marshal.dumps((symbol, machine.compiled(code.source(symbol), code.target), code.references))
    )
    return entry


def _entries(functions: Sequence[Any], *, may_compile: bool) -> dict[Any, bytes]:
    names = {function: _name_of(function) for function in [*objects.ROUTINES, *functions]}
    found = {each: cache.load(name) or (_compile(each, name) if may_compile else None) for each, name in names.items()}
    _definitions.cache_clear()
    return {function: entry for function, entry in found.items() if entry is not None}


def twins_of(functions: Sequence[Any], *, may_compile: bool) -> dict[FunctionType, Any]:
    """Built-in functions and methods that do the same, for those that can be had."""
    entries = _entries(functions, may_compile=may_compile)
    if (
        not (functions := [each for each in functions if each in entries])
        or not entries.keys() >= objects.ROUTINES.keys()
    ):
        return {}
    images, symbols, imports = [], {}, dict[str, Any]()
    definitions = {each: _MethodDef(each.__name__.encode(), None, references.CALLING) for each in functions}
    made = {function: _builtin(function, machine.immortal(definitions[function])) for function in functions}
    known = twins | made
    for function, entry in entries.items():
        symbols[function], image, wanted = marshal.loads(entry)
        images.append(image)
        imports |= {symbol: references.address_of(wanted[symbol], function, known) for symbol in wanted}
    addresses = machine.link(images, symbols.values(), imports)
    for function, definition in definitions.items():
        definition.code = addresses[symbols[function]]
    return made


def fill_cache() -> None:
    _entries(marked, may_compile=True)


def _builtin(function: FunctionType, own: _MethodDef) -> Any:
    owner, definition = _owner(function), ctypes.byref(own)
    make = ctypes.pythonapi["PyDescr_NewMethod" if owner else "PyCFunction_NewEx"]
    make.restype = ctypes.py_object
    return machine.immortal(make(ctypes.py_object(owner), definition) if owner else make(definition, None, None))


def install(*, waits: bool = False, may_start_compiler: bool = False) -> None:
    """Replace the marked functions that the cache has. If it `waits`, that is all of them."""
    global _compiler, _looked_for
    if len(twins) == len(marked) or not are_possible():
        return
    situation = len(marked), _compiler and _compiler.poll()
    if waits or situation != _looked_for:
        twins.update(made := twins_of([each for each in marked if each not in twins], may_compile=waits))
        replace(made)
        _looked_for = situation
    if may_start_compiler and _compiler is None and len(twins) < len(marked) and cache.directory() is not None:
        with contextlib.suppress(OSError):
            _compiler = _start_compiler()


def _start_compiler() -> subprocess.Popen[bytes]:
    """It takes seconds, which a program should not wait for. What is not done at exit is left to a later run."""
    modules, nowhere = sorted({function.__module__ for function in marked}), subprocess.DEVNULL
    root = os.path.dirname(next(iter(sys.modules["proa"].__path__)))
    environment = os.environ | {"PYTHONPATH": root, "PROA_RECORDER": "interpreted"}
    command = [sys.executable, "-P", "-m", __name__.rpartition(".")[0], *modules]
    process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, env=environment)
    atexit.register(_stop, process, os.getpid())
    return process


def _stop(process: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() == parent:
        process.kill()
        process.wait()


def replace(others: dict[Any, Any]) -> None:
    by_identity = {id(old): new for old, new in others.items()}
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("proa.")]
    for home in [*modules, *filter(None, map(_owner, twins))]:
        own = dict(vars(home))
        names = dict(zip(map(id, own.values()), own))
        for identity in by_identity.keys() & names.keys():
            setattr(home, names[identity], by_identity[identity])
