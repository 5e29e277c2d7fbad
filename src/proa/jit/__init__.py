"""Hints to the compiler. Code that repeats is compiled anyway, so they change when, never what, it computes."""

from proa.jit._to_static import enable_to_static, ignore_module, not_to_static, to_static

__all__ = ["to_static", "not_to_static", "enable_to_static", "ignore_module"]
