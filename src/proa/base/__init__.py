"""Names that Paddle 3 programs take from `paddle.base`."""

from proa._flags import get_flags, set_flags
from proa.base import core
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
    "scope_guard",
]  # fmt: skip
