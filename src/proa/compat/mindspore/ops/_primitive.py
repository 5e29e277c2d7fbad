"""Operators as objects, and the bases of users' own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from proa.compat.mindspore._tensor import Tensor

__all__ = ["Primitive", "PrimitiveWithInfer", "PrimitiveWithCheck", "prim_attr_register", "constexpr"]


class Primitive:
    """An operator. Its constructor takes the settings, and a call the inputs."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name or type(self).__name__
        self.attrs: dict[str, Any] = {}

    def add_prim_attr(self, name: str, value: Any) -> Self:
        """Set an attribute."""
        self.attrs[name] = vars(self)[name] = value
        return self

    def del_prim_attr(self, name: str) -> Self:
        """Remove an attribute."""
        self.attrs.pop(name, None)
        vars(self).pop(name, None)
        return self

    def _hint(self, *args: Any, **kwargs: Any) -> Self:
        """Advice on naming, placement or memory, which changes no result and has no effect here."""
        return self

    shard = set_strategy = set_stage = set_device = place = recompute = _hint
    set_prim_instance_name = init_prim_io_names = set_const_prim = set_const_input_indexes = _hint

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"The operator {self.name} has no kernel in proa. Define __call__ with other ops.")

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.attrs.items())
        return f"Prim[{self.name}]" + (f"<{settings}>" if settings else "")

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class PrimitiveWithInfer(Primitive):
    """A user's operator. Its rules for shapes and dtypes check a call, and `infer_value` may compute it."""

    _rules = ("infer_shape", "infer_dtype")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for rule, what in zip(self._rules, ("shape", "dtype")):
            if hasattr(self, rule):
                getattr(self, rule)(*[getattr(arg, what) if isinstance(arg, Tensor) else arg for arg in args])
        value = self.infer_value(*args) if hasattr(self, "infer_value") else None
        return super().__call__(*args, **kwargs) if value is None else value


class PrimitiveWithCheck(PrimitiveWithInfer):
    """A user's operator, whose `check_shape` and `check_dtype` check a call."""

    _rules = ("check_shape", "check_dtype")


def prim_attr_register(fn: Callable[..., None]) -> Callable[..., None]:
    """Decorate an operator's `__init__`, so that its arguments become attributes."""
    signature = inspect.signature(fn)

    @functools.wraps(fn)
    def initialize(self: Primitive, *args: Any, **kwargs: Any) -> None:
        Primitive.__init__(self)
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        for name, value in list(bound.arguments.items())[1:]:
            self.add_prim_attr(name, value)
        fn(self, *args, **kwargs)

    return initialize


def constexpr(
    fn: Any = None, get_instance: bool = True, name: str | None = None, reuse_result: bool = True, check: bool = True
) -> Any:
    """Decorate a function of constants. It simply runs at each call."""
    if fn is None:
        return functools.partial(constexpr, get_instance=get_instance)
    return fn if get_instance else lambda: fn
