"""Decorators that ask the original to compile. Here the body always runs, and its ops are compiled as they recur."""

from __future__ import annotations

from typing import Any

__all__ = ["jit", "ms_function", "jit_class", "ms_class", "lazy_inline", "JitConfig"]


def jit(function: Any = None, *signature: Any, fn: Any = None, **options: Any) -> Any:
    """`function` itself. The options only guide the original's compiler."""
    function = fn if function is None else function
    return jit if function is None else function


def jit_class(cls: type) -> type:
    """`cls` itself: any class may be used in `construct`."""
    return cls


ms_function = lazy_inline = jit
ms_class = jit_class


class JitConfig:
    """Options for the original's compiler, which have no effect here."""

    def __init__(self, jit_level: str = "", **options: Any) -> None:
        self.jit_config_dict = {"jit_level": jit_level, **options}
