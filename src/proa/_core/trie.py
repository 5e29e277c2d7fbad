"""Every sequence of ops seen so far, as a trie whose nodes cache shapes and plans."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from proa import _backends
from proa._core.value import no_collection
from proa._ir import profile
from proa._ir.graph import Graph, Node, Op, Plan, Site, Var, prune
from proa._ir.spec import Spec

MAX_OPS = 20_000  # in one graph
MAX_INPUT_BYTES = 4 << 30  # that one graph keeps alive
_MAX_CACHE_BYTES = 48 << 20
_STEP_BYTES = 1500  # of a step with its op and specs, roughly
_MAX_VARIANTS = 8
_MAX_SHAPES = 6

# An operand is the slot of a value already in the graph, the spec of a new buffer, or (spec,) for a new number.
Operand = int | Spec | tuple[Spec]


@dataclass(slots=True)
class Variant:
    """A plan for one choice of which values are still held, with the slots that it reads and fills."""

    plan: Plan
    inputs: list[int]
    outputs: list[int]
    is_final: bool


class Step:
    """The graph made of the ops from the root to here. Its values are numbered in order of appearance."""

    __slots__ = (
        "parent", "op", "operands", "children", "slots", "depth", "input_bytes", "skeleton", "site", "variants", "held",
        "is_full", "latest", "successor", "shortcut", "visits",
    )  # fmt: skip

    def __init__(self, parent: Step | None, op: Op | None, operands: tuple[Operand, ...], site: Site | None) -> None:
        self.parent, self.op, self.operands, self.site = parent, op, operands, site
        self.children: dict[tuple[object, ...], Step] = {}
        self.successor: tuple[object, Any] = None, None  # the child that came last, after its key
        self.shortcut: Any = None  # to a child that has come very often, see `replay`
        self.variants: dict[tuple[bool, ...], Variant] = {}
        self.held: tuple[bool, ...] = ()
        self.latest: tuple[tuple[int, ...], Variant | None] = (), None  # with the reference counts that chose it
        self.slots = self.depth = self.input_bytes = self.skeleton = self.visits = 0
        if parent is not None and op is not None:
            self.slots = parent.slots + sum(type(operand) is not int for operand in operands) + len(op.outputs)
            self.depth = parent.depth + 1
            self.input_bytes = parent.input_bytes + sum(o.nbytes for o in operands if isinstance(o, Spec))
            # The structure without its shapes: kernels take sizes at run time, so they serve the whole family.
            self.skeleton = hash((parent.skeleton, op.name, *(o if type(o) is int else -1 for o in operands)))
        self.is_full = self.depth >= MAX_OPS or self.input_bytes > MAX_INPUT_BYTES

    def graph(self, held: tuple[bool, ...]) -> tuple[Graph, list[int], list[int], list[tuple[int, Node]]]:
        """The graph that computes the `held` slots, its input and output slots, and its checks by depth."""
        path, step = [], self
        while step.parent is not None:
            path.append(step)
            step = step.parent
        variables: list[Var] = []
        inputs, outputs, nodes, uniform = [], [], [], set()
        for step in reversed(path):
            assert step.op is not None
            arguments = []
            for operand in step.operands:
                if isinstance(operand, int):
                    arguments.append(variables[operand])
                    continue
                inputs.append(len(variables))
                variables.append(Var(operand if isinstance(operand, Spec) else operand[0]))
                arguments.append(variables[-1])
                if not isinstance(operand, Spec):
                    uniform.add(variables[-1])
            nodes.append(Node(step.op, arguments, step.site))
            for var in nodes[-1].outputs:
                if held[len(variables)]:
                    outputs.append(len(variables))
                variables.append(var)
        results = [variables[slot] for slot in outputs]
        graph = Graph([variables[slot] for slot in inputs], prune(nodes, results), results, frozenset(uniform))
        return graph, inputs, outputs, [(i, node) for i, node in enumerate(nodes, 1) if node.op.kind == "check"]


class Trie:
    """Bounded in bytes by starting afresh: planning again is cheap, because kernels are cached apart."""

    def __init__(self) -> None:
        self.sightings: Counter[int] = Counter()
        self.root = Step(None, None, (), None)
        self.nbytes = 0

    def forget(self) -> Step:
        """Start afresh, and give the old root."""
        root, self.root, self.nbytes = self.root, Step(None, None, (), None), 0
        return root

    def clear(self) -> None:
        stack = [self.forget()]
        while stack:  # Cutting the cycles frees the memory now, not at some later collection.
            step = stack.pop()
            stack += step.children.values()
            step.children, step.variants, step.latest, step.successor = {}, {}, ((), None), (None, None)
            step.shortcut = None
        if len(self.sightings) > 10_000:
            self.sightings.clear()

    def extend(self, parent: Step, key: tuple[object, ...], step: Step) -> None:
        parent.children[key] = step
        self.nbytes += _STEP_BYTES + 100 * len(key) + (400 * step.op.graph.weight() if step.op and step.op.graph else 0)

    def keeps_changing_shape(self, step: Step) -> bool:
        """Whether the structure of `step`, which lacks a successor, has come in too many shapes."""
        self.sightings[~step.skeleton] += 1
        return step.depth > 1 and self.sightings[~step.skeleton] > _MAX_SHAPES

    def variant(self, step: Step, held: tuple[bool, ...], *, at_once: bool) -> Variant:
        """The plan of `step`: op by op when its structure is new, and whole when it comes again."""
        if held not in step.variants and len(step.variants) >= _MAX_VARIANTS:
            # What Python holds keeps changing, so settle on one plan that serves all the choices seen.
            held = step.held = tuple(map(any, zip(held, step.held or held, *step.variants)))
        if (known := step.variants.get(held)) and known.is_final:
            return known
        start = time.monotonic_ns()
        self.sightings[step.skeleton] += 1
        whole = step.depth > 1 and (at_once or self.sightings[step.skeleton] > 1 or _backends.is_xla())
        graph, inputs, outputs, _ = step.graph(held)
        graph.has_many_shapes = step.depth > 1 and self.sightings[step.skeleton] > _MAX_SHAPES
        spare = frozenset(var for var, slot in zip(graph.inputs, inputs) if not held[slot]) - graph.uniform
        with no_collection():
            plan = _backends.make_plan(graph, spare, whole=whole)
        if self.nbytes > _MAX_CACHE_BYTES:
            self.clear()
        self.nbytes += plan.nbytes
        step.variants[held] = variant = Variant(plan, inputs, outputs, whole or step.depth == 1)
        if profile.active:
            profile.active.add("planning", start, time.monotonic_ns())
        return variant


trie = Trie()
