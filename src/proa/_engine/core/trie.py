"""Every structure seen so far, as a trie whose nodes cache plans."""

from __future__ import annotations

from typing import Any

from proa._engine import backends
from proa._engine.core import pieces
from proa._engine.core.families import sizes_of
from proa._engine.core.pieces import Habit
from proa._engine.core.plans import Plans
from proa._engine.core.steps import Step
from proa._engine.core.value import user_site
from proa._engine.ir import profile
from proa._engine.ir.dtypes import DType
from proa._engine.ir.graph import Op, Plan
from proa._engine.ir.patterns import Sizes

_MAX_CACHE_BYTES = 48 << 20
_LATEST_RUNS = 4  # whose plans stay even if they are larger than that, or a long step would never settle
_STEP_BYTES = 1500  # of a step with its op and specs, roughly
_MAX_VARIANTS = 8


class Trie:
    """Bounded in bytes by dropping the graphs that ran longest ago. Their kernels are cached apart.

    Graphs begin at `root`. One whose habit is restless begins at `pieces`, as does what follows each of its cuts.
    """

    __slots__ = ("sightings", "others", "root", "pieces", "nbytes", "runs", "kept_bytes")

    def __init__(self) -> None:
        self.sightings: dict[int, Sizes] = {}  # the sizes that each skeleton was last planned for
        self.others: dict[DType, tuple[Step, Step]] = {}  # the roots for other default dtypes
        self.root, self.pieces = _new_roots()
        self.nbytes = self.runs = 0
        self.kept_bytes = 0  # by the last eviction

    def forget(self) -> list[Step]:
        """Start afresh, and give the old roots."""
        roots, self.others, self.nbytes, self.kept_bytes = [self.root, self.pieces], {}, 0, 0
        self.root, self.pieces = _new_roots()
        return roots

    def switch(self, old: DType, new: DType) -> None:
        """The default dtype changes, and with it what some ops compute."""
        self.others[old] = self.root, self.pieces
        self.root, self.pieces = self.others.pop(new, _new_roots())

    def clear(self) -> None:
        self.sightings = {}
        for step in _all_from(self.forget()):
            step.let_go()

    def _evict(self) -> None:
        """Keep the latest graphs, up to half of the limit, and the steps that lead to them."""
        roots = [self.root, self.pieces, *(root for pair in self.others.values() for root in pair)]
        kept: set[Step | None] = {None, *roots}
        steps, nbytes = _all_from(roots), 0
        for end in sorted((step for step in steps if step.last_run), key=lambda step: -step.last_run):
            if nbytes > _MAX_CACHE_BYTES // 2 and self.runs - end.last_run >= _LATEST_RUNS:
                end.drop_plans()
                continue
            nbytes += sum(plans.nbytes for plans in end.variants.values())
            step: Any = end
            while step not in kept:
                kept.add(step)
                nbytes, step = nbytes + step.nbytes, step.parent
        for step in steps:
            if step not in kept:
                step.let_go()
            elif not kept.issuperset(step.children.values()):
                step.children = {key: child for key, child in step.children.items() if child in kept}
                step.successor = None, None, None
        self.nbytes = self.kept_bytes = nbytes
        alive = {step.skeleton for step in kept if step is not None}
        self.sightings = {skeleton: sizes for skeleton, sizes in self.sightings.items() if skeleton in alive}

    def child(self, parent: Step, op: Op, operands: tuple[int, ...]) -> Step:
        if (step := parent.children.get((op.family, operands))) is None:
            step = Step(parent, op, operands, user_site() if profile.active else None)
            step.nbytes = _STEP_BYTES + 200 * len(operands) + (400 * op.graph.weight() if op.graph else 0)
            parent.children[op.family, operands] = step
            self.nbytes += step.nbytes
        return step

    def unsettle(self, habit: Habit) -> None:
        """From now on, run the graphs of this habit in pieces."""
        if backends.binds_sizes():
            habit.is_restless, self.root.successor = True, (None, None, None)

    def plans_of(self, step: Step, held: tuple[bool, ...]) -> Plans:
        if held not in step.variants and len(step.variants) >= _MAX_VARIANTS:
            # What Python holds keeps changing, so settle on one plan that serves all the choices seen.
            held = step.held = tuple(map(any, zip(held, step.held or held, *step.variants)))
        plans: Plans = step.variants.get(held) or step.variants.setdefault(held, Plans(step, held))
        return plans

    def plan(self, plans: Plans, ops: list[Op], *, at_once: bool) -> tuple[Plan, bool]:
        """A new plan, and whether it will serve these ops for good."""
        if self.nbytes > max(_MAX_CACHE_BYTES, self.kept_bytes * 3 // 2):
            self._evict()
        step, before = plans.step, plans.nbytes
        earlier, self.sightings[step.skeleton] = self.sightings.get(step.skeleton), sizes_of(ops)
        if step.stops is None and step.depth >= pieces.LONG:
            if earlier is not None:
                step.habit.see_again()
            elif step.habit.see_new(self.runs):
                self.unsettle(step.habit)
        made = plans.make(ops, earlier, at_once or step.stops is not None)
        self.nbytes += plans.nbytes - before
        return made


def _new_roots() -> tuple[Step, Step]:
    root, of_pieces = Step(), Step()
    of_pieces.stops = {}
    return root, of_pieces


def _all_from(steps: list[Step]) -> list[Step]:
    for step in steps:
        steps += step.children.values()
    return steps


trie = Trie()
