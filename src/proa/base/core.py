"""Names that Paddle programs take from its native module."""

from proa.device import (
    CPUPlace,
    CUDAPlace,
    IPUPlace,
    Place,
    is_compiled_with_cuda,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from proa.static import Scope

__all__ = [
    "Place", "CPUPlace", "CUDAPlace", "IPUPlace", "Scope",
    "is_compiled_with_cuda", "is_compiled_with_ipu", "is_compiled_with_rocm", "is_compiled_with_xpu",
]  # fmt: skip
