"""Runs the passes on a graph, and describes each fused group without its views."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from proa._engine.backends.cpu.kernels.loops import Step
from proa._engine.backends.cpu.lowering import sparse
from proa._engine.compiler.fusion import Group, Schedule, fuse
from proa._engine.compiler.rematerialize import rematerialize
from proa._engine.compiler.simplify import simplify
from proa._engine.compiler.widening import drop_widening
from proa._engine.ir.graph import Graph, Node, Op, Var

_PRODUCTS = ("matmul", "conv", "conv_input_grad")
_GRADIENT_AT = {"conv_input_grad": 0, "conv_weight_grad": 1}  # which input is the output's gradient
_SHARED_FROM = 3  # products with one right-hand side, from which packing it once pays


@dataclass(eq=False)
class Task:
    """A group's head, and its loop as steps. Tasks of one `kind` differ at most in the views that they read."""

    group: Group
    steps: list[Step] = field(default_factory=list)
    loads: dict[int, Var] = field(default_factory=dict)
    stores: list[tuple[int, Var]] = field(default_factory=list)
    reads: list[Var] = field(default_factory=list)  # what it needs from outside
    gives: list[Var] = field(default_factory=list)
    shares_right_side: bool = False
    has_sparse_gradient: bool = False
    kind: int | None = None  # None where it has no twin, or must not be copied


class Agenda(NamedTuple):
    graph: Graph
    producers: Mapping[Var, Node]
    tasks: list[Task]


def _is_kept_whole(op: Op) -> bool:
    return op.name == "scan"


def agenda_of(graph: Graph, *, whole: bool) -> Agenda:
    graph = rematerialize(drop_widening(simplify(graph, _is_kept_whole), (*_PRODUCTS, "conv_weight_grad")))
    schedule = fuse(graph, _PRODUCTS, whole=whole)
    right_sides = Counter(node.inputs[1] for node in graph.nodes if node.op.name == "matmul")
    tasks = [_task(group, schedule, right_sides) for group in schedule.groups]
    twins: dict[Hashable, list[Task]] = {}
    for task in filter(_can_be_copied, tasks):
        twins.setdefault(_likeness(task), []).append(task)
    for kind, alike in enumerate(twins.values()):
        for task in alike if len(alike) > 1 else ():
            task.kind = kind
    return Agenda(graph, schedule.producers, tasks)


def _task(group: Group, schedule: Schedule, right_sides: Mapping[Var, int]) -> Task:
    task, head = Task(group), group.head
    members, numbers = {node.outputs[0] for node in group.nodes}, dict[Var, int]()
    task.stores = [(_step_of(var, task, schedule, members, numbers), var) for var in group.stores]
    task.reads = [var for var in task.loads.values() if head is None or var not in head.outputs]
    task.gives = list(group.stores)
    if head:
        task.reads += head.inputs
        task.gives += head.outputs if group.stores_head else ()
        task.shares_right_side = head.op.name == "matmul" and right_sides[head.inputs[1]] >= _SHARED_FROM
        if head.op.name in _GRADIENT_AT:
            task.has_sparse_gradient = sparse.is_mostly_zero(
                head.inputs[_GRADIENT_AT[head.op.name]], schedule.producers
            )
    return task


def _step_of(var: Var, task: Task, schedule: Schedule, members: set[Var], numbers: dict[Var, int]) -> int:
    """The number of the step that gives `var`, added with all that it needs if it is new."""
    if var in numbers:
        return numbers[var]
    if var in members or var in schedule.recomputed:
        node = schedule.producers[var]
        operands = tuple([_step_of(source, task, schedule, members, numbers) for source in node.inputs])
        task.steps.append(Step(node.op.name, var.spec.dtype, operands))
    else:
        task.loads[len(task.steps)] = var
        task.steps.append(Step("load", var.spec.dtype))
    if var.constant is None:  # Each use of a constant is a step, so equal constants make no other kernel.
        numbers[var] = len(task.steps) - 1
    return len(task.steps) - 1


def _can_be_copied(task: Task) -> bool:
    """Not if it may fail, run in NumPy or loop, nor if it packs weights for others."""
    head = task.group.head
    return head is None or (head.op.name in (*_PRODUCTS, "conv_weight_grad") and not task.shares_right_side)


def _likeness(task: Task) -> Hashable:
    group, head = task.group, task.group.head
    nodes = [(node.op.key, node.op.inputs, node.site) for node in [*filter(None, [head]), *group.nodes]]
    loads = [head is not None and var in head.outputs for var in task.loads.values()]
    stores = [(index, var.spec) for index, var in task.stores]
    return tuple(nodes), tuple(task.steps), tuple(loads), tuple(stores), group.stores_head, task.has_sparse_gradient
