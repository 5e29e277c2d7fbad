"""The plans of one structure: for particular sizes, and for all that are like those seen."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine import backends
from proa._engine.core.families import sizes_of
from proa._engine.core.steps import Step
from proa._engine.core.value import no_collection
from proa._engine.ir import profile
from proa._engine.ir.graph import Graph, Op, Plan, Var
from proa._engine.ir.hot import hot
from proa._engine.ir.patterns import Generalizer, Pattern, Sizes

_LARGE_BYTES = 64 << 20  # of a value that is not worth storing only to plan sooner
_MAX_EXACT = 128
_RUNS, _OFTEN, _MAX_PROMOTED = 800, 100, 8  # Sizes that come so often in so many runs get a plan of their own.


class Plans:
    """For the graph that ends at `step`, and one choice of which of its values are `held`."""

    __slots__ = ("step", "held", "nbytes", "inputs", "outputs", "_exact", "_general", "_bound", "_counts", "_runs")

    def __init__(self, step: Step, held: tuple[bool, ...]) -> None:
        self.step, self.held, self.nbytes = step, held, 0
        self.inputs, self.outputs = step.ends(held)
        self._exact: dict[Sizes, tuple[Plan, bool]] = {}  # and whether each is fused as far as it can be
        self._general: Generalizer[Plan] = Generalizer()
        self._bound: tuple[Any, int, Any] = None, 0, None  # the latest ops, the hash of their sizes, and their plan
        self._counts: Counter[int] = Counter()
        self._runs = 0

    @hot
    def find(self, ops: list[Op]) -> tuple[Plan | None, bool]:
        """A plan if no better one is due, and whether it will serve these ops for good."""
        known, name, plan = self._bound
        if ops != known:
            sizes = sizes_of(ops)
            if self._exact and (exact := self._exact.pop(sizes, None)):
                self._exact[sizes] = exact
                if exact[1]:
                    return exact
            if (plan := self._general.find(sizes)) is None:
                return None, False
            self._bound = ops, (name := hash(sizes)), plan
        self._runs += 1
        if self._runs % _RUNS == 0:
            self._counts.clear()
        self._counts[name] += 1
        return None if self._counts[name] == _OFTEN and len(self._exact) < _MAX_PROMOTED else plan, False

    def make(self, ops: list[Op], earlier: Sizes | None, at_once: bool) -> tuple[Plan, bool]:
        """Like `find`. A structure that came before, with the sizes `earlier`, is fused whole, and else op by op."""
        start, sizes, general = time.perf_counter_ns(), sizes_of(ops), self._general
        is_usual = sizes in self._exact or self._bound[0] == ops
        reason = profile.active and self._reason(ops, sizes, earlier)
        if earlier is not None:
            general.note(earlier)
        with no_collection():
            plan = general.learn(sizes, self._for_all) if backends.binds_sizes() and not is_usual else None
            if plan is None:
                is_large = any(spec.nbytes > _LARGE_BYTES for op in ops for spec in op.outputs)
                is_single = len(ops) == 1 and ops[0].kind != "call"
                whole = not is_single and (at_once or is_large or earlier is not None or backends.is_xla())
                plan, is_final = self._planned(self.step.graph(ops, self.held), whole), whole or is_single
                self._keep(sizes, plan, is_final)
            else:
                is_final = False
        if profile.active and reason:
            profile.active.plans[reason] += 1
            profile.active.add("planning", start, time.perf_counter_ns())
        return plan, is_final

    def _keep(self, sizes: Sizes, plan: Plan, is_final: bool) -> None:
        oldest = next(iter(self._exact)) if len(self._exact) >= _MAX_EXACT and sizes not in self._exact else sizes
        if dropped := self._exact.pop(oldest, None):
            self.nbytes -= dropped[0].nbytes
        self._exact[sizes], self._bound = (plan, is_final), (None, 0, None)

    def _for_all(self, pattern: Pattern) -> Callable[[Sizes], Plan | None]:
        plan: Any = self._planned(self.step.graph(pattern, self.held), True)
        bind: Callable[[Sizes], Plan | None] = plan.bound
        return bind

    def _planned(self, graph: Graph, whole: bool) -> Plan:
        spare = frozenset[Var](var for var, slot in zip(graph.inputs, self.inputs) if not self.held[slot])
        plan = backends.make_plan(graph, spare - graph.uniform, whole=whole)
        self.nbytes += plan.nbytes
        return plan

    def _reason(self, ops: Sequence[Op], sizes: Sizes, earlier: Sizes | None) -> tuple[str, Any]:
        """Why a plan is needed, and the line that is the cause."""
        path = self.step.path()
        fresh = next((index for index, step in enumerate(path) if not step.was_planned), None)
        for step in path:
            step.was_planned = True
        if self._bound[0] == ops:
            return "the same sizes keep coming", self.step.site
        if earlier is None or sizes in self._exact or sizes == earlier:
            if fresh is not None:
                return f"a new structure, from {ops[fresh].name} on", path[fresh].site
            return "it came again, so it is fused" if sizes in self._exact else "other values are kept", self.step.site
        index, place = 0, 0
        while (own := ops[index].sizes) == earlier[place : place + len(own)]:
            index, place = index + 1, place + len(own)
        what = "sizes outside those planned for" if self._general.kept else "new sizes"
        return f"{what}, from {ops[index].name} on", path[index].site
