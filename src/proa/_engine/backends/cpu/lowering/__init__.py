"""Turns a graph into kernel launches."""

from __future__ import annotations

from collections.abc import Collection

from proa._engine.backends.cpu.commands import Command, Entry, Storage, View
from proa._engine.backends.cpu.lowering import blending, convolution, lookup, matmul, movement, scan, sorting, windows  # noqa: F401
from proa._engine.backends.cpu.lowering.context import Context
from proa._engine.backends.cpu.lowering.schedule import lower_graph
from proa._engine.ir.graph import Graph


def lower(graph: Graph, *, whole: bool, spare: Collection[int] = ()) -> tuple[list[Command], list[Storage]]:
    """The commands of `graph`, and for each output a storage that holds it and nothing else.

    After those come the other storages that continue one of the `spare` inputs.
    """
    context = Context(whole=whole)
    context.spare, context.extensible = spare, set(spare)
    inputs = [
        View.uniform(Entry(index), var.spec.dtype, var.spec.shape)
        if var in graph.uniform
        else View.dense(Storage(var.spec.nbytes, index), var.spec)
        for index, var in enumerate(graph.inputs)
    ]
    outputs: dict[Storage, None] = {}
    for var, view in zip(graph.outputs, lower_graph(context, graph, inputs)):
        is_own = view.is_dense(var.spec.order) and view.is_whole and view.storage.input is None
        if not is_own or view.source in outputs:
            view = context.copied(view, var.spec.order)
        outputs[view.storage] = None
    return context.tables.around(context.commands), list(outputs | dict.fromkeys(context.extended))
