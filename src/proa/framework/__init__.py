"""Names that Paddle programs take from `paddle.framework`."""

from proa import _paths
from proa._files.api import load, save
from proa._flags import get_flags, set_flags
from proa.autograd import grad, no_grad
from proa.base import core
from proa.base._internals import (
    LayerHelper,
    convert_np_dtype_to_dtype_,
    dygraph_only,
    in_dygraph_mode,
    in_dynamic_or_pir_mode,
    in_pir_mode,
    use_pir_api,
)
from proa.base._internals import _current_expected_place as _current_expected_place
from proa.base._internals import _non_static_mode as _non_static_mode
from proa.device import CPUPlace, CUDAPinnedPlace, CUDAPlace, CustomPlace, IPUPlace, XPUPlace
from proa.device._mode import disable_static, in_dynamic_mode
from proa.framework._startup import disable_signal_handler
from proa.nn._parameter import ParamAttr, Parameter
from proa.static import Program
from proa.static._mode import enable_static
from proa.tensor import get_default_dtype, seed, set_default_dtype

__all__ = [
    "core", "ParamAttr", "Parameter", "Program", "LayerHelper", "get_default_dtype", "set_default_dtype", "seed",
    "in_dynamic_mode", "in_dygraph_mode", "in_pir_mode", "in_dynamic_or_pir_mode", "use_pir_api", "dygraph_only",
    "enable_static", "disable_static", "disable_signal_handler", "convert_np_dtype_to_dtype_", "grad", "no_grad",
    "save", "load", "get_flags", "set_flags",
    "CPUPlace", "CUDAPlace", "CUDAPinnedPlace", "CustomPlace", "IPUPlace", "XPUPlace",
]  # fmt: skip

_paths.provide(
    __name__, {"io framework": "proa.framework proa.base._internals", "random": "proa.tensor._random", "dtype": "proa"}
)
