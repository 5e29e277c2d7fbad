"""Deep models repeat their layers, so a task is lowered once and its launches are copied for its twins."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from proa._engine.backends.cpu.commands import Entry, Launch, Storage, View, new_view


class _Renaming(dict[Any, Any]):
    """From the storages and entries of a template to those of one use. Its own storages are new each time."""

    def __missing__(self, source: Any) -> Any:
        self[source] = renamed = Storage(source.nbytes) if type(source) is Storage else source
        return renamed

    def view(self, view: View) -> View:
        source, dtype, shape, strides, offset, shifts = view
        if type(source) is Storage or type(source) is Entry:
            source = self[source]
        shifts = shifts and tuple([(self[entry], factor) for entry, factor in shifts])
        return new_view((source, dtype, shape, strides, offset, shifts))

    def launch(self, old: Launch) -> Launch:
        view, new = self.view, object.__new__(Launch)
        vars(new).update(vars(old))
        new.arguments = old.arguments | {name: view(old.arguments[name]) for name in old.view_names}
        new.in_place = [(view(written), view(read)) for written, read in old.in_place]
        new.chained = old.chained and self.launch(old.chained)
        return new


def pattern_of(inputs: Sequence[View]) -> tuple[list[Any], Hashable]:
    """The storages and entries that `inputs` name, and all else about them."""
    names: dict[Any, int] = {}
    rest: list[Any] = []
    for view in inputs:
        source = view[0]
        if type(source) is Storage:
            rest += names.setdefault(source, len(names)), source.nbytes
        else:  # repr tells 0.0 from -0.0
            rest.append(names.setdefault(source, len(names)) if type(source) is Entry else repr(source))
        rest.append(view[1:5])
        for entry, factor in view[5]:
            rest.append((names.setdefault(entry, len(names)), factor))
    return list(names), tuple(rest)


class Template:
    """The `launches` that turned inputs with these `names` into `outputs`."""

    def __init__(self, names: list[Any], launches: Sequence[Any], outputs: Sequence[View]) -> None:
        self.names, self.launches, self.outputs = names, launches, outputs

    def copy(self, names: list[Any], tables: Mapping[Storage, Storage]) -> tuple[list[Launch], list[View]]:
        renaming = _Renaming(tables)
        renaming.update(zip(self.names, names))
        return list(map(renaming.launch, self.launches)), list(map(renaming.view, self.outputs))
