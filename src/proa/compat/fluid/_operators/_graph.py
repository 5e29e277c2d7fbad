"""A program that Paddle wrote, as a model that proa runs."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._engine.ir.spec import filter_order
from proa._lib.files.errors import FormatError
from proa._lib.files.program_desc import Declared, Description, Operator
from proa._lib.mode import eagerly, in_dynamic_mode
from proa._lib.programs.input_spec import InputSpec
from proa._lib.programs.model_file import Method, Model, Outside, Stored, declared_tensor, stored_as
from proa._lib.programs.program import default_main_program
from proa._lib.programs.structured import carried
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import append_call
from proa.compat.fluid import _operators
from proa.compat.fluid._operators import _table

_FIRST_EXACT = 2_005_000  # Earlier releases have no tensors without axes, and leave some results undeclared.
_FROM_PADDLE_2 = {"elementwise_mod": "remainder"}  # the same type with another meaning
_NEVER_TRAINED = ("Mean", "Variance", "U", "V")

# An operator's result: its slot, place there, name, shape, dtype and levels of LoD, and whether those are exact.
Result = Sequence[Any]


def operator(kind: str, inputs: Mapping[str, list[Any]], attrs: Mapping[str, Any], results: Sequence[Result]) -> Any:
    """One operator. In a program its results are as the file declares them, since sizes that vary may not be probed."""
    if not in_dynamic_mode():
        block = default_main_program().current_block()
        is_constant = all(item.stop_gradient for items in inputs.values() for item in items)
        made = []
        for _, _, name, shape, dtype, lod_level, _ in results:
            dtype = dtypes.as_dtype(dtype)
            made.append(Variable(block, name, shape, dtype, is_constant or not dtype.is_float))
            made[-1].lod_level = lod_level
        append_call(kind, operator, (kind, inputs, attrs, results), made)
        return made
    found, tensors = _operators.translate(kind, inputs, attrs), []
    for slot, place, _, shape, dtype, _, is_exact in results:
        tensor = found[slot][place]
        if is_exact and kind == "reduce_sum":  # which widens integers
            tensor = astype(tensor, dtypes.as_dtype(dtype))
        tensors.append(reshaped(tensor, []) if is_exact and not shape and tensor.shape == [1] else carried(tensor))
    return tensors


@dataclasses.dataclass
class Graph:
    """Stands where a model of proa's own has a `Body`."""

    stored: list[str]
    feeds: list[str]
    steps: list[tuple[Operator, list[Result]]]
    fetches: list[str]
    training: bool = False

    def run(self, outer: Mapping[int, Tensor], *arguments: Tensor) -> list[Tensor]:
        values = {name: outer[number] for number, name in enumerate(self.stored)} | dict(zip(self.feeds, arguments))
        for op, results in self.steps:
            inputs = {slot: [values[name] for name in names] for slot, names in op.inputs.items()}
            attrs = op.attrs | {"is_test": False} if self.training and "is_test" in op.attrs else op.attrs
            values.update(zip((result[2] for result in results), operator(op.type, inputs, attrs, results)))
        return [values[name] for name in self.fetches]


def _ends(ops: Sequence[Operator], kind: str) -> list[str]:
    """The names that are fed or fetched, in order."""
    chosen = sorted((op for op in ops if op.type == kind), key=lambda op: op.attrs.get("col", 0))
    return [name for op in chosen for name in (op.outputs.get("Out", []) if kind == "feed" else op.inputs.get("X", []))]


def _steps(description: Description, known: set[str], fetches: list[str]) -> tuple[list[Any], list[str]]:
    """The operators with the results that they give, and all that proa lacks to run them."""
    renamed = _FROM_PADDLE_2 if description.version >= 2_000_000 else {}
    ops = [
        op._replace(type=renamed.get(op.type, op.type)) for op in description.ops if op.type not in ("feed", "fetch")
    ]
    read = {*fetches, *(name for op in ops for names in op.inputs.values() for name in names)}
    lacks = [lack for op in [*ops, *description.inner_ops] for lack in _table.lacks(op.type, op.inputs, op.attrs)]
    steps = []
    for op in ops:
        if unknown := [name for names in op.inputs.values() for name in names if name not in known and not lacks]:
            raise FormatError(f"{op.type!r:.60} reads {unknown[0]!r:.60}, which is not fed, stored or computed")
        rule, results = _table.RULES.get(op.type), list[Any]()
        for slot, names in op.outputs.items() if rule else ():
            if rule and slot not in rule.outputs:
                lacks += [f"the output {slot} of {op.type}" for name in names if name in read and name not in known]
                continue
            for place, name in enumerate(names):
                shape, dtype, lod_level, *_ = description.tensors.get(name, Declared((), "float32"))
                results.append([slot, place, name, list(shape), dtype, lod_level, description.version >= _FIRST_EXACT])
        known.update(result[2] for result in results)
        attrs = {name: value for name, value in op.attrs.items() if rule and name in rule.names}
        steps.append((op._replace(attrs=attrs), results))
    return steps, sorted(set(lacks))


def _parameters(description: Description, names: list[str], outside: Outside) -> dict[int, Stored]:
    slots = {(name, slot) for op in description.ops for slot, names in op.inputs.items() for name in names}
    arrays, stored = outside(names), {}
    for number, name in enumerate(names):
        declared = description.tensors[name]
        tensor = declared_tensor(name, arrays[name], declared.shape, declared.dtype)
        is_filter = (name, "Filter") in slots and tensor.ndim > 2
        entry: dict[str, Any] = {
            "name": name, "keys": [name], "order": filter_order(tensor.ndim) if is_filter else range(tensor.ndim),
        }  # fmt: skip
        if tensor.dtype.is_float:
            is_fixed = declared.stop_gradient or any((name, slot) in slots for slot in _NEVER_TRAINED)
            entry["parameter"] = {"trainable": not is_fixed, "need_clip": True, "learning_rate": 1.0}
        stored[number] = stored_as(entry, tensor)
    return stored


def model_of(description: Description, path: str, outside: Outside) -> Model:
    """Raises an error that names every operator, input and attribute that is not supported."""
    _operators.rules()
    feeds, fetches = _ends(description.ops, "feed"), _ends(description.ops, "fetch")
    names = sorted(name for name, declared in description.tensors.items() if declared.persistable)
    known = {*names, *feeds}
    try:
        if not fetches or not description.tensors.keys() >= set(feeds):
            raise FormatError("it lacks inputs or outputs, so it is damaged or was not saved for inference")
        steps, lacks = _steps(description, known, fetches)
        if not (lacks or known.issuperset(fetches)):
            raise FormatError("it does not compute all of its outputs")
    except FormatError as error:
        raise FormatError(f"Cannot load {path}: {error}.") from None
    if lacks:
        raise NotImplementedError(f"Cannot load {path}: these operators are not supported: {'; '.join(lacks)}.")
    with eagerly():
        stored = _parameters(description, names, outside)
    given = [description.tensors[name] for name in feeds]
    inputs = [InputSpec(declared.shape, declared.dtype, name) for name, declared in zip(feeds, given)]
    feeding = [(declared.lod_level, declared.checks_feed) for declared in given]
    bodies: list[Any] = [Graph(names, feeds, steps, fetches, training) for training in (False, True)]
    return stored, {"forward": Method(inputs, bodies[0], bodies[1], dtypes.default_float(), feeding)}
