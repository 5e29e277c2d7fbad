"""LSTM and GRU layers on sequences with a LoD, and their single steps."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitives.movement import concat, reshaped, split
from proa._engine.core.primitives.recurrent import Step, Tensors, sweep
from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.programs.op import op
from proa._lib.programs.ragged import Ragged, sequences
from proa._lib.programs.record import declared
from proa._lib.programs.results import rows_like
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.layers._dense import fc
from proa.compat.fluid.layers._grid import grid_of
from proa.compat.fluid.layers._shapes import concat as concat_layer
from proa.compat.fluid.layers._steps import Gru, Lstm, Restarting, named
from proa.compat.fluid.layers._support import owner
from proa.nn import functional

__all__ = ["dynamic_lstm", "dynamic_lstmp", "dynamic_gru", "gru_unit", "lstm_unit"]


def _over_sequences(
    name: str, x: Ragged, cell: Step, first: dict[str, tuple[Any, int]], addends: Tensors, weights: Tensors,
    constants: Tensors, reverse: bool,
) -> list[Ragged]:  # fmt: skip
    """Each state of `cell` at each row. `first` has each one's first value, or None, and width."""
    grid = grid_of(x.lod, bool(reverse))

    def zeros(*shape: int) -> Tensor:
        return filled(Spec(shape, x.dtype), 0)

    slices = [grid.begins]
    for label, (given, width) in first.items() if any(given is not None for given, _ in first.values()) else ():
        if given is not None and given.shape != [x.lod.count, width]:
            raise ShapeError(f"{name}: {label} must have the shape {[x.lod.count, width]}, got {given.shape}.")
        slices.append(grid.at_beginnings(zeros(x.lod.count, width) if given is None else given))
    spread = [grid.spread(addend) for addend in addends]
    spread += [zeros(grid.steps, grid.lanes, weight.shape[1]) for weight in weights[len(addends) :]]
    states = [zeros(grid.lanes, width) for _, width in first.values()]
    return list(map(grid.collect, sweep(Restarting(cell), states, slices, spread, weights, constants)))


def _check_width(name: str, x: Tensor, width: int) -> None:
    if x.ndim != 2 or x.shape[1] not in (width, -1):
        raise ShapeError(f"{name}: the input must be rows of {width}, as an fc of that size gives; got {x.shape}.")


