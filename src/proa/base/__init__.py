"""Names that Paddle 3 programs take from `paddle.base`."""

from proa import _paths
from proa._flags import get_flags, set_flags
from proa.base import core
from proa.base._internals import DatasetFactory, in_dygraph_mode
from proa.device import CPUPlace, CUDAPinnedPlace, CUDAPlace, IPUPlace, XPUPlace, is_compiled_with_cuda
from proa.nn._parameter import ParamAttr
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
        "framework": "proa.base._internals proa.base proa.static proa.nn._parameter",
        "data_feeder layer_helper": "proa.base._internals",
        "dygraph dygraph.base": "proa.base._internals proa.autograd",
        "executor backward compiler": "proa.static",
        "param_attr": "proa.nn._parameter",
        "libpaddle": "proa.base.core",
    },
)
