"""The base of layers that only remember the options of a function."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from proa.nn._layer import Layer


class Stateless(Layer):
    """A subclass names its `function`, and is constructed with that function's arguments after the first `inputs`.

    `options` lists the arguments instead where their order differs. Each becomes an attribute that may be changed.
    """

    _function: ClassVar[Callable[..., Any]]
    _signature: ClassVar[inspect.Signature]
    _options: ClassVar[list[str]]

    def __init_subclass__(
        cls, function: Callable[..., Any] | None = None, inputs: int = 1, options: str | None = None, **kwargs: Any
    ) -> None:
        super().__init_subclass__(**kwargs)
        if function is None:
            return
        known = inspect.signature(function).parameters
        names = list(known)[inputs:] if options is None else options.split()
        cls._function, cls._signature = staticmethod(function), inspect.Signature([known[name] for name in names])
        cls._options = [name for name in names if name != "name"]

        def __init__(self: Stateless, *args: Any, **kwargs: Any) -> None:
            Stateless.__init__(self, *args, **kwargs)

        this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        __init__.__signature__ = inspect.Signature([this, *cls._signature.parameters.values()])  # type: ignore[attr-defined]
        cls.__init__ = __init__  # type: ignore[method-assign]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        try:
            given = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}: {error}.") from None
        given.apply_defaults()
        for name in self._options:
            setattr(self, name, given.arguments[name])

    def forward(self, *inputs: Any, **named: Any) -> Any:
        for name in self._options:
            named[name] = getattr(self, name)
        return self._function(*inputs, **named)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._options)
