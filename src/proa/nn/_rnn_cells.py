"""Recurrent cells. Each one's arithmetic is a pure function, which the multi-step layers also use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._engine.core.primitives.matmul import matmul
from proa._engine.core.primitives.recurrent import Cell
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._lib.layers.layer import Layer
from proa._lib.ops.recurrent import (
    gru_cell,
    lstm_cell,
    relu_cell,
    step,
    tanh_cell,
)
from proa._lib.programs.gathering import size_of
from proa._lib.trees import leaves, mapped_shapes
from proa.nn.initializer import Constant, Uniform
from proa.tensor import full


class RNNCellBase(Layer):
    """The base of cells, whose `forward(inputs, states)` returns the output and the next states."""

    @property
    def state_shape(self) -> Any:
        """The shape of each state, without the batch axis."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape, or be given initial states.")

    @property
    def state_dtype(self) -> Any:
        """The dtype of all states, or of each. By default, that of the cell's parameters."""
        params = self.parameters()
        return params[0].dtype if params else dtypes.default_float()

    def get_initial_states(
        self, batch_ref: Any, shape: Any = None, dtype: Any = None, init_value: float = 0.0, batch_dim_idx: int = 0
    ) -> Any:
        """States full of `init_value`, with the batch size that `batch_ref` has on axis `batch_dim_idx`."""
        batch = size_of(leaves(batch_ref)[0], batch_dim_idx)
        kinds = leaves(self.state_dtype if dtype is None else dtype)

        def state(sizes: Sequence[int]) -> Tensor:
            kind = dtypes.as_dtype(kinds.pop(0) if len(kinds) > 1 else kinds[0])
            return full([batch, *sizes[sizes[0] == -1 :]], init_value, kind)

        return mapped_shapes(state, self.state_shape if shape is None else shape)


class BuiltinCell(RNNCellBase):
    """A cell with the weights [gates * hidden_size, inputs] and [gates * hidden_size, state], and two biases."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor
    bias_hh: Tensor

    _cell: Any
    _widths: tuple[int, ...]  # of the states

    def _create(self, input_size: int, hidden_size: int, gates: int, widths: tuple[int, ...], *attrs: Any) -> None:
        if hidden_size <= 0:
            raise ValueError(f"{type(self).__name__}: hidden_size must be positive, got {hidden_size}.")
        self.input_size, self.hidden_size, self._widths = input_size, hidden_size, widths
        rows = gates * hidden_size
        shapes = {"weight_ih": [rows, input_size], "weight_hh": [rows, widths[0]], "bias_ih": [rows], "bias_hh": [rows]}
        self._constants = [name for name, attr in zip(shapes, attrs) if attr is False]
        for (name, shape), attr in zip(shapes.items(), attrs):
            setattr(self, name, self._parameter(shape, attr))

    def _parameter(self, shape: list[int], attr: Any) -> Tensor:
        is_bias, bound = len(shape) == 1, self.hidden_size**-0.5
        if attr is not False:
            return self.create_parameter(shape, attr, is_bias=is_bias, default_initializer=Uniform(-bound, bound))
        # A parameter that is switched off still appears in Paddle's files, as a constant.
        param = self.create_parameter(shape, is_bias=is_bias, default_initializer=Constant(0.0 if is_bias else 1.0))
        param.stop_gradient = True
        return param

    @property
    def state_shape(self) -> Any:
        """The shape of each state, without the batch axis."""
        return self._widths if len(self._widths) == 1 else tuple((width,) for width in self._widths)

    def _advanced(self, inputs: Tensor, states: Any) -> list[Tensor]:
        if states is None:
            states = self.get_initial_states(inputs, dtype=inputs.dtype)
        return step(
            inputs, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh,
            *((states,) if isinstance(states, Tensor) else states),
            cell=self._cell, name=type(self).__name__, widths=self._widths,
        )  # fmt: skip

    def forward(self, inputs: Tensor, states: Any = None) -> tuple[Tensor, Any]:
        """The output for `inputs` [batch, input_size], and the next states. States start as zeros."""
        (h,) = self._advanced(inputs, states)
        return h, h

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(BuiltinCell):
    """h = activation(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh), with "tanh" or "relu"."""

    def __init__(
        self, input_size: int, hidden_size: int, activation: str = "tanh", weight_ih_attr: Any = None,
        weight_hh_attr: Any = None, bias_ih_attr: Any = None, bias_hh_attr: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if activation not in ("tanh", "relu"):
            raise ValueError(f"SimpleRNNCell: activation must be 'tanh' or 'relu', got {activation!r}.")
        self.activation = activation
        self._create(
            input_size, hidden_size, 1, (hidden_size,), weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        )

    @property
    def _cell(self) -> Cell:
        return tanh_cell if self.activation == "tanh" else relu_cell


class LSTMCell(BuiltinCell):
    """Long short-term memory, with the states (h, c) and the gates in the order input, forget, candidate, output.

    With a `proj_size`, h is multiplied by `weight_ho` [hidden_size, proj_size].
    """

    _cell = staticmethod(lstm_cell)

    def __init__(
        self, input_size: int, hidden_size: int, weight_ih_attr: Any = None, weight_hh_attr: Any = None,
        bias_ih_attr: Any = None, bias_hh_attr: Any = None, proj_size: int = 0, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if proj_size and not 0 < proj_size < hidden_size:
            raise ValueError(f"LSTMCell: proj_size must be in [0, hidden_size={hidden_size}), got {proj_size}.")
        self.proj_size, widths = proj_size, (proj_size or hidden_size, hidden_size)
        self._create(input_size, hidden_size, 4, widths, weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        if proj_size:
            self.weight_ho = self._parameter([hidden_size, proj_size], weight_hh_attr)

    def forward(self, inputs: Tensor, states: Any = None) -> tuple[Tensor, Any]:
        """The output h for `inputs` [batch, input_size], and the next (h, c). States start as zeros."""
        h, c = self._advanced(inputs, states)
        if self.proj_size:
            h = matmul(h, self.weight_ho)
        return h, (h, c)


class GRUCell(BuiltinCell):
    """A gated recurrent unit, with the gates in the order reset, update, candidate.

    The reset gate multiplies the state's share of the candidate, bias included.
    """

    _cell = staticmethod(gru_cell)

    def __init__(
        self, input_size: int, hidden_size: int, weight_ih_attr: Any = None, weight_hh_attr: Any = None,
        bias_ih_attr: Any = None, bias_hh_attr: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self._create(
            input_size, hidden_size, 3, (hidden_size,), weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        )
