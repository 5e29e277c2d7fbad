"""Private steps of layers in public functions, which are all that a model file may name."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from proa._engine.core import old_rules
from proa._engine.core.autocast import casting
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.interchange import table
from proa._lib.ops.support import frozen, is_channels_last, per_axis, window_padding
from proa._lib.programs.custom import with_gradient
from proa._lib.programs.gathering import gathered_turns, size_of
from proa._lib.programs.program import default_main_program
from proa._lib.programs.rewriting import called
from proa._lib.trees import leaves, mapped
from proa.autograd import PyLayerContext
from proa.nn import functional
from proa.tensor import cast, concat, flip, full, gather, moveaxis, squeeze, triu, unsqueeze, where, zeros_like


def causal_mask(layer: Any, length: Any) -> Tensor:
    return triu(full([length, length], -math.inf), 1)


def additive(mask: Tensor | None, like: Tensor) -> Tensor | None:
    if mask is None or mask.dtype.is_float:
        return mask
    with casting(None):
        return (cast(mask, dtypes.accumulator(like.dtype)) - 1) * 1e9


def convolve(
    rank: int, x: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, dilation: Any, groups: int,
    data_format: str, padding_mode: str = "zeros", transposed: tuple[Any, Any] | None = None,
) -> Tensor:  # fmt: skip
    name = f"conv{rank}d{'_transpose' if transposed else ''}"
    if padding_mode != "zeros":
        shape = old_rules.run(0, lambda: x.shape)
        size = tuple(shape[1:-1] if is_channels_last(name, data_format) else shape[2:])
        if isinstance(padding, str) and padding.upper() == "SAME":
            dilation, steps = 1, per_axis(name, "stride", stride, rank)
            if any(n < 0 and step > 1 for n, step in zip(size, steps)):
                raise ShapeError(f"{name}: 'SAME' {padding_mode} padding with a stride needs fixed sizes, got {size}.")
        strides = per_axis(name, "stride", stride, rank)
        widths = window_padding(name, frozen(padding), size, tuple(weight.shape[2:]), strides, data_format)
        flat = [width for pair in reversed(widths) for width in pair]
        x, padding = functional.pad(x, flat, padding_mode, data_format=data_format), 0
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups, "data_format": data_format}
    if transposed:
        options["output_padding"], options["output_size"] = transposed
    result: Tensor = getattr(functional, name)(x, weight, bias, **options)
    return result


def _over_steps(cell: Any, inputs: Any, states: Any, lengths: Any, axis: int, reverse: bool, **kwargs: Any) -> Any:
    steps = size_of(leaves(inputs)[0], axis)
    if states is None:
        states = called(cell.get_initial_states)(batch_ref=inputs, batch_dim_idx=1 - axis)

    def turn(count: Tensor, states: Any) -> tuple[Any, Any, Any]:
        time = steps - 1 - count if reverse else count
        outputs, new = called(cell)(mapped(lambda x: squeeze(gather(x, time, axis), axis), inputs), states, **kwargs)
        if lengths is not None:
            running = time < cast(lengths, "int64")
            new = mapped(lambda x, old: where(unsqueeze(running, list(range(1, x.ndim))), x, old), new, states)
        return count + 1 < steps, [count + 1, new], outputs

    (_, states), outputs = gathered_turns(turn, [full([1], 0, "int64"), states])
    return mapped(lambda x: moveaxis(flip(x, 0) if reverse else x, 0, axis), outputs), states


def _rnn(_: Any, layer: Any, inputs: Any, initial_states: Any = None, sequence_length: Any = None, **more: Any) -> Any:
    axis = int(not layer.time_major)
    return _over_steps(layer.cell, inputs, initial_states, sequence_length, axis, layer.is_reverse, **more)


def _bi_rnn(
    _: Any, layer: Any, inputs: Any, initial_states: Any = None, sequence_length: Any = None, **more: Any
) -> Any:
    (forward, first), (backward, second) = (
        _over_steps(cell, inputs, states, sequence_length, int(not layer.time_major), reverse, **more)
        for cell, states, reverse in zip((layer.cell_fw, layer.cell_bw), initial_states or (None, None), (False, True))
    )
    return mapped(lambda a, b: concat([a, b], -1), forward, backward), (first, second)


# What takes the place of these methods where a cell is the user's own. Each is given the method first.
LOOPS: dict[str, Callable[..., Any]] = {
    "RNN.forward": _rnn, "BiRNN.forward": _bi_rnn, "RNNCellBase.get_initial_states": operator.call,
}  # fmt: skip


def py_layer(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
    context, inputs = PyLayerContext(), leaves([args, list(kwargs.values())], Tensor)
    with grad_mode(False):
        results = called(layer.forward)(context, *args, **kwargs)
    tracked = [
        x for x in leaves(results, Tensor) if x.dtype.is_float and not any(x is own for own in context._constant)
    ]
    places = [place for place, x in enumerate(inputs) if x.dtype.is_float]
    if not (tracked and places):
        return results

    def backward(*grads: Tensor) -> list[Tensor]:
        given = dict(zip(tracked, grads))
        groups = [
            group for group in (results if isinstance(results, list | tuple) else [results]) if leaves(group, Tensor)
        ]
        with grad_mode(False):
            found = leaves(
                called(layer.backward)(context, *mapped(lambda x: given[x] if x in given else zeros_like(x), groups))
            )
        return [zeros_like(inputs[place]) if found[place] is None else found[place] for place in places]

    def refusal(*_: Tensor) -> list[Tensor]:
        message = f"The gradient of {layer.__name__} could not be exported with the model."
        table.operator("assert", [full([], False, "bool"), []], {"message": message}, [])
        return [zeros_like(inputs[place]) for place in places]

    adopted = [
        [default_main_program()._adopted(x) for x in xs] for xs in ([inputs[place] for place in places], tracked)
    ]
    try:
        connected = dict(zip(tracked, with_gradient(backward, *adopted)))
    except Exception:  # The model is still worth having for prediction.
        connected = dict(zip(tracked, with_gradient(refusal, *adopted)))
    return mapped(lambda leaf: connected.get(leaf, leaf) if isinstance(leaf, Tensor) else leaf, results)
