"""A node of the trie: a sequence of ops, apart from their sizes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from proa._engine.core.families import Family
from proa._engine.core.pieces import WIDE, Habit
from proa._engine.ir.graph import Graph, Node, Op, Site, Var, prune
from proa._engine.ir.hot import hot
from proa._engine.ir.patterns import Pattern

MAX_OPS = 20_000  # in one graph
WEIGHING_BYTES = 16 << 20  # of new inputs, after which the recorder looks at how much only the graph keeps alive

# An operand is the slot of a value that is already in the graph, or one of these for a new input.
BUFFER, NUMBER = -1, -2


class Step:
    """The graph made of the ops from the root to here. Its values are numbered in order of appearance."""

    __slots__ = (
        "parent", "family", "operands", "results", "children", "slots", "depth", "input_bytes", "skeleton", "site",
        "variants", "held", "may_end", "latest", "successor", "ancestor", "recipe", "nbytes",
        "last_run", "habit", "stops", "was_planned", "is_last", "is_call", "calm", "_sources", "buffers",
    )  # fmt: skip

    def __init__(
        self, parent: Step | None = None, op: Op | None = None, operands: tuple[int, ...] = (), site: Site | None = None
    ) -> None:
        self.parent, self.operands, self.site = parent, operands, site
        self.ancestor = parent  # or an earlier step, so chosen that any is reached in few jumps
        self.recipe: list[Step] | None = None  # see `foresight`
        self.may_end = False  # whether the recorder must consider a cut here
        self.was_planned = False  # kept only for the profile
        self.children: dict[tuple[Family, tuple[int, ...]], Step] = {}
        self.stops: dict[Family, bool] | None = None  # in a piece, whether it ends before an op of each family
        self.successor: tuple[object, Any, Any] = None, None, None  # the key that came last, its child and its op
        self.variants: dict[tuple[bool, ...], Any] = {}  # its `Plans`, by which values are held
        self.held: tuple[bool, ...] = ()
        # The reference counts of the latest run, its plans, and if the plan is final, its ops and that plan.
        self.latest: tuple[tuple[int, ...], Any, Any, Any] = (), None, None, None
        self.slots = self.depth = self.input_bytes = self.skeleton = self.nbytes = self.results = 0
        self._sources: list[int] | None = None
        self.calm = 0  # visits until the recorder weighs again
        self.last_run = 0  # when a graph last ended here, by the trie's count of runs
        if parent is None or op is None:
            return
        self.family: Family = op.family
        self.habit: Habit = parent.habit if parent.depth else Habit()
        self.results, self.depth = len(op.outputs), parent.depth + 1
        self.slots = parent.slots + sum(operand < 0 for operand in operands) + self.results
        self.buffers = [index for index, operand in enumerate(operands) if operand == BUFFER]
        self.is_call = op.kind == "call"
        self.is_last = self.depth >= MAX_OPS or (not self.is_call and op.may_raise)
        self.is_last |= parent.stops is None and parent.is_followed_by_others_like(op)
        self.stops = None if parent.stops is None else {}
        # State starts as numbers and is buffers from then on, but its first step shows what is to come.
        self.skeleton = hash((parent.skeleton, self.family.number, *[max(operand, BUFFER) for operand in operands]))
        if (far := parent.ancestor) and far.ancestor and parent.depth + far.ancestor.depth == 2 * far.depth:
            self.ancestor = far.ancestor

    def is_followed_by_others_like(self, op: Op) -> bool:
        """Whether `op` takes many operands, and here has taken other numbers of them, as a loop's last `stack` does."""
        if len(op.inputs) <= WIDE or op.kind == "call":
            return False
        counts = {len(family.kinds) for family, _ in list(self.children) if family.primitive is op.family.primitive}
        return len(counts - {len(op.inputs)}) >= 2

    @hot
    def weigh(self, op: Op) -> None:
        """Take the sizes of `op`, its latest member, into account."""
        assert self.parent is not None
        before = total = self.parent.input_bytes
        for index in self.buffers:
            total += op.inputs[index].nbytes
        # While a call is recorded, its caller still holds all that it is about to free.
        is_weighed, self.input_bytes = total // WEIGHING_BYTES > before // WEIGHING_BYTES, total
        self.may_end = self.is_last or (is_weighed and not self.is_call)

    def let_go(self) -> None:
        """Cutting the cycles frees the memory now, not at some later collection. A pending graph can still go on."""
        self.children, self.successor, self.recipe = {}, (None, None, None), None
        self.drop_plans()

    def drop_plans(self) -> None:
        self.variants, self.latest, self.last_run = {}, ((), None, None, None), 0

    def path(self) -> list[Step]:
        """The steps from the first to this one."""
        path, step = [], self
        while step.parent is not None:
            path.append(step)
            step = step.parent
        return path[::-1]

    @property
    def sources(self) -> list[int]:
        """The slots of its operands."""
        if self._sources is None:
            assert self.parent is not None
            new = itertools.count(self.parent.slots)
            self._sources = [operand if operand >= 0 else next(new) for operand in self.operands]
        return self._sources

    @hot
    def maker_of(self, slot: int) -> Step | None:
        """The step that has this slot among its results. None for an input."""
        step = self
        while step.parent is not None and step.parent.slots > slot:
            step = step.ancestor if step.ancestor is not None and step.ancestor.slots > slot else step.parent
        return step if step.depth and slot >= step.slots - step.results else None

    def ends(self, held: Sequence[bool]) -> tuple[list[int], list[int]]:
        """The slots of the inputs, and of the results that are `held`."""
        inputs, outputs, first = list[int](), list[int](), 0
        for step in self.path():
            inputs += range(first, step.slots - step.results)
            outputs += filter(held.__getitem__, range(step.slots - step.results, step.slots))
            first = step.slots
        return inputs, outputs

    def graph(self, sized: Sequence[Op] | Pattern, held: Sequence[bool]) -> Graph:
        """The graph between the `ends`: of these ops, or of those with the pattern's sizes."""
        variables: list[Var] = []
        inputs, outputs, nodes, uniform = [], [], [], set()
        scope, sizes = (sized.scope, iter(sized.sizes)) if isinstance(sized, Pattern) else (None, iter(()))
        for step in self.path():
            specs = step.family.operands(sizes) if isinstance(sized, Pattern) else sized[step.depth - 1].inputs
            arguments = []
            for operand, spec in zip(step.operands, specs):
                if operand < 0:
                    variables.append(Var(spec))
                    inputs.append(variables[-1])
                if operand == NUMBER:
                    uniform.add(variables[-1])
                arguments.append(variables[max(operand, -1)])
            if isinstance(sized, Pattern):
                op = step.family.member(tuple([var.spec for var in arguments]), sizes)
            else:
                op = sized[step.depth - 1]
            nodes.append(Node(op, arguments, step.site))
            for var in nodes[-1].outputs:
                if held[len(variables)]:
                    outputs.append(var)
                variables.append(var)
        return Graph(inputs, prune(nodes, outputs), outputs, frozenset(uniform), scope)
