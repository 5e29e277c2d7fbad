"""Persistable variables: made in one program, given their first value by another, and kept in a scope."""

from __future__ import annotations

import copy
import functools
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine.core import views
from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.spec import Shape, Spec
from proa._lib.arguments import converted
from proa._lib.initializers.base import global_initializers
from proa._lib.mode import eagerly
from proa._lib.parameters import ParamAttr, unique_name
from proa._lib.programs.program import Block, Operator, Program, default_main_program, default_startup_program
from proa._lib.programs.record import check_static
from proa._lib.programs.scope import Scope, global_scope
from proa._lib.programs.variable import StaticParameter, Variable


def start_with(name: str, function: Callable[..., Any], *args: Any, result: Any = None, writes: Any = ()) -> None:
    """Add a call to the startup program."""
    startup = default_startup_program()
    op = Operator(name, function, args, result=result, writes=writes, no_grad=True, policy=None)
    startup._variables.update(dict.fromkeys(op.inputs + op.outputs))
    startup.global_block()._append(op)


def _named(program: Program, name: str, shape: Sequence[int], dtype: dtypes.DType) -> Any:
    """The persistable variable `name` of `program`, if it has one."""
    found = next((variable for variable in program._variables if variable.name == name), None)
    if found is not None and not (found.persistable and found.shape == list(shape) and found.dtype is dtype):
        raise ValueError(f"The name of {found._text()} is taken, and cannot be shared by a {dtype.name}{list(shape)}.")
    return found


def make_parameter(
    real: Callable[..., Any], owner: str, shape: Sequence[int], dtype: Any, attr: Any, is_bias: bool,
    default_initializer: Any, order: Shape | None = None,
) -> Any:  # fmt: skip
    """A parameter that the startup program will make with `real`. One name is one parameter."""
    if (attr := copy.copy(ParamAttr._to_attr(attr))) is False:
        return None
    sizes = _sizes("create_parameter", shape)
    dtype = dtypes.default_float() if dtype is None else dtypes.as_dtype(dtype)
    attr.name = attr.name or unique_name(f"{owner}.{'b' if is_bias else 'w'}")
    attr.initializer = attr.initializer or global_initializers["bias" if is_bias else "weight"] or default_initializer
    main = default_main_program()
    if (shared := _named(main, attr.name, sizes, dtype)) is not None:
        return shared
    parameter = StaticParameter(main.global_block(), attr.name, sizes, dtype)
    parameter.trainable, parameter.optimize_attr = attr.trainable, {"learning_rate": attr.learning_rate}
    parameter.regularizer, parameter.need_clip = attr.regularizer, attr.need_clip
    parameter.do_model_average = attr.do_model_average
    if _named(default_startup_program(), attr.name, sizes, dtype) is None:

        def initialized(initializer: Any) -> Any:
            given = dict(global_initializers)  # Those of the time of building count, and are in `attr`.
            global_initializers.update(weight=None, bias=None)
            try:
                return real(owner, sizes, dtype, attr, is_bias, initializer, order)
            finally:
                global_initializers.update(given)

        start_with("initialize", initialized, attr.initializer, result=parameter)
    return parameter


def declare_parameter(block: Block, name: str, shape: Sequence[int], dtype: dtypes.DType) -> StaticParameter:
    """A parameter that no initializer gives a value."""
    sizes = _sizes("Parameter", shape)
    _named(block.program, name, sizes, dtype)
    return StaticParameter(block.program.global_block(), name, sizes, dtype)


def _sizes(name: str, shape: Sequence[int]) -> list[int]:
    try:
        sizes = [operator.index(size) for size in shape]
    except TypeError:
        raise TypeError(f"{name}: shape must be a list of integers, got {shape!r}.") from None
    if min(sizes, default=0) < 0:
        raise ShapeError(f"{name}: every size must be known while the program is built, got {sizes}.")
    return sizes


