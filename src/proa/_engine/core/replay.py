"""Straight-line Python that records one known op, for a step that has run many times.

A small model's step is all recording, and a loop over an op's operands costs twice what this does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.steps import Step
from proa._engine.core.trie import trie
from proa._engine.core.value import Value, new_value
from proa._engine.ir.graph import Op
from proa._engine.ir.patterns import defined

HOT = 1000  # visits, by when the op has cost more than compiling its function does

# (recorder, its slots, the operands) -> the results, or None for other operands. It may have filled slots even so.
Replay = Callable[[Any, dict[Value, int], Sequence[Value]], list[Value] | None]


def replay_of(step: Step, op: Op, values: Sequence[Value]) -> Replay:
    """The function that extends the graph of `step.parent` to `step` by `op`, given operands like `values`."""
    assert step.parent is not None
    slot, lines = step.parent.slots, [f"[{', '.join(f'x{index}' for index in range(len(values)))}] = values"]
    names: dict[str, Any] = {"new": new_value, "Value": Value, "op": op}
    for index, (operand, value) in enumerate(zip(step.operands, values)):
        x = f"x{index}"
        names[f"{x}_spec"], names[f"{x}_kind"] = value.spec, type(value.data)  # a kind of buffer or of number
        if operand >= 0:
            lines.append(f"if slots.get({x}) != {operand} or {x}.spec is not {x}_spec: return")
            continue
        differs = f"{x}.spec is not {x}_spec or type({x}.data) is not {x}_kind or {x} in slots"
        lines += f"if {differs}: return", f"slots[{x}] = {slot}"
        slot += 1
    for index, spec in enumerate(op.outputs):
        y, names[f"y{index}_spec"] = f"y{index}", spec
        lines.append(f"{y} = new(Value); {y}.spec = {y}_spec; {y}.data = recorder; slots[{y}] = {slot + index}")
    lines.append("if recorder.slots is slots: recorder.ops.append(op)")
    lines.append(f"return [{', '.join(f'y{index}' for index in range(len(op.outputs)))}]")
    trie.nbytes += 1000 + 100 * len(lines)
    replay: Replay = defined("recorder, slots, values", lines, names)
    return replay
