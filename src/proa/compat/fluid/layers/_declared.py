"""Calls whose results' shapes depend on lengths or values, and so are declared and not probed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from proa._core.recorder import state
from proa._ir.dtypes import as_dtype
from proa.device._mode import in_dynamic_mode
from proa.static._program import default_main_program
from proa.static._tree import leaves, mapped
from proa.static._variable import Variable
from proa.static._writes import append_call


class Out(NamedTuple):
    shape: Sequence[int]
    dtype: Any
    lod_level: int = 0


def level_of(x: Any) -> int:
    return getattr(x, "lod_level", 0)


def rows_like(x: Any, *sizes: int, dtype: Any = None, level: int | None = None) -> Out:
    """Any number of rows, by default with the sizes, dtype and levels of those of `x`."""
    return Out([-1, *(sizes or x.shape[1:])], dtype or x.dtype, level_of(x) if level is None else level)


def declared(function: Callable[..., Any], args: Sequence[Any], *outs: Out, has_gradient: bool = True) -> Any:
    """`function(*args)`, now in dygraph and otherwise in each run. It returns one new tensor for each of `outs`."""
    if in_dynamic_mode():
        return function(*args)
    program, name = default_main_program(), function.__name__.lstrip("_")
    stem, args = program._name(name), mapped(program._adopted, tuple(args))
    is_constant = not (has_gradient and state.grad_enabled) or all(v.stop_gradient for v in leaves(args, Variable))
    results = []
    for index, (shape, dtype, lod_level) in enumerate(outs):
        stops = is_constant or not as_dtype(dtype).is_float
        results.append(Variable(program.current_block(), f"{stem}.tmp_{index}", shape, as_dtype(dtype), stops))
        results[-1].lod_level = lod_level
    result = results[0] if len(results) == 1 else tuple(results)
    call = append_call(name, function, args, result, no_grad=not state.grad_enabled)
    if not (has_gradient and state.grad_enabled):
        call.flows = frozenset()
    return result
