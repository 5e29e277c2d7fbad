"""Turns a graph that was read from one of Paddle's files into a model that proa runs."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.spec import filter_order
from proa._lib.files.errors import FormatError
from proa._lib.interchange import table
from proa._lib.interchange.graph import BECOME, Block, Graph, Operator, Value, single_assignment
from proa._lib.mode import eagerly
from proa._lib.programs.body import CONTROL, Body, Call, Reference
from proa._lib.programs.input_spec import InputSpec
from proa._lib.programs.models import Method, Model, Outside, declared_tensor, stored_as
from proa._lib.trees import leaves, mapped

FOREIGN = "foreign"  # an operator of Paddle 1.x alone. Its attribute `call` takes `training`, and then its inputs.
_FEW = 64
_STATISTICS = {"batch_norm": slice(1, 3), "spectral_norm": slice(1, 3)}  # inputs that are never trained


def model_of(graph: Graph, lacks: list[str], path: str, outside: Outside) -> Model:
    """Raises an error that names every operator, input and attribute that is not supported."""
    if lacks := sorted({*lacks, *_lacks(graph)}):
        raise NotImplementedError(f"Cannot load {path}: these operators are not supported: {'; '.join(lacks)}.")
    try:
        if not graph.body.results:
            raise ValueError("it has no outputs, so it is damaged or was not saved for inference")
        graph = single_assignment(graph)
        _fold(graph.body)
        graph = single_assignment(graph)
    except ValueError as error:
        raise FormatError(f"Cannot load {path}: {error}.") from None
    given = graph.body.arguments
    inputs = [InputSpec(value.shape, value.dtype, value.name) for value in given]
    feeding = [(value.lod_level, value.checks_shape) for value in given]
    outputs = specs_of(graph.body.results, graph.output_names)
    evaluation, training = (_Bodies(graph, mode).body(graph.body) for mode in (False, True))
    method = Method(inputs, evaluation, training, dtypes.default_float(), feeding, outputs)
    with eagerly():
        return _parameters(graph, outside), {"forward": method}


def specs_of(results: Sequence[Value], names: Sequence[str]) -> list[InputSpec]:
    unique = [name if name not in names[:place] else f"{name}@{place}" for place, name in enumerate(names)]
    return [InputSpec(value.shape, value.dtype, name) for value, name in zip(results, unique)]


def _lacks(graph: Graph) -> list[str]:
    rules, lacks, stored = table.rules(), [], set(graph.stored)
    read = {value for each in graph.body.walk() for value in leaves(each.inputs, Value)} | {*graph.body.results}
    read |= {value for each in graph.body.walk() for block in each.blocks for value in block.results}
    for each in graph.body.walk():
        if changed := stored.intersection(leaves(each.outputs, Value)):
            lacks.append(f"a write to the parameter {changed.pop().name:.80}")
        if each.blocks or each.kind in (BECOME, FOREIGN):
            continue
        if (found := rules.get(each.kind)) is None:
            lacks.append(f"{each.kind:.80}")
            continue
        names = table.unknown_attributes(each.kind, each.attrs)
        lacks += [f"{each.kind} with {name:.80}={each.attrs[name]!r:.40}" for name in names]
        if len(each.inputs) != len(found.inputs):
            lacks.append(f"{each.kind} with {len(each.inputs)} inputs")
        for place, output in enumerate(each.outputs[found.outputs :], found.outputs):
            if not read.isdisjoint(leaves(output, Value)):
                lacks.append(f"output {place} of {each.kind}")
        del each.outputs[found.outputs :]
    return lacks


def _fold(body: Block) -> None:
    """Put numbers in place of the tensors that hold sizes, axes and bounds, so that no run has to read those."""
    makers = {each.outputs[0]: each for each in body.walk() if each.outputs and type(each.outputs[0]) is Value}

    def elements(value: Any) -> list[Any] | None:
        if type(value) is not Value or (maker := makers.get(value)) is None:
            return None
        if maker.kind == "stack" and value.ndim == 1 and type(maker.inputs[0]) is list:
            return list(map(number, maker.inputs[0]))
        given = maker.attrs.get("value", maker.attrs.get("values"))
        count = {"full": value.shape in ((), (1,)), "full_int_array": _FEW, "assign_value": _FEW}.get(maker.kind, 0)
        if not count or len(items := leaves(given)) > count or not all(isinstance(n, int | float) for n in items):
            return None
        if not value.dtype.is_float and not all(abs(item) < 2**63 for item in items):
            return None
        with np.errstate(all="ignore"):
            return list(np.array(items).astype(value.dtype.numpy).tolist())

    def number(value: Any) -> Any:
        found = elements(value)
        return found[0] if found is not None and len(found) == 1 else value

    for each in body.walk():
        for place, mark in enumerate(table.rules()[each.kind].inputs if each.kind in table.rules() else ""):
            item = each.inputs[place]
            if mark in (table.INTEGERS, table.SIZES) and type(item) is list:
                each.inputs[place] = list(map(number, item))
            elif mark == table.INTEGERS and (found := elements(item)) is not None:
                each.inputs[place] = found
            elif mark in (table.NUMBER, table.EITHER):
                each.inputs[place] = number(item)


def _parameters(graph: Graph, outside: Outside) -> dict[int, Any]:
    filters, fixed = set[Value](), set[Value]()
    for each in graph.body.walk():
        filters.update(leaves(each.inputs[1:2], Value) if "conv" in each.kind else each.attrs.get("filters", ()))
        fixed.update(leaves(each.inputs[_STATISTICS.get(each.kind, slice(0))], Value), each.attrs.get("fixed", ()))
    filter_names, fixed_names = ({value.name for value in values} for values in (filters, fixed))
    arrays, stored = outside([value.name for value in graph.stored]), {}
    for number, value in enumerate(graph.stored):
        tensor = declared_tensor(value.name, arrays[value.name], value.shape, value.dtype.name)
        is_filter = value.name in filter_names and tensor.ndim > 2
        order = filter_order(tensor.ndim) if is_filter else range(tensor.ndim)
        entry: dict[str, Any] = {"name": value.name, "keys": [value.name], "order": order}
        if tensor.dtype.is_float:
            is_trained = not value.stops and value.name not in fixed_names
            entry["parameter"] = {"trainable": is_trained, "need_clip": True, "learning_rate": 1.0}
        stored[number] = stored_as(entry, tensor)
    return stored


def declaration(output: Any) -> Any:
    """An operator's output as `table.operator` takes it."""
    if type(output) is not Value:
        return output and list(map(declaration, output))
    named = {"name": output.name} if output.name else {}
    return {
        "shape": list(output.shape),
        "dtype": output.dtype.name,
        **named,
        **({"is_array": True} if output.is_array else {}),
    }


