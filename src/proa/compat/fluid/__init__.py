"""`paddle.fluid`: the API of Paddle 1.8 and of the 2.0 beta.

A program that uses it and nothing of Paddle 2 follows 1.8, and starts in static mode.
"""

import importlib
import importlib.util
from typing import Any

from proa._engine.core import old_rules as _old_rules
from proa._engine.core import operators as _engine
from proa._lib import paths as _paths
from proa._lib.programs import hooks as _hooks
from proa._lib.programs.datasets import DatasetFactory
from proa.compat.fluid import (
    _descriptions,  # noqa: F401
    _overloads,
    _startup,
    clip,
    compiler,
    core,
    data_feeder,
    dygraph,
    executor,
    framework,
    initializer,
    io,
    layer_helper,
    layers,
    optimizer,
    param_attr,
    reader,
    regularizer,
)
from proa.compat.fluid._inputs import data, embedding
from proa.compat.fluid._lod_tensor import LoDTensor, LoDTensorArray, create_lod_tensor, create_random_int_lodtensor
from proa.compat.fluid.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from proa.compat.fluid.core import CPUPlace, CUDAPinnedPlace, CUDAPlace, Scope, Tensor
from proa.compat.fluid.data_feeder import DataFeeder
from proa.compat.fluid.dygraph import Layer, disable_dygraph, enable_dygraph
from proa.compat.fluid.executor import Executor, ParallelExecutor, global_scope, scope_guard
from proa.compat.fluid.framework import (
    Program,
    Variable,
    cpu_places,
    cuda_pinned_places,
    cuda_places,
    default_main_program,
    default_startup_program,
    device_guard,
    get_flags,
    in_dygraph_mode,
    is_compiled_with_cuda,
    name_scope,
    program_guard,
    require_version,
    set_flags,
)
from proa.compat.fluid.io import load, save
from proa.compat.fluid.layers._indexing import one_hot_v2 as one_hot
from proa.compat.fluid.param_attr import ParamAttr, WeightNormParamAttr
from proa.compat.fluid.transpiler import (
    DistributeTranspiler,
    DistributeTranspilerConfig,
    memory_optimize,
    release_memory,
)
from proa.device import XPUPlace, is_compiled_with_xpu
from proa.static import append_backward, gradients

__all__ = [
    "clip", "compiler", "contrib", "core", "data_feeder", "dygraph", "executor", "framework", "initializer", "io",
    "layer_helper", "layers", "optimizer", "param_attr", "reader", "regularizer",
    "data", "embedding", "LoDTensor", "LoDTensorArray", "Tensor", "create_lod_tensor", "create_random_int_lodtensor",
    "BuildStrategy", "CompiledProgram", "ExecutionStrategy", "CPUPlace", "CUDAPinnedPlace", "CUDAPlace", "Scope",
    "DataFeeder", "Layer", "enable_dygraph", "disable_dygraph", "enable_imperative", "disable_imperative", "Executor",
    "ParallelExecutor", "global_scope", "scope_guard", "Program", "Variable", "cpu_places", "cuda_places",
    "cuda_pinned_places", "default_main_program", "default_startup_program", "device_guard", "get_flags", "set_flags",
    "in_dygraph_mode", "is_compiled_with_cuda", "name_scope", "program_guard", "require_version", "ParamAttr",
    "WeightNormParamAttr", "gradients", "memory_optimize", "release_memory", "DistributeTranspiler",
    "DistributeTranspilerConfig", "DatasetFactory", "append_backward", "one_hot", "nets", "profiler", "save", "load",
    "XPUPlace", "is_compiled_with_xpu",
]  # fmt: skip

enable_imperative, disable_imperative = enable_dygraph, disable_dygraph


def __getattr__(name: str) -> Any:
    """A module that is not imported yet, or what 1.8 repeats here from `io` and `dygraph`."""
    if not name.startswith("_"):
        if importlib.util.find_spec(path := f"{__name__}.{name}"):
            return importlib.import_module(path)
        for module in (io, dygraph):
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module 'paddle.fluid' has no attribute {name!r}", name=name)


_paths.provide(
    __name__,
    {
        "unique_name": "proa.utils.unique_name",
        "dataset": "proa._lib.programs.datasets",
        "backward": "proa._lib.programs.backward",
        "lod_tensor": f"{__name__}._lod_tensor",
        "parallel_executor": f"{__name__}.executor {__name__}.compiler",
        "input": __name__,
        "layer_helper_base": f"{__name__}.layer_helper",
        "proto proto.framework_pb2": f"{__name__}._messages",
        "learning_rate_decay": f"{__name__}.layers._schedules",
    },
)
_paths.older_names["proa.compat.paddle.framework.random"] = {"_manual_program_seed": framework._manual_program_seed}
_engine.of_fluid = _old_rules.only(_old_rules.SHAPES, _overloads.result)
_startup.start()


def _stored_form(op: Any) -> Any:
    from proa.compat.fluid import _stored_calls

    return _stored_calls.stored_form(op)


_hooks.stored_form = _stored_form
