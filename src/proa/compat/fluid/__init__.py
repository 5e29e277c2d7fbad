"""`paddle.fluid`: the API of Paddle 1.8 and of the 2.0 beta.

Importing it turns static mode on and has `paddle` follow 1.8, unless the program shows that it is one of Paddle 2.
"""
# ruff: noqa: E402

from typing import Any

from proa.compat.fluid import _startup

_is_fluid_program = _startup.is_fluid_program()  # before the imports below leave any trace

from proa import _paths
from proa._unsupported import unsupported
from proa.compat.fluid import (
    _toplevel,
    clip,
    compiler,
    contrib,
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
from proa.compat.fluid.param_attr import ParamAttr, WeightNormParamAttr
from proa.static import gradients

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
    "DistributeTranspilerConfig", "DatasetFactory",
]  # fmt: skip

enable_imperative, disable_imperative = enable_dygraph, disable_dygraph
DistributeTranspiler, DistributeTranspilerConfig, DatasetFactory = (
    unsupported(f"paddle.fluid.{name}", "parameter-server training is out of scope.")
    for name in ("DistributeTranspiler", "DistributeTranspilerConfig", "DatasetFactory")
)


def memory_optimize(input_program: Program, *args: Any, **kwargs: Any) -> None:
    """Has no effect: memory is always planned."""


release_memory = memory_optimize

_paths.provide(
    __name__,
    {
        "unique_name": "proa.utils.unique_name",
        "backward": "proa.static._backward",
        "lod_tensor": f"{__name__}._lod_tensor",
        "parallel_executor": f"{__name__}.executor {__name__}.compiler",
        "input transpiler": __name__,
    },
)
_toplevel.install()
if _is_fluid_program:
    _startup.enter()
