"""Recurrent layers and their cells, on the core's loop."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from proa._engine.core.primitives.elementwise import astype, masked
from proa._engine.core.primitives.movement import concat, moveaxis
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import filled
from proa._engine.ir.spec import Spec
from proa._lib.ops import recurrent
from proa._lib.ops.support import check_choice, unstacked
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._parameter import Parameter, ParameterTuple
from proa.compat.mindspore._tensor import Tensor, as_core, flattened, outer, shell
from proa.compat.mindspore.common.initializer import Uniform, initializer
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn.layer._basic import positive
from proa.nn import functional

__all__ = ["RNN", "LSTM", "GRU", "RNNCell", "LSTMCell", "GRUCell"]

# A step's arithmetic, and its numbers of gates and of states.
_KINDS = {
    "tanh": (recurrent.tanh_cell, 1, 1), "relu": (recurrent.relu_cell, 1, 1),
    "lstm": (recurrent.lstm_cell, 4, 2), "gru": (recurrent.gru_cell, 3, 1),
}  # fmt: skip
_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def _weights(gates: int, inputs: int, width: int, has_bias: bool, suffix: str, dtype: Any) -> list[Parameter]:
    rows, init = gates * width, Uniform(width**-0.5)
    shapes = [(rows, inputs), (rows, width), (rows,), (rows,)][: 4 if has_bias else 2]
    return [Parameter(initializer(init, shape, dtype), name + suffix) for name, shape in zip(_WEIGHTS, shapes)]


class _Gated(Cell):
    _kind: str

    def _configure(self, input_size: int, hidden_size: int, has_bias: bool, nonlinearity: str | None) -> None:
        positive(self, input_size=input_size, hidden_size=hidden_size)
        self.has_bias = has_bias
        if nonlinearity is not None:
            if self._kind != "tanh":
                raise TypeError(f"{self.cls_name} takes no nonlinearity.")
            check_choice(self.cls_name, "nonlinearity", nonlinearity, ("tanh", "relu"))
            self._kind = self.nonlinearity = nonlinearity

    def _drawn(self, inputs: int, suffix: str, dtype: Any) -> list[Parameter]:
        """The two weights of one cell, and its two biases if it has any."""
        return _weights(_KINDS[self._kind][1], inputs, self.hidden_size, self.has_bias, suffix, dtype)

    def _operands(self, own: Any, x: Core) -> list[Core]:
        """A cell's weights and biases in the dtype of `x`, with zeros for biases that it lacks."""
        cores = [astype(each._tensor, x.dtype) for each in own]
        return cores if self.has_bias else cores + [filled(Spec(cores[0].shape[:1], x.dtype), 0)] * 2

    def _states(self, hx: Any, x: Core, shape: tuple[int, ...]) -> list[Core]:
        states = [astype(each._tensor, x.dtype) for each in flattened(hx)]
        recurrent.check_states(self.cls_name, states, [shape] * _KINDS[self._kind][2], x)
        return states

    def extend_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class _Step(_Gated):
    def __init__(self, input_size: int, hidden_size: int, has_bias: bool = True, dtype: Any = mstype.float32) -> None:
        super().__init__()
        self._configure(input_size, hidden_size, has_bias, None)
        self.bias_ih = self.bias_hh = None
        for parameter in self._drawn(self.input_size, "", dtype):
            setattr(self, parameter.name, parameter)

    def construct(self, x: Tensor, hx: Any) -> Any:
        core, (cell, _, count) = x._tensor, _KINDS[self._kind]
        weights = self._operands([getattr(self, name) for name in _WEIGHTS[: 4 if self.has_bias else 2]], core)
        states = [astype(each._tensor, core.dtype) for each in flattened(hx)]
        widths = (self.hidden_size,) * count
        new = recurrent.step(core, *weights, *states, cell=cell, name=self.cls_name, widths=widths)
        return outer(new if count > 1 else new[0])


class RNNCellBase(Cell):
    """The parameters of a step with `num_chunks` gates, for a cell of your own."""

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool, num_chunks: int, dtype: Any = mstype.float32
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.has_bias = input_size, hidden_size, has_bias
        self.bias_ih = self.bias_hh = None
        for parameter in _weights(num_chunks, input_size, hidden_size, has_bias, "", dtype):
            setattr(self, parameter.name, parameter)


