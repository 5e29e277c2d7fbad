"""Contrib's LSTM and GRU steps, whose parameters are made at the first call, and their loop over a padded batch."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from proa import nn, tensor
from proa._engine.core.primitives.movement import positions, reshaped, split
from proa._engine.core.primitives.recurrent import Step, at_step, sweep
from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec
from proa._lib.ops.recurrent import check_states
from proa._lib.programs.record import declared
from proa._lib.programs.results import Result
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.layers._activations import activate
from proa.compat.fluid.layers._shapes import concat
from proa.compat.fluid.layers._shapes import split as split_layer
from proa.compat.fluid.layers._steps import Gru, Holding, Lstm
from proa.nn import functional
from proa.utils import unique_name


def suffixed(attr: Any, suffix: str) -> Any:
    """`attr`, with `suffix` after its name if it has one."""
    if getattr(attr, "name", None) is None:
        return attr
    attr = copy.copy(attr)
    attr.name += suffix
    return attr


def running(x: Tensor, lengths: Tensor | None) -> Tensor:
    """For a time-major `x`, [steps, batch, 1]: whether each sequence still lasts."""
    steps, batch = x.shape[:2]
    if lengths is None:
        return filled(Spec((steps, batch, 1), dtypes.bool_), True)
    return positions((steps, 1, 1), 0) < reshaped(tensor.cast(lengths, "int64"), (batch, 1))


def _recurrent(
    x: Tensor, lengths: Any, states: list[Tensor], pairs: list[Sequence[Tensor]], cell: Step, reverse: bool
) -> list[Tensor]:
    width, size = x.shape[2], pairs[0][0].shape[0] - x.shape[2]
    check_states("rnn", states, [[x.shape[1], size]] * len(states), x)
    halves = [split.many(weight, axis=0, sizes=(width, size)) for weight, _ in pairs]
    addends = [functional.linear(x, top, bias) for (top, _), (_, bias) in zip(halves, pairs)]
    weights, first = [bottom for _, bottom in halves], [*states, states[0].detach()]
    *stacks, outputs = sweep(Holding(cell), first, [running(x, lengths)], addends, weights, (), reverse)
    return [outputs, stacks[0], *(at_step(stack, 0 if reverse else -1) for stack in stacks)]


class Unit(nn.Layer):
    _cell: Step

    def __init__(self, name_scope: str, hidden_size: int, attrs: Any, activations: Any, dtype: Any) -> None:
        super().__init__(name_scope, dtype)
        self._full_name = unique_name.generate(f"{name_scope}/{type(self).__name__}")
        self._hidden_size, self._attrs, self._activations, self._is_built = hidden_size, attrs, activations, False

    def _pairs(self, width: int) -> list[tuple[Tensor, Tensor]]:
        """The weight and bias of each product, for an input of `width`."""
        raise NotImplementedError

    def _made(self, width: int, gates: int, is_bias: bool, suffix: str = "") -> Any:
        shape, attr = [width + self._hidden_size, gates * self._hidden_size], suffixed(self._attrs[is_bias], suffix)
        return parameter(self._full_name, shape[is_bias:], self._dtype, attr, is_bias)

    def _activated(self, which: int, x: Tensor) -> Tensor:
        own = self._activations[which]
        return own(x) if own else activate(x, ("sigmoid", "tanh")[which])

    @property
    def _is_plain(self) -> bool:
        return not any(self._activations)

    def _swept(self, x: Tensor, lengths: Any, states: list[Tensor], reverse: bool) -> list[Tensor]:
        """Over a time-major `x`: h at each step, h that stands still after a sequence's end, and the last states."""
        over_time, last = (
            Result([*x.shape[:2], self._hidden_size], x.dtype),
            Result([x.shape[1], self._hidden_size], x.dtype),
        )
        args = x, lengths, states, self._pairs(x.shape[-1]), self._cell, reverse
        return list(declared(_recurrent, args, over_time, over_time, *[last] * len(states)))


class BasicLSTMUnit(Unit):
    """One step of an LSTM: the next h and c. `forget_bias` is added to the forget gate."""

    def __init__(
        self, name_scope: str, hidden_size: int, param_attr: Any = None, bias_attr: Any = None,
        gate_activation: Any = None, activation: Any = None, forget_bias: float = 1.0, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(name_scope, hidden_size, (param_attr, bias_attr), (gate_activation, activation), dtype)
        self._cell, self._forget_bias = Lstm("icfo", forget_bias=forget_bias), forget_bias

    def _pairs(self, width: int) -> list[tuple[Tensor, Tensor]]:
        if not self._is_built:
            self._weight, self._bias, self._is_built = self._made(width, 4, False), self._made(width, 4, True), True
        return [(self._weight, self._bias)]

    def forward(self, input: Tensor, pre_hidden: Tensor, pre_cell: Tensor) -> tuple[Tensor, Tensor]:
        gates = functional.linear(concat([input, pre_hidden], 1), *self._pairs(input.shape[-1])[0])
        admit, new, forget, emit = split_layer(gates, 4, 1)
        kept = self._activated(0, forget + self._forget_bias) * pre_cell
        c = kept + self._activated(0, admit) * self._activated(1, new)
        return self._activated(0, emit) * self._activated(1, c), c


class BasicGRUUnit(Unit):
    """One step of a GRU: the next state."""

    _cell = Gru("ru", keeps=True)

    def __init__(
        self, name_scope: str, hidden_size: int, param_attr: Any = None, bias_attr: Any = None,
        gate_activation: Any = None, activation: Any = None, dtype: Any = "float32",
    ) -> None:  # fmt: skip
        super().__init__(name_scope, hidden_size, (param_attr, bias_attr), (gate_activation, activation), dtype)

    def _pairs(self, width: int) -> list[tuple[Tensor, Tensor]]:
        if not self._is_built:
            self._gate_weight, self._candidate_weight, self._gate_bias, self._candidate_bias = (
                self._made(width, gates, is_bias, suffix)
                for is_bias in (False, True)
                for gates, suffix in ((2, "_gate"), (1, "_candidate"))
            )
            self._is_built = True
        return [(self._gate_weight, self._gate_bias), (self._candidate_weight, self._candidate_bias)]

    def forward(self, input: Tensor, pre_hidden: Tensor) -> Tensor:
        gates, candidate = self._pairs(input.shape[-1])
        reset, keep = split_layer(self._activated(0, functional.linear(concat([input, pre_hidden], 1), *gates)), 2, 1)
        new = self._activated(1, functional.linear(concat([input, reset * pre_hidden], 1), *candidate))
        return new + keep * (pre_hidden - new)
