"""The variables of a program, in the files of Paddle 1.x."""

from __future__ import annotations

import io
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._lib.files import arrays, folders, journal, variables
from proa._lib.files.errors import FormatError, MissingFileError
from proa._lib.mode import eagerly
from proa._lib.programs import files, parameters
from proa._lib.programs.program import Program, default_main_program
from proa._lib.programs.scope import global_scope
from proa._lib.programs.variable import StaticParameter, Variable

Predicate = Callable[[Variable], bool]

_COUNTERS = ("@LR_DECAY_COUNTER@", "@STEP_COUNTER@")


def is_parameter(var: Any) -> bool:
    """Whether `var` is a parameter, which a running statistic is too."""
    return isinstance(var, StaticParameter)


def is_persistable(var: Any) -> bool:
    """Whether `var` keeps its value from run to run."""
    return bool(var.persistable)


def _optimizer_state(program: Program) -> list[Variable]:
    written = {v for op in program.global_block().ops if op.role == "optimize" for v in op.writes}
    others = (v for v in get_program_persistable_vars(program) if not is_parameter(v))
    return [variable for variable in others if variable in written or variable.name in _COUNTERS]


def _rates(program: Program) -> list[Variable]:
    """The constant rates, without which 1.8 does not load a pair."""
    return [v for v in get_program_persistable_vars(program) if re.fullmatch(r"learning_rate_\d+", v.name)]


def is_belong_to_optimizer(var: Variable) -> bool:
    """Whether `var` is a slot of an optimizer, or the counter of a schedule."""
    return var in set(_optimizer_state(var.block.program))


def get_program_parameter(program: Program) -> list[Variable]:
    """The parameters of `program`."""
    return _chosen("get_program_parameter", program, None, is_parameter)


def get_program_persistable_vars(program: Program) -> list[Variable]:
    """The variables of `program` that keep their values from run to run."""
    return _chosen("get_program_persistable_vars", program, None, is_persistable)


def get_parameter_value(para: Variable, executor: Any) -> np.ndarray:
    """The value of a parameter in the global scope."""
    return para.get_value().numpy()


def get_parameter_value_by_name(name: str, executor: Any, program: Program | None = None) -> np.ndarray:
    """`get_parameter_value` of the parameter with this name."""
    return get_parameter_value(main_or("get_parameter_value_by_name", program).global_block().var(name), executor)


def main_or(caller: str, program: Any) -> Program:
    return default_main_program() if program is None else files._program(caller, program)


def _chosen(caller: str, program: Any, given: Iterable[Any] | None, predicate: Predicate | None) -> list[Variable]:
    if given is None:
        # Any other variable has no value between runs.
        given = (v for v in main_or(caller, program).list_vars() if v.persistable and (predicate or is_persistable)(v))
    chosen = list(given)
    return list(dict(zip(files._names(caller, chosen), chosen)).values())


def save_vars(
    executor: Any, dirname: Any, main_program: Any = None, vars: Any = None, predicate: Predicate | None = None,
    filename: str | None = None,
) -> bytes | None:  # fmt: skip
    """Write `vars`, or those of the program that `predicate` accepts, to a file each or all to `filename`.

    The files are replaced together. With neither `dirname` nor `filename`, the bytes of one file are returned.
    """
    values = {v.name: v.get_value() for v in _chosen("save_vars", main_program, vars, predicate)}
    if not values:
        warnings.warn("save_vars: there are no variables to save.", stacklevel=2)
        return None
    with eagerly():
        if dirname is None and filename is None:
            variables.write(memory := io.BytesIO(), values)
            return memory.getvalue()
        folder = os.fsdecode(dirname or ".")
        if filename is not None:
            folder, filename = os.path.split(os.path.join(folder, filename))
        folders.write(folder, variables.writers(values, filename))
    return None


def _assign(source: str, targets: Iterable[Variable], values: Mapping[str, Any]) -> None:
    """Give each target the value under its name, or raise and change nothing."""
    fitted = {}
    with eagerly():
        for variable in targets:
            value = values[variable.name]
            value = arrays.tensor_of(value) if arrays.fits_tensor(value) else value
            try:
                if isinstance(value, Tensor) and value.dtype.is_float != variable.dtype.is_float:
                    raise DTypeError(f"{variable._text()} cannot take a value of {value.dtype.name}.")
                fitted[variable] = parameters._fitted(variable, value)
            except (ShapeError, DTypeError) as error:
                raise type(error)(f"Cannot load {source}: {error}") from None
        for variable, tensor in fitted.items():
            parameters._store(variable, tensor, global_scope())


def _read(dirname: Any, names: list[str], filename: Any) -> dict[str, np.ndarray]:
    if dirname is None and isinstance(filename, bytes):
        return variables.read_combined(io.BytesIO(filename), names)
    if dirname is None and filename is None:
        raise ValueError("load_vars: give dirname or filename.")
    return variables.load(os.fsdecode(dirname or "."), names, filename)