def _apply(kind: str, attrs: Mapping[str, Any], results: list[Any], *inputs: Any) -> list[Tensor]:
    return table.operator(kind, inputs, attrs, results)


class _Bodies:
    def __init__(self, graph: Graph, training: bool) -> None:
        self._training, self._serial = training, itertools.count(len(graph.stored))
        self._numbers = {value: number for number, value in enumerate(graph.stored)}

    def _new(self, values: Any) -> list[Any]:
        made = leaves(values, Value)
        self._numbers.update(zip(made, self._serial))
        return [self._numbers[value] for value in made]

    def _references(self, items: Any) -> Any:
        return mapped(lambda item: Reference(self._numbers[item]) if type(item) is Value else item, items)

    def body(self, block: Block) -> Body:
        arguments = self._new(block.arguments)
        calls = list(map(self._call, block.operators))
        return Body(arguments, calls, self._references(block.results))

    def _call(self, operator: Operator) -> Call:
        args, blocks = self._references(operator.inputs), list(map(self.body, operator.blocks))
        if operator.kind == "if":
            return Call(CONTROL["static.nn.cond"], args, {}, self._new(operator.outputs), blocks)
        if operator.kind == "while":
            taken = [next(self._serial) for _ in args]
            turn = dataclasses.replace(blocks[0], arguments=[next(self._serial), *blocks[0].arguments])
            blocks = [Body(taken, [], [Reference(taken[0])]), turn]
            return Call(CONTROL["static.nn.while_loop"], args, {}, [None, *self._new(operator.outputs)], blocks)
        if operator.kind == FOREIGN:
            return Call(
                functools.partial(operator.attrs["call"], self._training), args, {}, self._new(operator.outputs)
            )
        attrs = {name: value for name, value in operator.attrs.items() if name in table.rules()[operator.kind].attrs}
        if self._training and "is_test" in attrs:
            attrs["is_test"] = False
        function = functools.partial(_apply, operator.kind, attrs, list(map(declaration, operator.outputs)))
        return Call(function, args, {}, self._new(operator.outputs), name=operator.kind)
