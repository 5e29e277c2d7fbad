"""`backward`: fills in the gradients of leaves, from a cached graph when the tape's structure is known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from proa._core import numerics
from proa._core.autocast import casting
from proa._core.autograd import leaves
from proa._core.autograd.engine import Edge, propagate
from proa._core.autograd.tape import Custom, TapeNode, grad_mode
from proa._core.primitive import Call
from proa._core.tensor import Tensor, wrap
from proa._core.value import Value

_MAX_CACHED_NODES = 50_000


class _Pass(NamedTuple):
    call: Call
    counts: list[int]  # of the call's results for each leaf: none, a dense gradient, or ids and rows


_passes: dict[tuple[Any, ...], _Pass] = {}


def backward(roots: Sequence[Edge], seeds: Sequence[Value], retain_graph: bool) -> None:
    """Add to each leaf's gradient. `seeds` are the gradients of `roots`."""
    if numerics.active:
        with numerics.marked("in_backward"):
            return _backward_directly(roots, seeds, retain_graph)
    places: dict[Any, int] = {None: -1}
    key: list[Any] = []
    edges: list[Any] = []
    for root, seed in zip(roots, seeds):
        if root not in places:
            places[root] = len(edges)
            edges.append(root)
        key += places[root], seed.spec
    values, nodes, numbers, found = list(seeds), [], [], []
    for edge in edges:
        if type(edge) is TapeNode:
            if edge.hooks or edge.saved is None or isinstance(edge.op, Custom):
                return _backward_directly(roots, seeds, retain_graph)
            key.append(edge.op)
            for parent in edge.parents:
                if parent not in places:
                    places[parent] = len(edges)
                    edges.append(parent)
                key.append(places[parent])
            values += edge.saved
            nodes.append(edge)
            numbers.append(edge.number)
        elif edge._hooks:
            return _backward_directly(roots, seeds, retain_graph)
        else:
            earlier = leaves.grad_so_far(edge)
            key += edge._value.spec, edge._has_wide_grad, earlier and earlier.spec
            if earlier:
                values.append(earlier)
            found.append(edge)
    key += sorted(range(len(numbers)), key=numbers.__getitem__)
    known = _passes.get(tuple(key)) or _remember(tuple(key), _trace(roots, edges, values))
    results = iter(known.call.on(values))
    for leaf, count in zip(found, known.counts):
        if count == 1:
            leaves.set_grad(leaf, next(results))
        elif count == 2:
            leaves.set_sparse_grad(leaf, next(results), next(results))
    if not retain_graph:
        for node in nodes:
            if node.saved:
                node.saved = None


def _remember(key: tuple[Any, ...], traced: _Pass) -> _Pass:
    size = len(traced.call.graph.nodes) + sum(len(known.call.graph.nodes) + 20 for known in _passes.values())
    while _passes and size > _MAX_CACHED_NODES:
        size -= len(_passes.pop(next(iter(_passes))).call.graph.nodes) + 20
    _passes[key] = traced
    return traced


def _trace(roots: Sequence[Edge], edges: list[Any], values: list[Value]) -> _Pass:
    counts: list[int] = []

    def on_a_copy_of_the_tape(*arguments: Tensor) -> list[Tensor]:
        rest = iter(arguments[len(roots) :])
        copies: dict[Any, Any] = {None: None}
        earlier = {}
        for edge in edges:
            if type(edge) is TapeNode:
                copy = copies[edge] = TapeNode(edge.op, (), [next(rest)._value for _ in edge.saved or ()])
                copy.number, copy.site = edge.number, edge.site
            else:
                copies[edge] = edge
                earlier[edge] = next(rest) if leaves.grad_so_far(edge) else None
        for edge in edges:
            if type(edge) is TapeNode:
                copies[edge].parents = [copies[parent] for parent in edge.parents]
        grads = propagate([(copies[root], seed) for root, seed in zip(roots, arguments)], retain_graph=True)
        results = []
        for leaf, so_far in earlier.items():
            parts = leaves.accumulated(leaf, so_far, grads[leaf]) if leaf in grads else []
            counts.append(len(parts))
            results += parts
        return results

    return _Pass(Call("backward", on_a_copy_of_the_tape, values), counts)


def _backward_directly(roots: Sequence[Edge], seeds: Sequence[Value], retain_graph: bool) -> None:
    with grad_mode(False), casting(None):
        grads = propagate([(root, wrap(seed)) for root, seed in zip(roots, seeds)], retain_graph=retain_graph)
        for leaf, grad in grads.items():
            assert isinstance(leaf, Tensor)
            earlier = leaves.grad_so_far(leaf)
            first, *rows = leaves.accumulated(leaf, wrap(earlier) if earlier else None, grad)
            if rows:
                leaves.set_sparse_grad(leaf, first._value, rows[0]._value)
            else:
                leaves.set_grad(leaf, first._value)
