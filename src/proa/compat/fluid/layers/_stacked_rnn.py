"""Several recurrent layers over a padded batch: `lstm`, and contrib's `basic_lstm` and `basic_gru`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from proa import tensor
from proa._engine.core.primitives.movement import reshaped, split
from proa._engine.core.primitives.recurrent import at_step, sweep
from proa._engine.core.tensor import Tensor
from proa._lib.ops.recurrent import check_states
from proa._lib.programs.record import declared
from proa._lib.programs.results import Result
from proa._lib.trees import listed
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.layers._cells import RNNCell, rnn, swapped
from proa.compat.fluid.layers._creation import fill_constant_batch_size_like
from proa.compat.fluid.layers._dense import dropout
from proa.compat.fluid.layers._shapes import concat
from proa.compat.fluid.layers._steps import Lstm
from proa.compat.fluid.layers._support import owner
from proa.compat.fluid.layers._units import BasicGRUUnit, BasicLSTMUnit, Unit, suffixed
from proa.nn import functional

__all__ = ["lstm"]


class _OfUnit(RNNCell):
    def __init__(self, unit: Unit) -> None:
        self.unit = unit

    def call(self, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any]:
        following = listed(self.unit(inputs, *states))
        return following[0], following


def _layer(unit: Unit, x: Tensor, states: list[Tensor], lengths: Any, reverse: bool) -> Sequence[Tensor]:
    """h at each step, and the last states."""
    if unit._is_plain:
        return unit._swept(x, lengths, states, reverse)[1:]
    if lengths is not None:
        raise NotImplementedError("basic_lstm, basic_gru: other activations with sequence_length need layers.rnn.")
    outputs, last = rnn(_OfUnit(unit), x, states, None, True, reverse)
    return [outputs, *last]


def _stacks(
    make: Callable[..., Unit], name: str, x: Tensor, first: Sequence[Any], size: int, layers: int, lengths: Any,
    between: Callable[[Tensor], Tensor], bidirectional: bool, batch_first: bool, attrs: Sequence[Any],
) -> tuple[Tensor, ...]:  # fmt: skip
    """Each direction is a stack of its own, and they meet only in the results."""
    x, ways = swapped(x) if batch_first else x, 1 + bool(bidirectional)
    first = [None if given is None else tensor.reshape(given, [layers * ways, -1, size]) for given in first]
    outputs, last = [x] * ways, {}
    for way, index in itertools.product(range(ways), range(layers)):
        own = [suffixed(attr, f"_{'fb'[way]}w_{kind}_{index}") for attr, kind in zip(attrs, "wb")]
        unit, place = make(f"{name}{'_reverse' * way}_layers_{index}", size, *own), index * ways + way
        zeros = fill_constant_batch_size_like(x, [-1, size], x.dtype, 0, 1)
        states = [zeros if given is None else given[place] for given in first]
        over_time, *last[place] = _layer(unit, outputs[way], states, lengths, bool(way))
        outputs[way] = between(over_time)
    joined, finals = concat(outputs, 2), zip(*(last[place] for place in sorted(last)))
    return swapped(joined) if batch_first else joined, *(tensor.stack(list(states)) for states in finals)


def basic_lstm(
    input: Tensor, init_hidden: Tensor | None, init_cell: Tensor | None, hidden_size: int, num_layers: int = 1,
    sequence_length: Tensor | None = None, dropout_prob: float = 0.0, bidirectional: bool = False,
    batch_first: bool = True, param_attr: Any = None, bias_attr: Any = None, gate_activation: Any = None,
    activation: Any = None, forget_bias: float = 1.0, dtype: Any = "float32", name: str = "basic_lstm",
) -> tuple[Tensor, ...]:  # fmt: skip
    """The outputs, and the last h and c of each layer and direction. Dropout follows every layer."""
    return _stacks(
        lambda *args: BasicLSTMUnit(*args, gate_activation, activation, forget_bias, dtype),  # type: ignore[call-arg]
        name, input, (init_hidden, init_cell), hidden_size, num_layers, sequence_length,
        lambda x: dropout(x, dropout_prob, dropout_implementation="upscale_in_train") if dropout_prob else x,
        bidirectional, batch_first, (param_attr, bias_attr),
    )  # fmt: skip


def basic_gru(
    input: Tensor, init_hidden: Tensor | None, hidden_size: int, num_layers: int = 1,
    sequence_length: Tensor | None = None, dropout_prob: float = 0.0, bidirectional: bool = False,
    batch_first: bool = True, param_attr: Any = None, bias_attr: Any = None, gate_activation: Any = None,
    activation: Any = None, dtype: Any = "float32", name: str = "basic_gru",
) -> tuple[Tensor, ...]:  # fmt: skip
    """The outputs, and the last state of each layer and direction. Dropout follows every layer."""
    return _stacks(
        lambda *args: BasicGRUUnit(*args, gate_activation, activation, dtype),  # type: ignore[call-arg]
        name, input, (init_hidden,), hidden_size, num_layers, sequence_length,
        lambda x: dropout(x, dropout_prob) if dropout_prob else x, bidirectional, batch_first, (param_attr, bias_attr),
    )  # fmt: skip


def _cudnn_lstm(
    x: Tensor, h: Tensor, c: Tensor, weight: Tensor, size: int, widths: list[int], places: range
) -> list[Tensor]:
    """One layer. The parameter holds both matrices of each layer and direction in turn, and then their biases."""
    check_states("lstm", (h, c), [[len(widths), x.shape[1], size]] * 2, x)
    sizes = [4 * size * columns for width in widths for columns in (width, size)] + [4 * size] * 2 * len(widths)
    parts, results = split.many(weight, axis=0, sizes=tuple(sizes)), []
    for way, place in enumerate(places):
        of_x, of_h = (swapped(reshaped(part, [4 * size, part.size // (4 * size)])) for part in parts[2 * place :][:2])
        biases = parts[2 * (len(widths) + place) :]
        gates, first = functional.linear(x, of_x, biases[0] + biases[1]), [at_step(h, place), at_step(c, place)]
        stacks = sweep(Lstm("ifco"), first, (), [gates], [of_h], (), bool(way))
        results.append([stacks[0], *(at_step(stack, way - 1) for stack in stacks)])
    outputs, *last = map(list, zip(*results))
    return [tensor.concat(outputs, 2), *map(tensor.stack, last)]


def lstm(
    input: Tensor, init_h: Tensor, init_c: Tensor, max_len: int, hidden_size: int, num_layers: int,
    dropout_prob: float = 0.0, is_bidirec: bool = False, is_test: bool = False, name: str | None = None,
    default_initializer: Any = None, seed: int = -1,
) -> tuple[Tensor, ...]:  # fmt: skip
    """cuDNN's LSTM of [steps, batch, width], with one flat parameter: the outputs, and the last h and c."""
    ways, x, last = 1 + bool(is_bidirec), input, []
    widths = [input.shape[-1]] * ways + [ways * hidden_size] * ways * (num_layers - 1)
    total = sum(4 * hidden_size * (width + hidden_size + 2) for width in widths)
    weight = parameter(owner("cudnn_lstm", name), [total], input.dtype, None, False, default_initializer)
    state = Result([ways, init_h.shape[1], hidden_size], input.dtype)
    for index in range(num_layers):
        if index and dropout_prob:
            x = dropout(x, dropout_prob, is_test, seed + index if seed >= 0 else None, None, "upscale_in_train")
        args = x, init_h, init_c, weight, hidden_size, widths, range(index * ways, (index + 1) * ways)
        x, *states = declared(_cudnn_lstm, args, Result([*x.shape[:2], ways * hidden_size], x.dtype), state, state)
        last.append(states)
    return x, *(concat(list(states), 0) for states in zip(*last))
