"""Computes cheap activations again for the backward pass, rather than keeping them from the forward one."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

from proa._engine.compiler.fusion import CHEAP, MAX_RECOMPUTED
from proa._engine.ir.graph import Graph, Node, Var
from proa._engine.ir.symbols import largest

_MIN_BYTES = 1 << 19
_MIN_GAP = 64  # nodes between two uses
_MAX_DEPTH = 256  # multiply-adds for each element of a product that is computed twice


def rematerialize(graph: Graph) -> Graph:
    """Where a large value lies idle and follows cheaply from one that is kept anyway, repeat its ops later.

    The usual case is relu(batch_norm(x)), since the norm's gradient keeps x. The same ops give the same bits.
    On a CPU, 16-bit floats are chosen to save memory, so for those a shallow product is repeated as well.
    """
    graph = _repeat_cheap_ops(graph)
    leaner = _repeat_products(graph)
    return graph if leaner is graph else _repeat_cheap_ops(leaner)


class _Uses:
    def __init__(self, graph: Graph) -> None:
        self.outputs = set(graph.outputs)
        self.positions: defaultdict[Var, list[int]] = defaultdict(list)
        self.cheap: dict[Var, Node] = {}  # the large results of cheap ops
        for position, node in enumerate(graph.nodes):
            for var in node.inputs:
                self.positions[var].append(position)
            if node.op.name in CHEAP and largest(node.outputs[0].spec.nbytes) >= _MIN_BYTES:
                self.cheap[node.outputs[0]] = node

    def idle(self) -> Iterator[tuple[Var, int]]:
        """Each large, cheap value that waits long between two uses, and the position of the later one."""
        for var in self.cheap:
            positions = self.positions[var]
            gap, resumes = max(((b - a, b) for a, b in itertools.pairwise(positions)), default=(0, 0))
            if gap >= _MIN_GAP and var not in self.outputs:
                yield var, resumes


def _large_inputs(node: Node, var: Var) -> list[Var]:
    return [
        source
        for source in node.inputs
        if source.constant is None and 8 * largest(source.spec.size) > largest(var.spec.size)
    ]


def _repeat_cheap_ops(graph: Graph) -> Graph:
    uses, dropped = _Uses(graph), set()
    repeats: defaultdict[int, list[list[Node]]] = defaultdict(list)
    for var, resumes in uses.idle():
        recipe, kept = [uses.cheap[var]], set()
        for step in recipe:
            for source in _large_inputs(step, var):
                if source in uses.cheap and uses.positions[source][-1] < resumes and len(recipe) < MAX_RECOMPUTED:
                    recipe.append(uses.cheap[source])
                else:
                    kept.add(source)
        if len(kept) == 1 and all(uses.positions[source][-1] >= resumes and source not in dropped for source in kept):
            dropped.add(var)
            repeats[resumes].append(recipe[::-1])
    return _with_repeats(graph, repeats)


def _is_shallow(node: Node) -> bool:
    """Whether `node` is a product that makes a small operand much larger with little arithmetic."""
    if node.op.name not in ("conv", "matmul"):
        return False
    x, weights = node.op.inputs
    depth = math.prod(weights.shape[1:]) if node.op.name == "conv" else x.shape[-1]
    return largest(depth) <= _MAX_DEPTH and 2 * largest(x.size + weights.size) <= largest(node.op.outputs[0].size)


def _repeat_products(graph: Graph) -> Graph:
    products = {node.outputs[0]: node for node in graph.nodes if _is_shallow(node)}
    if not products:
        return graph
    uses = _Uses(graph)
    repeats: defaultdict[int, list[list[Node]]] = defaultdict(list)
    for var, resumes in uses.idle():
        recipe = [uses.cheap[var]]
        while len(large := _large_inputs(recipe[-1], var)) == 1 and large[0] in uses.cheap:
            recipe.append(uses.cheap[large[0]])
        if var.spec.dtype.is_half and len(large) == 1 and large[0] in products and len(recipe) <= MAX_RECOMPUTED:
            repeats[_before_kernels(graph, resumes)].append([products[large[0]], *reversed(recipe)])
    return _with_repeats(graph, repeats)


def _before_kernels(graph: Graph, position: int) -> int:
    """The place before the two kernels that precede `position`, so that a loop there can still follow them."""
    kernels = [index for index in range(position - _MIN_GAP + 1, position) if graph.nodes[index].op.kind == "other"]
    return min(kernels[-2:], default=position)


def _with_repeats(graph: Graph, repeats: Mapping[int, list[list[Node]]]) -> Graph:
    """`graph` with each recipe repeated at its position. From there on, the copy of its last result is read."""
    if not repeats:
        return graph
    nodes, renamed = [], {}
    for position, node in enumerate(graph.nodes):
        for recipe in repeats.get(position, ()):
            origin, copies = Node(recipe[-1].op, ()), dict[Var, Var]()
            for step in recipe:
                nodes.append(Node(step.op, [copies.get(var, var) for var in step.inputs], step.site, origin))
                copies[step.outputs[0]] = nodes[-1].outputs[0]
            renamed[recipe[-1].outputs[0]] = nodes[-1].outputs[0]
        node.inputs = [renamed.get(var, var) for var in node.inputs]
        nodes.append(node)
    return Graph(graph.inputs, nodes, graph.outputs, graph.uniform)
