"""Recurrent cells. Each one's arithmetic is a pure function, which the multi-step layers also use."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from proa._core.autocast import current_policy
from proa._core.checks import check_same_dtype
from proa._core.primitive import composite_many
from proa._core.primitives.elementwise import astype, relu, sigmoid, tanh, widened
from proa._core.primitives.matmul import matmul, swap_last
from proa._core.primitives.movement import split
from proa._core.primitives.recurrent import Cell
from proa._core.tensor import Tensor, filled, spec_of
from proa._ir import dtypes
from proa._ir.errors import ShapeError
from proa._ir.spec import Spec
from proa.nn._layer import Layer
from proa.nn.initializer import Constant, Uniform


def _rounded_once(cell: Cell) -> Cell:
    """A cell takes the input's and the first state's shares of the gates, and the states. It gives the next states."""

    @functools.wraps(cell)
    def rounded(*inputs: Tensor) -> list[Tensor]:
        return [astype(state, inputs[0].dtype) for state in cell(*map(widened, inputs))]

    return rounded


def _chunks(x: Tensor, count: int) -> list[Tensor]:
    return split.many(x, axis=1, sizes=(x.shape[1] // count,) * count)


@_rounded_once
def _tanh_cell(gates: Tensor, hidden: Tensor, h: Tensor) -> list[Tensor]:
    return [tanh(gates + hidden)]


@_rounded_once
def _relu_cell(gates: Tensor, hidden: Tensor, h: Tensor) -> list[Tensor]:
    return [relu(gates + hidden)]


@_rounded_once
def _lstm_cell(gates: Tensor, hidden: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
    # Splitting first leaves one loop over [batch, hidden size].
    admit, forget, candidate, emit = (a + b for a, b in zip(_chunks(gates, 4), _chunks(hidden, 4)))
    c = sigmoid(forget) * c + sigmoid(admit) * tanh(candidate)
    return [sigmoid(emit) * tanh(c), c]


@_rounded_once
def _gru_cell(gates: Tensor, hidden: Tensor, h: Tensor) -> list[Tensor]:
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = _chunks(gates, 3), _chunks(hidden, 3)
    candidate = tanh(x_new + sigmoid(x_reset + h_reset) * h_new)
    return [candidate + sigmoid(x_keep + h_keep) * (h - candidate)]


def check_states(name: str, states: Sequence[Tensor], shapes: Sequence[Sequence[int]], like: Tensor) -> None:
    given, wanted = [state.shape for state in states], [list(shape) for shape in shapes]
    if given != wanted:
        raise ShapeError(f"{name}: expected states of shapes {wanted}, got {given}.")
    if current_policy() is None:  # which otherwise brings them to one dtype
        check_same_dtype(name, spec_of(like), *map(spec_of, states))


@composite_many
def _step(
    x: Tensor, weight_ih: Tensor, weight_hh: Tensor, bias_ih: Tensor, bias_hh: Tensor, *states: Tensor,
    cell: Cell, name: str, widths: tuple[int, ...],
) -> Sequence[Tensor]:  # fmt: skip
    if x.ndim != 2 or x.shape[1] != weight_ih.shape[1]:
        raise ShapeError(f"{name}: expected inputs [batch, {weight_ih.shape[1]}], got {x.shape}.")
    check_same_dtype(name, spec_of(x), spec_of(weight_ih))
    check_states(name, states, [(x.shape[0], width) for width in widths], x)
    return cell(matmul(x, swap_last(weight_ih)) + bias_ih, matmul(states[0], swap_last(weight_hh)) + bias_hh, *states)


def map_nested(function: Callable[..., Any], first: Any, *others: Any, is_leaf: Any = None) -> Any:
    """`function` of the corresponding leaves of lists, tuples and dicts, in the structure of `first`."""
    if not isinstance(first, list | tuple | dict) or (is_leaf and is_leaf(first)):
        return function(first, *others)
    if any(not isinstance(other, list | tuple | dict) or len(other) != len(first) for other in others):
        raise ValueError("The states or outputs of a recurrent cell must keep their structure from step to step.")
    keys = first if isinstance(first, dict) else range(len(first))
    items = [map_nested(function, first[key], *[other[key] for other in others], is_leaf=is_leaf) for key in keys]
    if isinstance(first, dict):
        return dict(zip(first, items))
    return type(first)(*items) if hasattr(first, "_fields") else type(first)(items)


def leaves(nested: Any) -> list[Any]:
    found: list[Any] = []
    map_nested(found.append, nested)
    return found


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
        batch = leaves(batch_ref)[0].shape[batch_dim_idx]
        kinds = leaves(self.state_dtype if dtype is None else dtype)

        def state(sizes: Sequence[int]) -> Tensor:
            kind = dtypes.as_dtype(kinds.pop(0) if len(kinds) > 1 else kinds[0])
            return filled(Spec((batch, *sizes[sizes[0] == -1 :]), kind), init_value)

        shapes = self.state_shape if shape is None else shape
        return map_nested(state, shapes, is_leaf=lambda x: not isinstance(x, dict) and isinstance(x[0], int))


class BuiltinCell(RNNCellBase):
    """A cell with the weights [gates * hidden_size, inputs] and [gates * hidden_size, state], and two biases."""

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
        return _step.many(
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
        return _tanh_cell if self.activation == "tanh" else _relu_cell


class LSTMCell(BuiltinCell):
    """Long short-term memory, with the states (h, c) and the gates in the order input, forget, candidate, output.

    With a `proj_size`, h is multiplied by `weight_ho` [hidden_size, proj_size].
    """

    _cell = staticmethod(_lstm_cell)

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

    _cell = staticmethod(_gru_cell)

    def __init__(
        self, input_size: int, hidden_size: int, weight_ih_attr: Any = None, weight_hh_attr: Any = None,
        bias_ih_attr: Any = None, bias_hh_attr: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self._create(
            input_size, hidden_size, 3, (hidden_size,), weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        )
