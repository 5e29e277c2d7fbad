"""Layers that run recurrent cells over sequences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa._engine.core.primitives.elementwise import masked
from proa._engine.core.primitives.movement import concat, moveaxis
from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.layers.layer import Layer
from proa._lib.ops.recurrent import check_states, extent, looped, running_mask, stacked, swept
from proa._lib.ops.support import unstacked
from proa._lib.trees import leaves, mapped
from proa.nn._containers import LayerList
from proa.nn._rnn_cells import BuiltinCell, GRUCell, LSTMCell, SimpleRNNCell
from proa.nn.functional._dropout import dropout as drop

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def _is_plain(cell: Any) -> bool:
    """Whether nothing but the cell's own function and four weights takes part in a step."""
    is_builtin = type(cell) in (SimpleRNNCell, LSTMCell, GRUCell) and "forward" not in vars(cell)
    return is_builtin and not (getattr(cell, "proj_size", 0) or cell._forward_pre_hooks or cell._forward_post_hooks)


def _run(
    name: str, cell: Any, inputs: Any, states: Any, lengths: Any, time_major: bool, reverse: bool, **kwargs: Any
) -> tuple[Any, Any]:
    is_plain, axis = _is_plain(cell) and lengths is None and not kwargs, 0 if time_major else 1
    steps, batch = extent(name, leaves(inputs)[0], time_major, cell.input_size if is_plain else None)
    if any(x.shape[:2] != leaves(inputs)[0].shape[:2] for x in leaves(inputs)):
        raise ShapeError(f"{name}: inputs must agree in steps and batch, got {[x.shape for x in leaves(inputs)]}.")
    if states is None:
        states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1 - axis)
    mask = running_mask(name, lengths, steps, batch)
    if not is_plain:
        return looped(cell, inputs, states, None if lengths is None else mask, axis, reverse, **kwargs)
    check_states(name, leaves(states), [(batch, width) for width in cell._widths], inputs)
    outputs, last = swept(cell, moveaxis(inputs, axis, 0), mask, leaves(states), reverse)
    return moveaxis(outputs, 0, axis), last[0] if len(last) == 1 else tuple(last)


