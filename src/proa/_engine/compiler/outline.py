"""Tells when two graphs differ only in sizes that no pass looks at, so that one can take over the other's schedule.

Whatever a pass goes by must be in the outline's key, unless a wrong guess can cost only time or memory.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from proa._engine.compiler.fusion import is_long_row
from proa._engine.ir.graph import Graph, Number, Op, Var
from proa._engine.ir.spec import Spec


class _Numbers(dict[Any, int]):
    """Numbers its keys in the order in which they are first looked up."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = len(self)
        return self[key]


class Outline:
    """A graph with its composites opened, as a `key` and the ops and constants that the key leaves out."""

    def __init__(self, graph: Graph, keeps: Callable[[Op], bool]) -> None:
        self.keeps, self.inputs = keeps, [var.spec for var in graph.inputs]
        self.ops: list[Op] = []
        self.constants: list[Var] = []
        self._op_numbers, self._constant_numbers, self._specs = _Numbers(), _Numbers(), _Numbers()
        self._tokens: dict[Op | Graph, int] = {}
        self._words: list[Any] = [tuple([var in graph.uniform for var in graph.inputs])]
        self._add_graph(graph)
        shapes = _Numbers()
        for spec in self._specs:
            extents = [size if size < 2 else 2 for size in spec.shape]
            self._words.append((spec.dtype, spec.order, shapes[spec.shape], *extents))
        # What is worth computing twice goes by size, so a graph that is many times larger gets passes of its own.
        self._words.append(max([spec.nbytes >> 20 for spec in self._specs], default=0).bit_length() // 3)
        self.key = tuple(self._words)

    def op_number(self, op: Op) -> int:
        return self._op_numbers[op.key, op.inputs]

    def constant_number(self, spec: Spec, constant: Number | None) -> int:
        return self._constant_numbers[spec, repr(constant)]  # repr tells 0.0 from -0.0

    def _add_graph(self, graph: Graph) -> int:
        tokens = self._tokens
        places: dict[Var, int] = {var: place for place, var in enumerate(graph.inputs, 1)}
        words: list[Any] = [tuple([self._specs[var.spec] for var in graph.inputs])]
        for node in graph.nodes:
            words += tokens.get(node.op) or self._add_op(node.op), node.site
            for var in node.inputs:
                words.append(places.get(var) or self._add_constant(var))
            for var in node.outputs:
                places[var] = len(places) + 1
        words.append(tuple([places.get(var) or self._add_constant(var) for var in graph.outputs]))
        return self._added(tuple(words))

    def _add_constant(self, var: Var) -> int:
        number = self.constant_number(var.spec, var.constant)
        if number == len(self.constants):
            self.constants.append(var)
            self._added(self._specs[var.spec])
        return -1 - number

    def _add_op(self, op: Op) -> int:
        body = None if self.keeps(op) else op.expansion()
        if body is None:
            if (number := self.op_number(op)) == len(self.ops):
                self.ops.append(op)
            specs = [self._specs[spec] for spec in op.inputs + op.outputs]
            details = number, len(op.inputs), _reduction_class(op) if op.kind == "reduction" else None, *specs
            token = self._added((op.name, op.kind, details))
        else:
            self._tokens[body] = self._tokens.get(body) or self._add_graph(body)
            token = self._added((op.kind, self._tokens[body]))
        self._tokens[op] = token
        return token

    def _added(self, word: Hashable) -> int:
        self._words.append(word)
        return len(self._words)


def _reduction_class(op: Op) -> Hashable:
    rows = op.outputs[0].size
    return op.attrs["axes"], rows and is_long_row(rows, op.inputs[0].size // rows)


class Refitter:
    """Changes a graph, which passes made from the one that `outline` describes, to fit any with the same key."""

    def __init__(self, graph: Graph, outline: Outline) -> None:
        self.inputs = graph.inputs
        self.nodes = [(node, outline.op_number(node.op)) for node in graph.nodes]
        used = {*graph.outputs, *(var for node in graph.nodes for var in node.inputs)}
        self.constants = [(v, outline.constant_number(v.spec, v.constant)) for v in used if v.constant is not None]

    def refit(self, outline: Outline) -> None:
        for var, spec in zip(self.inputs, outline.inputs):
            var.spec = spec
        for var, number in self.constants:
            var.spec, var.constant = outline.constants[number].spec, outline.constants[number].constant
        for node, number in self.nodes:
            node.op = op = outline.ops[number]
            for var, spec in zip(node.outputs, op.outputs):
                var.spec = spec
