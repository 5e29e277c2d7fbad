"""Computes a pending value apart from its graph, where that is cheap, so that a check on it can raise at the call."""

from __future__ import annotations

import threading

from proa._engine.core.recorder import Recorder, computed, lock
from proa._engine.core.trie import Step
from proa._engine.core.value import Value
from proa._engine.ir.graph import Op

_MAX_OPS = 48


class _Side(threading.local):
    def __init__(self) -> None:
        self.recorder = Recorder()


_side = _Side()


def _is_cheap(op: Op) -> bool:
    if op.primitive.is_costly or op.kind in ("call", "check", "collective"):
        return False
    return op.graph is None or all(_is_cheap(node.op) for node in op.graph.nodes)


def _recipe(last: Step) -> list[Step]:
    """The steps that lead to the results of `last`, in order. There are none if they are not cheap."""
    found, waiting = {last}, [last]
    while waiting:
        step = waiting.pop()
        if len(found) > _MAX_OPS or step.op is None or not _is_cheap(step.op):
            return []
        makers = {step.maker_of(slot) for slot in step.operand_slots()} - found
        waiting += filter(None, makers)
        found.update(filter(None, makers))
    return sorted(found, key=lambda step: step.depth)


def _steps_to(recorder: Recorder, value: Value) -> list[Step]:
    maker = recorder.step.maker_of(recorder.slots[value])
    assert maker is not None
    if maker.recipe is None:
        maker.recipe = _recipe(maker)
    return maker.recipe


def source_of(value: Value) -> Value | None:
    """The known value that holds every element of the pending `value`, if that only picks or rearranges them."""
    with lock:
        if type(recorder := value.data) is not Recorder or not (steps := _steps_to(recorder, value)):
            return None
        if {step.op and step.op.name for step in steps} <= {"reshape", "transpose", "slice"}:
            return list(recorder.slots)[steps[0].operand_slots()[0]]
    return None


def foreseen(value: Value) -> Value | None:
    """A value with the elements of `value`, computed now. None if that needs more than a little of a pending graph."""
    with lock:
        if type(recorder := value.data) is not Recorder:
            return value
        if not (steps := _steps_to(recorder, value)):
            return None
        values, side = list(recorder.slots), _side.recorder
        for step in steps:
            assert step.op is not None and step.primitive is not None
            operands = [values[slot] for slot in step.operand_slots()]
            results = side.record(step.primitive, tuple(step.op.attrs.items()), operands)[1]
            values[step.slots - len(results) : step.slots] = results
        twin = values[recorder.slots[value]]
        del values, operands, results  # Whatever is held would be stored.
        computed(twin)
        return twin
