"""Decorators that ask the original to compile. Here the body always runs, and its ops are compiled as they recur."""

from __future__ import annotations

import functools
import types
from typing import Any

from proa.compat.mindspore import context
from proa.compat.mindspore._compiled import Call, compiled
from proa.compat.mindspore._tensor import Function, mapped, shell

__all__ = ["jit", "ms_function", "jit_class", "ms_class", "lazy_inline", "JitConfig"]


def as_compiled(function: Function, *, always: bool = False) -> Function:
    """`function`, under the rules of compiled code in graph mode, inside other compiled code, or `always`."""

    def run(*args: Any, **kwargs: Any) -> Any:
        around = compiled.call
        if around is None and context._state.mode != context.GRAPH_MODE and not always:
            return function(*args, **kwargs)
        call = compiled.call = Call(args, kwargs)
        try:
            result = function(*args, **kwargs)
            for parameter, value in call.augmented:
                if parameter._stored()._value is value:
                    raise RuntimeError(
                        f"In compiled code, `+=` and its like write to the parameter {parameter.name} in MindSpore "
                        "2.7 and later, and leave it alone before. Say which is meant, as in --as mindspore==2.0."
                    )
            return mapped(lambda x: shell(x._tensor) if x in call.before else x, result) if call.before else result
        finally:
            compiled.call = around
            for tensor, core in call.before.items():  # There `x[i] = v` binds the name anew, which no caller sees.
                tensor._tensor = core

    return run


def jit(function: Any = None, *signature: Any, fn: Any = None, **options: Any) -> Any:
    """`function`, under the rules of compiled code. The options only guide the original's compiler."""
    function = fn if function is None else function
    if function is None:
        return jit
    if hasattr(function, "construct"):  # A cell, or its class, stays what it is.
        is_class = isinstance(function, type)
        construct = jit((function if is_class else type(function)).construct)
        function.construct = construct if is_class else types.MethodType(construct, function)  # which a copy rebinds
        return function
    return functools.wraps(function)(as_compiled(function, always=True))


def lazy_inline(function: Any = None, *signature: Any, fn: Any = None, **options: Any) -> Any:
    """`function` itself. This only guides the original's compiler."""
    function = fn if function is None else function
    return lazy_inline if function is None else function


def jit_class(cls: type) -> type:
    """`cls` itself: any class may be used in `construct`."""
    return cls


ms_function = jit
ms_class = jit_class


class JitConfig:
    """Options for the original's compiler, which have no effect here."""

    def __init__(self, jit_level: str = "", **options: Any) -> None:
        self.jit_config_dict = {"jit_level": jit_level, **options}
