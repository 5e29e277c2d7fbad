"""Calls a network once to learn the shapes that pass through its layers. What it does not read is never computed."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.mode import eagerly
from proa._lib.programs.input_spec import InputSpec
from proa.hapi._variables import variable_places
from proa.nn import GRU, LSTM, Layer, SimpleRNN


def _is_shape(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(n is None or isinstance(n, numbers.Integral) for n in value)


def examples(caller: str, sizes: Any, dtype: Any) -> list[Any]:
    """A network's arguments, full of zeros, from a shape or an `InputSpec`, or a nested list of them."""

    def example(size: Any, dtype: Any) -> Any:
        if isinstance(size, InputSpec):
            size, dtype = size.shape, dtype or size.dtype
        elif isinstance(size, numbers.Integral):
            size = (size,)
        if not isinstance(size, list | tuple):
            raise TypeError(f"{caller}: input_size must hold shapes or InputSpecs, got {size!r}.")
        types = list(dtype) if isinstance(dtype, list | tuple) else None
        if types is not None and len(types) != (1 if _is_shape(size) else len(size)):
            raise ValueError(f"{caller}: the dtypes {dtype!r} do not match the inputs {size!r} one for one.")
        if not _is_shape(size):
            return [example(*pair) for pair in zip(size, types or [dtype] * len(size))]
        shape = [1 if n is None or n == -1 else int(n) for n in size]
        if min(shape, default=1) < 1:
            raise ShapeError(f"{caller}: sizes must be positive, or None or -1 for any, got {size!r}.")
        return filled(Spec(shape, dtypes.as_dtype((types[0] if types else dtype) or dtypes.default_float())), 0)

    made = example(sizes, dtype)
    return made if isinstance(made, list) else [made]


def probe(caller: str, net: Layer, inputs: Sequence[Any], observe: Callable[[Layer, Any, Any], None]) -> None:
    """Run `net` in evaluation mode, with `observe(layer, inputs, output)` after each call of a layer."""
    if not isinstance(net, Layer):
        raise TypeError(f"{caller}: expected a Layer, got {type(net).__name__}.")
    layers = net.sublayers(include_self=True)
    cells = {cell for layer in layers if isinstance(layer, LSTM | GRU | SimpleRNN) for cell in layer.sublayers()}
    with contextlib.ExitStack() as undo, grad_mode(False), eagerly():
        for table, name, variable in variable_places(net):
            undo.callback(table.__setitem__, name, variable)
            table[name] = filled(Spec(variable.shape, variable.dtype), 0)
        for layer in layers:
            undo.callback(setattr, layer, "training", layer.training)
            if layer not in cells:  # A recurrent network counts as one layer.
                undo.callback(layer.register_forward_post_hook(observe).remove)
        net.eval()
        net(*inputs)


def shapes(value: Any) -> Any:
    """The shape of a tensor, or the shapes of those in a nest of lists and dicts."""
    if isinstance(value, dict | list | tuple):
        return [shapes(item) for item in (value.values() if isinstance(value, dict) else value)]
    return value.shape if isinstance(value, Tensor) else []


def print_table(heads: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Columns of text on the left, and of integers on the right."""
    cells = [list(heads), *([f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    sides = [">" if isinstance(cell, int) else "<" for cell in (rows[0] if rows else heads)]
    head, *body = ("  ".join(f"{cell:{side}{n}}" for cell, side, n in zip(row, sides, widths)) for row in cells)
    print(head, "-" * len(head), *body, "-" * len(head), sep="\n")
