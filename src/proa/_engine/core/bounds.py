"""Bounds on the elements of an integer value. Those of a pending one follow from its ops, so no graph is cut."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from proa._engine.core.primitive import REGISTRY
from proa._engine.core.recorder import Recorder, lock
from proa._engine.core.steps import Step
from proa._engine.core.value import Value
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.graph import Op
from proa._engine.ir.hot import hot

Bounds = tuple[int, int]  # both included

_MAX_DEPTH = 8  # ops
_SHORT = 64  # elements, up to which Python finds the extremes sooner than NumPy does


class _Pending(NamedTuple):
    step: Step
    slots: dict[Value, int]
    ops: list[Op]
    bounds: dict[int, Bounds | None]


def _union(op: Op, *all_of: Bounds) -> Bounds:
    return min([low for low, _ in all_of]), max([high for _, high in all_of])


def _at_corners(function: Callable[[int, int], int]) -> Callable[..., Bounds]:
    def rule(op: Op, a: Bounds, b: Bounds) -> Bounds:
        corners = [function(x, y) for x in a for y in b]
        return min(corners), max(corners)

    return rule


_quotient = _at_corners(operator.floordiv)
_FIRST, _EVERY, _NONE = slice(1), slice(None), slice(0)

# By the name of a primitive: which of its operands matter, and its bounds from theirs.
_RULES: dict[str, tuple[slice, Callable[..., Bounds | None]]] = {
    **dict.fromkeys(["reshape", "transpose", "slice", "broadcast", "split", "copy", "cast"], (_FIRST, lambda op, x: x)),
    "take": (_FIRST, lambda op, x: _union(op, x, (0, 0))),
    "concat": (_EVERY, _union),
    "where": (slice(1, None), _union),
    "add": (_EVERY, _at_corners(operator.add)),
    "subtract": (_EVERY, _at_corners(operator.sub)),
    "multiply": (_EVERY, _at_corners(operator.mul)),
    "floor_divide": (_EVERY, lambda op, x, y: _quotient(op, x, y) if min(y) > 0 else None),
    "remainder": (slice(1, None), lambda op, y: (0, y[1] - 1) if min(y) > 0 else None),
    "iota": (_NONE, lambda op: (0, op.outputs[0].size - 1)),
    "argsort": (_NONE, lambda op: (0, op.inputs[0].shape[op.attrs["axis"]] - 1)),
}


@hot
def bounds_of(value: Value) -> Bounds | None:
    """No element lies outside them, but they need not be reached. None where only computing it can tell."""
    data = value.data
    if type(data) is Recorder:
        with lock:
            graph = _Pending(data.step, data.slots, data.ops, data.bounds)  # as it is now: a signal handler may run it
            if value.data is data:
                return _of_slot(graph, graph.slots[value], _MAX_DEPTH)
        data = value.data
    if not isinstance(data, Buffer):
        return _representable((data, data), value.spec) if type(data) is int else None
    if data.bounds is None:
        array = data.array(value.spec)
        if 0 < value.spec.size <= _SHORT:
            items = array.ravel().tolist()
            data.bounds = min(items), max(items)
        else:
            data.bounds = (int(array.min()), int(array.max())) if array.size else (0, -1)
    return data.bounds


@hot
def _representable(bounds: Bounds | None, spec: Any) -> Bounds | None:
    """Beyond its type a number wraps around."""
    limits = spec.dtype.limits
    return bounds if bounds is not None and limits[0] <= bounds[0] and bounds[1] <= limits[1] else None


@hot
def _of_slot(graph: _Pending, slot: int, depth: int) -> Bounds | None:
    known = graph.bounds
    if slot not in known:
        if (maker := graph.step.maker_of(slot)) is None:
            known[slot] = bounds_of(next(itertools.islice(reversed(graph.slots), len(graph.slots) - 1 - slot, None)))
        else:
            known[slot] = _of_result(graph, graph.ops[maker.depth - 1], maker.sources, depth)
    return known[slot]


@hot
def _of_result(graph: _Pending, op: Op, sources: list[int], depth: int) -> Bounds | None:
    primitive: Any = op.primitive
    if primitive.gives_positions:
        return 0, op.inputs[0].size // max(op.outputs[0].size, 1) - 1
    if not depth or op.name not in _RULES or primitive is not REGISTRY[op.name]:
        return None
    (which, rule), operands = _RULES[op.name], []
    for spec, source in zip(op.inputs[which], sources[which]):
        if not spec.dtype.is_integer or (found := _of_slot(graph, source, depth - 1)) is None:
            return None
        operands.append(found)
    return _representable(rule(op, *operands), op.outputs[0])