def _lstm(input: Tensor, weights: list[Tensor], bias: Tensor, h: Any, c: Any, cell: Lstm, reverse: bool) -> Any:
    x, size = sequences("dynamic_lstm", input), weights[0].shape[1] // 4
    shift, *peepholes = split.many(
        reshaped(bias, [bias.size]), axis=0, sizes=(4 * size, *[size] * (bias.size // size - 4))
    )
    first = {"h_0": (h, weights[0].shape[0]), "c_0": (c, size)}
    return _over_sequences("dynamic_lstm", x, cell, first, [x + shift], weights, peepholes, reverse)


def lstm_with(input: Tensor, weights: list[Tensor], bias: Tensor, h_0: Any, c_0: Any, cell: Lstm, reverse: bool) -> Any:
    """The layer on given parameters: the recurrent weight, and perhaps that of a projection."""
    width, gates = weights[0].shape
    _check_width("dynamic_lstm", input, gates)
    if bias is None:
        raise ValueError("dynamic_lstm: bias_attr cannot be False.")
    outs = rows_like(input, width), rows_like(input, gates // 4)
    return declared(_lstm, (input, weights, bias, h_0, c_0, cell, reverse), *outs)


def dynamic_lstm(
    input: Tensor, size: int, h_0: Tensor | None = None, c_0: Tensor | None = None, param_attr: Any = None,
    bias_attr: Any = None, use_peepholes: bool = True, is_reverse: bool = False, gate_activation: str = "sigmoid",
    cell_activation: str = "tanh", candidate_activation: str = "tanh", dtype: Any = "float32", name: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """h and c at each row. `input` is already the input's share of the gates, and `size` is 4 times that of h."""
    stem, width = owner("lstm", name), size // 4
    acts: list[Any] = [named("dynamic_lstm", act) for act in (gate_activation, cell_activation, candidate_activation)]
    weight = parameter(stem, [width, 4 * width], dtype, param_attr)
    bias = parameter(stem, [1, (7 if use_peepholes else 4) * width], dtype, bias_attr, True)
    return lstm_with(input, [weight], bias, h_0, c_0, Lstm("cifo", *acts), is_reverse)


def dynamic_lstmp(
    input: Tensor, size: int, proj_size: int, param_attr: Any = None, bias_attr: Any = None, use_peepholes: bool = True,
    is_reverse: bool = False, gate_activation: str = "sigmoid", cell_activation: str = "tanh",
    candidate_activation: str = "tanh", proj_activation: str = "tanh", dtype: Any = "float32", name: str | None = None,
    h_0: Tensor | None = None, c_0: Tensor | None = None, cell_clip: float | None = None,
    proj_clip: float | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`dynamic_lstm` whose h is projected to `proj_size` (Sak, Senior and Beaufays, 2014)."""
    stem, width = owner("lstmp", name), size // 4
    names = gate_activation, cell_activation, candidate_activation, proj_activation
    gate, inner, candidate, projection = (named("dynamic_lstmp", act) for act in names)
    weights = [parameter(stem, shape, dtype, param_attr) for shape in ([proj_size, 4 * width], [width, proj_size])]
    bias = parameter(stem, [1, (7 if use_peepholes else 4) * width], dtype, bias_attr, True)
    cell = Lstm("cifo", gate, inner, candidate, 0.0, projection, cell_clip, proj_clip)
    return lstm_with(input, weights, bias, h_0, c_0, cell, is_reverse)


def _gru_terms(x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensors, Tensors]:
    """The addends and weights of both products. The parameter holds one matrix after the other, not side by side."""
    size = weight.shape[0]
    flat = split.many(reshaped(weight, [weight.size]), axis=0, sizes=(2 * size * size, size * size))
    addends = split.many(x if bias is None else x + bias, axis=1, sizes=(2 * size, size))
    return addends, [reshaped(part, [size, part.size // size]) for part in flat]


def _gru(input: Tensor, weight: Tensor, bias: Tensor | None, h: Any, cell: Gru, reverse: bool) -> Tensor:
    x, first = sequences("dynamic_gru", input), {"h_0": (h, weight.shape[0])}
    return _over_sequences("dynamic_gru", x, cell, first, *_gru_terms(x, weight, bias), (), reverse)[0]


def gru_with(input: Tensor, weight: Tensor, bias: Tensor | None, h_0: Any, cell: Gru, reverse: bool) -> Tensor:
    """The layer on given parameters."""
    _check_width("dynamic_gru", input, weight.shape[1])
    return declared(_gru, (input, weight, bias, h_0, cell, reverse), rows_like(input, weight.shape[0]))


def _gru_parameters(kind: str, size: int, dtype: Any, param_attr: Any, bias_attr: Any) -> tuple[Tensor, Tensor]:
    stem = owner(kind, None)
    return parameter(stem, [size, 3 * size], dtype, param_attr), parameter(stem, [1, 3 * size], dtype, bias_attr, True)


def dynamic_gru(
    input: Tensor, size: int, param_attr: Any = None, bias_attr: Any = None, is_reverse: bool = False,
    gate_activation: str = "sigmoid", candidate_activation: str = "tanh", h_0: Tensor | None = None,
    origin_mode: bool = False,
) -> Tensor:  # fmt: skip
    """The state at each row, from an input of 3 * `size`. In `origin_mode` the update gate keeps the old state."""
    gate, candidate = (named("dynamic_gru", act) for act in (gate_activation, candidate_activation))
    weight, bias = _gru_parameters("gru", size, input.dtype, param_attr, bias_attr)
    return gru_with(input, weight, bias, h_0, Gru("ur", gate, candidate, origin_mode), is_reverse)


@op(rows=2)
def _gru_unit(x: Tensor, hidden: Tensor, weight: Tensor, bias: Tensor | None, cell: Gru) -> Any:
    terms = zip(*_gru_terms(x, weight, bias))
    if hidden.shape[0] > x.shape[0]:  # A first state of the full size meets a short last batch.
        hidden = hidden[: x.shape[0]]

    def product(h: Tensor) -> Tensor:
        addend, matrix = next(terms)
        return functional.linear(h, matrix) + addend

    following, reset, *gates = cell.parts(product, hidden)
    return following, reset, concat(*gates, axis=1)


def gru_unit(
    input: Tensor, hidden: Tensor, size: int, param_attr: Any = None, bias_attr: Any = None, activation: str = "tanh",
    gate_activation: str = "sigmoid", origin_mode: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """One step of `dynamic_gru`, where `size` is that of the input: the state, the reset old state, and the gates."""
    gate, candidate = (named("gru_unit", act) for act in (gate_activation, activation))
    weight, bias = _gru_parameters("gru_unit", size // 3, input.dtype, param_attr, bias_attr)
    return _gru_unit(input, hidden, weight, bias, Gru("ur", gate, candidate, origin_mode))


@op(rows=2)
def _lstm_unit(gates: Tensor, c: Tensor, forget_bias: float) -> Any:
    return tuple(Lstm("ifoc", forget_bias=forget_bias)(lambda _: gates, (c, c), (), ()))


def lstm_unit(
    x_t: Tensor, hidden_t_prev: Tensor, cell_t_prev: Tensor, forget_bias: float = 0.0, param_attr: Any = None,
    bias_attr: Any = None, name: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The next h and c of an LSTM whose gates are an `fc` of the input joined with h."""
    gates = fc(concat_layer([x_t, hidden_t_prev], 1), 4 * cell_t_prev.shape[1], 1, param_attr, bias_attr)
    return _lstm_unit(gates, cell_t_prev, forget_bias)
