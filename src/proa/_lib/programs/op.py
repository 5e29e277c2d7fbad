"""Makes a function of tensors one call of a program, as the functions of the API are."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from proa._engine.core import old_rules, views
from proa._engine.core.tensor import Tensor
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.program import default_main_program
from proa._lib.programs.ragged import row_wise
from proa._lib.programs.record import record
from proa._lib.programs.structured import carried
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import write
from proa._lib.trees import leaves

OPS: dict[Callable[..., Any], Callable[..., Any]] = {}  # from what a program records to the function that records it


def put(target: Any, source: Tensor) -> Any:
    """`source`, or if there is a `target` that, overwritten with it. It works in either mode."""
    if target is None:
        return source
    if isinstance(source, Variable):
        return write(default_main_program()._adopted(target), source)
    if target.stop_gradient or target._node is not None:
        return views.update("assign", target, source)
    views.write(target, source._value)  # a parameter
    return target


def op(
    function: Callable[..., Any] | None = None, /, *, rows: int = 0, out: str | None = None, stops: bool = False
) -> Any:
    """Decorate an eager function. It may read shapes, which are real when it runs; those of its results are probed.

    With `rows`, row i of the results depends only on row i of that many first arguments, and they keep a LoD.
    `out` names an argument that, if given, is overwritten with the result. An argument `training` is set to False in
    a clone for testing. With `stops`, the results have `stop_gradient` until the program turns that off.
    """
    if function is None:
        return functools.partial(op, rows=rows, out=out, stops=stops)
    signature, label = inspect.signature(function), function.__name__.lstrip("_")

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        result = row_wise(function, rows, *args, **kwargs) if rows else function(*args, **kwargs)
        return carried(result) if args and result is args[0] else result

    run = old_rules.only(old_rules.SHAPES, run)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        is_eager = in_dynamic_mode()
        if is_eager and out is None and len(args) >= max(rows, 1):
            return run(*args, **kwargs)
        try:
            given = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{label}: {error}.") from None
        target = given.arguments.pop(out, None) if out else None
        if is_eager:
            return put(target, run(*given.args, **given.kwargs))
        return put(target, record(label, run, given.args, given.kwargs))

    @functools.wraps(function)
    def stopped(*args: Any, **kwargs: Any) -> Any:
        result = call(*args, **kwargs)
        for tensor in leaves(result, Tensor):
            if not tensor.persistable:
                tensor.stop_gradient = True
        return result

    OPS[run] = stopped if stops else call
    return OPS[run]
