"""`backward`: fills in the gradients of leaves, from a cached graph when the tape's structure is known."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core import numerics
from proa._engine.core.autocast import casting
from proa._engine.core.autograd import leaves
from proa._engine.core.autograd.engine import Edge, propagate
from proa._engine.core.autograd.partial import combine
from proa._engine.core.autograd.passes import DENSE, Leaf, Pass, put_together, taken_apart
from proa._engine.core.autograd.stretches import stretches_of
from proa._engine.core.autograd.tape import Custom, TapeNode, grad_mode
from proa._engine.core.autograd.usual import UsualTape
from proa._engine.core.families import AllSizes, Attrs, recorded_op
from proa._engine.core.primitives.lookup import Rows
from proa._engine.core.recorder import Recorder, state, take_back_step
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.trie import trie
from proa._engine.core.value import Value
from proa._engine.ir.graph import Op
from proa._engine.ir.hot import hot

REPEATS = 16  # of a pass with the same sizes, after which its tape is expected
_MAX_CACHED_NODES, _MAX_USUAL = 20_000, 16


_passes: dict[tuple[Any, ...], Pass] = {}
_usual: dict[Any, UsualTape] = {}  # by the op of the root
_cached_nodes = 0
_AS_IT_IS = contextlib.nullcontext()
_number_of = operator.attrgetter("number")

# Called before each outermost pass, and what it returns afterwards. Hooks on parameters would defeat the cache.
around_pass: Callable[[], Callable[[], None]] | None = None


@hot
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


@hot
def _record(roots: Sequence[Edge], seeds: Sequence[Value], retain_graph: bool) -> bool:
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
    recorder, root = state.recorder, roots[0] if len(roots) == 1 else None
    usual = _usual.get(root.op) if type(root) is TapeNode else None
    if usual is not None and (matched := usual.match(root, seeds[0])) is not None:  # type: ignore[arg-type]
        usual.known.last_run = trie.runs
        return _finish(usual.known, usual.attrs, matched[0], matched[1], matched[2], retain_graph)
    if type(recorder) is not Recorder or (nodes := _steps_from(roots)) is None:
        return _backward_directly(roots, seeds, retain_graph)

    newer, is_restless = stretches_of(nodes)
    oldest = newer.pop()
    pending: dict[Any, Any] = {}
    with casting(None) if state.policy is not None else _AS_IT_IS:
        for root, seed in zip(roots, seeds):
            pending[root] = combine(pending.get(root), wrap(seed))
        for stretch in newer:
            recorder.end_piece(is_restless=is_restless)
            _record_stretch(stretch, pending, retain_graph)
        if newer:  # What remains then begins a graph that is known.
            recorder.end_piece(is_restless=is_restless)
        known, attrs, values, edges = _walk(oldest, pending, is_last=True)
    del pending
    known.repeats, known.latest = known.repeats + 1 if attrs == known.latest else 0, attrs
    if known.repeats >= REPEATS and type(root) is TapeNode and not newer:
        if len(_usual) > _MAX_USUAL:
            _usual.clear()
        _usual[root.op], known.repeats = UsualTape(known, attrs, edges, seeds[0]), 0
    return _finish(known, attrs, values, oldest, edges[len(oldest) :], retain_graph)


@hot
def _steps_from(roots: Sequence[Edge]) -> list[TapeNode] | None:
    """Those that `roots` depend on, newest first. None where the user's Python must run, or an error is due."""
    edges: list[Any] = list(dict.fromkeys(roots))
    seen, nodes = set(edges), []
    seen.add(None)
    for edge in edges:
        if type(edge) is not TapeNode:
            if edge._hooks:
                return None
            continue
        op = edge.op
        if edge.hooks or edge.saved is None or (op.family is None if type(op) is Op else isinstance(op, Custom)):
            return None
        nodes.append(edge)
        for parent in edge.parents:
            if parent not in seen:
                seen.add(parent)
                edges.append(parent)
    nodes.sort(key=_number_of, reverse=True)
    return nodes


