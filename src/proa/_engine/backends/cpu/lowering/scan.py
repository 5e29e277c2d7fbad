"""A loop over time: its body is lowered once, on views that move with the loop's counter."""

from __future__ import annotations

from typing import Any

from proa._engine.backends.cpu.commands import Entry, Repeat, View
from proa._engine.backends.cpu.lowering.context import Context, lowers
from proa._engine.backends.cpu.lowering.schedule import lower_graph
from proa._engine.ir.graph import Op


@lowers("scan")
def _scan(context: Context, op: Op, *inputs: View) -> list[View]:
    carries, sequences, reverse = op.attrs["carries"], op.attrs["sequences"], op.attrs["reverse"]
    steps, counter = op.outputs[0].shape[0], Entry()

    def current(sequence: View) -> View:
        walked = sequence.sliced(0, steps - 1, steps, -1) if reverse else sequence
        return walked.sliced(0, counter, 1).permuted(range(1, len(sequence.shape)))

    # A carry's first value lies beside its later ones, so each turn reads where the last one wrote.
    outputs, states = [], []
    for spec, first in zip(op.outputs, inputs[:carries]):
        history = context.empty([steps + 1, *spec.shape[1:]], spec.dtype)
        context.copy(history.sliced(0, steps if reverse else 0, 1), first)
        states.append(current(history.sliced(0, int(reverse), steps)))
        outputs.append(history.sliced(0, int(not reverse), steps))
    outputs += [context.result(spec) for spec in op.outputs[carries:]]

    slices, constants = map(current, inputs[carries : carries + sequences]), inputs[carries + sequences :]
    body, primitive = Context(whole=True, outer=context), op.primitive
    body.invariant = {view.storage for view in constants if view.is_stored}
    body.invariant -= {view.source for view in inputs[carries : carries + sequences]}
    scan: Any = primitive
    targets, before = list(map(current, outputs)), set(context.packed)
    for target, result in zip(targets, lower_graph(body, scan.body_graph(op), [*states, *slices, *constants], targets)):
        if result is not target:
            body.copy(target, result)
    used = [*inputs[carries:], *outputs, *context.packed.values()]
    for key in set(context.packed) - before:
        del context.packed[key]
    context.commands.append(Repeat(counter, steps, body.commands, [view for view in used if view.is_stored]))
    return outputs
