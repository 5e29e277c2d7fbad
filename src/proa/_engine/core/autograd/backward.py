"""`backward`: fills in the gradients of leaves, from a cached graph when the tape's structure is known."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from proa._engine.core import numerics
from proa._engine.core.autocast import casting
from proa._engine.core.autograd import leaves
from proa._engine.core.autograd.engine import Edge, propagate, release
from proa._engine.core.autograd.matching import Matcher, matcher_of
from proa._engine.core.autograd.partial import dense
from proa._engine.core.autograd.seams import seam_of
from proa._engine.core.autograd.shared import SharedRules
from proa._engine.core.autograd.tape import Custom, TapeNode, grad_mode
from proa._engine.core.primitive import Call
from proa._engine.core.recorder import Recorder, state, take_back_step
from proa._engine.core.replay import HOT
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.trie import trie
from proa._engine.core.value import Value
from proa._engine.ir.graph import Op

_MAX_CACHED_NODES = 50_000
_NEWEST = 1 << 62
_MAX_MATCHED = 200  # edges: beyond them, walking the tape is a small part of a step


@dataclass(slots=True)
class _Pass:
    call: Call
    counts: list[int]  # of the call's results for each leaf: none, a dense gradient, or ids and rows
    is_dense: bool  # whether they are all 1
    visits: int = 0
    last_run: int = 0
    weight: int = 0


_Walked = tuple[_Pass, list[Value], list[Any], list[Any]]

_passes: dict[tuple[Any, ...], _Pass] = {}
_usual: dict[Any, tuple[Matcher, _Pass]] = {}  # by the op of the root
_cached_nodes = 0
# Called before each outermost pass, and what it returns afterwards. Hooks on parameters would defeat the cache.
around_pass: Callable[[], Callable[[], None]] | None = None


def backward(roots: Sequence[Edge], seeds: Sequence[Value], retain_graph: bool) -> None:
    """Add to each leaf's gradient. `seeds` are the gradients of `roots`."""
    recorder = state.recorder
    try:
        may_raise = _record(roots, seeds, retain_graph)
        if type(recorder) is Recorder:
            if may_raise or recorder.check_sites:  # A check that waited for the network raises before any update.
                recorder.run("a check")
            if recorder.journal.is_taken_back:
                recorder.journal.take_up()
    except BaseException:
        take_back_step()
        raise


def _record(roots: Sequence[Edge], seeds: Sequence[Value], retain_graph: bool, seam: int | None = None) -> bool:
    """True if the pass has an op that may raise."""
    if around_pass is not None and not state.is_in_pass:
        after = around_pass()
        try:
            state.is_in_pass = True
            backward(roots, seeds, retain_graph)
        finally:
            state.is_in_pass = False
        after()
        return False
    if numerics.active:
        with numerics.marked("in_backward"):
            return _backward_directly(roots, seeds, retain_graph)
    usual = _usual.get(roots[0].op) if len(roots) == 1 and type(roots[0]) is TapeNode else None
    if usual is not None and (matched := usual[0](roots[0], seeds[0])) is not None:
        known, (values, nodes, found) = usual[1], matched
    elif isinstance(walked := _walk(roots, seeds, seam), int):
        return _record_in_two(roots, seeds, retain_graph, walked)
    elif walked:
        known, values, nodes, found = walked
    else:
        return _backward_directly(roots, seeds, retain_graph)
    results = state.recorder.record(known.call, (), values)[1]
    if known.is_dense:
        leaves.set_grads(found, results)
    else:
        rest = iter(results)
        for leaf, count in zip(found, known.counts):
            if count == 1:
                leaves.set_grad(leaf, next(rest))
            elif count == 2:
                leaves.set_sparse_grad(leaf, next(rest), next(rest))
    if not retain_graph:
        for node in nodes:
            if node.saved:
                node.saved = None
    return known.call.graph.may_raise


def _record_in_two(roots: Sequence[Edge], seeds: Sequence[Value], retain_graph: bool, seam: int) -> bool:
    """Run the steps from the number `seam` on, so that the pass over those before it begins a graph that is known."""
    known, values, nodes, found = cast(_Walked, _walk(roots, seeds, seam))
    seeds = state.recorder.record(known.call, (), values)[1]
    if not retain_graph:
        for node in nodes:
            release(node)
    del values
    state.recorder.run("a loss that changes")
    return bool(seeds) and _record(list(itertools.compress(found, known.counts)), seeds, retain_graph, 0)