def _is_scheduled_rate(variable: Variable) -> bool:
    """Each run computes it afresh, and the first release did not store it."""
    written = {v for op in variable.block.ops if op.role == "schedule" and op.overwrites for v in op.writes}
    return variable.name in ("learning_rate", "learning_rate_warmup") and variable in written


def load_vars(
    executor: Any, dirname: Any, main_program: Any = None, vars: Any = None, predicate: Predicate | None = None,
    filename: Any = None,
) -> None:  # fmt: skip
    """Read what `save_vars` wrote into the global scope. If it raises, nothing has changed."""
    chosen = _chosen("load_vars", main_program, vars, predicate)
    try:
        values = _read(dirname, [v.name for v in chosen], filename)
    except (FormatError, MissingFileError):
        needed = [v for v in chosen if not _is_scheduled_rate(v)]
        if len(needed) == len(chosen):
            raise
        chosen, values = needed, _read(dirname, [v.name for v in needed], filename)
    _assign(str(dirname or "the variables"), chosen, values)


def _for_all(function: Callable[..., Any], predicate: Predicate, label: str) -> Any:
    def for_all(executor: Any, dirname: Any, main_program: Any = None, filename: Any = None) -> Any:
        return function(executor, dirname, main_or(label, main_program), None, predicate, filename)

    for_all.__name__ = for_all.__qualname__ = label
    for_all.__doc__ = f"`{function.__name__}` of every variable that `{predicate.__name__}` accepts."
    return for_all


save_params = _for_all(save_vars, is_parameter, "save_params")
load_params = _for_all(load_vars, is_parameter, "load_params")
save_persistables = _for_all(save_vars, is_persistable, "save_persistables")
load_persistables = _for_all(load_vars, is_persistable, "load_persistables")


def save(program: Program, model_path: Any) -> None:
    """Write the parameters to `model_path`.pdparams and the optimizer's state to .pdopt, as one pair.

    Beside them, .pdmodel lists the program as text. Nothing loads it, but scripts take it as the sign of a checkpoint.
    """
    program = files._program("save", program)
    state = {variable.name: variable.get_value() for variable in (*_optimizer_state(program), *_rates(program))}
    files.save_pair(prefix := files._prefix("save", model_path), program.state_dict("param"), state)
    folders.write_under(prefix, {".pdmodel": lambda file: file.write(program.to_string().encode())})


def _is_pickled(model_path: Any) -> bool:
    if not os.path.basename(os.fsdecode(model_path)):
        return False
    has_pair = journal.is_file(files._prefix("load", model_path) + ".pdparams")
    return has_pair or journal.status_of(os.fsdecode(model_path)) is None


def load_program_state(model_path: Any, var_list: Any = None) -> dict[str, np.ndarray]:
    """Arrays by name, from what `save` or `save_vars` wrote. Paddle's file of several variables needs `var_list`."""
    path = os.fsdecode(model_path)
    names = None if var_list is None else [v.name for v in _chosen("load_program_state", None, var_list, None)]
    if _is_pickled(path):
        state = files._state("load_program_state", path, None)
        return state if names is None else {name: state[name] for name in names if name in state}
    if os.path.isdir(path):
        if not (names := variables.names_in(path) if names is None else names):
            raise MissingFileError(f"Cannot load {path}: it has no files of variables.")
        return variables.read_folder(path, names)
    if names is None:
        raise ValueError(f"Cannot load {path} without var_list, since such a file need not hold names.")
    return variables.load(".", names, path)


def load(program: Program, model_path: Any, executor: Any = None, var_list: Any = None) -> None:
    """Read what `save` or `save_vars` wrote. If it raises, nothing has changed.

    A pair of `save` must have every parameter and the optimizer's state, or else all of `var_list`. Of a folder, the
    files that are named after variables of the program are read.
    """
    program, path = files._program("load", program), os.fsdecode(model_path)
    chosen = _chosen("load", program, var_list, is_persistable)
    if _is_pickled(path):
        chosen = [*get_program_parameter(program), *_optimizer_state(program)] if var_list is None else chosen
        return _assign(path, chosen, files._state("load", path, [variable.name for variable in chosen]))
    if os.path.isdir(path):
        present = set(folders.names(path))
        if not (found := [variable for variable in chosen if variable.name in present]):
            raise MissingFileError(f"Cannot load {path}: no file in it is named after a variable of the program.")
        if kept := [v.name for v in chosen if is_parameter(v) and v.name not in present]:
            warnings.warn(f"load: {path} has no file for {kept}, which keep their values.", stacklevel=2)
        chosen = found
    return _assign(path, chosen, load_program_state(path, chosen))


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Give the persistable variables the values under their names. If it raises, nothing has changed."""
    chosen = [variable for variable in get_program_persistable_vars(program) if variable.name in state_dict]
    _assign("the state", chosen, state_dict)
    if unused := sorted(state_dict.keys() - {variable.name for variable in chosen}):
        warnings.warn(f"set_program_state: the program has no persistable variables named {unused}.", stacklevel=2)
