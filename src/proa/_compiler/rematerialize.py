"""Computes cheap activations again for the backward pass, rather than keeping them from the forward one."""

from __future__ import annotations

from collections import defaultdict

from proa._compiler.fusion import CHEAP, MAX_RECOMPUTED
from proa._ir.graph import Graph, Node, Var

_MIN_BYTES = 1 << 19
_MIN_GAP = 64  # nodes between two uses


def rematerialize(graph: Graph) -> Graph:
    """Where a large value lies idle and follows cheaply from one that is kept anyway, repeat its ops later.

    The usual case is relu(batch_norm(x)), since the norm's gradient keeps x. The same ops give the same bits.
    """
    uses: defaultdict[Var, list[int]] = defaultdict(list)
    producers: dict[Var, Node] = {}
    for position, node in enumerate(graph.nodes):
        for var in node.inputs:
            uses[var].append(position)
        if node.op.name in CHEAP and node.outputs[0].spec.nbytes >= _MIN_BYTES:
            producers[node.outputs[0]] = node
    repeats: defaultdict[int, list[list[Node]]] = defaultdict(list)
    dropped, outputs = set(), set(graph.outputs)
    for var, node in producers.items():
        gap, resumes = max(((b - a, b) for a, b in zip(uses[var], uses[var][1:])), default=(0, 0))
        if gap < _MIN_GAP or var in outputs:
            continue
        recipe, kept = [node], set()
        for step in recipe:
            for source in step.inputs:
                if source.constant is not None or 8 * source.spec.size <= var.spec.size:
                    continue
                if source in producers and uses[source][-1] < resumes and len(recipe) < MAX_RECOMPUTED:
                    recipe.append(producers[source])
                else:
                    kept.add(source)
        if len(kept) == 1 and all(uses[source][-1] >= resumes and source not in dropped for source in kept):
            dropped.add(var)
            repeats[resumes].append(recipe[::-1])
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
