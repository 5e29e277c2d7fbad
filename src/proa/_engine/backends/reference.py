"""The oracle: runs a graph op by op on each primitive's NumPy reference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine.ir.buffer import Buffer
from proa._engine.ir.graph import CheckFailed, Graph, Number, Op, Var
from proa._engine.ir.spec import Spec


def uniform_array(number: Number, spec: Spec) -> np.ndarray:
    with np.errstate(all="ignore"):
        wide = np.array(number)
        element = (wide.astype(np.float32) if spec.dtype.is_half else wide).astype(spec.dtype.numpy)
    return np.broadcast_to(element, spec.shape)


def widened_operands(op: Op, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """16-bit values are computed in float32 and rounded once, as the kernels do."""
    return [a.astype(np.float32) if spec.dtype.is_half else a for a, spec in zip(arrays, op.inputs)]


def evaluate_op(op: Op, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    arrays = widened_operands(op, arrays)
    with np.errstate(all="ignore"):
        results = op.primitive.reference(*arrays, **op.attrs)
        if results is NotImplemented:
            graph = op.expansion()
            assert graph is not None, f"{op.name} has neither a reference nor an expansion"
            results = tuple(evaluate(graph, [a.astype(s.dtype.numpy, copy=False) for a, s in zip(arrays, op.inputs)]))
        results = results if isinstance(results, tuple) else (results,)
        arrays = [np.asarray(result).astype(spec.dtype.numpy, copy=False) for result, spec in zip(results, op.outputs)]
    assert [a.shape for a in arrays] == [spec.shape for spec in op.outputs], f"{op} disagrees with its shape rule"
    return arrays


def evaluate(graph: Graph, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    known = dict(zip(graph.inputs, inputs))

    def read(var: Var) -> np.ndarray:
        return known[var] if var.constant is None else uniform_array(var.constant, var.spec)

    checks = 0
    for node in graph.nodes:
        try:
            known.update(zip(node.outputs, evaluate_op(node.op, [read(var) for var in node.inputs])))
        except CheckFailed as failure:
            raise CheckFailed(checks, failure.value) from None
        checks += node.op.kind == "check"
    return [read(var) for var in graph.outputs]


class ReferencePlan:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.nbytes = graph, 500 * len(graph.nodes)

    def prepare(self, inputs: list[Any]) -> _Run:
        return _Run(self.graph, inputs)


class _Run:
    is_done = False  # It overwrites nothing.

    def __init__(self, graph: Graph, inputs: list[Any]) -> None:
        self.graph, self.inputs = graph, inputs
        self.outputs = [Buffer(var.spec.nbytes) for var in graph.outputs]

    def run_beside_others(self) -> None:
        pass

    def start(self) -> None:
        self.run()

    def run(self) -> None:
        arrays = [
            data.array(var.spec) if isinstance(data, Buffer) else uniform_array(data, var.spec)
            for data, var in zip(self.inputs, self.graph.inputs)
        ]
        for buffer, array, var in zip(self.outputs, evaluate(self.graph, arrays), self.graph.outputs):
            buffer.array(var.spec)[...] = array


def make_plan(graph: Graph, spare: frozenset[Var], *, whole: bool) -> ReferencePlan:
    return ReferencePlan(graph)
