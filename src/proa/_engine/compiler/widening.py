"""Lets products read 16-bit operands as they are stored. They copy their operands anyway, and can widen then."""

from __future__ import annotations

from collections.abc import Collection

from proa._engine.ir import dtypes
from proa._engine.ir.graph import Graph, Node, Var

_VIEWS = ("reshape", "transpose", "broadcast")


def _widens(node: Node) -> bool:
    return node.op.name == "cast" and node.op.inputs[0].dtype.is_half and node.op.outputs[0].dtype is dtypes.float32


def drop_widening(graph: Graph, products: Collection[str]) -> Graph:
    """`graph` without the casts to float32 that only `products` read, directly or through views."""
    if not any(map(_widens, graph.nodes)):
        return graph
    wide: set[Var] = set(graph.outputs)
    for node in reversed(graph.nodes):
        if node.op.name not in products and (node.op.name not in _VIEWS or node.outputs[0] in wide):
            wide.update(node.inputs)
    nodes, narrow = [], dict[Var, Var]()
    for node in graph.nodes:
        node.inputs = [narrow.get(var, var) for var in node.inputs]
        if _widens(node) and node.outputs[0] not in wide:
            narrow[node.outputs[0]] = node.inputs[0]
        else:
            nodes.append(node)
    return Graph(graph.inputs, nodes, graph.outputs, graph.uniform)
