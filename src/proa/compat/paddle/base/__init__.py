"""Names that Paddle 3 programs take from `paddle.base`."""

from proa._lib import paths as _paths
from proa._lib.flags import get_flags, set_flags
from proa._lib.parameters import ParamAttr
from proa.compat.paddle.base import core
from proa.compat.paddle.base._internals import DatasetFactory, in_dygraph_mode
from proa.device import CPUPlace, CUDAPinnedPlace, CUDAPlace, IPUPlace, XPUPlace, is_compiled_with_cuda
from proa.static import (
    Executor,
    Program,
    Scope,
    default_main_program,
    default_startup_program,
    global_scope,
    program_guard,
    scope_guard,
)
from proa.utils import unique_name

__all__ = [
    "core", "unique_name", "get_flags", "set_flags", "is_compiled_with_cuda", "ParamAttr",
    "CPUPlace", "CUDAPlace", "CUDAPinnedPlace", "IPUPlace", "XPUPlace",
    "Executor", "Program", "Scope", "default_main_program", "default_startup_program", "global_scope", "program_guard",
    "scope_guard", "DatasetFactory", "in_dygraph_mode",
]  # fmt: skip

_paths.provide(
    __name__,
    {
        "framework": "proa.compat.paddle.base._internals proa.compat.paddle.base proa.static proa._lib.parameters",
        "data_feeder layer_helper": "proa.compat.paddle.base._internals",
        "dygraph dygraph.base": "proa.compat.paddle.base._internals proa.autograd",
        "executor backward compiler": "proa.static",
        "param_attr": "proa._lib.parameters",
        "libpaddle": "proa.compat.paddle.base.core",
    },
)
