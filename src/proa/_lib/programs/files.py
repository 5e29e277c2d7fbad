"""Saves and loads the state of programs, and programs for inference."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine.core.autocast import casting
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.tensor import Tensor
from proa._lib import mode
from proa._lib.files import api, folders, journal
from proa._lib.files.errors import FormatError, is_path
from proa._lib.mode import eagerly, thread
from proa._lib.programs import hooks, model_file
from proa._lib.programs.compiled import CompiledProgram
from proa._lib.programs.encoding import extracted
from proa._lib.programs.models import Model, Modes, Stored
from proa._lib.programs.program import Program, default_main_program, program_guard
from proa._lib.programs.record import data
from proa._lib.programs.scope import global_scope
from proa._lib.programs.variable import Variable
from proa._lib.trees import flattened, listed

_STAMP = "ParametersChecksum@@"  # in a .pdopt file: which parameters it goes with
_FOLLOWING = ".pdopt.next"  # where the first release had the new .pdopt if it was killed between the two files
_building = threading.RLock()


@contextlib.contextmanager
def building(program: Program) -> Iterator[None]:
    """This thread's calls go to `program`, whatever mode it is in. Other threads that are eager stay so."""
    with _building:
        outer = thread.is_eager, mode.only_thread
        try:
            if mode.leave_static is None:
                mode.only_thread = threading.get_ident()
            thread.is_eager = False
            with hooks.api().static_mode(), program_guard(program, Program()), grad_mode(True), casting(None):
                yield
        finally:
            thread.is_eager, mode.only_thread = outer


def check_options(caller: str, options: Mapping[str, Any], accepted: Sequence[str]) -> None:
    if unknown := sorted(set(options) - set(accepted)):
        raise ValueError(f"{caller}: the option {unknown[0]!r} is not supported; choose from {list(accepted)}.")


def _program(caller: str, program: Any) -> Program:
    program = program._program if isinstance(program, CompiledProgram) else program
    if not isinstance(program, Program):
        raise TypeError(f"{caller}: expected a Program, got {type(program).__name__}.")
    return program


def _prefix(caller: str, path: Any) -> str:
    prefix = model_file.prefix_of(caller, path)
    return os.path.splitext(prefix)[0] if prefix.endswith((".pdparams", ".pdopt", ".pdmodel")) else prefix


def _stamp(params: Mapping[str, np.ndarray]) -> int:
    crc = 0
    for name in sorted(params):
        crc = zlib.crc32(np.ascontiguousarray(params[name]).reshape(-1).view(np.uint8).data, crc)
    return crc


def _read(path: str) -> dict[str, np.ndarray]:
    state = api.load(path, return_numpy=True)
    if not isinstance(state, dict):
        raise FormatError(f"Cannot load {path}: it holds a {type(state).__name__}, not variables by name.")
    return {name: array for name, array in state.items() if isinstance(array, np.ndarray)}


def save(program: Program, model_path: Any, protocol: int = 4, **configs: Any) -> None:
    """Write the parameters of `program` to `model_path`.pdparams, and its other persistable variables to .pdopt.

    If it is killed, `load` finds the old pair or the new one.
    """
    check_options("static.save", configs, ["pickle_protocol"])
    program, prefix = _program("static.save", program), _prefix("static.save", model_path)
    save_pair(prefix, program.state_dict("param"), program.state_dict("opt"), configs.get("pickle_protocol", protocol))


def save_pair(prefix: str, weights: Mapping[str, Tensor], state: Mapping[str, Tensor], protocol: int = 4) -> None:
    with eagerly():
        params, rest = ({name: tensor.numpy() for name, tensor in part.items()} for part in (weights, state))
        parts = {".pdparams": params, ".pdopt": rest | {_STAMP: np.array([_stamp(params)])}}
        writers = {end: functools.partial(api.save, part, protocol=protocol) for end, part in parts.items()}
        folders.write_under(prefix, {**writers, _FOLLOWING: None})


def _pair(prefix: str, names: Sequence[str] | None) -> dict[str, np.ndarray]:
    state = _read(f"{prefix}.pdparams")
    if names is not None and state.keys() >= set(names):
        return state
    if journal.is_file(prefix + _FOLLOWING) and (rest := _read(prefix + _FOLLOWING)).pop(_STAMP) == _stamp(state):
        return state | rest
    rest = _read(path) if journal.is_file(path := f"{prefix}.pdopt") else {}
    if _STAMP in rest and rest.pop(_STAMP) != _stamp(state):
        raise FormatError(f"Cannot load {path}: it was saved with other parameters than {prefix}.pdparams has.")
    return state | rest


