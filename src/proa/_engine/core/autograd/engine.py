"""Walks the tape backwards, recording each op's gradient rule."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from operator import attrgetter
from typing import Any

from proa._engine.core import numerics, old_rules
from proa._engine.core.autocast import casting
from proa._engine.core.autograd.partial import Gradient, combine, dense
from proa._engine.core.autograd.tape import Custom, TapeNode, edge, grad_mode, port
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import Patch
from proa._engine.core.primitives.reduction import sum_to
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import Value
from proa._engine.ir import dtypes
from proa._engine.ir.graph import Op

Edge = TapeNode | Tensor

FREED = (
    "backward: this part of the graph was freed by an earlier backward pass. "
    "Pass retain_graph=True to that pass, or detach() what is carried over from an earlier step."
)


def propagate(
    seeds: Sequence[tuple[Edge, Tensor]],
    targets: Collection[Edge] | None = None,
    *,
    retain_graph: bool,
    blocked: Collection[Edge] = (),
    rule: Callable[[TapeNode, Any], Sequence[Gradient | None]] | None = None,
) -> dict[Edge, Gradient]:
    """The gradients of `targets`, or of every leaf. Nothing flows on from the edges in `blocked`.

    Nodes run from the newest to the oldest, which fixes the order in which gradients are summed.
    """
    if state.policy is not None:
        with casting(None):
            return propagate(seeds, targets, retain_graph=retain_graph, blocked=blocked, rule=rule)
    rule = rule or gradients_of
    wanted, stops = set(targets or ()), set(blocked)
    nodes = _reachable([root for root, _ in seeds], stops)
    useful: set[Edge] | None = None
    if targets is not None:
        useful = set(wanted)
        for node in reversed(nodes):
            if node not in stops and not useful.isdisjoint(node.parents):
                useful.add(node)
    pending: dict[Any, Any] = {}
    for root, seed in seeds:
        pending[root] = combine(pending.get(root), seed)
    found: dict[Edge, Gradient] = {}
    for node in nodes:
        if node not in pending:
            continue
        grad = _run_hooks(node.hooks, pending.pop(node))
        if node in wanted:
            found[node] = grad
        if node in stops or (useful is not None and useful.isdisjoint(node.parents)):
            continue
        if isinstance(node.op, int):
            results = pending.setdefault(node.parents[0], {})  # A saved result has a second port of its own.
            results[node.op] = dense(combine(results.get(node.op), grad))
            continue
        shares = numerics.checked_gradients(rule, node, grad) if numerics.active else rule(node, grad)
        for parent, share in zip(node.parents, shares):
            if share is not None and parent is not None and (useful is None or parent in useful):
                pending[parent] = combine(pending.get(parent), share)
        if not retain_graph:
            release(node)
    for leaf, grad in pending.items():
        if targets is None or leaf in wanted:
            found[leaf] = _run_hooks(leaf._hooks, grad)
    return found


def release(node: TapeNode) -> None:
    if isinstance(node.op, Custom):
        node.op.release()
        node.saved = None
    elif node.saved:
        node.saved = None


def _reachable(roots: list[Edge], stops: set[Edge]) -> list[TapeNode]:
    nodes = list(dict.fromkeys(root for root in roots if type(root) is TapeNode))
    seen = set(nodes)
    for node in nodes:
        for parent in () if node in stops else node.parents:
            if type(parent) is TapeNode and parent not in seen:
                seen.add(parent)
                nodes.append(parent)
    return sorted(nodes, key=attrgetter("number"), reverse=True)


def _run_hooks(hooks: dict[Any, Callable[[Tensor], Tensor | None]] | None, grad: Any) -> Any:
    for hook in list(hooks.values()) if hooks else ():
        grad = dense(grad)
        # A hook gets a handle of its own, so that changing it in place cannot reach other branches.
        handle = wrap(grad._value, grad._node)
        changed = hook(handle)
        grad = handle if changed is None else changed
    return grad


def gradients_of(node: TapeNode, grad: Any) -> Sequence[Gradient | None]:
    op = node.op
    if op is None or isinstance(op, int):
        # A patch is added in place, so its sum would depend on whether the tape is cut here.
        return [dense(grad) if type(grad) is Patch else grad]
    if node.saved is None:
        raise RuntimeError(FREED)
    if isinstance(op, Custom):
        return op.backward([grad.get(index) for index in range(op.count)])
    if op.default is not dtypes.default_float():
        with dtypes.defaulting_to(op.default):
            return gradients_of(node, grad)
    primitive: Any = op.primitive
    inputs, outputs = _saved_tensors(node, op, node.saved)
    if node.site:
        state.recorder.site = node.site
    if primitive.has_many_outputs:
        shares = shares_of(primitive, [grad.get(i) for i in range(len(outputs))], outputs, *inputs, **op.attrs)
    else:
        shares = shares_of(primitive, dense(grad), outputs[0], *inputs, **op.attrs)
    return [
        astype(sum_to(share, spec.shape), spec.dtype) if isinstance(share, Tensor) and parent is not None else share
        for share, spec, parent in zip(shares, op.inputs, node.parents)
    ]


@old_rules.current
def shares_of(primitive: Primitive, grad: Any, out: Any, /, *inputs: Tensor, **attrs: Any) -> Sequence[Any]:
    """What the primitive's rule gives, or if it has none the gradient of its expansion."""
    shares: Sequence[Any] = primitive.gradient(grad, out, *inputs, **attrs)
    if shares is not NotImplemented:
        return shares
    return pullback(
        functools.partial(primitive.expand, **attrs), inputs, grad if primitive.has_many_outputs else [grad]
    )


def _saved_tensors(node: TapeNode, op: Op, saved: Sequence[Value]) -> tuple[list[Tensor], list[Tensor]]:
    """The op's inputs and outputs as they were, on the tape again; those not saved have only a spec."""
    primitive: Any = op.primitive
    kept = iter(saved)
    inputs = [wrap(next(kept) if primitive.saves_inputs else Value(spec, None)) for spec in op.inputs]
    for tensor, parent in zip(inputs, node.parents):
        if parent is not None:
            tensor._node = parent if type(parent) is TapeNode else TapeNode(None, (parent,), ())
            tensor.stop_gradient = False
    outputs = [wrap(Value(spec, None)) for spec in op.outputs]
    for index, value in zip(primitive.saved_outputs(op), kept):
        source = port(node, index) if primitive.has_many_outputs else node
        outputs[index] = wrap(value, source if value.spec.dtype.is_float else None)
    return inputs, outputs


def pullback(
    function: Callable[..., Any], inputs: Sequence[Tensor], grads: Sequence[Tensor | None], wanted: Sequence[bool] = ()
) -> list[Gradient | None]:
    """The gradients of `function`'s inputs, given those of its results. By default those on the tape are `wanted`.

    It runs `function` again. When the forward pass is in the same graph, the compiler merges the two.
    """
    wanted = wanted or [not x.stop_gradient for x in inputs]
    fresh = [
        wrap(x._value, TapeNode(None, (edge(x),), ()) if is_wanted else None) for x, is_wanted in zip(inputs, wanted)
    ]
    with grad_mode(True):
        results = function(*fresh)
    results = [results] if isinstance(results, Tensor) else results
    seeds = [(result._node, grad) for result, grad in zip(results, grads) if result._node and grad is not None]
    targets = [x._node for x in fresh if x._node]
    found = propagate(seeds, targets, retain_graph=True, blocked=targets)
    return [found.get(x._node) if x._node else None for x in fresh]
