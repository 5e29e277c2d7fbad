"""Saves what can be saved from a graph that failed while running."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Sequence
from typing import Any

from proa import _backends
from proa._compiler.simplify import inline_calls
from proa._core.trie import Step
from proa._core.value import Value
from proa._ir.graph import CheckFailed, Graph, Site, Var, prune

_OWN_MODULES = {"proa", "numpy", "llvmlite", *sys.stdlib_module_names}


def is_failure_of_graph(error: Exception) -> bool:
    """False for what a user's signal handler raised while the graph was running, such as a timeout."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return all(frame.f_globals.get("__name__", "").partition(".")[0] in _OWN_MODULES for frame in frames)


def recover(
    step: Step, held: tuple[bool, ...], values: list[Value], sites: dict[int, Site | None], error: Exception
) -> tuple[list[int], list[object], Exception]:
    """The output slots, a buffer or an exception for each, and the error to raise.

    Every `commit` in the graph is undone, so parameters, optimizer state and running statistics stay at
    the last step boundary. Values that do not depend on the failure are computed after all.
    """
    graph, inputs, outputs, checks = step.graph(held)
    graph = inline_calls(graph, undo_commits=True)
    data = [values[slot].data for slot in inputs]

    def explain(failure: Exception, kept: Sequence[int]) -> Exception:
        if not isinstance(failure, CheckFailed):
            return failure
        depth, check = checks[kept[failure.index]]
        primitive: Any = check.op.primitive
        explained: Exception = primitive.error(failure.value, sites[depth], **check.op.attrs)
        return explained

    def attempt(wanted: list[Var]) -> list[object]:
        own_checks = [node for node in graph.nodes if node.op.kind == "check"]
        needed = set(wanted)
        for node in reversed(graph.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.inputs)
        kept = [index for index, node in enumerate(own_checks) if node.outputs[0] in needed]
        nodes = prune([node for node in graph.nodes if not needed.isdisjoint(node.outputs)], wanted)
        try:
            plan = _backends.make_plan(Graph(graph.inputs, nodes, wanted, graph.uniform), frozenset(), whole=False)
            run = plan.prepare(list(data))
            run.run()
        except Exception as failure:
            if len(wanted) == 1:
                return [explain(failure, kept).with_traceback(None)]
            return attempt(wanted[: len(wanted) // 2]) + attempt(wanted[len(wanted) // 2 :])
        return list(run.outputs)

    return outputs, attempt(graph.outputs) if outputs else [], explain(error, range(len(checks)))
