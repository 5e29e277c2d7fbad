"""The table from the types of 1.x operators to the functions that compute them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from proa._ir import dtypes
from proa._ir.dtypes import DType

# Attributes that say how or where 1.x computed, and never what.
_BOOKKEEPING = """
    op_role op_role_var op_namescope op_callstack op_device use_mkldnn use_cudnn use_quantizer force_cpu is_test
    mkldnn_data_type workspace_size_MB exhaustive_search force_fp32_output Scale_in Scale_in_eltwise Scale_out
    Scale_weights Scale_x Scale_y scale_x scale_y scale_out
""".split()  # noqa: SIM905
_DTYPES = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    20: "uint8",
    21: "int8",
}


def dtype_of(attribute: Any) -> DType:
    """The dtype that an attribute gives, perhaps by its number in a file."""
    return dtypes.as_dtype(_DTYPES.get(attribute, attribute) if isinstance(attribute, int) else attribute)


class Rule(NamedTuple):
    function: Callable[..., Any]
    names: dict[str, str]  # from slots and attributes to the function's parameters
    lists: set[str]  # the slots that hold any number of variables
    outputs: list[str]
    ignored: set[str]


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
        RULES[kind] = Rule(
            function, renamed, lists, outputs.replace("*", "").split(), {*_BOOKKEEPING, *ignored.split()}
        )


def translate(kind: str, inputs: Mapping[str, Sequence[Any]], attrs: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Make the calls of one operator, and return its results by slot."""
    if (found := RULES.get(kind)) is None:
        raise NotImplementedError(f"The operator {kind!r} is not supported.")
    given = dict(attrs)  # An input replaces an attribute that goes to the same parameter.
    given |= {slot: list(items) if slot in found.lists else items[0] for slot, items in inputs.items() if len(items)}
    arguments = {}
    for name, value in given.items():
        if name in found.names:
            arguments[found.names[name]] = value
        elif name not in found.ignored and (name in inputs or value):
            raise NotImplementedError(f"The operator {kind!r} is not supported with {name}={value!r}.")
    if "dtype" in arguments:
        arguments["dtype"] = dtype_of(arguments["dtype"])
    results = found.function(**arguments)
    results = results if len(found.outputs) > 1 else [results]
    return {slot: list(result) if slot in found.lists else [result] for slot, result in zip(found.outputs, results)}
