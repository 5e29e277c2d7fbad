"""Loads MindIR, and runs it as a cell."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np

from proa._lib.files.errors import FormatError
from proa._lib.trees import mapped
from proa.compat.mindspore._mindir import messages
from proa.compat.mindspore._parameter import Parameter, ParameterTuple
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.ops._table import late

operators = late("compat.mindspore._mindir.operators")


def load(file_name: Any, **kwargs: Any) -> messages.Model:
    """The graph in a .mindir file, for `nn.GraphCell`."""
    if given := [name for name, item in kwargs.items() if item is not None and name != "dec_mode"]:
        raise NotImplementedError(f"load: {given[0]} is not supported.")
    model = messages.load(file_name)
    functions = list(model.functions.values())
    nodes = [node for each in functions for node in each.nodes]
    if unknown := sorted({node.kind for node in nodes if not node.is_call and not operators.is_known(node.kind)}):
        raise NotImplementedError(f"Cannot load {file_name}: proa lacks the operators {unknown!s:.2000}.")
    known = {*model.functions, *model.parameters, *(node.name for node in nodes)}
    known.update(name for each in functions for name in (*each.inputs, *each.constants))
    used = {name for node in nodes for name in (*node.inputs, *[node.kind] * node.is_call)}
    if absent := used.union(each.output for each in functions) - known:
        raise FormatError(f"Cannot load {file_name}: it is damaged, as nothing makes {min(absent)!r:.200}.")
    return model


def _tensors(item: Any) -> Any:
    return mapped(lambda each: Tensor(each) if isinstance(each, np.ndarray) else each, item)


class _Closure:
    def __init__(self, function: messages.Function, around: ChainMap[str, Any]) -> None:
        self.function, self.around = function, around

    def _entered(self, args: Any) -> ChainMap[str, Any]:
        if len(args) != len(self.function.inputs):
            raise TypeError(f"GraphCell: {len(args)} inputs do not fit {list(self.function.inputs)}.")
        # A function sees the values of those around it. Each name is its function's own, so one table will do.
        return ChainMap({**self.around.maps[0], **dict(zip(self.function.inputs, args))}, self.around.maps[-1])

    def __call__(self, *args: Any) -> Any:
        target: Any = self
        while isinstance(target, _Closure):  # A loop is a function that ends by calling itself.
            target, args = target._run(target._entered(args))
            while isinstance(target, functools.partial):
                target, args = target.func, (*target.args, *args)
        if target is not None:
            raise FormatError("GraphCell: the graph is damaged, as it calls what is not a function.")
        return args

    def _run(self, values: ChainMap[str, Any]) -> tuple[Any, Any]:
        """What is still to be called with what, or None and the result."""

        def value(name: str) -> Any:
            return _Closure(found, values) if isinstance(found := values[name], messages.Function) else found

        for node in self.function.nodes:
            inputs = list(map(value, node.inputs))
            if node.is_call and node.name == self.function.output:
                return value(node.kind), inputs
            try:
                made = value(node.kind)(*inputs) if node.is_call else operators.applied(node.kind, inputs, node.attrs)
            except Exception as error:
                error.add_note(f"This was in the graph's {node.kind!r:.80}, which makes {node.name!r:.200}.")
                raise
            values[node.name] = made
        return None, value(self.function.output)


class GraphCell(Cell):
    """Runs what `mindspore.load` gave. `params_init` replaces parameters, by their names."""

    def __init__(self, graph: messages.Model, params_init: Mapping[str, Any] | None = None) -> None:
        super().__init__(auto_prefix=False)
        if not isinstance(graph, messages.Model):
            raise TypeError(f"GraphCell: expected what mindspore.load gives, got {type(graph).__name__}.")
        stored = {name: Parameter(Tensor(array), key) for name, (key, array) in graph.parameters.items()}
        self.graph, self.weights, named = graph, ParameterTuple(stored.values()), {p.name: p for p in stored.values()}
        for name, given in (params_init or {}).items():
            if name not in named:
                raise ValueError(f"GraphCell: the graph has no parameter {name!r}.")
            named[name].set_data(given)
        constants = {name: _tensors(item) for own in graph.functions.values() for name, item in own.constants.items()}
        vars(self)["_main"] = _Closure(graph.main, ChainMap({}, {**graph.functions, **constants, **stored}))

    def construct(self, *inputs: Any) -> Any:
        for given, (name, wanted) in zip(inputs, self.graph.main.inputs.items()):
            if wanted is not None and -2 not in wanted.shape:
                shape = getattr(given, "shape", ())
                if len(shape) != len(wanted.shape) or any(a != b >= 0 for a, b in zip(shape, wanted.shape)):
                    raise ValueError(f"GraphCell: {name.rpartition(':')[2]} must be {wanted.shape}, got {shape}.")
        return self._main(*inputs)
