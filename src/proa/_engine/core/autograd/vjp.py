"""Gradients as results: the product of seeds with a Jacobian, which leaves nothing in the sources' `grad`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.autograd import leaves
from proa._engine.core.autograd.backward import backward
from proa._engine.core.autograd.engine import Edge, propagate
from proa._engine.core.autograd.partial import dense
from proa._engine.core.autograd.tape import TapeNode, edge, next_number
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import Value


def vjp(
    roots: Sequence[Any], seeds: Sequence[Value], sources: Sequence[Tensor], retain: bool, since: int | None = None
) -> list[Any]:
    """The gradient of each of the leaves `sources`, from the cached pass. Other leaves keep theirs.

    It is None where none arrives, and where a leaf is listed again.
    Steps that were made before the number `since` become constants.
    """
    if since is not None:
        for node in _older(roots, since):
            node.op, node.parents, node.saved, node.hooks = None, (None,), (), None
    try:
        if roots:
            backward(roots, seeds, retain)
        found = []
        for leaf in sources:
            found.append(leaf._grad if leaf._grad_rows is None else leaves.get_grad(leaf))
            leaf._grad = leaf._grad_rows = None
    except BaseException:  # Ctrl-C may come in that loop too, and the next step would add to what it left.
        for leaf in sources:
            leaf._grad = leaf._grad_rows = None
        raise
    return found


def _older(roots: Sequence[TapeNode], since: int) -> list[Any]:
    nodes, seen, older = [*roots], {*roots}, []
    for node in nodes:
        if node.number < since:
            older.append(node)
            continue
        for parent in node.parents:
            if type(parent) is TapeNode and parent not in seen:
                seen.add(parent)
                nodes.append(parent)
    return older


class Taping:
    """One call of a function, for a dialect in which nothing is on the tape outside such a call.

    One that is nested in another walks the tape, so that its gradients can be differentiated in turn.
    """

    __slots__ = ("start", "is_nested", "places")

    def __init__(self, is_nested: bool) -> None:
        self.start, self.is_nested = next_number(), is_nested
        self.places: dict[Tensor, Any] = {}  # where the gradient of each input, and if nested of each weight, arrives

    def tracked(self, x: Tensor) -> Tensor:
        """A stand-in for the input `x`, whose gradient can be asked for."""
        if self.is_nested:
            place: Edge = TapeNode(None, (edge(x),), ())
        else:
            place = wrap(x._value)
            place.stop_gradient = False
        tracked = wrap(x._value, TapeNode(None, (place,), ()))
        self.places[tracked] = place
        return tracked

    def call(self, weights: Sequence[Tensor], function: Callable[..., Any], *args: Any) -> Any:
        """`function(*args)`, with `weights` on the tape for as long as it runs."""
        was_enabled = state.grad_enabled
        before = [(x, x._node, x.stop_gradient) for x in weights] if self.is_nested else ()
        try:
            state.grad_enabled = True
            for x in weights:
                if before and x not in self.places:
                    x._node = self.places[x] = TapeNode(None, (edge(x),), ())
                x.stop_gradient = False
            return function(*args)
        finally:
            state.grad_enabled = was_enabled
            for x in weights:
                x.stop_gradient = True
            for x, node, is_constant in before:
                x._node, x.stop_gradient = node, is_constant

    def pulled(self, seeds: Sequence[tuple[Any, Tensor]], weights: list[Tensor], retain: bool) -> dict[Tensor, Any]:
        """The gradients that reach the tracked inputs and `weights`, which are all that `call` had."""
        roots = [root for root, _ in seeds]
        if self.is_nested:
            targets = list(self.places.values())
            reached = propagate(seeds, targets, retain_graph=True, blocked=_older(roots, self.start) + targets)
            return {key: dense(reached[place]) for key, place in self.places.items() if place in reached}
        found = vjp(roots, [seed._value for _, seed in seeds], [*weights, *self.places.values()], retain, self.start)
        return {key: grad for key, grad in zip([*weights, *self.places], found) if grad is not None}
