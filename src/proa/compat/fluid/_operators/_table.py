"""The table from the types of 1.x operators to the functions that compute them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._lib.files.variables import DTYPES

# Attributes that say how or where 1.x computed, and never what.
_BOOKKEEPING = """
    op_role op_role_var op_namescope op_callstack op_device use_mkldnn use_cudnn use_quantizer force_cpu is_test
    mkldnn_data_type workspace_size_MB exhaustive_search force_fp32_output Scale_in Scale_in_eltwise Scale_out
    Scale_weights Scale_x Scale_y scale_x scale_y scale_out with_quant_attr out_threshold skip_quant place_type
    @ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@ @ENABLE_CACHE_RUNTIME_CONTEXT@
""".split()  # noqa: SIM905


def dtype_of(attribute: Any) -> DType | None:
    """The dtype that an attribute gives, perhaps by its number in a file, where -1 is none."""
    if isinstance(attribute, int):
        return None if attribute < 0 else dtypes.as_dtype(DTYPES.get(attribute, attribute))
    return dtypes.as_dtype(attribute)


class Rule(NamedTuple):
    function: Callable[..., Any]
    names: dict[str, str]  # from slots and attributes to the function's parameters
    lists: set[str]  # the slots that hold any number of variables
    outputs: list[str]
    ignored: set[str]

    def knows(self, name: str) -> bool:
        return name in self.names or name in self.ignored


RULES: dict[str, Rule] = {}


def rule(types: str, function: Callable[..., Any], names: str = "X:x", outputs: str = "Out", ignored: str = "") -> None:
    """Have operators of these `types` call `function`, which works on variables and tensors alike.

    `names` pairs slots and attributes with its parameters, as in "X*:input axis:dim", where * marks a list. Any other
    goes to the parameter of its own name, is `ignored`, or is refused unless it is empty or false. The results fill the
    slots `outputs`; an operator's other outputs stay without a value.
    """
    pairs = dict(pair.split(":") for pair in names.split())
    lists = {slot[:-1] for slot in (*pairs, *outputs.split()) if slot.endswith("*")}
    renamed = {parameter: parameter for parameter in inspect.signature(function).parameters}
    renamed |= {slot.rstrip("*"): parameter for slot, parameter in pairs.items()}
    for kind in types.split():
        assert kind not in RULES, f"{kind} has two rules"
        RULES[kind] = Rule(
            function, renamed, lists, outputs.replace("*", "").split(), {*_BOOKKEEPING, *ignored.split()}
        )


def lacks(kind: str, inputs: Mapping[str, Sequence[Any]], attrs: Mapping[str, Any]) -> list[str]:
    """What of such an operator is not supported."""
    if (found := RULES.get(kind)) is None:
        return [kind]
    given = [f"the input {slot}" for slot, items in inputs.items() if len(items) and not found.knows(slot)]
    given += [f"{name}={value!r:.40}" for name, value in attrs.items() if not found.knows(name) and value]
    return [f"{kind} with {what}" for what in given]


def translate(kind: str, inputs: Mapping[str, Sequence[Any]], attrs: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Make the calls of one operator, and return its results by slot."""
    if missing := lacks(kind, inputs, attrs):
        raise NotImplementedError(f"The operator {missing[0]} is not supported.")
    found = RULES[kind]
    arguments = {found.names[name]: value for name, value in attrs.items() if name in found.names}
    for slot, items in sorted(inputs.items(), key=lambda pair: pair[0] in found.lists):
        if len(items) and slot in found.names:  # An input replaces an attribute, and a list of inputs both.
            arguments[found.names[slot]] = list(items) if slot in found.lists or len(items) > 1 else items[0]
    if "dtype" in arguments:
        arguments["dtype"] = dtype_of(arguments["dtype"])
    results = found.function(**arguments)
    results = results if len(found.outputs) > 1 and isinstance(results, list | tuple) else [results]
    return {slot: list(result) if slot in found.lists else [result] for slot, result in zip(found.outputs, results)}