@hot
def _walk(
    nodes: list[TapeNode], pending: dict[Any, Any], *, is_last: bool, feeds_rows: bool = True
) -> tuple[Pass, Attrs, list[Value], list[Any]]:
    """The pass over a stretch, its attributes, its operands and its edges."""
    places: dict[Any, int] = dict(zip(nodes, itertools.count()))
    places[None] = -1
    edges: list[Any] = nodes[:]
    key: list[Any] = [is_last, len(nodes)]
    sizes: list[int] = []
    saved: list[Value] = []
    for node in nodes:
        op = node.op
        if type(op) is Op:
            key.append(op.family)
            sizes += op.sizes
            saved += node.saved or ()
        else:
            key.append(op)
        for parent in node.parents:
            if parent not in places:
                places[parent] = len(edges)
                edges.append(parent)
            key.append(places[parent])
    if is_last:
        for edge in pending:
            if edge not in places:
                places[edge] = len(edges)
                edges.append(edge)

    fed, values = [], []
    for place in sorted(map(places.__getitem__, pending.keys() & places.keys())):
        if feeds_rows or place < len(nodes) or type(pending[edges[place]]) is not Rows:
            grad = pending[edges[place]]
            form, tensors = (DENSE, (grad,)) if type(grad) is Tensor else taken_apart(grad)
            fed.append((place, form))
            for tensor in tensors:
                values.append(tensor._value)
    key += fed
    ends = []
    for leaf in edges[len(nodes) :] if is_last else ():
        spec, earlier = leaf._value.spec, leaves.grad_so_far(leaf)
        ends.append((spec.kind, leaf._has_wide_grad, earlier is not None))
        sizes += spec.shape
        if earlier is not None:
            saved.append(earlier)
    key += ends

    if (known := _passes.get(tuple(key))) is None:
        known = Pass(nodes, places, fed, len(edges) - len(nodes), list(map(Leaf._make, ends)) if is_last else None)
        _remember(tuple(key), known)
    known.last_run = trie.runs
    return known, (("sizes", AllSizes(sizes)),), values + saved, edges


@hot
def _record_stretch(nodes: list[TapeNode], pending: dict[Any, Any], retain_graph: bool) -> None:
    """Record the pass over some newer steps, and note in `pending` what it gives to other edges."""
    # Rows are only gathered, or each turn of a loop would copy all earlier ones. A dense share must be added to them.
    known, attrs, values, edges = _walk(nodes, pending, is_last=False, feeds_rows=False)
    if not known.is_traced:
        recorded_op(known, attrs, tuple([value.spec for value in values]))
    if Rows in [type(pending.get(edges[len(nodes) + index])) for index in known.not_in_rows]:
        known, attrs, values, edges = _walk(nodes, pending, is_last=False)
    results = map(wrap, state.recorder.record(known, attrs, values)[1])
    for place, _ in known.fed:
        del pending[edges[place]]
    for index, form in known.given:
        edge, grad = edges[len(nodes) + index], next(results) if form is DENSE else put_together(form, results)
        pending[edge] = combine(pending[edge], grad) if edge in pending else grad
    if not retain_graph:
        _release(nodes)


@hot
def _finish(
    known: Pass, attrs: Attrs, values: list[Value], nodes: Sequence[TapeNode], found: Sequence[Tensor], retain: bool
) -> bool:
    op, results = state.recorder.record(known, attrs, values)
    if known.is_dense:
        leaves.set_grads(found, results)
    else:
        rest = iter(results)
        for leaf, count in zip(found, known.counts):
            if count == 1:
                leaves.set_grad(leaf, next(rest))
            elif count == 2:
                leaves.set_sparse_grad(leaf, next(rest), next(rest))
    if not retain:
        _release(nodes)
    return op.may_raise


@hot
def _release(nodes: Sequence[TapeNode]) -> None:
    for node in nodes:
        if node.saved:
            node.saved = None


def _remember(key: tuple[Any, ...], new: Pass) -> None:
    global _cached_nodes
    if _cached_nodes > _MAX_CACHED_NODES:
        _usual.clear()
        for old, known in sorted(_passes.items(), key=lambda item: item[1].last_run):
            if _cached_nodes > _MAX_CACHED_NODES // 2 and _passes.pop(old, None) is not None:
                _cached_nodes -= len(known.steps)
    _cached_nodes += len(new.steps)
    _passes[key] = new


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
