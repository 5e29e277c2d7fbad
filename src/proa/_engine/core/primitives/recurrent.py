"""Loops over time. A plan holds the body once, whatever the length."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.autograd.engine import pullback
from proa._engine.core.autograd.partial import dense
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import conform
from proa._engine.core.primitives.matmul import matmul, swap_last
from proa._engine.core.primitives.movement import Span, concat, reshaped, span, split, take_slice
from proa._engine.core.tensor import Tensor, spec_of, zeros_like
from proa._engine.core.tracing import trace
from proa._engine.ir.graph import Graph, Op
from proa._engine.ir.spec import Spec

Cell = Callable[..., Sequence[Tensor]]


class Scan(Primitive):
    """Runs `body(*carries, *slices, *constants)` for each entry of the sequences' first axis.

    The inputs are `carries` first values, `sequences` sequences, and constants. The body returns the next
    carries and then any other results; the outputs stack each of those over time.
    """

    is_costly = True
    has_many_outputs = True
    saves_inputs = True

    def body_graph(self, op: Op) -> Graph:
        return self._traced(op.inputs, **op.attrs)

    def _traced(self, specs: Sequence[Spec], *, body: Cell, carries: int, sequences: int, reverse: bool) -> Graph:
        slices = [Spec(spec.shape[1:], spec.dtype) for spec in specs[carries : carries + sequences]]
        states = [Spec(spec.shape, spec.dtype) for spec in specs[:carries]]
        return trace(body, [*states, *slices, *specs[carries + sequences :]])

    def infer(self, *specs: Spec, **attrs: Any) -> list[Spec]:
        steps = specs[attrs["carries"]].shape[0]
        assert steps > 0
        return [Spec((steps, *var.spec.shape), var.spec.dtype) for var in self._traced(specs, **attrs).outputs]

    def expand(self, *inputs: Tensor, body: Cell, carries: int, sequences: int, reverse: bool) -> list[Tensor]:
        state, constants = inputs[:carries], inputs[carries + sequences :]
        steps = inputs[carries].shape[0]
        pieces = [split.many(x, axis=0, sizes=(1,) * steps) for x in inputs[carries : carries + sequences]]
        results: list[Any] = [None] * steps
        for t in reversed(range(steps)) if reverse else range(steps):
            results[t] = body(*state, *[reshaped(piece[t], piece[t].shape[1:]) for piece in pieces], *constants)
            state = results[t][:carries]
        stacks = [concat(*[reshaped(y, [1, *y.shape]) for y in column], axis=0) for column in zip(*results)]
        return [conform(stack, Spec(stack.shape, stack.dtype)) for stack in stacks]

    def gradient(self, grads: list[Any], outs: list[Tensor], *inputs: Tensor, **attrs: Any) -> Sequence[Any]:
        if attrs["carries"]:
            return super().gradient(grads, outs, *inputs, **attrs)
        # The steps are independent, so each computes its forward pass again and none of it is ever stored.
        count, wanted = len(outs), [not x.stop_gradient for x in inputs]

        def body(*slices: Tensor) -> list[Tensor]:
            primals = slices[count:]
            shares = pullback(attrs["body"], primals, slices[:count], wanted)
            return [zeros_like(x) if g is None else dense(g) for g, x, w in zip(shares, primals, wanted) if w]

        grads = [zeros_like(out) if grad is None else grad for grad, out in zip(grads, outs)]
        stacks = iter(self.many(*grads, *inputs, **attrs | {"body": body, "sequences": count + attrs["sequences"]}))
        return [next(stacks) if is_wanted else None for is_wanted in wanted]  # A constant's is summed like a broadcast.


scan = Scan("scan")


Tensors = Sequence[Tensor]
Product = Callable[[Tensor], Tensor]
# From the products, the states, this step's slices and the constants, to the next states. It is pure and hashable.
Step = Callable[[Product, Tensors, Tensors, Tensors], Tensors]


class Recurrence(Primitive):
    """A recurrent layer, in which the k-th call of `product(x)` by `step` gives `x @ weights[k] + addends[k]`.

    The inputs are first states, sequences, addends, weights and constants; `arities` counts the first three. Addends
    are all sequences too, or all vectors. The outputs are each state over time, and then each product.

    Unlike a plain `scan`, its gradient leaves each weight's share to one large product after the loop.
    """

    is_costly = True
    has_many_outputs = True
    saves_inputs = True

    def saved_outputs(self, op: Op) -> Sequence[int]:
        return range(len(op.outputs))

    def expand(self, *inputs: Tensor, step: Step, arities: tuple[int, int, int], reverse: bool) -> list[Tensor]:
        def body(*now: Tensor) -> list[Tensor]:
            states, slices, addends, weights, constants = _parts(now, *arities, arities[2])
            totals, _, new = _stepped(step, lambda k, x: matmul(x, weights[k]) + addends[k], states, slices, constants)
            return [*new, *totals]

        addends = _parts(inputs, *arities)[2]
        sequences = arities[1] + sum(addend.ndim > 1 for addend in addends)
        return scan.many(*inputs, body=body, carries=arities[0], sequences=sequences, reverse=reverse)

    def gradient(
        self, grads: list[Any], outs: list[Tensor], *inputs: Tensor, step: Step, arities: tuple[int, int, int],
        reverse: bool,
    ) -> list[Any]:  # fmt: skip
        count, _, products = arities
        first, sequences, _, weights, constants = _parts(inputs, *arities, products)
        grads = [zeros_like(out) if grad is None else grad for grad, out in zip(grads, outs)]
        before = [_delayed(start, stack, reverse) for start, stack in zip(first, outs)]
        wanted = [True] * (count + products) + [not x.stop_gradient for x in (*sequences, *constants)]
        sources: list[int | None] = []  # for each product, the state that is its operand, if one is

        def recalled(*primals: Tensor) -> list[Tensor]:
            """The next states and the operands of the products, whose values the forward pass kept."""
            states, totals, slices, rest = _parts(primals, count, products, arities[1])
            _, operands, new = _stepped(step, lambda k, _: totals[k], states, slices, rest)
            sources[:] = [next((i for i, state in enumerate(states) if state is x), None) for x in operands]
            return [*new, *operands]

        def body(*now: Tensor) -> list[Tensor]:
            carried, arriving, extra, primals, matrices = _parts(now, count, count, products, len(wanted))
            operands, seeds = recalled(*primals)[count:], [a + b for a, b in zip(carried, arriving)]
            shares: list[Any] = pullback(recalled, primals, seeds, wanted)
            shares = [zeros_like(x) if share is None else dense(share) for share, x in zip(shares, primals)]
            for k in reversed(range(products)):  # An operand may depend on the products before it.
                shares[count + k] = shares[count + k] + extra[k]
                seed = matmul(shares[count + k], swap_last(matrices[k]))
                more = pullback(recalled, primals, [None] * (count + k) + [seed], wanted)
                shares = [old if new is None else dense(new) + old for new, old in zip(more, shares)]
            kept = [x for x, source in zip(operands, sources) if source is None]
            return [*itertools.compress(shares, wanted), *kept]

        over_time = [*grads, *before, *outs[count:], *sequences]
        found = iter(scan.many(
            *map(zeros_like, first), *over_time, *constants, *weights,
            body=body, carries=count, sequences=len(over_time), reverse=not reverse,
        ))  # fmt: skip
        shares = [next(found) if is_wanted else None for is_wanted in wanted]
        of_states, of_totals, of_sequences, of_constants = _parts(shares, count, products, arities[1])
        operands = [next(found) if source is None else before[source] for source in sources]
        of_weights = [
            matmul(swap_last(flat(x)), flat(grad), order=spec_of(weight).order)
            for x, grad, weight in zip(operands, of_totals, weights)
        ]
        return [*(at_step(grad, -reverse) for grad in of_states), *of_sequences, *of_totals, *of_weights, *of_constants]


recurrence = Recurrence("recurrence")


def sweep(
    step: Step, states: Tensors, sequences: Tensors, addends: Tensors, weights: Tensors, constants: Tensors = (),
    reverse: bool = False,
) -> list[Tensor]:  # fmt: skip
    """Each state of a `Recurrence` over time."""
    arities = len(states), len(sequences), len(weights)
    inputs = *states, *sequences, *addends, *weights, *constants
    return recurrence.many(*inputs, step=step, arities=arities, reverse=bool(reverse))[: len(states)]


def _stepped(
    step: Step, total_of: Callable[[int, Tensor], Tensor], *arguments: Tensors
) -> tuple[Tensors, Tensors, Tensors]:
    """The products of one step, their operands, and the next states."""
    totals: list[Tensor] = []
    operands: list[Tensor] = []

    def product(x: Tensor) -> Tensor:
        operands.append(x)
        totals.append(total_of(len(totals), x))
        return totals[-1]

    return totals, operands, step(product, *arguments)


def _parts(items: Sequence[Any], *sizes: int) -> list[Sequence[Any]]:
    edges = [0, *itertools.accumulate(sizes), len(items)]
    return [items[start:end] for start, end in itertools.pairwise(edges)]


def flat(stack: Tensor) -> Tensor:
    return reshaped(stack, [stack.shape[0] * stack.shape[1], *stack.shape[2:]])


def at_step(stack: Tensor, step: int) -> Tensor:
    step %= stack.shape[0]
    return reshaped(take_slice(stack, {0: Span(step, 1)}), stack.shape[1:])


def _delayed(first: Tensor, stack: Tensor, reverse: bool) -> Tensor:
    """The state that each step began with."""
    first, steps = reshaped(first, [1, *first.shape]), stack.shape[0]
    if reverse:
        return concat(take_slice(stack, {0: span(1, steps)}), first, axis=0)
    return concat(first, take_slice(stack, {0: span(0, steps - 1)}), axis=0)
