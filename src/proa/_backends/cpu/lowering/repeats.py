"""Lowers an op that stands in a graph many times once, and copies its commands.

Nothing then fuses across that op, so this is for graphs that may never run again, where planning costs the most.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from proa._backends.cpu.commands import Command, Entry, HostCall, Launch, Repeat, Storage, View
from proa._backends.cpu.lowering.context import Context
from proa._ir.graph import Graph, Op

# Beyond this, the extra passes over an op's operands cost more than planning it does.
_MAX_BYTES = 24 << 20


def _ops(graph: Graph) -> Iterator[Op]:
    for node in graph.nodes:
        yield node.op
        if node.op.kind == "call" and node.op.graph is not None:
            yield from (inner.op for inner in node.op.graph.nodes)


def repeated_bodies(graph: Graph) -> set[Graph]:
    """The expansions of those ops that are worth lowering only once."""
    counts = Counter(
        op.expansion()
        for op in _ops(graph)
        if op.kind in ("other", "call") and op.name != "scan"
        if sum([spec.nbytes for spec in op.inputs + op.outputs]) <= _MAX_BYTES
    )
    return {body for body, count in counts.items() if body is not None and count > 1 and len(body.nodes) > 1}


class _Renaming(dict[Any, Any]):
    """From the storages and entries of a template to those of one use. Its own storages are new each time."""

    def __missing__(self, source: Any) -> Any:
        self[source] = renamed = Storage(source.nbytes) if type(source) is Storage else source
        return renamed

    def view(self, view: View) -> View:
        source, dtype, shape, strides, offset, shifts = view
        shifts = shifts and tuple([(self[entry], factor) for entry, factor in shifts])
        return View(self[source] if type(source) in (Storage, Entry) else source, dtype, shape, strides, offset, shifts)

    def command(self, command: Command) -> Any:
        if isinstance(command, Repeat):
            return Repeat(command.counter, command.count, self.commands(command.body), self.views(command.outer))
        if isinstance(command, HostCall):
            return HostCall(command.op, self.views(command.inputs), self.views(command.outputs), command.site)
        launch = Launch(**vars(command))
        launch.arguments = {
            name: value if type(value) is int else self.argument(value) for name, value in command.arguments.items()
        }
        launch.in_place = [(self.view(written), self.view(read)) for written, read in command.in_place]
        launch.chained = command.chained and self.command(command.chained)
        return launch

    def argument(self, value: Any) -> Any:
        return self.view(value) if type(value) is View else self[value] if type(value) is Entry else value

    def commands(self, commands: Sequence[Command]) -> list[Command]:
        return list(map(self.command, commands))

    def views(self, views: Sequence[View]) -> list[View]:
        return list(map(self.view, views))


def _pattern(inputs: Sequence[View]) -> tuple[list[Any], tuple[Any, ...]]:
    """The storages and entries that `inputs` name, and all else about them."""
    names: dict[Any, int] = {}

    def numbered(source: Any) -> Any:
        if type(source) not in (Storage, Entry):
            return repr(source)  # which tells 0.0 from -0.0
        return names.setdefault(source, len(names)), type(source) is Storage and source.nbytes

    rest = [(numbered(view.source), view[1:5], *[(numbered(e), n) for e, n in view.shifts]) for view in inputs]
    return list(names), tuple(rest)


class Templates:
    def __init__(self, lower: Callable[[Context, Graph, Sequence[View]], list[View]]) -> None:
        self.lower = lower
        self.known: dict[Any, tuple[list[Any], list[Command], list[View]]] = {}

    def emit(self, context: Context, body: Graph, inputs: Sequence[View]) -> list[View]:
        names, pattern = _pattern(inputs)
        if (body, pattern) not in self.known:
            apart = Context(whole=True)  # so that it shares no packed weights with what came before
            outputs = self.lower(apart, body, inputs)
            self.known[body, pattern] = names, apart.commands, outputs
            context.commands += apart.commands
            return outputs
        old_names, commands, outputs = self.known[body, pattern]
        renaming = _Renaming(zip(old_names, names))
        context.commands += renaming.commands(commands)
        return renaming.views(outputs)
