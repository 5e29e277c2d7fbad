"""The base of layers that only remember the options of a function."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from proa._lib.layers.layer import Layer
from proa._lib.spellings import respell, same_as


class Stateless(Layer):
    """A subclass names its `function`, and is constructed with that function's arguments after the first `inputs`.

    `options` lists the arguments instead where their order differs. Each becomes an attribute that may be changed,
    and with `private` also has a name with an underscore, as in Paddle.
    """

    _function: ClassVar[Callable[..., Any]]
    _signature: ClassVar[inspect.Signature]
    _options: ClassVar[list[str]]
    _aliases: ClassVar[dict[str, str]] = {}

    def __init_subclass__(
        cls,
        function: Callable[..., Any] | None = None,
        inputs: int = 1,
        options: str | None = None,
        private: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init_subclass__(**kwargs)
        if function is None:
            return
        known = inspect.signature(function).parameters
        names = list(known)[inputs:] if options is None else options.split()
        cls._function, cls._signature = staticmethod(function), inspect.Signature([known[name] for name in names])
        cls._options = [name for name in names if name != "name"]
        cls._aliases = {alias: name for alias, name in getattr(function, "_aliases", {}).items() if name in names}
        for name in names if private else ():
            setattr(cls, f"_{name}", same_as(name))
        for alias, name in cls._aliases.items():
            setattr(cls, alias, same_as(name))

        def __init__(self: Stateless, *args: Any, **kwargs: Any) -> None:
            Stateless.__init__(self, *args, **kwargs)

        this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        __init__.__signature__ = inspect.Signature([this, *cls._signature.parameters.values()])  # type: ignore[attr-defined]
        vars(__init__)["_aliases"] = cls._aliases
        cls.__init__ = __init__  # type: ignore[method-assign]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        respell(type(self).__name__, kwargs, self._aliases)
        try:
            given = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}: {error}.") from None
        given.apply_defaults()
        for name, value in given.arguments.items():
            setattr(self, name, value)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        for name in self._options:
            named[name] = getattr(self, name)
        return self._function(*inputs, **named)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._options)
