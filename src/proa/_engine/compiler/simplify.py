"""Expands composite ops, merges equal ones and drops the unused."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from proa._engine.ir.graph import EFFECTS, Graph, Node, Op, Site, Var, prune


class _Rewriter:
    def __init__(self, keeps: Callable[[Op], bool], *, keeps_commits: bool = False) -> None:
        self.keeps, self.keeps_commits = keeps, keeps_commits
        self.nodes: list[Node] = []
        self.seen: dict[tuple[object, ...], Node] = {}
        self.constants: dict[tuple[object, ...], Var] = {}

    def constant(self, var: Var) -> Var:
        key = var.spec, repr(var.constant)  # repr tells 0.0 from -0.0
        return self.constants.get(key) or self.constants.setdefault(key, Var(var.spec, var.constant))

    def inline(self, graph: Graph, arguments: Sequence[Var], site: Site | None, origin: Node | None) -> list[Var]:
        renamed = dict(zip(graph.inputs, arguments))
        for node in graph.nodes:
            inputs = [renamed.get(var) or self.constant(var) for var in node.inputs]
            renamed.update(zip(node.outputs, self.emit(node, inputs, node.site or site, origin)))
        return [renamed.get(var) or self.constant(var) for var in graph.outputs]

    def emit(self, node: Node, inputs: list[Var], site: Site | None, origin: Node | None) -> Sequence[Var]:
        op = node.op
        if op.name == "commit" and not self.keeps_commits:
            return inputs[1:]
        if op.kind != "call" and origin is None:
            origin = Node(op, ())
        if not self.keeps(op) and (expansion := op.expansion()) is not None:
            return self.inline(expansion, inputs, site, origin)
        # Widening a 16-bit value again in each op costs less than keeping the wide copy from one to the next.
        key = (op.key, origin if op.name == "cast" and op.inputs[0].dtype.is_half else None, *inputs)
        if op.kind in EFFECTS or (made := self.seen.get(key)) is None:
            made = self.seen[key] = Node(op, inputs, site, origin)
            self.nodes.append(made)
        return made.outputs

    def rewrite(self, graph: Graph) -> Graph:
        """The result shares no node or variable with `graph`, so later passes may change it."""
        inputs = [Var(var.spec) for var in graph.inputs]
        outputs = self.inline(graph, inputs, None, None)
        uniform = frozenset(new for old, new in zip(graph.inputs, inputs) if old in graph.uniform)
        return Graph(inputs, prune(self.nodes, outputs), outputs, uniform)


def simplify(graph: Graph, keeps: Callable[[Op], bool]) -> Graph:
    """`graph` in ops that have no expansion, or that the back end `keeps` whole."""
    return _Rewriter(keeps).rewrite(graph)


def inline_calls(graph: Graph) -> Graph:
    """`graph` with every composite opened, and its commits still in it."""
    return _Rewriter(lambda op: op.name == "scan", keeps_commits=True).rewrite(graph)
