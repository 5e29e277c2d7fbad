"""Calls of a model file that overwrite a variable, fill a tensor array or hold blocks. Each works in either mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.program import Operator, default_main_program
from proa._lib.programs.structured import TensorList, Unset, become
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import append_call, declare, inside, new_block, write
from proa.compat.fluid.layers import _arrays, _control_flow, _dynamic_rnn, _static_rnn


def _unset(name: str, dtype: Any) -> Tensor:
    if in_dynamic_mode():
        return Unset(name)
    declare(variable := default_main_program().current_block().create_var(dtype=dtype), Unset, name)
    return variable


def _overwrite(target: Any, source: Any) -> None:
    if isinstance(target, Variable):
        write(target, source)
    else:
        become(target, source)


def _create_array(dtype: Any) -> Any:
    return TensorList() if in_dynamic_mode() else _arrays.create_array(dtype)


def _array_write(array: Any, x: Tensor, i: Tensor) -> None:
    _arrays.array_write(x, i, array)


def _array_length(array: Any) -> Any:
    return _arrays._length(array) if in_dynamic_mode() else _arrays.array_length(array)


def _array_to_tensor(array: Any, axis: int, use_stack: bool) -> Any:
    return _arrays.tensor_array_to_tensor(array, axis, use_stack=use_stack)


def _while(body: Callable[[], Any], condition: Any) -> None:
    if in_dynamic_mode():
        return _control_flow._repeat(condition, body)
    with _control_flow.While(condition).block():
        body()


def _switch(*bodies: Any) -> None:
    """The last argument is the list of conditions."""
    conditions, blocks = bodies[-1], list(bodies[:-1])
    if in_dynamic_mode():
        return _control_flow._first_true(conditions, blocks)
    with _control_flow.Switch() as switch:
        for index, body in enumerate(blocks):
            with switch.case(conditions[index]) if index < len(conditions) else switch.default():
                body()


def _holding(body: Callable[..., Any], name: str, takes: list[Any], gives: list[Any], *args: Any) -> Any:
    """A call of `_HOLDING`. The shape, dtype and levels of LoD are given for its block's arguments and its results."""
    if in_dynamic_mode():
        return _HOLDING[name](body, *args)
    with inside(new_block()) as block:
        block.arguments = [_variable(*each) for each in takes]
        block.results = body(*block.arguments)
    append_call(name, _HOLDING[name], (block, *args), results := [_variable(*each) for each in gives])
    return results


def _variable(shape: list[int], dtype: Any, lod_level: int) -> Variable:
    program = default_main_program()
    variable = Variable(program.current_block(), program._name("step"), shape, dtype, not dtype.is_float)
    variable.lod_level = lod_level
    return variable


vars(_while)["takes_blocks"] = vars(_switch)["takes_blocks"] = vars(_holding)["takes_blocks"] = True

_HOLDING: dict[str, Callable[..., Any]] = {
    "recurrent": _static_rnn._recur, "dynamic_rnn": _dynamic_rnn._dynamic_rnn,
    "conditional_block": _dynamic_rnn._branch,
}  # fmt: skip
MAKERS: dict[str, Callable[..., Any]] = {
    "unset": _unset, "overwrite": _overwrite, "create_array": _create_array, "array_write": _array_write,
    "array_read": _arrays.array_read, "array_length": _array_length, "tensor_array_to_tensor": _array_to_tensor,
    "While": _while, "Switch": _switch, "holding": _holding,
}  # fmt: skip
_NAMES: dict[Any, str] = {
    become: "overwrite", _arrays._write: "array_write", _arrays._read: "array_read", _arrays._length: "array_length",
    _arrays._joined: "tensor_array_to_tensor",
}  # fmt: skip


def stored_form(op: Operator) -> tuple[str, list[Any]] | None:
    """The name and the arguments, without blocks, that a file has for `op`, if it is one of these."""
    if op.function is Unset:
        return "unset", [op.args[0], op.result.dtype]
    if op.function is TensorList:
        return "create_array", [op.result.dtype]
    if op.function is _control_flow._repeat:
        return "While", [op.args[0]]
    if op.function in (_control_flow._first_true, _control_flow._selected):
        return "Switch", [op.args[0]]
    if op.function is _HOLDING.get(op.type):
        ends = ([[list(v._shape), v.dtype, v.lod_level] for v in some] for some in (op.args[0].arguments, op.outputs))
        return "holding", [op.type, *ends, *op.args[1:]]
    name = next((name for function, name in _NAMES.items() if function is op.function), None)
    return None if name is None else (name, list(op.args))
