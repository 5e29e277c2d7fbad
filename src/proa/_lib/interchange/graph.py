"""A graph of operators, which have the names, inputs and attributes that they have in Paddle 3."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from proa._engine.ir.dtypes import DType
from proa._lib.trees import leaves, mapped

BECOME = "become"  # Its output is a value that exists already, and from here on is its input.


@dataclasses.dataclass(eq=False)
class Value:
    """A tensor, with -1 for a size that varies, or an array of such tensors."""

    dtype: DType
    shape: tuple[int, ...]
    name: str = ""
    is_array: bool = False
    constant: np.ndarray | None = None  # No operator makes such a value.
    lod_level: int = 0
    stops: bool = False  # gradients, if it is stored
    checks_shape: bool = True  # if it is fed

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def another(self) -> Value:
        return dataclasses.replace(self, constant=None)


@dataclasses.dataclass(eq=False)
class Operator:
    """An input is a value, None, a number, or a list of values and numbers. An output is a value, None or a list.

    "if" takes a condition, and has two blocks. "while" takes a condition and what its block takes and gives after one.
    """

    kind: str
    inputs: list[Any]
    attrs: dict[str, Any]
    outputs: list[Any]
    blocks: list[Block] = dataclasses.field(default_factory=list)
    origin: str = ""  # the call that it is part of, for errors


@dataclasses.dataclass(eq=False)
class Block:
    """It sees the values around it."""

    arguments: list[Value] = dataclasses.field(default_factory=list)
    operators: list[Operator] = dataclasses.field(default_factory=list)
    results: list[Value] = dataclasses.field(default_factory=list)

    def walk(self) -> Iterator[Operator]:
        for operator in self.operators:
            for block in operator.blocks:
                yield from block.walk()
            yield operator


@dataclasses.dataclass(eq=False)
class Graph:
    stored: list[Value]
    body: Block
    output_names: Sequence[str] = ()


def single_assignment(graph: Graph) -> Graph:
    """The same with each value made once: what a branch or a loop changes is among its results. Unused parts go."""
    body = _renamed(graph.body, {value: value for value in graph.stored}, [])
    _prune(body, set())
    return dataclasses.replace(graph, body=body)


def _renamed(block: Block, outer: dict[Value, Value], changed: list[Value], is_loop: bool = False) -> Block:
    """`changed` are outer values, which the block must hand back, and if it `is_loop` take too."""
    now = outer | {value: value for value in block.arguments}
    if is_loop:
        now |= {value: _of_any_size(outer[value]) for value in changed}
    new = Block([now[value] for value in (*block.arguments, *changed * is_loop)])

    def current(item: Any) -> Any:
        if type(item) is not Value or item.constant is not None:
            return item
        if item not in now:
            raise ValueError(f"{item.name or 'a value'!r:.80} is read, but is not fed, stored or computed")
        return now[item]

    def made(item: Any) -> Any:
        if type(item) is not Value:
            return item
        now[item] = item.another()
        return now[item]

    for operator in block.operators:
        inputs = mapped(current, operator.inputs)
        if operator.kind == BECOME:
            now[operator.outputs[0]] = inputs[0]
            continue
        inner = [leaves(each.outputs, Value) for block_ in operator.blocks for each in block_.walk()]
        written = list(dict.fromkeys(value for values in inner for value in values if value in now))
        loops = operator.kind == "while"
        blocks = [_renamed(each, now, written, loops) for each in operator.blocks]
        inputs += [now[value] for value in written if loops]
        outputs = mapped(made, operator.outputs)
        for place, value in enumerate(written, -len(written)):
            now[value] = _of_any_size(blocks[0].results[place])
            outputs.append(now[value])
        new.operators.append(dataclasses.replace(operator, inputs=inputs, outputs=outputs, blocks=blocks))
    new.results = [current(value) for value in (*block.results, *changed)]
    return new


def _of_any_size(value: Value) -> Value:
    shape = tuple(1 if value.shape == (1,) and not value.dtype.is_float else -1 for _ in value.shape)
    return dataclasses.replace(value, shape=shape, constant=None)


def _has_effect(operator: Operator) -> bool:
    return (
        operator.kind == "assert"
        or operator.attrs.get("is_kept")
        or any(_has_effect(each) for block in operator.blocks for each in block.operators)
    )


def _mark(operators: Sequence[Operator], needed: set[Value]) -> None:
    """Add what the `needed` values and the effects depend on."""
    for operator in reversed(operators):
        if needed.isdisjoint(leaves(operator.outputs, Value)) and not _has_effect(operator):
            continue
        if not operator.blocks:
            needed.update(leaves(operator.inputs, Value))
            continue
        needed.add(operator.inputs[0])
        if operator.kind == "if":
            for block in operator.blocks:
                needed.update(result for result, output in zip(block.results, operator.outputs) if output in needed)
                _mark(block.operators, needed)
            continue
        (body,), count = operator.blocks, -1
        needed.add(body.results[0])
        while count != (count := len(needed)):
            for row in zip(operator.outputs, body.arguments, operator.inputs[1:], body.results[1:]):
                if not needed.isdisjoint(row[:2]):
                    needed.update(row)
            _mark(body.operators, needed)


def _prune(block: Block, needed: set[Value]) -> None:
    if not needed:
        needed.update(block.results)
        _mark(block.operators, needed)
    block.operators = [
        each for each in block.operators if _has_effect(each) or not needed.isdisjoint(leaves(each.outputs, Value))
    ]
    for operator in (each for each in block.operators if each.blocks):
        kept, first = [output in needed for output in operator.outputs], int(operator.kind == "while")
        for items, start in (operator.outputs, 0), (operator.inputs, 1):
            items[start:] = [item for item, stays in zip(items[start:], kept) if stays]
        for inner in operator.blocks:
            for items, start in (inner.arguments, 0), (inner.results, first):
                items[start:] = [item for item, stays in zip(items[start:], kept) if stays]
            _prune(inner, needed)
