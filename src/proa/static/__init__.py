"""Static programs: calls of the API that are recorded once and run many times."""

from proa import _paths
from proa.metric import accuracy
from proa.nn._parameter import create_parameter
from proa.static import amp, nn
from proa.static._averages import ExponentialMovingAverage
from proa.static._backward import append_backward, gradients
from proa.static._compiled import BuildStrategy, CompiledProgram, cpu_places, cuda_places
from proa.static._executor import Executor
from proa.static._input_spec import InputSpec
from proa.static._io import load, load_inference_model, load_program_state, save, save_inference_model
from proa.static._ipu import IpuCompiledProgram, IpuStrategy, ipu_shard_guard, set_ipu_shard
from proa.static._metrics import auc
from proa.static._normalize import normalize_program
from proa.static._parameters import create_global_var, set_program_state
from proa.static._program import Program, default_main_program, default_startup_program, name_scope, program_guard
from proa.static._py_func import py_func
from proa.static._record import Print, data
from proa.static._scope import Scope, global_scope, scope_guard
from proa.static._variable import Variable

__all__ = [
    "InputSpec", "Program", "Variable", "data", "default_main_program", "default_startup_program", "program_guard",
    "name_scope", "create_parameter", "create_global_var", "append_backward", "gradients", "accuracy", "nn", "amp",
    "Executor", "Scope", "global_scope", "scope_guard", "set_program_state", "cpu_places", "cuda_places", "Print",
    "CompiledProgram", "BuildStrategy", "IpuStrategy", "IpuCompiledProgram", "ipu_shard_guard", "set_ipu_shard",
    "save", "load", "load_program_state", "save_inference_model", "load_inference_model",
    "auc", "py_func", "ExponentialMovingAverage", "normalize_program",
]  # fmt: skip

_paths.provide(__name__, {"io input": __name__})
