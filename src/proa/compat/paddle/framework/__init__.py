"""Names that Paddle programs take from `paddle.framework`."""

from proa import enable_static
from proa._lib import paths as _paths
from proa._lib.files.api import load, save
from proa._lib.flags import get_flags, set_flags
from proa._lib.mode import disable_static, in_dynamic_mode
from proa._lib.parameters import ParamAttr, Parameter
from proa.autograd import grad, no_grad
from proa.compat.paddle import base
from proa.compat.paddle.base import core
from proa.compat.paddle.base._internals import (
    LayerHelper,
    convert_np_dtype_to_dtype_,
    dygraph_only,
    in_dygraph_mode,
    in_dynamic_or_pir_mode,
    in_pir_mode,
    use_pir_api,
)
from proa.compat.paddle.base._internals import _current_expected_place as _current_expected_place
from proa.compat.paddle.base._internals import _current_expected_place_ as _current_expected_place_
from proa.compat.paddle.base._internals import _dygraph_tracer as _dygraph_tracer
from proa.compat.paddle.base._internals import _no_check_dy2st_diff as _no_check_dy2st_diff
from proa.compat.paddle.base._internals import _non_static_mode as _non_static_mode
from proa.compat.paddle.framework._startup import disable_signal_handler
from proa.device import CPUPlace, CUDAPinnedPlace, CUDAPlace, CustomPlace, IPUPlace, XPUPlace
from proa.static import Program, Variable
from proa.tensor import get_default_dtype, seed, set_default_dtype

__all__ = [
    "base", "Variable",
    "core", "ParamAttr", "Parameter", "Program", "LayerHelper", "get_default_dtype", "set_default_dtype", "seed",
    "in_dynamic_mode", "in_dygraph_mode", "in_pir_mode", "in_dynamic_or_pir_mode", "use_pir_api", "dygraph_only",
    "enable_static", "disable_static", "disable_signal_handler", "convert_np_dtype_to_dtype_", "grad", "no_grad",
    "save", "load", "get_flags", "set_flags",
    "CPUPlace", "CUDAPlace", "CUDAPinnedPlace", "CustomPlace", "IPUPlace", "XPUPlace",
]  # fmt: skip

_paths.provide(
    __name__,
    {
        "io framework recall_error": "proa.compat.paddle.framework proa.compat.paddle.base._internals",
        "random": "proa.tensor._random",
        "dtype": "proa",
    },
)