def _walk(roots: Sequence[Edge], seeds: Sequence[Value], seam: int | None) -> _Walked | int | None:
    """The pass for this tape, its operands, the nodes and the leaves. None where the user's Python must run.

    Nodes from before the number `seam` count as leaves. If it is None, a new tape may give a number to part it at.
    """
    places: dict[Any, int] = {None: -1}
    key: list[Any] = []
    edges: list[Any] = []
    for root in roots:
        if root not in places:
            places[root] = len(edges)
            edges.append(root)
        key.append(places[root])
    for seed in seeds:
        key.append(seed.spec)
    values, nodes, found, last, is_in_order = [*seeds], [], [], _NEWEST, True
    for edge in edges:
        if type(edge) is TapeNode:
            if seam and edge.number < seam:
                key.append("seam")
                found.append(edge)
                continue
            op, saved = edge.op, edge.saved
            if edge.hooks or saved is None or (type(op) is not Op and isinstance(op, Custom)):
                return None
            key.append(op)
            for parent in edge.parents:
                if parent in places:
                    key.append(places[parent])
                else:
                    places[parent] = len(edges)
                    edges.append(parent)
                    key.append(None)
            values += saved
            nodes.append(edge)
            if edge.number > last:
                is_in_order = False
            last = edge.number
        elif edge._hooks:
            return None
        else:
            key.append(edge._value.spec)
            found.append(edge)
            if earlier := leaves.grad_so_far(edge):
                key.append((edge._has_wide_grad, earlier.spec))
                values.append(earlier)
            else:
                key.append(edge._has_wide_grad)
    if not is_in_order:  # The order in which nodes were made is the order of the sums, so it is structure.
        numbers = [node.number for node in nodes]
        key.append(tuple(sorted(range(len(numbers)), key=numbers.__getitem__)))
    if (known := _passes.get(tuple(key))) is None:
        if seam is None and type(state.recorder) is Recorder and (seam := seam_of(nodes, roots)):
            return seam
        known = _remember(tuple(key), _trace(roots, edges, values, seam or 0))
    known.visits, known.last_run = known.visits + 1, trie.runs
    if known.visits % HOT == 0 and len(roots) == 1 and nodes and len(edges) <= _MAX_MATCHED and not seam:
        _usual[nodes[0].op] = matcher_of(edges, seeds[0]), known
    return known, values, nodes, found


def _remember(key: tuple[Any, ...], traced: _Pass) -> _Pass:
    global _cached_nodes
    if _cached_nodes > _MAX_CACHED_NODES:
        _usual.clear()
        for old, known in sorted(_passes.items(), key=lambda item: item[1].last_run):
            if _cached_nodes > _MAX_CACHED_NODES // 2 and _passes.pop(old, None) is not None:
                _cached_nodes -= known.weight
    traced.weight = traced.call.graph.weight() + len(key) // 4
    _cached_nodes += traced.weight
    _passes[key] = traced
    return traced


def _trace(roots: Sequence[Edge], edges: list[Any], values: list[Value], seam: int) -> _Pass:
    counts: list[int] = []

    def on_a_copy_of_the_tape(*arguments: Tensor) -> list[Tensor]:
        rest = iter(arguments[len(roots) :])
        copies: dict[Any, Any] = {None: None}
        earlier: dict[Any, Tensor | None] = {}
        for edge in edges:
            if type(edge) is TapeNode and edge.number < seam:
                copies[edge] = wrap(values[0])  # a leaf that only collects the gradient
                earlier[copies[edge]] = None
            elif type(edge) is TapeNode:
                copy = copies[edge] = TapeNode(edge.op, (), [next(rest)._value for _ in edge.saved or ()])
                copy.number, copy.site = edge.number, edge.site
            else:
                copies[edge] = edge
                earlier[edge] = next(rest) if leaves.grad_so_far(edge) else None
        for edge in edges:
            if type(copies[edge]) is TapeNode:
                copies[edge].parents = [copies[parent] for parent in edge.parents]
        seeds = [(copies[root], seed) for root, seed in zip(roots, arguments)]
        grads = propagate(seeds, retain_graph=True, rule=SharedRules(edges))
        results = []
        for leaf, so_far in earlier.items():
            parts = []
            if leaf in grads:
                parts = [dense(grads[leaf])] if seam else leaves.accumulated(leaf, so_far, grads[leaf])
            counts.append(len(parts))
            results += parts
        return results

    call = Call("backward", on_a_copy_of_the_tape, values)
    return _Pass(call, counts, set(counts) == {1})


def _backward_directly(roots: Sequence[Edge], seeds: Sequence[Value], retain_graph: bool) -> bool:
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
    return False  # Its ops were recorded one by one, and any that may raise has run.