class RNNCell(_Step):
    """One step: h = nonlinearity(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh)."""

    _kind = "tanh"

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool = True, nonlinearity: str = "tanh",
        dtype: Any = mstype.float32,
    ) -> None:  # fmt: skip
        super().__init__(input_size, hidden_size, has_bias, dtype)
        self._configure(input_size, hidden_size, has_bias, nonlinearity)


class LSTMCell(_Step):
    """One step from (h, c) to the next pair. The gates are in the order input, forget, candidate, output."""

    _kind = "lstm"


class GRUCell(_Step):
    """One step of a gated recurrent unit. The gates are in the order reset, update, candidate."""

    _kind = "gru"


class _Layers(_Gated):
    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, has_bias: bool = True, batch_first: bool = False,
        dropout: float = 0.0, bidirectional: bool = False, dtype: Any = mstype.float32, *,
        nonlinearity: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self._configure(input_size, hidden_size, has_bias, nonlinearity)
        positive(self, num_layers=num_layers)
        if not 0 <= dropout < 1:
            raise ValueError(f"{self.cls_name}: dropout must be in [0, 1), got {dropout}.")
        self.batch_first, self.dropout, self.bidirectional = batch_first, dropout, bidirectional
        suffixes = ("", "_reverse")[: 1 + bool(bidirectional)]
        cells = [
            self._drawn(self.hidden_size * len(suffixes) if layer else self.input_size, f"_l{layer}{suffix}", dtype)
            for layer in range(num_layers)
            for suffix in suffixes
        ]
        columns = [*map(ParameterTuple, zip(*cells)), ParameterTuple(()), ParameterTuple(())]
        self.w_ih_list, self.w_hh_list, self.b_ih_list, self.b_hh_list = columns[:4]

    def construct(self, x: Tensor, hx: Any = None, seq_length: Any = None) -> Any:
        core, name, axis, (step, _, count) = x._tensor, self.cls_name, int(self.batch_first), _KINDS[self._kind]
        steps, batch = recurrent.extent(name, core, not self.batch_first, self.input_size)
        mask = recurrent.running_mask(name, None if seq_length is None else as_core(seq_length), steps, batch)
        cells = list(zip(*filter(None, (self.w_ih_list, self.w_hh_list, self.b_ih_list, self.b_hh_list))))
        if hx is None:
            first: Any = [[filled(Spec((batch, self.hidden_size), core.dtype), 0)] * count] * len(cells)
        else:
            states = self._states(hx, core, (len(cells), batch, self.hidden_size))
            first = zip(*[unstacked(state, 0) for state in states])
        sweeps, core, finals = iter(zip(cells, first)), moveaxis(core, axis, 0), []
        for layer in range(self.num_layers):
            if layer and self.dropout and self.training:
                core = functional.dropout(core, self.dropout)
            outputs = []
            for reverse, (own, states) in zip((False, True)[: 1 + bool(self.bidirectional)], sweeps):
                cell = SimpleNamespace(_cell=step, **dict(zip(_WEIGHTS, self._operands(own, core))))
                output, last = recurrent.swept(cell, core, mask, states, reverse)
                outputs.append(output if seq_length is None else masked(mask, output))
                finals.append(last)
            core = concat(*outputs, axis=2) if self.bidirectional else outputs[0]
        final = [recurrent.stacked(parts, 0) for parts in zip(*finals)]
        return shell(moveaxis(core, 0, axis)), outer(final if count > 1 else final[0])


class RNN(_Layers):
    """Layers of `RNNCell` over [steps, batch, input_size]. Gives the outputs, and h [layers * directions, batch, size].

    Past its `seq_length`, a sequence keeps its state and outputs zeros.
    """

    _kind = "tanh"


class LSTM(_Layers):
    """`RNN` of `LSTMCell`, whose state is the pair (h, c)."""

    _kind = "lstm"


class GRU(_Layers):
    """`RNN` of `GRUCell`."""

    _kind = "gru"
