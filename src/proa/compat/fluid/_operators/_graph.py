"""The operators in a file of Paddle's that only this dialect knows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._lib.files.program_desc import Operator
from proa._lib.interchange import graph
from proa._lib.interchange.graph import Value
from proa._lib.interchange.running import FOREIGN
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.program import default_main_program
from proa._lib.programs.structured import carried
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import append_call
from proa.compat.fluid import _operators
from proa.compat.fluid._operators import _table

_FIRST_EXACT = 2_005_000  # Earlier releases have no tensors without axes, and leave some results undeclared.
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


def is_known(kind: str) -> bool:
    return kind in _operators.rules()


def foreign(op: Operator, version: int, value: Callable[[str], Value]) -> tuple[graph.Operator, list[str], list[str]]:
    """An operator of the graph for `op`, what proa lacks to run it, and the slots of outputs that are not computed."""
    kind = op.type
    rule = _operators.rules().get(kind)
    slots = [slot for slot in op.outputs if rule is None or slot in rule.outputs]
    outputs = [(slot, place, value(name)) for slot in slots for place, name in enumerate(op.outputs[slot])]
    is_exact = version >= _FIRST_EXACT
    results = [[slot, place, v.name, list(v.shape), v.dtype.name, v.lod_level, is_exact] for slot, place, v in outputs]
    attrs = {name: item for name, item in op.attrs.items() if rule and name in rule.names}

    def call(training: bool, *inputs: list[Tensor]) -> Any:
        own = attrs | {"is_test": False} if training and "is_test" in attrs else attrs
        return operator(kind, dict(zip(op.inputs, inputs)), own, results)

    inputs = {slot: list(map(value, names)) for slot, names in op.inputs.items()}
    fixed = [each for slot in _NEVER_TRAINED for each in inputs.get(slot, ())]
    hints = {"call": call, "filters": inputs.get("Filter", ()), "fixed": fixed}
    made = graph.Operator(FOREIGN, list(inputs.values()), hints, [each for _, _, each in outputs])
    return made, _table.lacks(kind, op.inputs, op.attrs), [slot for slot in op.outputs if slot not in slots]
