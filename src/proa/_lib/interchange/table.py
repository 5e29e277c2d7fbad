"""The one table of operators. The floor above fills it, since they are computed by the functions of the API."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs import hooks
from proa._lib.programs.program import default_main_program
from proa._lib.programs.structured import Structured
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import append_call
from proa._lib.trees import leaves

# Attributes that say how or where Paddle computed, and never what.
BOOKKEEPING = frozenset(
    """
    op_role op_role_var op_namescope op_callstack op_device use_mkldnn use_onednn use_cudnn use_quantizer force_cpu
    is_test mkldnn_data_type onednn_data_type workspace_size_MB exhaustive_search force_fp32_output Scale_in
    Scale_in_eltwise Scale_out Scale_weights Scale_x Scale_y scale_x scale_y scale_out with_quant_attr out_threshold
    skip_quant place_type place struct_name stop_gradient persistable origin_id chunk_id quantization_type
    activation_bits weight_bits @ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@ @ENABLE_CACHE_RUNTIME_CONTEXT@
    """.split()  # noqa: SIM905
)
# What an input is. A file has `INTEGERS` as one tensor and `SIZES` as several; a tensor that is `EITHER` is not read.
TENSOR, TENSORS, INTEGERS, SIZES, NUMBER, EITHER = ".*#&$%"


class Rule(NamedTuple):
    function: Callable[..., Any]
    inputs: str  # a mark for each
    attrs: dict[str, str | None]  # the parameter that each goes to
    wide: frozenset[str]  # the attributes that files hold in 64 bits
    outputs: int  # that are computed, which are the first


_RULES: dict[str, Rule] = {}


def rule(kinds: str, inputs: str, function: Callable[..., Any], attrs: str = "", outputs: int = 1) -> None:
    """Have operators of these `kinds` call `function` with their inputs by position and their attributes by name.

    In `attrs`, "keepdims:keepdim" names the parameter, "-seed" has no effect on the result, and "axes!" has 64 bits.
    """
    names: dict[str, str | None] = {}
    for entry in attrs.replace("!", "").split():
        name, _, parameter = entry.lstrip("-").partition(":")
        names[name] = None if entry[0] == "-" else parameter or name
    wide = frozenset(name for name, entry in zip(names, attrs.split()) if "!" in entry)
    for kind in kinds.split():
        assert kind not in _RULES, f"{kind} has two rules"
        _RULES[kind] = Rule(function, inputs, names, wide, outputs)


def rules() -> Mapping[str, Rule]:
    hooks.api()
    return _RULES


def unknown_attributes(kind: str, attrs: Mapping[str, Any]) -> list[str]:
    known = _RULES[kind].attrs
    return [name for name, value in attrs.items() if name not in known and name not in BOOKKEEPING and value]


def _integers(item: Any) -> list[int] | None:
    if isinstance(item, Tensor):
        return list(map(int, item.numpy().ravel().tolist()))
    if isinstance(item, list | tuple):
        return [int(part.item() if isinstance(part, Tensor) else part) for part in item]
    return None if item is None else [int(item)]


def computed(kind: str, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
    """The outputs of an operator on tensors."""
    found, arguments = _RULES[kind], list(inputs)
    for place, mark in enumerate(found.inputs):
        if mark in (INTEGERS, SIZES):
            arguments[place] = _integers(inputs[place])
        elif mark == NUMBER and isinstance(inputs[place], Tensor):
            arguments[place] = inputs[place].item()
    results = found.function(
        *arguments, **{key: attrs[name] for name, key in found.attrs.items() if key and name in attrs}
    )
    return [results] if found.outputs == 1 else list(results)


def operator(kind: str, inputs: Sequence[Any], attrs: Mapping[str, Any], results: Sequence[Any]) -> list[Tensor]:
    """One operator, in either mode, with the tensors that it gives in one list.

    `results` has for each output None, a list, or a dict with `shape`, `dtype` and perhaps `name` and `is_array`.
    """
    declared = [each for item in results if item is not None for each in (item if type(item) is list else [item])]
    if not in_dynamic_mode():
        return _recorded(kind, inputs, attrs, results, declared)
    tensors: list[Tensor] = []
    for wanted, found in zip(results, computed(kind, inputs, attrs)):
        if type(wanted) is list:
            if len(wanted) != len(found):
                raise ValueError(f"{kind} gave {len(found)} tensors, and the model expects {len(wanted)}.")
            tensors += found
        elif wanted is not None:
            tensors.append(found)
    for place, (wanted, tensor) in enumerate(zip(declared, tensors)):
        # Before Paddle 2.5, what has no axes had the shape [1].
        is_lone = list(wanted["shape"]) == [1] and not isinstance(tensor, Structured) and not tensor.ndim
        tensors[place] = reshaped(tensor, [1]) if is_lone else tensor
    return tensors


def _recorded(kind: str, inputs: Any, attrs: Any, results: Any, declared: Sequence[Any]) -> list[Any]:
    program, made = default_main_program(), []
    is_constant, stem = all(item.stop_gradient for item in leaves(inputs, Tensor)), program._name(kind)
    for place, each in enumerate(declared):
        dtype, name = dtypes.as_dtype(each["dtype"]), each.get("name") or f"{stem}.tmp_{place}"
        made.append(Variable(program.current_block(), name, each["shape"], dtype, is_constant or not dtype.is_float))
        made[-1]._is_array = bool(each.get("is_array"))
    append_call(kind, operator, (kind, inputs, attrs, results), made, has_effect=not made)
    return made
