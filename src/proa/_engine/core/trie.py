"""Every sequence of ops seen so far, as a trie whose nodes cache shapes and plans."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from proa._engine import backends
from proa._engine.core.value import no_collection
from proa._engine.ir import profile
from proa._engine.ir.dtypes import DType
from proa._engine.ir.graph import Graph, Node, Op, Plan, Site, Var, prune
from proa._engine.ir.spec import Spec

MAX_OPS = 20_000  # in one graph
WEIGHING_BYTES = 16 << 20  # of new inputs, after which the recorder looks at how much only the graph keeps alive
_LARGE_BYTES = 64 << 20  # of a value that is not worth storing only to plan sooner
_MAX_CACHE_BYTES = 48 << 20
_LATEST_RUNS = 4  # whose plans stay even if they are larger than that, or a long step would never settle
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
        "may_end", "latest", "successor", "shortcut", "visits", "primitive", "ancestor", "recipe", "nbytes", "last_run",
    )  # fmt: skip

    def __init__(
        self, parent: Step | None = None, op: Op | None = None, operands: tuple[Operand, ...] = (),
        site: Site | None = None, primitive: Any = None,
    ) -> None:  # fmt: skip
        self.parent, self.op, self.operands, self.site = parent, op, operands, site
        self.primitive = primitive  # that was called, whose form for complex numbers `op` may be
        self.ancestor = parent  # or an earlier step, so chosen that any is reached in few jumps
        self.recipe: list[Step] | None = None  # see `foresight`
        self.may_end = False  # whether the recorder must consider a cut here
        self.children: dict[tuple[object, ...], Step] = {}
        self.successor: tuple[object, Any] = None, None  # the child that came last, after its key
        self.shortcut: Any = None  # to a child that has come very often, see `replay`
        self.variants: dict[tuple[bool, ...], Variant] = {}
        self.held: tuple[bool, ...] = ()
        self.latest: tuple[tuple[int, ...], Variant | None] = (), None  # with the reference counts that chose it
        self.slots = self.depth = self.input_bytes = self.skeleton = self.visits = self.nbytes = 0
        self.last_run = 0  # when a graph last ended here, by the trie's count of runs
        if parent is not None and op is not None:
            self.slots = parent.slots + sum(type(operand) is not int for operand in operands) + len(op.outputs)
            self.depth = parent.depth + 1
            self.input_bytes = parent.input_bytes + sum(o.nbytes for o in operands if isinstance(o, Spec))
            # The structure without its shapes: kernels take sizes at run time, so they serve the whole family.
            self.skeleton = hash((parent.skeleton, op.name, *(o if type(o) is int else -1 for o in operands)))
            if (far := parent.ancestor) and far.ancestor and parent.depth + far.ancestor.depth == 2 * far.depth:
                self.ancestor = far.ancestor
            # While a call is recorded, its caller still holds all that it is about to free.
            is_weighed = self.input_bytes // WEIGHING_BYTES > parent.input_bytes // WEIGHING_BYTES
            self.may_end = self.depth >= MAX_OPS or (op.kind != "call" and (is_weighed or op.may_raise))

    def let_go(self) -> None:
        """Cutting the cycles frees the memory now, not at some later collection. A pending graph can still go on."""
        self.children, self.variants, self.latest, self.successor = {}, {}, ((), None), (None, None)
        self.shortcut = self.recipe = None

    def operand_slots(self) -> list[int]:
        assert self.parent is not None
        new = itertools.count(self.parent.slots)
        return [operand if isinstance(operand, int) else next(new) for operand in self.operands]

    def maker_of(self, slot: int) -> Step | None:
        """The step that has this slot among its results. None for an input."""
        step = self
        while step.parent is not None and step.parent.slots > slot:
            step = step.ancestor if step.ancestor is not None and step.ancestor.slots > slot else step.parent
        return step if step.op is not None and slot >= step.slots - len(step.op.outputs) else None

    def graph(self, held: tuple[bool, ...]) -> tuple[Graph, list[int], list[int]]:
        """The graph that computes the `held` slots, and its input and output slots."""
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
        return graph, inputs, outputs


class Trie:
    """Bounded in bytes by dropping the graphs that ran longest ago. Their kernels are cached apart."""

    def __init__(self) -> None:
        self.sightings: Counter[int] = Counter()
        self.root = Step()
        self.others: dict[DType, Step] = {}  # the roots for other default dtypes
        self.nbytes = self.runs = 0
        self.kept_bytes = 0  # by the last eviction

    def forget(self) -> Step:
        """Start afresh, and give the old root."""
        root, self.root, self.others, self.nbytes, self.kept_bytes = self.root, Step(), {}, 0, 0
        return root

    def switch(self, old: DType, new: DType) -> None:
        """The default dtype changes, and with it what some ops compute."""
        self.others[old] = self.root
        self.root = self.others.pop(new, Step())

    def clear(self) -> None:
        for step in _all_from([self.forget()]):
            step.let_go()

    def _evict(self) -> None:
        """Keep the latest graphs, up to half of the limit, and the steps that lead to them."""
        steps = _all_from([self.root, *self.others.values()])
        kept: set[Step | None] = {None, self.root, *self.others.values()}
        nbytes = 0
        for end in sorted((step for step in steps if step.last_run), key=lambda step: -step.last_run):
            if nbytes > _MAX_CACHE_BYTES // 2 and self.runs - end.last_run >= _LATEST_RUNS:
                end.variants, end.latest, end.last_run = {}, ((), None), 0
                continue
            nbytes += sum(variant.plan.nbytes for variant in end.variants.values())
            step: Any = end
            while step not in kept:
                kept.add(step)
                nbytes, step = nbytes + step.nbytes, step.parent
        for step in steps:
            if step not in kept:
                step.let_go()
            elif not kept.issuperset(step.children.values()):
                step.children = {key: child for key, child in step.children.items() if child in kept}
                step.successor, step.shortcut = (None, None), None
                for child in step.children.values():
                    child.visits = 0  # so that one can earn the shortcut again
        self.nbytes = self.kept_bytes = nbytes
        if len(self.sightings) > 10_000:
            self.sightings.clear()

    def extend(self, parent: Step, key: tuple[object, ...], step: Step) -> None:
        parent.children[key] = step
        step.nbytes = _STEP_BYTES + 100 * len(key) + (400 * step.op.graph.weight() if step.op and step.op.graph else 0)
        self.nbytes += step.nbytes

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
        graph, inputs, outputs = step.graph(held)
        at_once = at_once or any(spec.nbytes > _LARGE_BYTES for node in graph.nodes for spec in node.op.outputs)
        whole = step.depth > 1 and (at_once or self.sightings[step.skeleton] > 1 or backends.is_xla())
        graph.has_many_shapes = step.depth > 1 and self.sightings[step.skeleton] > _MAX_SHAPES
        spare = frozenset(var for var, slot in zip(graph.inputs, inputs) if not held[slot]) - graph.uniform
        with no_collection():
            plan = backends.make_plan(graph, spare, whole=whole)
        if self.nbytes > max(_MAX_CACHE_BYTES, self.kept_bytes * 3 // 2):
            self._evict()
        self.nbytes += plan.nbytes
        step.variants[held] = variant = Variant(plan, inputs, outputs, whole or step.depth == 1)
        if profile.active:
            profile.active.add("planning", start, time.monotonic_ns())
        return variant


def _all_from(steps: list[Step]) -> list[Step]:
    for step in steps:
        steps += step.children.values()
    return steps


trie = Trie()
