"""Gives rewritten code the rewritten form of whatever it calls."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from proa._lib.layers.layer import Layer
from proa._lib.programs.rewriting import expressions, patterns, source, statements

ignored_modules = {"proa", "numpy", *sys.stdlib_module_names} - {"__main__"}  # with all that is inside them
EXEMPT = "_is_not_rewritten"  # an attribute of a function


class _Thread(threading.local):
    codes: dict[CodeType, CodeType | None] | None = None  # while a model is being rewritten
    layers: dict[int, tuple[Layer, Any]]  # each with the `forward` that it had of its own


_thread = _Thread()


@contextlib.contextmanager
def rewriting() -> Iterator[None]:
    _thread.codes, _thread.layers = {}, {}
    try:
        yield
    finally:
        _thread.codes = None
        for layer, own in _thread.layers.values():
            vars(layer).pop("forward", None)
            vars(layer).update({} if own is None else {"forward": own})
        _thread.layers = {}


def called(function: Any) -> Any:
    """`function` itself, unless a model is being rewritten."""
    if _thread.codes is None:
        return function
    if (other := expressions.substitute(function)) is not None:
        return other
    if isinstance(function, MethodType):
        return MethodType(called(function.__func__), function.__self__)
    if isinstance(function, functools.partial):
        return functools.partial(called(function.func), *function.args, **function.keywords)
    if isinstance(function, FunctionType):
        return _function(function, _thread.codes)
    if isinstance(function, Layer) and id(function) not in _thread.layers:
        for layer in function.sublayers(include_self=True):  # A built-in layer may call them.
            if id(layer) not in _thread.layers:
                _thread.layers[id(layer)] = layer, vars(layer).get("forward")
                if not _is_ignored(getattr(layer.forward, "__func__", layer.forward)):
                    vars(layer)["forward"] = functools.partial(_call, layer.forward)
    if isinstance(method := getattr(type(function), "__call__", None), FunctionType) and not _is_ignored(method):  # noqa: B004
        return MethodType(called(method), function)
    return function


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return called(function)(*args, **kwargs)


def _is_ignored(function: Any) -> bool:
    if not isinstance(function, FunctionType):
        return False
    if (inner := getattr(function, "__wrapped__", None)) is not None and not _is_ignored(inner):
        return False
    return _is_in_ignored_module(function)


def _is_in_ignored_module(function: FunctionType) -> bool:
    parts = str(function.__globals__.get("__name__")).split(".")
    is_listed = any(".".join(parts[:count]) in ignored_modules for count in range(1, len(parts) + 1))
    return is_listed or hasattr(function, EXEMPT)


def _function(function: FunctionType, codes: dict[CodeType, CodeType | None]) -> FunctionType:
    code, cells = function.__code__, dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    if source.RUNTIME in cells or _is_ignored(function) or hasattr(function, EXEMPT):
        return function
    if _is_in_ignored_module(function):  # a decorator, such as `no_grad`
        inner = vars(function)["__wrapped__"]
        cells = {name: CellType(called(inner)) if cell.cell_contents is inner else cell for name, cell in cells.items()}
    else:
        if code not in codes:
            codes[code] = source.rewritten(code, function.__globals__)
        code = codes[code] or code
    closure = tuple(cells.get(name, CellType(_RUNTIME)) for name in code.co_freevars)
    twin = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


_RUNTIME = SimpleNamespace(
    **{name: getattr(expressions, name) for name in ("both", "either", "negated", "chosen", "compared")},
    **{name: getattr(expressions, name) for name in ("sure", "items")},
    is_python=expressions.is_python, Branch=statements.Branch, Loop=statements.Loop, Steps=statements.Steps,
    UNSET=patterns.UNSET, called=called,
)  # fmt: skip
