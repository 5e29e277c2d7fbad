"""Loops over time. A plan holds the body once, whatever the length."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.autograd.engine import pullback
from proa._engine.core.autograd.partial import dense
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import conform, where
from proa._engine.core.primitives.matmul import matmul, swap_last
from proa._engine.core.primitives.movement import concat, reshaped, split, take_slice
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


class Recurrence(Primitive):
    """A recurrent layer: at each step, `states = cell(gates[t], states[0] @ weight + bias, *states)`.

    The inputs are gates [T, B, G], a bool mask [T, B, 1] that is False where a sequence keeps its states,
    weight [H, G], bias [G] and the first states [B, H]. `cell` is a pure function, the same object at each
    call. The outputs are each state over time, and the hidden products.

    Unlike a plain `scan`, its gradient leaves the weight's share to one large product after the loop.
    """

    is_costly = True
    has_many_outputs = True
    saves_inputs = True

    def saved_outputs(self, op: Op) -> Sequence[int]:
        return range(len(op.outputs))

    def expand(
        self, gates: Tensor, mask: Tensor, weight: Tensor, bias: Tensor, *states: Tensor, cell: Cell, reverse: bool
    ) -> list[Tensor]:
        def body(*inputs: Tensor) -> list[Tensor]:
            *states, gates, mask, weight, bias = inputs
            hidden = matmul(states[0], weight) + bias
            return [*_advance(cell, mask, gates, hidden, *states), hidden]

        return scan.many(
            *states, gates, mask, weight, bias, body=body, carries=len(states), sequences=2, reverse=reverse
        )

    def gradient(self, grads: list[Any], outs: list[Tensor], *inputs: Tensor, cell: Cell, reverse: bool) -> list[Any]:
        (gates, mask, weight, _, *first), (*stacks, hidden) = inputs, outs
        count, steps = len(first), gates.shape[0]
        grads = [zeros_like(out) if grad is None else grad for grad, out in zip(grads, outs)]
        before = [_delayed(start, stack, reverse) for start, stack in zip(first, stacks)]

        def body(*inputs: Tensor) -> list[Tensor]:
            carried, arriving = inputs[:count], inputs[count : 2 * count]
            extra, mask, *primals, weight = inputs[2 * count :]
            shares = pullback(
                lambda *xs: _advance(cell, mask, *xs),
                primals,
                [a + b for a, b in zip(carried, arriving)],
                [True] * len(primals),
            )
            grad_gates, grad_hidden, grad_h, *rest = (
                zeros_like(x) if g is None else dense(g) for g, x in zip(shares, primals)
            )
            grad_hidden = grad_hidden + extra
            return [matmul(grad_hidden, swap_last(weight)) + grad_h, *rest, grad_gates, grad_hidden]

        sequences = [*grads, mask, gates, hidden, *before]
        *carried, grad_gates, grad_hidden = scan.many(
            *map(zeros_like, first), *sequences, weight,
            body=body, carries=count, sequences=len(sequences), reverse=not reverse,
        )  # fmt: skip
        rows, start = steps * gates.shape[1], steps - 1 if reverse else 0
        flat_h = reshaped(before[0], [rows, weight.shape[0]])
        grad_weight = matmul(
            swap_last(flat_h), reshaped(grad_hidden, [rows, weight.shape[1]]), order=spec_of(weight).order
        )
        grad_first = [reshaped(take_slice(g, {0: range(start, start + 1)}), g.shape[1:]) for g in carried]
        return [grad_gates, None, grad_weight, grad_hidden, *grad_first]


def _advance(cell: Cell, mask: Tensor, gates: Tensor, hidden: Tensor, *states: Tensor) -> list[Tensor]:
    return [where(mask, new, old) for new, old in zip(cell(gates, hidden, *states), states)]


def _delayed(first: Tensor, stack: Tensor, reverse: bool) -> Tensor:
    """The state that each step began with."""
    first, steps = reshaped(first, [1, *first.shape]), stack.shape[0]
    if reverse:
        return concat(take_slice(stack, {0: range(1, steps)}), first, axis=0)
    return concat(first, take_slice(stack, {0: range(steps - 1)}), axis=0)


recurrence = Recurrence("recurrence")
