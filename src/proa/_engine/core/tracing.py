"""Turns a pure function of tensors into a graph, once, so that later calls record as one op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from proa._engine.core import old_rules
from proa._engine.core.recorder import Attrs, Recording, state
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import Value, no_collection
from proa._engine.ir.graph import Graph, Node, Op, Var, prune
from proa._engine.ir.spec import Spec
from proa._engine.ir.symbols import mode

if TYPE_CHECKING:
    from proa._engine.core.primitive import Primitive


class Tracer(Recording):
    """Stands in for the recorder. Numbers that the function makes become constants of the graph."""

    def __init__(self) -> None:
        self.variables: dict[Value, Var] = {}
        self.nodes: list[Node] = []
        self.armed, self.site = False, None

    def value(self, var: Var) -> Value:
        value = Value(var.spec, None)
        self.variables[value] = var
        return value

    def variable(self, value: Value) -> Var:
        if value in self.variables:
            return self.variables[value]
        if isinstance(value.data, int | float):
            return Var(value.spec, value.data)
        raise RuntimeError(f"A traced function used a tensor ({value.spec}) that is not among its arguments.")

    def record(self, primitive: Primitive, attrs: Attrs, values: Sequence[Value]) -> tuple[Op, list[Value]]:
        op = primitive.specialize(attrs, tuple([value.spec for value in values]))
        if op.kind == "check":
            raise RuntimeError("A traced function cannot check values; check them before calling it.")
        node = Node(op, [self.variable(value) for value in values], self.site)
        self.nodes.append(node)
        return op, [self.value(var) for var in node.outputs]


@old_rules.current  # A graph serves every release.
def trace(function: Callable[..., Tensor | Sequence[Tensor]], specs: Sequence[Spec]) -> Graph:
    """The graph of `function` on tensors of these specs. It must depend on nothing else that can change."""
    tracer, inputs = Tracer(), [Var(spec) for spec in specs]
    outer = state.recorder, state.grad_enabled, state.policy, mode.is_strict
    try:
        state.recorder, state.grad_enabled, state.policy, mode.is_strict = tracer, False, None, True
        with no_collection():
            results = function(*[wrap(tracer.value(var)) for var in inputs])
    finally:
        state.recorder, state.grad_enabled, state.policy, mode.is_strict = outer
    outputs = [tracer.variable(result._value) for result in ([results] if isinstance(results, Tensor) else results)]
    return Graph(inputs, prune(tracer.nodes, outputs), outputs)