class RNN(Layer):
    """Runs `cell` over inputs [batch, steps, ...], or [steps, batch, ...] if `time_major`."""

    def __init__(self, cell: Layer, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(self, inputs: Any, initial_states: Any = None, sequence_length: Any = None, **kwargs: Any) -> Any:
        """The outputs of all steps, and the last states. Past its `sequence_length`, a sequence keeps its states.

        Inputs, states and outputs may be nested in lists, tuples and dicts. `kwargs` go to the cell.
        """
        return _run(
            "RNN", self.cell, inputs, initial_states, sequence_length, self.time_major, self.is_reverse, **kwargs
        )


class BiRNN(Layer):
    """Runs `cell_fw` forwards and `cell_bw` backwards, and joins their outputs on the last axis."""

    def __init__(self, cell_fw: Layer, cell_bw: Layer, time_major: bool = False) -> None:
        super().__init__()
        sizes = [getattr(cell, "input_size", None) for cell in (cell_fw, cell_bw)]
        if sizes[0] != sizes[1]:
            raise ValueError(f"BiRNN: the cells must have one input_size, got {sizes[0]} and {sizes[1]}.")
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(self, inputs: Any, initial_states: Any = None, sequence_length: Any = None, **kwargs: Any) -> Any:
        """The joined outputs, and the pair of last states. `initial_states` is a pair too; see `RNN`."""
        if initial_states is not None and len(initial_states) != 2:
            raise ValueError(f"BiRNN: expected initial states for 2 directions, got {len(initial_states)}.")
        first = (None, None) if initial_states is None else initial_states
        outputs, states = zip(*[
            _run("BiRNN", cell, inputs, first[reverse], sequence_length, self.time_major, reverse, **kwargs)
            for cell, reverse in ((self.cell_fw, False), (self.cell_bw, True))
        ])  # fmt: skip
        return mapped(lambda a, b: concat(a, b, axis=a.ndim - 1), *outputs), states


class _Recurrent(LayerList):
    """Layers of one kind of cell. Each weight is both `0.cell.weight_ih` and `weight_ih_l0`, as in Paddle's files."""

    def __init__(
        self, make_cell: Callable[[int], BuiltinCell], input_size: int, hidden_size: int, num_layers: int,
        direction: str, time_major: bool, dropout: float,
    ) -> None:  # fmt: skip
        super().__init__()
        kind = type(self).__name__
        if direction not in ("forward", "bidirect", "bidirectional"):
            raise ValueError(f"{kind}: direction must be 'forward', 'bidirect' or 'bidirectional', got {direction!r}.")
        if num_layers < 1:
            raise ValueError(f"{kind}: num_layers must be positive, got {num_layers}.")
        if not 0 <= dropout <= 1:
            raise ValueError(f"{kind}: dropout must be in [0, 1], got {dropout}.")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.time_major, self.dropout, self.num_directions = time_major, dropout, 1 if direction == "forward" else 2
        self._homes: dict[str, tuple[int, str]] = {}
        for layer in range(num_layers):
            cells = [make_cell(input_size) for _ in range(self.num_directions)]
            self.append(RNN(cells[0], False, time_major) if len(cells) == 1 else BiRNN(cells[0], cells[1], time_major))
            input_size = cells[0]._widths[0] * len(cells)
            for index, (cell, suffix) in enumerate(zip(cells, ("", "_reverse")), layer * len(cells)):
                for name in _WEIGHTS:
                    if name.startswith("weight") or name not in cell._constants:
                        setattr(self, f"{name}_l{layer}{suffix}", getattr(cell, name))
                        self._homes[f"{name}_l{layer}{suffix}"] = index, name

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if (home := vars(self).get("_homes", {}).get(name)) is not None:
            setattr(self._cells()[home[0]], home[1], value)

    def _cells(self) -> list[Any]:
        return [cell for layer in self for cell in layer.children()]

    def flatten_parameters(self) -> None:
        """Accepted for compatibility: the compiler packs the weights itself."""

    def forward(self, inputs: Tensor, initial_states: Any = None, sequence_length: Any = None) -> tuple[Tensor, Any]:
        """The last layer's outputs at every step, and the final states [layers * directions, batch, size].

        `inputs` is [batch, steps, input_size], or [steps, batch, input_size] if `time_major`. Past its
        `sequence_length`, a sequence keeps its states and outputs zeros.
        """
        kind, cells, axis = type(self).__name__, self._cells(), 0 if self.time_major else 1
        steps, batch = extent(kind, inputs, self.time_major, self.input_size)
        widths, mask = cells[0]._widths, running_mask(kind, sequence_length, steps, batch)
        if initial_states is None:
            first: Any = [[filled(Spec((batch, width), inputs.dtype), 0) for width in widths]] * len(cells)
        else:
            check_states(kind, leaves(initial_states), [(len(cells), batch, width) for width in widths], inputs)
            first = list(zip(*[unstacked(state, 0) for state in leaves(initial_states)]))
        x, outputs, finals = moveaxis(inputs, axis, 0), [], []
        for index, (cell, states) in enumerate(zip(cells, first)):
            reverse = bool(index % self.num_directions)
            if index and not reverse and self.dropout and self.training:
                x = drop(x, self.dropout)
            if _is_plain(cell):
                output, last = swept(cell, x, mask, states, reverse)
            else:
                given = states[0] if len(states) == 1 else tuple(states)
                output, last = looped(cell, x, given, None if sequence_length is None else mask, 0, reverse)
            outputs.append(output if sequence_length is None else masked(mask, output))
            finals.append(leaves(last))
            if len(outputs) == self.num_directions:
                x, outputs = concat(*outputs, axis=2) if reverse else outputs[0], []
        final = tuple(stacked(parts, 0) for parts in zip(*finals))
        return moveaxis(x, 0, axis), final[0] if len(final) == 1 else final

    def extra_repr(self) -> str:
        options = {"num_layers": 1, "time_major": False, "dropout": 0}
        changed = [f"{name}={getattr(self, name)}" for name, usual in options.items() if getattr(self, name) != usual]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


class SimpleRNN(_Recurrent):
    """`num_layers` layers of `SimpleRNNCell`, "forward" or "bidirect", with `dropout` between them."""

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, direction: str = "forward",
        time_major: bool = False, dropout: float = 0.0, activation: str = "tanh", weight_ih_attr: Any = None,
        weight_hh_attr: Any = None, bias_ih_attr: Any = None, bias_hh_attr: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        rest = hidden_size, activation, weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        shared = input_size, hidden_size, num_layers, direction, time_major, dropout
        super().__init__(lambda size: SimpleRNNCell(size, *rest), *shared)
        self.activation = activation


class LSTM(_Recurrent):
    """`num_layers` layers of `LSTMCell`, "forward" or "bidirect", with `dropout` between them. States are (h, c)."""

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, direction: str = "forward",
        time_major: bool = False, dropout: float = 0.0, weight_ih_attr: Any = None, weight_hh_attr: Any = None,
        bias_ih_attr: Any = None, bias_hh_attr: Any = None, proj_size: int = 0, name: str | None = None,
    ) -> None:  # fmt: skip
        rest = hidden_size, weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr, proj_size
        shared = input_size, hidden_size, num_layers, direction, time_major, dropout
        super().__init__(lambda size: LSTMCell(size, *rest), *shared)
        self.proj_size = proj_size


class GRU(_Recurrent):
    """`num_layers` layers of `GRUCell`, "forward" or "bidirect", with `dropout` between them."""

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, direction: str = "forward",
        time_major: bool = False, dropout: float = 0.0, weight_ih_attr: Any = None, weight_hh_attr: Any = None,
        bias_ih_attr: Any = None, bias_hh_attr: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        rest = hidden_size, weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        shared = input_size, hidden_size, num_layers, direction, time_major, dropout
        super().__init__(lambda size: GRUCell(size, *rest), *shared)
