"""Static programs: calls of the API that are recorded once and run many times."""

from proa._lib import paths as _paths
from proa._lib.parameters import create_parameter
from proa._lib.programs.averages import ExponentialMovingAverage
from proa._lib.programs.backward import append_backward, gradients
from proa._lib.programs.compiled import BuildStrategy, CompiledProgram, cpu_places, cuda_places
from proa._lib.programs.executor import Executor
from proa._lib.programs.files import load, load_inference_model, load_program_state, save, save_inference_model
from proa._lib.programs.input_spec import InputSpec
from proa._lib.programs.parameters import create_global_var, set_program_state
from proa._lib.programs.program import Program, default_main_program, default_startup_program, name_scope, program_guard
from proa._lib.programs.record import Print, data
from proa._lib.programs.scope import Scope, global_scope, scope_guard
from proa._lib.programs.variable import Variable
from proa.metric import accuracy
from proa.static import amp, nn
from proa.static._ipu import IpuCompiledProgram, IpuStrategy, ipu_shard_guard, set_ipu_shard
from proa.static._metrics import auc
from proa.static._normalize import normalize_program
from proa.static._placement import device_guard
from proa.static._py_func import py_func

__all__ = [
    "InputSpec", "Program", "Variable", "data", "default_main_program", "default_startup_program", "program_guard",
    "name_scope", "create_parameter", "create_global_var", "append_backward", "gradients", "accuracy", "nn", "amp",
    "Executor", "Scope", "global_scope", "scope_guard", "set_program_state", "cpu_places", "cuda_places", "Print",
    "CompiledProgram", "BuildStrategy", "IpuStrategy", "IpuCompiledProgram", "ipu_shard_guard", "set_ipu_shard",
    "save", "load", "load_program_state", "save_inference_model", "load_inference_model",
    "auc", "py_func", "ExponentialMovingAverage", "normalize_program", "device_guard",
]  # fmt: skip

_paths.provide(__name__, {"io input": __name__})
