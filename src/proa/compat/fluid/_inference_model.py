"""Models for inference, as a folder with a graph and the files of its parameters."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.files import folders, variables
from proa._lib.mode import eagerly
from proa._lib.parameters import Parameter
from proa._lib.programs import files, model_file
from proa._lib.programs.finding import GRAPH, OF_LAYER
from proa._lib.programs.models import Modes, Stored
from proa._lib.programs.program import default_main_program
from proa._lib.programs.scope import global_scope
from proa._lib.programs.variable import StaticParameter, Variable
from proa._lib.trees import listed
from proa.compat.fluid._persistence import main_or


def write_model(
    dirname: Any, modes: Modes, keys: Mapping[Tensor, list[str]] | None = None,
    model_filename: str | None = None, params_filename: str | None = None, program_only: bool = False,
) -> None:  # fmt: skip
    """Replace the graph and the files of the parameters together."""
    graph, values = model_file.encode({"forward": modes}, keys)
    writers = {} if program_only else variables.writers(values, params_filename and os.path.basename(params_filename))
    if (name := os.path.basename(model_filename or GRAPH)) in writers:
        raise ValueError(f"The graph and a parameter cannot both be saved as {name!r}.")
    stale = {OF_LAYER: None} if name == GRAPH and not program_only else {}  # which would be loaded with this graph
    with eagerly():
        folders.write(os.fsdecode(dirname), {**stale, **writers, name: graph})


def save_inference_model(
    dirname: Any, feeded_var_names: Any, target_vars: Any, executor: Any, main_program: Any = None,
    model_filename: str | None = None, params_filename: str | None = None, export_for_deployment: bool = True,
    program_only: bool = False,
) -> list[str]:  # fmt: skip
    """Write the calls that lead from the named inputs to `target_vars`, and their parameters, to `dirname`.

    The graph is in proa's format, and the parameters are in Paddle's. Returns the names of the targets.
    """
    caller, names, targets = "save_inference_model", listed(feeded_var_names), listed(target_vars)
    if not export_for_deployment:
        raise NotImplementedError(f"{caller}: export_for_deployment=False is not supported.")
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"{caller}: feeded_var_names must hold names, got {names!r:.200}.")
    program = main_or(caller, main_program)
    modes = files.modes_of(caller, program, list(map(program.global_block().var, names)), targets)
    write_model(dirname, modes, None, model_filename, params_filename, program_only)
    return [variable.name for variable in targets]


def load_inference_model(
    dirname: Any, executor: Any, model_filename: Any = None, params_filename: Any = None, pserver_endpoints: Any = None
) -> list[Any]:
    """[program, feed names, fetch variables] of a model of proa or Paddle. Its parameters go to the global scope.

    Without `dirname`, the two other arguments are the bytes of the files.
    """
    if pserver_endpoints:
        raise NotImplementedError(
            "load_inference_model: pserver_endpoints needs parameter servers, and there are none."
        )
    if dirname is not None:
        source = os.path.normpath(os.fsdecode(dirname))
        model = model_file.load(source, model_filename, params_filename and os.path.basename(params_filename))
    elif isinstance(model_filename, bytes) and isinstance(params_filename, bytes):
        source, params = "the model", io.BytesIO(params_filename)
        model = model_file.read_model(io.BytesIO(model_filename), lambda names: variables.read_combined(params, names))
    else:
        raise ValueError("load_inference_model: without dirname, model_filename and params_filename must be bytes.")
    values: dict[str, Tensor] = {}

    def in_scope(entry: Stored) -> Tensor:
        tensor = entry.tensor
        if not entry.keys or tensor.name in values:
            return tensor
        kind, values[tensor.name] = StaticParameter if isinstance(tensor, Parameter) else Variable, tensor
        block = default_main_program().global_block()
        variable = kind(block, tensor.name, tensor.shape, tensor.dtype, tensor.stop_gradient)
        variable.persistable = True
        if isinstance(variable, StaticParameter):
            variable._train_like(tensor)
        return variable

    loaded = files.program_of_model(source, model, in_scope)
    for name, tensor in values.items():
        global_scope()._store(name, tensor)
    return loaded
