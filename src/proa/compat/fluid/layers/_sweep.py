"""A differentiable loop over time on the core's `scan`, and the grid into which it packs sequences.

The core's `recurrence` has one product in a step. 1.x's GRU has two, and its LSTM has peepholes and a projection.
"""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa._engine.core.autograd.engine import pullback
from proa._engine.core.autograd.partial import dense
from proa._engine.core.primitive import Composite
from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.matmul import matmul, swap_last
from proa._engine.core.primitives.movement import reshaped, take_slice
from proa._engine.core.primitives.recurrent import _delayed, scan
from proa._engine.core.tensor import Tensor, from_array, spec_of, zeros_like
from proa._engine.ir.graph import Op
from proa._lib.programs.ragged import LoD, Ragged, bucket
from proa._lib.programs.sequence import gathered

Tensors = Sequence[Tensor]
Product = Callable[[Tensor], Tensor]
# From the products, the states, this step's slices and the constants, to the next states. It is pure and hashable.
Cell = Callable[[Product, Tensors, Tensors, Tensors], Tensors]


def _parts(items: Sequence[Any], *sizes: int) -> list[Sequence[Any]]:
    edges = [0, *itertools.accumulate(sizes), len(items)]
    return [items[start:end] for start, end in itertools.pairwise(edges)]


def _forward(*inputs: Tensor, cell: Cell, sizes: tuple[int, int, int], reverse: bool) -> list[Tensor]:
    def body(*now: Tensor) -> list[Tensor]:
        states, slices, addends, weights, constants = _parts(now, *sizes, sizes[2])
        totals: list[Tensor] = []

        def product(x: Tensor) -> Tensor:
            totals.append(matmul(x, weights[len(totals)]) + addends[len(totals)])
            return totals[-1]

        return [*cell(product, states, slices, constants), *totals]

    return scan.many(*inputs, body=body, carries=sizes[0], sequences=sizes[1] + sizes[2], reverse=reverse)


class _Recalled(Composite):
    """A product whose value the forward pass kept."""

    def gradient(self, grad: Tensor, out: Tensor, total: Tensor, x: Tensor, weight: Tensor) -> list[Tensor | None]:
        return [grad, matmul(grad, swap_last(weight)), None]


_recalled = _Recalled(lambda total, x, weight: total)


class _Sweep(Composite):
    """Its gradient is a loop the other way, which leaves each weight's share to one large product."""

    def saved_outputs(self, op: Op) -> Sequence[int]:
        return range(len(op.outputs))

    def gradient(
        self, grads: list[Any], outs: list[Tensor], *inputs: Tensor, cell: Cell, sizes: tuple[int, int, int],
        reverse: bool,
    ) -> list[Any]:  # fmt: skip
        count, _, products = sizes
        if any(grad is not None for grad in grads[count:]):
            raise NotImplementedError("The recurrent layers of fluid have no gradients of gradients.")
        first, sequences, _, weights, constants = _parts(inputs, *sizes, products)
        reached = [index for index in range(count) if grads[index] is not None]
        wanted = [True] * (count + products) + [not x.stop_gradient for x in (*sequences, *constants)]

        def body(*now: Tensor) -> list[Tensor]:
            carried, arriving, primals, matrices = _parts(now, count, len(reached), len(wanted))
            seeds, operands = list(carried), []
            for index, grad in zip(reached, arriving):
                seeds[index] = seeds[index] + grad

            def step(*given: Tensor) -> Tensors:
                states, totals, slices, rest = _parts(given, count, products, sizes[1])

                def product(x: Tensor) -> Tensor:
                    operands.append(x)
                    return _recalled(totals[len(operands) - 1], x, matrices[len(operands) - 1])

                return cell(product, states, slices, rest)

            shares = zip(pullback(step, primals, seeds, wanted), primals, wanted)
            return [zeros_like(x) if g is None else dense(g) for g, x, is_wanted in shares if is_wanted] + operands

        before = [_delayed(start, stack, reverse) for start, stack in zip(first, outs)]
        over_time = [*(grads[index] for index in reached), *before, *outs[count:], *sequences]
        stacks = scan.many(
            *map(zeros_like, first), *over_time, *constants, *weights,
            body=body, carries=count, sequences=len(over_time), reverse=not reverse,
        )  # fmt: skip
        found = iter(stacks)
        shares = [next(found) if is_wanted else None for is_wanted in wanted]
        of_states, of_totals, of_sequences, of_constants = _parts(shares, count, products, sizes[1])
        of_weights = [
            matmul(swap_last(_flat(x)), _flat(grad), order=spec_of(weight).order)
            for x, grad, weight in zip(found, of_totals, weights)
        ]
        return [*(at_step(grad, -reverse) for grad in of_states), *of_sequences, *of_totals, *of_weights, *of_constants]


