"""Computes a pending value apart from its graph, where that is cheap, so that a check on it can raise at the call."""

from __future__ import annotations

import threading

from proa._engine.core.recorder import Recorder, computed, lock
from proa._engine.core.steps import Step
from proa._engine.core.value import Value
from proa._engine.ir.graph import EFFECTS, Graph, Op

_MAX_OPS = 48


class _Side(threading.local):
    def __init__(self) -> None:
        self.recorder = Recorder()


_side = _Side()


def _is_cheap(op: Op) -> bool:
    return not op.is_costly and op.kind not in ("call", *EFFECTS) and not _has_effects((op.like or op).graph)


def _has_effects(graph: Graph | None) -> bool:
    return graph is not None and not all(_is_cheap(node.op) for node in graph.nodes)


def _recipe(last: Step, ops: list[Op]) -> list[Step]:
    """The steps that lead to the results of `last`, in order. There are none if they are not cheap."""
    found, waiting = {last}, [last]
    while waiting:
        step = waiting.pop()
        if len(found) > _MAX_OPS or not _is_cheap(ops[step.depth - 1]):
            return []
        makers = {step.maker_of(slot) for slot in step.sources} - found
        waiting += filter(None, makers)
        found.update(filter(None, makers))
    return sorted(found, key=lambda step: step.depth)


def _steps_to(recorder: Recorder, value: Value) -> list[Step]:
    maker = recorder.step.maker_of(recorder.slots[value])
    assert maker is not None
    if maker.recipe is None:
        maker.recipe = _recipe(maker, recorder.ops)
    return maker.recipe


def foreseen(value: Value) -> Value | None:
    """A value with the elements of `value`, computed now. None if that needs more than a little of a pending graph."""
    with lock:
        if type(recorder := value.data) is not Recorder:
            return value
        if not (steps := _steps_to(recorder, value)):
            return None
        values, side = list(recorder.slots), _side.recorder
        for step in steps:
            operands = [values[slot] for slot in step.sources]
            results = side.record(step.family.primitive, tuple(recorder.ops[step.depth - 1].attrs.items()), operands)[1]
            values[step.slots - len(results) : step.slots] = results
        twin = values[recorder.slots[value]]
        del values, operands, results  # Whatever is held would be stored.
        computed(twin)
        return twin
