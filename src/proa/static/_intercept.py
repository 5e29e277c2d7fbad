"""Diverts calls of existing functions, under whatever name they were imported, at no cost while it is off.

A function is diverted by giving it other code, which passes its arguments to a handler. A copy of the function
keeps the real code.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from proa._lib.mode import in_dynamic_mode, thread

Handler = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]  # of the real function and its arguments

# The function keeps its own globals, so all that this needs comes as one constant.
_TEMPLATE = """
def enclosing({cells}):
    def diverted(*args, **kwargs):
        {declaration}
        diversion = "diversion"
        if diversion.thread.is_eager or diversion.in_dynamic_mode():
            return diversion.real(*args, **kwargs)
        return diversion.handler(diversion.real, args, kwargs)
    return diverted
"""


@functools.cache
def _template(cell_count: int) -> CodeType:
    """Code can only be replaced by code that closes over as many variables."""
    cells = ", ".join(f"cell_{index}" for index in range(cell_count))
    source = _TEMPLATE.format(cells=cells, declaration=cells and f"nonlocal {cells}")
    names: dict[str, Any] = {}
    exec(compile(source, f"{__file__}:template", "exec"), names)
    code: CodeType = names["enclosing"](*range(cell_count)).__code__
    return code


class Diversion:
    """Sends the calls of `function` to `handler`, except on a thread that is running eagerly."""

    in_dynamic_mode = staticmethod(in_dynamic_mode)

    def __init__(self, function: FunctionType, handler: Handler) -> None:
        self.function, self.handler, self.thread = function, handler, thread
        code = function.__code__
        self.real = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
        self.real.__kwdefaults__ = function.__kwdefaults__
        vars(self.real).update(vars(function))
        self.real.__name__, self.real.__qualname__ = function.__name__, function.__qualname__
        template = _template(len(code.co_freevars))
        constants = tuple(self if constant == "diversion" else constant for constant in template.co_consts)
        self._code = template.replace(co_consts=constants, co_name=code.co_name, co_qualname=code.co_qualname)

    def switch(self, on: bool) -> None:
        self.function.__code__ = self._code if on else self.real.__code__
        if not hasattr(self.real, "__wrapped__"):  # `inspect.signature` follows it to the real parameters.
            if on:
                vars(self.function)["__wrapped__"] = self.real
            else:
                vars(self.function).pop("__wrapped__", None)
