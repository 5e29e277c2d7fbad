"""What is known of a call's results before it runs. A probe finds it, or the function's author states it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from proa._engine.ir.dtypes import as_dtype
from proa._lib.programs.variable import Variable


class Result:
    """What holds of a result, or of a changed argument, for every size. By default, floats pass a gradient."""

    def __init__(
        self, shape: Sequence[int], dtype: Any, lod_level: int = 0, *, passes_gradient: bool | None = None,
        known: list[int | None] | None = None,
    ) -> None:  # fmt: skip
        self.shape, self.dtype, self.lod_level, self.known = tuple(shape), as_dtype(dtype), lod_level, known
        self.passes_gradient = self.dtype.is_float if passes_gradient is None else passes_gradient


class Outcome(NamedTuple):
    result: Any  # with a `Result` for each new tensor, and the variable itself for an argument changed in place
    writes: dict[Variable, Result]
    shares: bool = False
    draws: int = 0


def detached(shape: Sequence[int], dtype: Any, lod_level: int = 0) -> Result:
    """A result that passes no gradient back."""
    return Result(shape, dtype, lod_level, passes_gradient=False)


def level_of(x: Any) -> int:
    return getattr(x, "lod_level", 0)


def rows_like(x: Any, *sizes: int, dtype: Any = None, level: int | None = None) -> Result:
    """Any number of rows, by default with the sizes, dtype and levels of those of `x`."""
    return Result([-1, *(sizes or x.shape[1:])], dtype or x.dtype, level_of(x) if level is None else level)


def declares(rule: Callable[[Any], Any], draws: int = 0) -> Callable[[Any], Any]:
    """Decorate a function that changes no argument and is not to be probed.

    `rule` is given the arguments as attributes, and returns the results with a `Result` in place of each tensor.
    """

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)

        def outcome(*args: Any, **kwargs: Any) -> Outcome:
            given = signature.bind(*args, **kwargs)
            given.apply_defaults()
            return Outcome(rule(SimpleNamespace(**given.arguments)), {}, draws=draws)

        function._outcome = outcome
        return function

    return decorate