def read_pair(prefix: str, reader: Callable[[], Any]) -> Any:
    """What `reader` finds in the .pdparams and .pdopt of one save."""
    with eagerly():
        return folders.read(os.path.dirname(prefix), [f"{prefix}.pdparams", f"{prefix}.pdopt"], reader)


def _state(caller: str, model_path: Any, names: Sequence[str] | None) -> dict[str, np.ndarray]:
    prefix = _prefix(caller, model_path)
    state = read_pair(prefix, lambda: _pair(prefix, names))
    if missing := [name for name in names or () if name not in state]:
        raise ValueError(f"{caller}: {prefix}.pdparams and .pdopt lack {missing}. Use var_list to load only some.")
    return state if names is None else {name: state[name] for name in names}


def _names(caller: str, variables: Any) -> list[str]:
    if not all(isinstance(variable, Variable) for variable in listed(variables)):
        raise TypeError(f"{caller}: var_list must hold variables, got {variables!r:.200}.")
    return [variable.name for variable in listed(variables)]


def load(program: Program, model_path: Any, executor: Any = None, var_list: Any = None) -> None:
    """Give the persistable variables of `program`, or those in `var_list`, the values that `save` wrote."""
    program = _program("static.load", program)
    wanted = [variable for variable in program.list_vars() if variable.persistable] if var_list is None else var_list
    state = _state("static.load", model_path, _names("static.load", wanted))
    with eagerly():
        program.set_state_dict(state)


def load_program_state(model_path: Any, var_list: Any = None) -> dict[str, np.ndarray]:
    """What `save` wrote, as arrays by name, for `set_program_state`."""
    return _state(
        "load_program_state", model_path, None if var_list is None else _names("load_program_state", var_list)
    )


def save_inference_model(path_prefix: Any, feed_vars: Any, fetch_vars: Any, executor: Any, **kwargs: Any) -> None:
    """Write the calls that lead from `feed_vars` to `fetch_vars`, with their parameters, as `jit.save` does.

    They are taken from `program`, by default the main one, and the values from the global scope.
    """
    caller = "save_inference_model"
    check_options(caller, kwargs, ["program", "clip_extra", "legacy_format"])
    prefix, feeds, fetches = model_file.prefix_of(caller, path_prefix), listed(feed_vars), listed(fetch_vars)
    program = _program(caller, kwargs.get("program") or default_main_program())
    model_file.write(prefix, {"forward": modes_of(caller, program, feeds, fetches)})


def modes_of(caller: str, program: Program, feeds: list[Any], fetches: list[Any]) -> Modes:
    """The part of `program` between `feeds` and `fetches`, for evaluation and as it is."""
    if not fetches or not all(isinstance(item, Variable) for item in feeds + fetches):
        raise ValueError(f"{caller}: feed_vars and fetch_vars must hold variables, got {feeds} and {fetches}.")
    if foreign := [variable.name for variable in feeds + fetches if variable not in program._variables]:
        raise ValueError(f"{caller}: {foreign} are not variables of the program. Pass the right one as program=.")
    evaluation = extracted(program.clone(for_test=True), feeds, fetches)
    return Modes(evaluation, extracted(program, feeds, fetches))


def load_inference_model(path_prefix: Any, executor: Any, **kwargs: Any) -> list[Any]:
    """[program, feed names, fetch variables] of a model that proa or any release of Paddle has saved.

    Its parameters take their names in the global scope. The program also holds them, so it works in any scope.
    """
    check_options("load_inference_model", kwargs, ["model_filename", "params_filename"])
    is_folder = is_path(path_prefix) and os.path.isdir(path_prefix)
    prefix = model_file.prefix_of("load_inference_model", os.path.normpath(path_prefix) if is_folder else path_prefix)
    loaded = program_of_model(prefix, model := model_file.load(prefix, **kwargs))
    for entry in model[0].values():
        if entry.keys:
            global_scope()._share(entry.tensor.name, entry.tensor)
    return loaded


def program_of_model(
    source: str, model: Model, place: Callable[[Stored], Tensor] = lambda entry: entry.tensor
) -> list[Any]:
    """[program, feed names, fetch variables], in which `place` says what stands for each stored tensor."""
    (stored, methods), program = model, Program()
    if "forward" not in methods:
        raise FormatError(f"Cannot load {source}: it has only the methods {list(methods)}.")
    method, inputs = methods["forward"], []
    with building(program):
        for spec, (lod_level, checks_shape) in zip(method.inputs, method.feeding):
            inputs.append(data(str(spec.name), spec.shape, spec.dtype, lod_level))
            inputs[-1]._checks_shape = checks_shape
        values = {number: program._adopted(place(entry)) for number, entry in stored.items()}
        results = method.run(values, inputs, training=False)
    return [program, [variable.name for variable in inputs], flattened(results, Variable)]
