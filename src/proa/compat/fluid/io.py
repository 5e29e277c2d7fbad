"""Loaders, readers and files."""

from proa._lib.workers.readers import batch
from proa.compat.fluid._inference_model import load_inference_model, save_inference_model
from proa.compat.fluid._persistence import (
    get_parameter_value,
    get_parameter_value_by_name,
    get_program_parameter,
    get_program_persistable_vars,
    is_belong_to_optimizer,
    is_parameter,
    is_persistable,
    load,
    load_params,
    load_persistables,
    load_program_state,
    load_vars,
    save,
    save_params,
    save_persistables,
    save_vars,
    set_program_state,
)
from proa.compat.fluid.reader import DataLoader, PyReader
from proa.compat.paddle.reader import (
    ComposeNotAligned,
    buffered,
    cache,
    chain,
    compose,
    firstn,
    map_readers,
    multiprocess_reader,
    shuffle,
    xmap_readers,
)
from proa.io import BatchSampler, Dataset

__all__ = [
    "PyReader", "DataLoader", "Dataset", "BatchSampler", "batch", "cache", "map_readers", "buffered", "compose",
    "chain", "shuffle", "ComposeNotAligned", "firstn", "xmap_readers", "multiprocess_reader",
    "get_parameter_value", "get_parameter_value_by_name", "get_program_parameter", "get_program_persistable_vars",
    "is_belong_to_optimizer", "is_parameter", "is_persistable", "load", "load_params", "load_persistables",
    "load_program_state", "load_vars", "save", "save_params", "save_persistables", "save_vars", "set_program_state",
    "save_inference_model", "load_inference_model",
]  # fmt: skip