def create_global_var(
    shape: Sequence[int], value: float, dtype: Any, persistable: bool = False, force_cpu: bool = False,
    name: str | None = None,
) -> Variable:  # fmt: skip
    """A variable that the startup program fills with `value`. It always keeps its value from run to run."""
    check_static("create_global_var")
    spec = Spec(_sizes("create_global_var", shape), dtypes.as_dtype(dtype))
    main, name = default_main_program(), name or unique_name("global_var")
    if (variable := _named(main, name, spec.shape, spec.dtype)) is None:
        variable = Variable(main.global_block(), name, spec.shape, spec.dtype)
        variable.persistable = True
        start_with("full", filled, spec, value, result=variable)
    return variable


def duplicate(source: Variable, name: str | None = None) -> Variable:
    """A new persistable variable that starts with the value of `source`. With a `name` it is never a parameter."""
    block, kind = default_main_program().global_block(), Variable if name else type(source)
    twin = kind(block, name or unique_name(f"{source.name}_deepcopy"), source.shape, source.dtype, source.stop_gradient)
    twin.persistable = True
    if isinstance(twin, StaticParameter):
        twin._train_like(source)
    start_with("assign", views.alias, source, result=twin)
    return twin


def at_startup(function: Callable[..., Any], target: Tensor, *args: Any) -> None:
    """Have the startup program change `target` by `function`. An eager tensor is changed now."""
    if isinstance(target, Variable):
        if not target.persistable:
            raise ValueError(f"{target.name} is not persistable, so it cannot be given a value between runs.")
        start_with(getattr(function, "__name__", "initialize").lstrip("_"), function, target, *args, writes=(target,))
    else:
        with eagerly():
            function(target, *args)


def initialize(real: Callable[..., Any], initializer: Any, param: Tensor, block: Any = None) -> None:
    at_startup(functools.partial(real, initializer), param)


def _fitted(variable: Variable, value: Any) -> Tensor:
    if isinstance(value, Variable):
        value = value.get_value()
    tensor = converted(value if isinstance(value, Tensor) else np.asarray(value), None)
    if len(tensor.shape) != variable.ndim or any(a not in (-1, b) for a, b in zip(variable.shape, tensor.shape)):
        raise ShapeError(f"{variable._text()} cannot take a value of shape {tensor.shape}.")
    if tensor.dtype.is_float and not variable.dtype.is_float:
        raise DTypeError(f"{variable._text()} cannot take a value of {tensor.dtype.name}.")
    return converted(tensor, variable.dtype)


def _overwrite(target: Tensor, contents: Tensor) -> None:
    views.write(target, contents._value)


def _store(variable: Variable, tensor: Tensor, scope: Scope | None) -> None:
    if variable._tensor is None:
        (scope or global_scope())._store(variable.name, tensor)
    else:
        _overwrite(variable._tensor, tensor)


def set_value(variable: Variable, value: Any, scope: Scope | None) -> None:
    tensor = _fitted(variable, value)
    is_stored = variable._tensor is not None or global_scope().find_var(variable.name) is not None
    if variable.persistable and (is_stored or scope is not None):
        _store(variable, tensor, scope)
    else:
        at_startup(_overwrite, variable, tensor)


def load_state(program: Program, state: Mapping[str, Any], scope: Scope | None) -> None:
    if not isinstance(state, Mapping):
        raise TypeError(f"set_state_dict: expected a dict of tensors or arrays, got {type(state).__name__}.")
    variables = {variable.name: variable for variable in program.list_vars() if variable.persistable}
    fitted = {variables[name]: _fitted(variables[name], value) for name, value in state.items() if name in variables}
    if unused := [name for name in state if name not in variables and name != "StructuredToParameterName@@"]:
        warnings.warn(f"set_state_dict: the program has no persistable variables named {unused}.", stacklevel=3)
    for variable, tensor in fitted.items():
        _store(variable, tensor, scope)


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """`program.set_state_dict(state_dict)`."""
    program.set_state_dict(state_dict)


def load_layer_state(real: Callable[..., Any], targets: Mapping[str, Tensor], state: Any, **options: Any) -> Any:
    """`Layer.set_state_dict`, into the global scope."""

    def stored(item: Any) -> Any:
        return item._stored(None) if isinstance(item, Variable) else item

    if isinstance(state, Mapping):
        state = {key: stored(item) for key, item in state.items()}
    with eagerly():
        return real({key: stored(item) for key, item in targets.items()}, state, **options)