_sweep = _Sweep(_forward, has_many_outputs=True)
_sweep.name = "sweep"


def _flat(stack: Tensor) -> Tensor:
    return reshaped(stack, [stack.shape[0] * stack.shape[1], *stack.shape[2:]])


def at_step(stack: Tensor, step: int) -> Tensor:
    step %= stack.shape[0]
    return reshaped(take_slice(stack, {0: range(step, step + 1)}), stack.shape[1:])


def sweep(
    cell: Cell, states: Tensors, sequences: Tensors, addends: Tensors, weights: Tensors, constants: Tensors = (),
    reverse: bool = False,
) -> list[Tensor]:  # fmt: skip
    """Each state over time. The cell's k-th call of `product(x)` in step t gives `x @ weights[k] + addends[k][t]`."""
    sizes = len(states), len(sequences), len(weights)
    inputs = *states, *sequences, *addends, *weights, *constants
    return _sweep.many(*inputs, cell=cell, sizes=sizes, reverse=bool(reverse))[: len(states)]


class Grid:
    """[steps, lanes] cells that hold the rows of a LoD. Short sequences share a lane, so few cells are wasted.

    Both sizes are among a few, so that batches of other lengths find the same plan.
    """

    def __init__(self, lod: LoD, reverse: bool) -> None:
        self.lod, self.steps = lod, bucket(int(lod.lengths.max(initial=1)) or 1, 2)
        lanes, starts = _packed(lod.lengths, self.steps)
        needed = max(int(lanes.max(initial=0)) + 1, -(-lod.padded_rows * 9 // (8 * self.steps)))
        grain = max(4, 1 << max(needed.bit_length() - 3, 0))
        self.lanes = max(min(-(-needed // grain) * grain, lod.count), 1)
        lengths = np.repeat(lod.lengths, lod.lengths)
        self._turns, self._left = lod.places, lengths - 1 - lod.places
        if reverse:
            self._turns, self._left = self._left, self._turns
        self._cells = np.repeat(starts * self.lanes + lanes, lod.lengths) + self._turns * self.lanes

    def _laid_out(self, by_row: np.ndarray, spare: Any, *more: int) -> Tensor:
        cells = np.full(self.steps * self.lanes, spare, by_row.dtype)
        cells[self._cells] = by_row
        return from_array(cells.reshape(self.steps, self.lanes, *more))

    @functools.cached_property
    def _rows(self) -> Tensor:
        return self._laid_out(np.arange(self.lod.rows), -1)

    @functools.cached_property
    def begins(self) -> Tensor:
        """[steps, lanes, 1]: whether a sequence begins here. Each spare cell is one of its own."""
        return self._laid_out(self._turns == 0, True, 1)

    def ends(self) -> Tensor:
        return self._laid_out(self._left == 0, True, 1)

    def spread(self, rows: Tensor) -> Tensor:
        """Padded rows in their cells, and zeros in the spare ones."""
        return take(rows, self._rows, axis=0)

    def at_beginnings(self, by_sequence: Tensor) -> Tensor:
        owners = np.repeat(np.arange(self.lod.count), self.lod.lengths)
        return take(by_sequence, self._laid_out(np.where(self._turns == 0, owners, -1), -1), axis=0)

    def collect(self, stack: Tensor) -> Ragged:
        return gathered(_flat(stack), self._cells, self.lod)


def _packed(lengths: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Each sequence's lane and first step. The longest goes first, to the lane that it fills best."""
    lanes, starts, sizes = [0] * len(lengths), [0] * len(lengths), lengths.tolist()
    rooms: list[tuple[int, int]] = []
    for index in np.argsort(-lengths, kind="stable").tolist():
        place = bisect.bisect_left(rooms, (sizes[index], 0))
        room, lane = rooms.pop(place) if place < len(rooms) else (steps, len(rooms))
        lanes[index], starts[index] = lane, steps - room
        bisect.insort(rooms, (room - sizes[index], lane))
    return np.array(lanes, np.int64), np.array(starts, np.int64)


@functools.lru_cache(maxsize=8)
def grid_of(lod: LoD, reverse: bool = False) -> Grid:
    return Grid(lod, reverse)
