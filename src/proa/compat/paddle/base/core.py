"""Names that Paddle programs take from its native module."""

from __future__ import annotations

from types import SimpleNamespace

from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._lib import generators
from proa._lib.places import Kind
from proa.compat.paddle.base._internals import AmpLevel
from proa.compat.paddle.base._memory import frombuffer
from proa.device import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    IPUPlace,
    Place,
    XPUPlace,
    get_all_custom_device_type,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_ipu,
    is_compiled_with_mlu,
    is_compiled_with_npu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from proa.device.cuda import device_count as get_cuda_device_count
from proa.static import Scope

__all__ = [
    "Place", "CPUPlace", "CUDAPlace", "CUDAPinnedPlace", "CustomPlace", "IPUPlace", "XPUPlace", "Scope", "VarDesc",
    "DataType", "EOFException", "eager", "get_cuda_device_count", "get_all_custom_device_type",
    "set_prim_eager_enabled", "is_compiled_with_cuda", "is_compiled_with_ipu", "is_compiled_with_rocm",
    "is_compiled_with_xpu", "is_compiled_with_npu", "is_compiled_with_mlu", "is_compiled_with_cinn",
    "is_compiled_with_custom_device", "default_cpu_generator", "default_cuda_generator", "size_of_dtype", "frombuffer",
    "AmpLevel",
]  # fmt: skip

eager = SimpleNamespace(Tensor=Tensor)


def default_cpu_generator() -> generators.Generator:
    """The generator that `paddle.seed` starts. It serves every device."""
    return generators.default


def default_cuda_generator(device_id: int = 0) -> generators.Generator:
    """`default_cpu_generator()`."""
    return generators.default


def size_of_dtype(dtype: dtypes.DType) -> int:
    """The bytes in one element."""
    return dtype.itemsize


class _DTypes(type):
    """For classes whose members are proa's dtypes, so that `isinstance` holds as it does for Paddle's enums."""

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, dtypes.DType)


def _members(name: str, doc: str, short: dict[str, str]) -> type:
    members = {short.get(dtype.name, dtype.name.upper()): dtype for dtype in dtypes.EVERY}
    return _DTypes(name, (), {"__doc__": doc, "__module__": __name__, **members})


DataType = _members("DataType", "The dtypes under Paddle 3's names, such as `FLOAT32`.", {})


class VarDesc:
    """Holds `VarType`, the dtypes under their older names.

    >>> paddle.ones([1]).dtype == paddle.base.core.VarDesc.VarType.FP32
    True
    """

    VarType = _members("VarType", "", {"float16": "FP16", "float32": "FP32", "float64": "FP64", "bfloat16": "BF16"})
    for _name, _kind in Kind.__members__.items():
        setattr(VarType, _name, _kind)
    VarType.FP8_E4M3FN, VarType.FP8_E5M2 = dtypes.FLOAT8  # type: ignore[attr-defined]


class EOFException(Exception):
    """Raised by a run whose reader has no more batches."""


def set_prim_eager_enabled(flag: bool) -> None:
    """Accepted without effect: every op has derivatives of any order already."""


_set_prim_all_enabled = _set_prim_forward_enabled = _set_prim_backward_enabled = set_prim_eager_enabled
