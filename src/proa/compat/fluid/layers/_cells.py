"""Cells, and `rnn`, which runs one over a padded batch."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._lib.mode import in_dynamic_mode
from proa._lib.ops.recurrent import chooser, looped
from proa._lib.programs.op import op
from proa._lib.trees import leaves, mapped, mapped_shapes, refilled
from proa.compat.fluid.layers._creation import fill_constant_batch_size_like
from proa.compat.fluid.layers._static_rnn import StaticRNN
from proa.compat.fluid.layers._units import BasicGRUUnit, BasicLSTMUnit, running

__all__ = ["RNNCell", "GRUCell", "LSTMCell", "rnn"]


def swapped(x: Tensor) -> Tensor:
    return tensor.transpose(x, [1, 0, *range(2, x.ndim)])


class RNNCell:
    """One step of a recurrence. A subclass defines `call`, and for zeros as first states `state_shape`."""

    def call(self, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any]:
        """The outputs and the next states."""
        raise NotImplementedError(f"{type(self).__name__} must define call.")

    def __call__(self, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any]:
        return self.call(inputs, states, **kwargs)

    def get_initial_states(
        self, batch_ref: Any, shape: Any = None, dtype: Any = "float32", init_value: float = 0, batch_dim_idx: int = 0
    ) -> Any:
        """`init_value` in each of the nested shapes, after an axis for the batch of `batch_ref`."""
        try:
            kinds = itertools.cycle(leaves(self.state_dtype if dtype is None else dtype))
        except NotImplementedError:
            kinds = itertools.cycle(["float32"])

        def made(sizes: Any) -> Any:
            whole = [-1, *sizes[sizes[0] == -1 :]]
            return fill_constant_batch_size_like(leaves(batch_ref)[0], whole, next(kinds), init_value, batch_dim_idx)

        return mapped_shapes(made, self.state_shape if shape is None else shape)

    @property
    def state_shape(self) -> Any:
        """The nested shapes of the states, without the batch."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape.")

    @property
    def state_dtype(self) -> Any:
        """The nested dtypes of the states, or one for all."""
        raise NotImplementedError(f"{type(self).__name__} must define state_dtype.")


class GRUCell(RNNCell):
    """A GRU, whose state is also its output."""

    def __init__(
        self, hidden_size: int, param_attr: Any = None, bias_attr: Any = None, gate_activation: Any = None,
        activation: Any = None, dtype: Any = "float32", name: str = "GRUCell",
    ) -> None:  # fmt: skip
        self.hidden_size = hidden_size
        self.gru_unit = BasicGRUUnit(name, hidden_size, param_attr, bias_attr, gate_activation, activation, dtype)

    def call(self, inputs: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """The next state, twice."""
        h = self.gru_unit(inputs, states)
        return h, h

    state_shape = property(lambda self: [self.hidden_size])


class LSTMCell(RNNCell):
    """An LSTM, whose states are [h, c]."""

    def __init__(
        self, hidden_size: int, param_attr: Any = None, bias_attr: Any = None, gate_activation: Any = None,
        activation: Any = None, forget_bias: float = 1.0, dtype: Any = "float32", name: str = "LSTMCell",
    ) -> None:  # fmt: skip
        self.hidden_size, options = hidden_size, (gate_activation, activation, forget_bias, dtype)
        self.lstm_unit = BasicLSTMUnit(name, hidden_size, param_attr, bias_attr, *options)

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:  # type: ignore[override]
        """The next h, and the next states."""
        h, c = self.lstm_unit(inputs, *states)
        return h, [h, c]

    state_shape = property(lambda self: [[self.hidden_size], [self.hidden_size]])


_running = op(running)


@op
def _held(is_running: Tensor, new: Tensor, old: Tensor) -> Tensor:
    return chooser(is_running)(new, old)


def _stepped(cell: Any, inputs: Any, states: Any, lengths: Any, reverse: bool, kwargs: Any) -> tuple[Any, Any]:
    mask: Any = None if lengths is None else _running(leaves(inputs)[0], lengths)
    if in_dynamic_mode():
        return looped(cell, inputs, states, mask, 0, reverse, **kwargs)

    def in_order(x: Tensor) -> Tensor:
        return tensor.flip(x, [0]) if reverse else x

    loop, ordered, mask = StaticRNN(), mapped(in_order, inputs), None if mask is None else in_order(mask)
    with loop.step():
        now, before = mapped(loop.step_input, ordered), mapped(loop.memory, states)
        outputs, following = cell.call(now, mapped(lambda state: state, before), **kwargs)
        after = leaves(following)
        if mask is not None:
            is_running = loop.step_input(mask)
            after = [_held(is_running, new, old) for new, old in zip(after, leaves(before))]
        for old, new in zip(leaves(before), after, strict=True):
            loop.update_memory(old, new)
        loop.output(*after, *leaves(outputs))
    last = refilled(following, (stack[-1] for stack in loop.outputs))
    return refilled(outputs, map(in_order, loop.outputs[len(after) :])), last


def rnn(
    cell: Any, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None, time_major: bool = False,
    is_reverse: bool = False, **kwargs: Any,
) -> tuple[Any, Any]:  # fmt: skip
    """The outputs of `cell` at each step, and its last states, which stand still after each `sequence_length`."""
    states = initial_states
    if states is None:
        states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=int(time_major))
    inputs = inputs if time_major else mapped(swapped, inputs)
    unit = cell.gru_unit if type(cell) is GRUCell else cell.lstm_unit if type(cell) is LSTMCell else None
    if unit is not None and unit._is_plain and not kwargs:
        outputs, _, *found = unit._swept(inputs, sequence_length, leaves(states), is_reverse)
        last = found if type(cell) is LSTMCell else found[0]
    else:
        outputs, last = _stepped(cell, inputs, states, sequence_length, is_reverse, kwargs)
    return outputs if time_major else mapped(swapped, outputs), last
