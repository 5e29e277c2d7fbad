"""A program of Paddle 1.x or 2.x as a graph. Operators that Paddle 3 no longer has are left to the fluid dialect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from proa._engine.ir import dtypes
from proa._lib.files import program_desc
from proa._lib.files.program_desc import Declared, Description
from proa._lib.interchange.graph import Block, Graph, Operator, Value
from proa._lib.interchange.pir_reading import MAX_NESTING
from proa._lib.interchange.renames import renamed
from proa._lib.programs import hooks

_SECOND = 2_000_000  # Paddle 2.0
_CONTROL = ("while", "conditional_block")
_FIXED = {
    "relu6": {"threshold": 6.0},
    "swish": {"beta": 1.0},
    "hard_swish": {"threshold": 6.0, "scale": 6.0, "offset": 3.0},
}


def graph_of(description: Description) -> tuple[Graph, list[str]]:
    """With it, all that proa lacks to run it."""
    reader, ops = _Reader(description), description.blocks[0]
    feeds, fetches = _ends(ops, "feed"), _ends(ops, "fetch")
    if not description.tensors.keys() >= set(feeds):
        raise ValueError("it does not declare its inputs")
    used = {name for block in description.blocks for op in block for names in op.inputs.values() for name in names}
    names = sorted(
        n for n, each in description.tensors.items() if each.persistable and not each.block and not each.is_array
    )
    reader.read, reader.made = used, {*names, *feeds}
    body = reader.block(0, [])
    body.arguments, body.results = list(map(reader.value, feeds)), list(map(reader.value, fetches))
    return Graph(list(map(reader.value, names)), body, fetches), reader.lacks


def _ends(ops: Sequence[program_desc.Operator], kind: str) -> list[str]:
    """The names that are fed or fetched, in order."""
    chosen = sorted((op for op in ops if op.type == kind), key=lambda op: op.attrs.get("col", 0))
    return [name for op in chosen for name in (op.outputs.get("Out", []) if kind == "feed" else op.inputs.get("X", []))]


class _Reader:
    def __init__(self, description: Description) -> None:
        self.description, self.lacks = description, list[str]()
        self.read, self.made, self._entered = set[str](), set[str](), set[int]()
        self._values: dict[str, Value] = {}
        has_sequences = any(each.lod_level for each in description.tensors.values())
        self._is_fluids = description.version < _SECOND or has_sequences

    def value(self, name: str) -> Value:
        if name not in self._values:
            each = self.description.tensors.get(name, Declared((), "float32"))
            self._values[name] = Value(
                dtypes.as_dtype(each.dtype), each.shape, name, each.is_array, None, each.lod_level, each.stop_gradient,
                each.checks_feed,
            )  # fmt: skip
        return self._values[name]

    def block(self, number: int, around: list[int]) -> Block:
        if number in self._entered or len(around) > MAX_NESTING or number < 0:
            raise ValueError(f"a block stands in two places, or blocks are nested more than {MAX_NESTING} deep")
        self._entered.add(number)
        block = Block()
        for op in self.description.blocks[number]:
            if op.type in _CONTROL:
                block.operators += self._control(op, [*around, number])
            elif op.type not in ("feed", "fetch"):
                block.operators += self._operators(op, number)
                self.made.update(name for names in op.outputs.values() for name in names)
        return block

    def _unset(self, name: str) -> Operator:
        """What a variable holds before the first write to it."""
        self.made.add(name)
        value = self.value(name)
        if value.is_array:
            return Operator("create_array", [], {"dtype": value.dtype}, [value])
        return Operator("full", [], {"shape": [0] * value.ndim, "value": 0.0, "dtype": value.dtype}, [value])

    def _control(self, op: program_desc.Operator, around: list[int]) -> Iterator[Operator]:
        before, inner = set(self.made), self.block(op.attrs["sub_block"], around)
        for name in sorted(self.made - before):
            if name in self.description.tensors and self.description.tensors[name].block == around[-1]:
                yield self._unset(name)
        if op.type == "while":
            inner.results = [self.value(op.inputs["Condition"][0])]
            yield Operator("while", inner.results[:], {}, [], [inner])
        elif op.attrs.get("is_scalar_condition"):
            yield Operator("if", [self.value(op.inputs["Cond"][0])], {}, [], [inner, Block()])
        else:
            self.lacks.append("conditional_block on whether tensors are empty")

    def _operators(self, op: program_desc.Operator, number: int) -> Iterator[Operator]:
        slots = {slot: list(map(self.value, names)) for slot, names in op.inputs.items()}
        if op.type == "write_to_array":
            slots["Array"] = list(map(self.value, op.outputs["Out"]))
        for value in (value for values in slots.values() for value in values):
            if value.is_array and value.name not in self.made:
                unset = self._unset(value.name)  # For one of an outer block, that comes before the branch or loop.
                yield from [unset] * (self.description.tensors[value.name].block == number)
        if op.type in ("assert", "Assert"):
            yield Operator("assert", [slots["Cond"][0], []], {}, [])
            return
        attrs, is_usual = dict(op.attrs), all(op.attrs.get(name, n) == n for name, n in _FIXED.get(op.type, {}).items())
        if op.type.startswith("elementwise_") and not self._is_fluids and attrs.get("axis", -1) >= 0:
            yield from _aligned(slots, attrs.pop("axis"))
        found = renamed(op.type, slots, attrs) if is_usual else None
        if found is not None and not (self._is_fluids and hooks.borrowed("_operators._graph").is_known(op.type)):
            outputs = {slot: list(map(self.value, names)) for slot, names in op.outputs.items()}
            own = [
                outputs.pop(slot[:-1], None) if "*" in slot else outputs.pop(slot, [None])[0] for slot in found.slots
            ]
            self._check_unused(op, list(outputs))
            yield Operator(found.kind, found.inputs, found.attrs, own)
            return
        operator, lacks, unused = hooks.borrowed("_operators._graph").foreign(op, self.description.version, self.value)
        self.lacks += lacks
        self._check_unused(op, unused)
        yield operator

    def _check_unused(self, op: program_desc.Operator, slots: list[str]) -> None:
        """Nothing computes the outputs in these slots."""
        names = [(slot, name) for slot in slots for name in op.outputs.pop(slot)]
        self.lacks += [
            f"the output {slot} of {op.type}" for slot, name in names if name in self.read and name not in self.made
        ]


def _aligned(slots: dict[str, Any], axis: int) -> Iterator[Operator]:
    """The operand with fewer axes is matched from `axis` on, and not from the back."""
    short, long = sorted(("Y", "X"), key=lambda slot: slots[slot][0].ndim)
    value = slots[short][0]
    if (missing := slots[long][0].ndim - axis - value.ndim) > 0:
        slots[short] = [Value(value.dtype, value.shape + (1,) * missing)]
        yield Operator("unsqueeze", [value, list(range(value.ndim, value.ndim + missing))], {}, slots[short])
