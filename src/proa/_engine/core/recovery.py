"""Saves what can be saved from a graph that failed while running.

The op to blame gives no results, nor does what the program made of its operands afterwards. Training state and tensors
that were written to go back to their latest values before that. All else is computed after all.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Sequence
from typing import Any

from proa._engine import backends
from proa._engine.compiler.simplify import inline_calls
from proa._engine.core.journal import Journal, Put
from proa._engine.core.steps import Step
from proa._engine.core.value import Value
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.graph import CheckFailed, Graph, Node, Op, Site, Var, prune


def _opened(op: Op) -> Graph:
    inputs = list(map(Var, op.inputs))
    node = Node(op, inputs)
    return inline_calls(Graph(inputs, [node], node.outputs))


def _predecessors(body: Graph) -> dict[int, int | Var]:
    """For each result that is a `commit`, the place of the input that it succeeds, or the constant."""
    olds = {node.outputs[0]: node.inputs[0] for node in body.nodes if node.op.name == "commit"}
    places: dict[Var, int] = {var: place for place, var in enumerate(body.inputs)}
    found: dict[int, int | Var] = {}
    for index, var in enumerate(body.outputs):
        old = var
        while old in olds:
            old = olds[old]
        if old is not var and (old in places or old.constant is not None):
            found[index] = places.get(old, old)
    return found


class Recovery:
    """`results` has a buffer, a number or an exception for slots of the graph, and `cause` is the error to raise."""

    def __init__(
        self, step: Step, ops: Sequence[Op], held: Sequence[bool], values: list[Value], sites: dict[int, Site | None],
        journal: Journal, error: Exception,
    ) -> None:  # fmt: skip
        everything = (True,) * step.slots
        graph, (inputs, outputs) = step.graph(ops, everything), step.ends(everything)
        self._nodes, self._uniform, self._sites, self._values = graph.nodes, graph.uniform, sites, values
        self._slots = dict(zip(graph.inputs + graph.outputs, inputs + outputs))
        self._variables = {slot: var for var, slot in self._slots.items()}
        self._of_values = {value: self._variables[slot] for slot, value in enumerate(values)}
        self._known: dict[Var, Any] = {var: values[slot].data for var, slot in zip(graph.inputs, inputs)}
        self._places = {var: place for place, node in enumerate(self._nodes) for var in node.outputs}
        self._failed: dict[Var, Exception] = {}
        self._predecessors: dict[Var, Var] = {}
        self._checks = [node for node in self._nodes if node.op.kind == "check"]
        self._held, self._holders = [var for var in graph.outputs if held[self._slots[var]]], list(journal.holders())
        self.first_failed = len(self._nodes)  # counted from 0

        exchanges = self._open_ops()
        self.cause = self._blame_for(error)
        for node in exchanges:  # The other ranks can neither undo them nor take part in them again.
            self._blame(node, self.cause)
        while wanted := self._wanted():
            self._compute_or_blame(wanted)
        self.restored: list[tuple[Any, Put, Value]] = []
        self.results: dict[int, Any] = {}
        self._hand_out(held)

    def _open_ops(self) -> list[Node]:
        """Find the commits. Give the nodes that exchange with other ranks, which are out of step from now on."""
        bodies, exchanges = {op: _opened(op) for op in {node.op for node in self._nodes}}, []
        predecessors = {op: _predecessors(body) for op, body in bodies.items()}
        for node in self._nodes:
            for index, old in predecessors[node.op].items():
                self._predecessors[node.outputs[index]] = node.inputs[old] if isinstance(old, int) else old
            for inner in bodies[node.op].nodes:
                if inner.op.kind == "collective":
                    inner.op.attrs["peers"].abandon()
                    exchanges.append(node)
        return exchanges

    def _blame_for(self, error: Exception) -> Exception:
        if isinstance(error, CheckFailed):
            return self._blame_check(self._checks[error.index], error.value)
        # Any op may be the cause, so the latest step does not take place, even if it could after all.
        calls = [node for node in self._nodes if node.op.kind == "call"]
        passes = [node for node in calls if node.op.name == "backward"]
        for node in passes[-1:] or calls[:1]:
            self._blame(node, error)
        return error

    def _blame_check(self, check: Node, value: int) -> Exception:
        primitive: Any = check.op.primitive
        error: Exception = primitive.error(value, self._sites[self._places[check.outputs[0]] + 1], **check.op.attrs)
        self._blame(check, error)
        return error

    def _blame(self, culprit: Node, error: Exception) -> None:
        place = self._places[culprit.outputs[0]]
        suspects = {var for node in self._needed(culprit.outputs) for var in node.outputs}
        self.first_failed = min(self.first_failed, place)
        error = RuntimeError(f"This tensor has no value, because computing it failed: {error}")  # with no traceback
        for node in self._nodes[place:]:
            changes_state = not self._predecessors.keys().isdisjoint(node.outputs)
            if node is culprit or changes_state or not suspects.isdisjoint(node.inputs):
                suspects.update(node.outputs)
                for var in node.outputs:
                    self._failed.setdefault(var, error)

    def _needed(self, wanted: Iterable[Var]) -> list[Node]:
        """The nodes that have yet to run for these variables."""
        needed, nodes = set(wanted).difference(self._known), []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(var for var in node.inputs if var not in self._known)
                nodes.append(node)
        return nodes[::-1]

    def _standing(self, var: Var) -> Var:
        """`var`, or if it is training state that failed, what it was to succeed."""
        while var in self._failed and var in self._predecessors:
            var = self._predecessors[var]
        return var

    def _latest(self, history: Sequence[int | Value]) -> Var | Value | None:
        """The first that has not failed: a variable, or a value from outside the graph."""
        for entry in history:
            var = self._variables[entry] if isinstance(entry, int) else self._of_values.get(entry)
            if var is None:
                assert isinstance(entry, Value)
                return entry
            if self._standing(var) not in self._failed:
                return var
        return None

    def _kept(self) -> list[Var]:
        latest = [self._latest(history) for _, _, history in self._holders]
        return list(dict.fromkeys(self._held + [var for var in latest if isinstance(var, Var)]))

    def _wanted(self) -> list[Var]:
        wanted = {*map(self._standing, self._kept()), *(check.outputs[0] for check in self._checks)}
        wanted = {var for var in wanted if var.constant is None}.difference(self._known, self._failed)
        return sorted(wanted, key=self._slots.__getitem__)

    def _attempt(self, wanted: list[Var]) -> Exception | None:
        """Compute those that are not yet known, unless a check fails, which is then blamed."""
        wanted = [var for var in wanted if var not in self._known and var not in self._failed]
        nodes = prune(self._needed(wanted), wanted)
        made = {var for node in nodes for var in node.outputs}
        inputs = list(dict.fromkeys(var for node in nodes for var in node.inputs if var not in made))
        try:
            graph = Graph(inputs, nodes, wanted, self._uniform.intersection(inputs))
            run = backends.make_plan(graph, frozenset(), whole=False).prepare([self._known[var] for var in inputs])
            run.run()
        except CheckFailed as failure:
            self._blame_check([node for node in nodes if node.op.kind == "check"][failure.index], failure.value)
        except Exception as error:
            return error.with_traceback(None)
        else:
            self._known.update(zip(wanted, run.outputs))
        return None

    def _compute_or_blame(self, wanted: list[Var]) -> None:
        errors = {}

        def fails(last: int) -> bool:
            errors[last] = self._attempt(wanted[: last + 1])
            return errors[last] is not None

        if fails(len(wanted) - 1):
            first = bisect.bisect_left(range(len(wanted) - 1), True, key=fails)
            if error := self._attempt(wanted[: first + 1]) if first else errors[0]:  # alone, it may yet fit
                self._blame(self._nodes[self._places[wanted[first]]], error)

    def _hand_out(self, held: Sequence[bool]) -> None:
        for holder, put, history in self._holders:
            if (latest := self._latest(history)) is not None:
                value = self._values[self._slots[latest]] if isinstance(latest, Var) else latest
                self.restored.append((holder, put, value))
        kept = self._kept()
        taken = {*kept, *(var for var, slot in self._slots.items() if held[slot])}
        for var in kept:
            source = self._standing(var)
            data = self._failed.get(source) or self._known.get(source, source.constant)
            if source is not var and source in taken and isinstance(data, Buffer):
                data = Buffer.holding(data.array(var.spec), var.spec)  # A plan may overwrite a buffer with one owner.
            taken.add(source)
            self.results[self._slots[var]] = data
