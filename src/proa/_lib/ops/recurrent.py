"""Recurrent cells, and their sweep over a sequence."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.autocast import current_policy
from proa._engine.core.checks import check_same_dtype
from proa._engine.core.operands import as_tensor, promoted
from proa._engine.core.primitive import composite, composite_many
from proa._engine.core.primitives.elementwise import astype, relu, sigmoid, tanh, where, widened
from proa._engine.core.primitives.lookup import checked
from proa._engine.core.primitives.matmul import matmul, swap_last
from proa._engine.core.primitives.movement import concat, positions, reshaped
from proa._engine.core.primitives.recurrent import Cell, Product, Step, Tensors, at_step, sweep
from proa._engine.core.tensor import Tensor, filled, spec_of
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.ops.support import chunks, unstacked
from proa._lib.trees import leaves, mapped


def _rounded_once(cell: Cell) -> Cell:
    """A cell takes the input's and the first state's shares of the gates, and the states. It gives the next states."""

    @functools.wraps(cell)
    def rounded(*inputs: Tensor) -> list[Tensor]:
        return [astype(state, inputs[0].dtype) for state in cell(*map(widened, inputs))]

    return rounded


@_rounded_once
def tanh_cell(gates: Tensor, hidden: Tensor, h: Tensor) -> list[Tensor]:
    return [tanh(gates + hidden)]


@_rounded_once
def relu_cell(gates: Tensor, hidden: Tensor, h: Tensor) -> list[Tensor]:
    return [relu(gates + hidden)]


@_rounded_once
def lstm_cell(gates: Tensor, hidden: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
    # Splitting first leaves one loop over [batch, hidden size].
    admit, forget, candidate, emit = (a + b for a, b in zip(chunks(gates, 4), chunks(hidden, 4)))
    c = sigmoid(forget) * c + sigmoid(admit) * tanh(candidate)
    return [sigmoid(emit) * tanh(c), c]


@_rounded_once
def gru_cell(gates: Tensor, hidden: Tensor, h: Tensor) -> list[Tensor]:
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = chunks(gates, 3), chunks(hidden, 3)
    candidate = tanh(x_new + sigmoid(x_reset + h_reset) * h_new)
    return [candidate + sigmoid(x_keep + h_keep) * (h - candidate)]


def check_states(name: str, states: Sequence[Tensor], shapes: Sequence[Sequence[int]], like: Tensor) -> None:
    given, wanted = [state.shape for state in states], [list(shape) for shape in shapes]
    if given != wanted:
        raise ShapeError(f"{name}: expected states of shapes {wanted}, got {given}.")
    if current_policy() is None:  # which otherwise brings them to one dtype
        check_same_dtype(name, spec_of(like), *map(spec_of, states))


def step(*tensors: Tensor, cell: Cell, name: str, widths: tuple[int, ...]) -> list[Tensor]:
    """The next states, from the input, both weights, both biases and the states.

    It is two ops, so that the tape keeps the products: a loop that runs in pieces would compute them again.
    """
    return _cell_gates.many(*_cell_products.many(*tensors, name=name, widths=widths), *tensors[5:], cell=cell)


@composite_many
def _cell_gates(*tensors: Tensor, cell: Cell) -> Sequence[Tensor]:
    return cell(*tensors)


@composite_many
def _cell_products(
    x: Tensor, weight_ih: Tensor, weight_hh: Tensor, bias_ih: Tensor, bias_hh: Tensor, *states: Tensor,
    name: str, widths: tuple[int, ...],
) -> Sequence[Tensor]:  # fmt: skip
    if x.ndim != 2 or x.shape[1] != weight_ih.shape[1]:
        raise ShapeError(f"{name}: expected inputs [batch, {weight_ih.shape[1]}], got {x.shape}.")
    check_same_dtype(name, spec_of(x), spec_of(weight_ih))
    check_states(name, states, [(x.shape[0], width) for width in widths], x)
    return matmul(x, swap_last(weight_ih)) + bias_ih, matmul(states[0], swap_last(weight_hh)) + bias_hh


def stacked(parts: Sequence[Tensor], axis: int) -> Tensor:
    return concat(*[reshaped(part, [*part.shape[:axis], 1, *part.shape[axis:]]) for part in parts], axis=axis)


def extent(name: str, x: Tensor, time_major: bool, width: int | None = None) -> tuple[int, int]:
    """The number of steps and the batch size."""
    shape = x.shape
    if len(shape) < 2 or not shape[not time_major] or (width is not None and shape[2:] != [width]):
        axes = "steps, batch" if time_major else "batch, steps"
        raise ShapeError(f"{name}: expected inputs [{axes}, {width or '...'}] with at least one step, got {shape}.")
    return (shape[0], shape[1]) if time_major else (shape[1], shape[0])


def running_mask(name: str, lengths: Any, steps: int, batch: int) -> Tensor:
    """A mask [steps, batch, 1] that is False past the end of each sequence."""
    if lengths is None:
        return filled(Spec((steps, batch, 1), dtypes.bool_), True)
    lengths = as_tensor(lengths)
    if lengths.shape != [batch]:
        raise ShapeError(f"{name}: expected a sequence_length of shape [{batch}], got {lengths.shape}.")
    return positions((steps, 1, 1), 0) < reshaped(checked(f"{name}: sequence_length", lengths, steps + 1), (batch, 1))


@composite
def _input_gates(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    check_same_dtype("rnn", spec_of(x), spec_of(weight))
    steps, batch, width = x.shape
    return reshaped(matmul(reshaped(x, (steps * batch, width)), swap_last(weight)) + bias, (steps, batch, bias.size))


def swept(cell: Any, x: Tensor, mask: Tensor, states: Sequence[Tensor], reverse: bool) -> tuple[Tensor, list[Tensor]]:
    """A built-in cell's outputs over the time-major `x`, and its last states, from one loop inside the plan."""
    gates = _input_gates(x, cell.weight_ih, cell.bias_ih)
    stacks = sweep(_masked(cell._cell), states, (gates, mask), [cell.bias_hh], [swap_last(cell.weight_hh)], (), reverse)
    return stacks[0], [at_step(stack, 0 if reverse else -1) for stack in stacks]


@functools.cache
def _masked(cell: Cell) -> Step:
    """`cell` as a step in which a sequence that has ended keeps its states."""

    def step(product: Product, states: Tensors, slices: Tensors, _: Tensors) -> Tensors:
        gates, mask = slices
        return [where(mask, new, old) for new, old in zip(cell(gates, product(states[0]), *states), states)]

    return step


def looped(
    cell: Any, inputs: Any, states: Any, mask: Tensor | None, axis: int, reverse: bool, **kwargs: Any
) -> tuple[Any, Any]:
    """Any cell's outputs along the time `axis`, and its last states, from calling it at each step."""
    sequences = [iter(unstacked(x, axis)[:: -1 if reverse else 1]) for x in leaves(inputs)]
    steps = leaves(inputs)[0].shape[axis]
    masks = [None] * steps if mask is None else unstacked(mask, 0)
    outputs = []
    for running in masks[:: -1 if reverse else 1]:
        rest = iter(sequences)
        output, new = cell(mapped(lambda _, rest=rest: next(next(rest)), inputs), states, **kwargs)
        states = new if running is None else mapped(chooser(running), new, states)
        outputs.append(output)
    return mapped(lambda *parts: stacked(parts[:: -1 if reverse else 1], axis), *outputs), states


def chooser(running: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda new, old: where(reshaped(running, [running.size] + [1] * (new.ndim - 1)), *promoted(new, old))
