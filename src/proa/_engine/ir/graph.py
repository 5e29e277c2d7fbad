"""Graphs of primitive operations: what the recorder makes and the back ends run."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from proa._engine.ir import dtypes
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Spec
from proa._engine.ir.symbols import Scope

Number = int | float

# Ops of these kinds run exactly once and in the order of the graph, whether or not their results are used.
EFFECTS = ("check", "collective")


class Site(NamedTuple):
    """A line of the user's program."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Definition(Protocol):
    """What passes and back ends may know of a primitive."""

    name: str
    kind: str  # "elementwise", "reduction", "view", "check", "collective", "call" or "other"
    is_costly: bool  # more than a pass over its operands
    may_raise: bool  # for some values, from the host

    def reference(self, *args: Any, **attrs: Any) -> Any: ...

    def expansion(self, op: Op) -> Graph | None: ...


class Op:
    """A primitive with its attributes, applied to inputs of known specs."""

    __slots__ = (
        "primitive",
        "name",
        "kind",
        "attrs",
        "inputs",
        "outputs",
        "graph",
        "default",
        "like",
        "family",
        "sizes",
    )

    @hot
    def __init__(
        self, primitive: Definition, attrs: dict[str, Any], inputs: tuple[Spec, ...], outputs: tuple[Spec, ...]
    ) -> None:
        self.primitive, self.name, self.kind = primitive, primitive.name, primitive.kind
        self.attrs, self.inputs, self.outputs = attrs, inputs, outputs
        self.default = dtypes.default_float()  # which its expansion and its gradient may ask for
        self.graph: Graph | None = None
        self.like: Op | None = None  # one with other sizes, if this one's results were found without tracing it
        self.family: Any = None  # of an op that was recorded, see `core/families.py`
        self.sizes: tuple[int, ...] = ()

    @property
    def key(self) -> tuple[Any, ...]:
        return self.primitive, self.default, *self.attrs.items()

    @property
    def may_raise(self) -> bool:
        graph = (self.like or self).graph
        return self.primitive.may_raise or (graph is not None and graph.may_raise)

    @property
    def is_costly(self) -> bool:
        graph = (self.like or self).graph
        return self.primitive.is_costly or (graph is not None and graph.is_costly)

    def expansion(self) -> Graph | None:
        """The same computation in simpler primitives, if it has such a form."""
        if self.graph is None:
            if self.default is dtypes.default_float():
                self.graph = self.primitive.expansion(self)
            else:
                with dtypes.defaulting_to(self.default):
                    return self.expansion()
        return self.graph

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.inputs))})"


class Var:
    """A value in a graph. With a `constant`, every element is that number."""

    __slots__ = ("spec", "constant")

    def __init__(self, spec: Spec, constant: Number | None = None) -> None:
        self.spec, self.constant = spec, constant


class Node:
    """One use of an op. Nodes that were expanded from one recorded primitive share an `origin`."""

    __slots__ = ("op", "inputs", "outputs", "site", "origin")

    def __init__(self, op: Op, inputs: Sequence[Var], site: Site | None = None, origin: Node | None = None) -> None:
        self.op, self.inputs, self.site, self.origin = op, inputs, site, origin
        self.outputs = list(map(Var, op.outputs))


@dataclass(eq=False)
class Graph:
    """Nodes in an order that can run. Inputs in `uniform` arrive as one number, the others as buffers."""

    inputs: list[Var]
    nodes: list[Node]
    outputs: list[Var]
    uniform: frozenset[Var] = frozenset()
    scope: Scope | None = None  # of the symbols among its sizes

    @functools.cached_property
    def may_raise(self) -> bool:
        return any(node.op.may_raise for node in self.nodes)

    @functools.cached_property
    def is_costly(self) -> bool:
        return any(node.op.is_costly for node in self.nodes)

    def weight(self) -> int:
        """The nodes that it keeps in memory: its own, and those of the graphs that it calls."""
        called = {node.op.graph for node in self.nodes if node.op.kind == "call"}
        return len(self.nodes) + sum(graph.weight() for graph in called if graph is not None)


def prune(nodes: Sequence[Node], outputs: Iterable[Var]) -> list[Node]:
    """The nodes that `outputs` depend on, and every one with an effect."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if node.op.kind in EFFECTS or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return kept[::-1]


class CheckFailed(Exception):
    """Check number `index` of a graph met the bad `value`. No input has been overwritten."""

    def __init__(self, index: int, value: int) -> None:
        self.index, self.value = index, value


class Run(Protocol):
    """One run of a plan. Its outputs exist from the start, and are filled by `run`."""

    outputs: list[Buffer]

    @property
    def is_done(self) -> bool:
        """Whether it is past the point of no return. Until then, its inputs are whole."""

    def run_beside_others(self) -> None:
        """Do as much of `run` as is safe while other threads run plans, and perhaps this very run."""

    def start(self) -> None:
        """`run`, which may go on in the background if nothing can fail. Reading an output then waits for it."""

    def run(self) -> None:
        """It may be called again after Ctrl-C, or from a signal handler: inputs are overwritten only once."""


class Plan(Protocol):
    """A graph made ready to run. One with symbols has instead `bound(values)`: a plan, or None if a guard fails."""

    nbytes: int

    def prepare(self, inputs: list[Any]) -> Run:
        """`inputs` holds a buffer or a number for each input. The plan may keep and change the list."""
