"""State dicts in files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.files import api, journal
from proa._lib.files.errors import MissingFileError
from proa._lib.mode import eagerly
from proa._lib.parameters import Parameter
from proa._lib.programs import files, finding, model_file
from proa.compat.fluid.dygraph.jit import SaveLoadConfig

__all__ = ["save_dygraph", "load_dygraph"]


def _is_of_optimizer(state: Mapping[str, Any]) -> bool:
    """Any state without a parameter, unless it is one of arrays that are keyed by path."""
    if any(isinstance(value, Parameter) for value in state.values()):
        return False
    return not state or any(key in ("LR_Scheduler", "global_step") or str(key).endswith("_0") for key in state)


def save_dygraph(state_dict: Mapping[str, Any], model_path: Any) -> None:
    """Write a layer's state to `model_path`.pdparams, or an optimizer's to `model_path`.pdopt."""
    prefix = model_file.prefix_of("save_dygraph", model_path)
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"save_dygraph: expected a state dict, got {type(state_dict).__name__}.")
    with eagerly():
        api.save(dict(state_dict), prefix + (".pdopt" if _is_of_optimizer(state_dict) else ".pdparams"))


def _arrays(path: str, keep_name_table: bool) -> dict[str, Any] | None:
    if not journal.is_file(path):
        return None
    state = api.load(path, return_numpy=True, keep_name_table=keep_name_table)
    if not isinstance(state, dict):
        raise ValueError(f"Cannot load {path}: it holds a {type(state).__name__}, not a state dict.")
    state.pop(files._STAMP, None)
    return state


def load_dygraph(
    model_path: Any, keep_name_table: bool = False, configs: SaveLoadConfig | None = None
) -> tuple[Any, Any]:
    """The states of the layer and of the optimizer as arrays, or None for the one that has no file.

    `model_path` may also be that of a model from `jit.save` or `save_inference_model`.
    """
    if isinstance(keep_name_table, SaveLoadConfig):
        keep_name_table, configs = False, keep_name_table
    configs, prefix = configs or SaveLoadConfig(), files._prefix("load_dygraph", os.path.normpath(model_path))
    keeps_names = keep_name_table or configs.keep_name_table
    with eagerly():
        weights, state = files.read_pair(
            prefix, lambda: (_arrays(f"{prefix}.pdparams", keeps_names), _arrays(f"{prefix}.pdopt", False))
        )
        if weights is not None or state is not None:
            return weights, state
        if not os.path.isdir(prefix) and not any(
            os.path.exists(prefix + end) for end in (finding.SUFFIX, *finding.GRAPHS)
        ):
            raise MissingFileError(f"Cannot load {prefix}.pdparams: there is no such file.")
        stored, _ = model_file.load(prefix, configs.model_filename, configs.params_filename)
        tensors: dict[str, Tensor] = {key: entry.tensor for entry in stored.values() for key in entry.keys}
        return {key: tensor.numpy() for key, tensor in tensors.items()}, None
