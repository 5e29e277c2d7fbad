"""proa: a training framework with the API of PaddlePaddle 3."""
# ruff: noqa: F401, F403

import functools as _functools
import importlib as _importlib
import sys as _sys
import typing as _typing
from math import e, inf, nan, pi

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._engine.ir.dtypes import DType as dtype
from proa._engine.ir.dtypes import (
    bfloat16,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from proa._engine.ir.dtypes import bool_ as bool
from proa._lib import paths as _paths
from proa._lib.mode import disable_static, in_dynamic_mode
from proa._lib.programs import hooks as _hooks
from proa.autograd import enable_grad, grad, is_grad_enabled, no_grad, set_grad_enabled
from proa.compat.hook import aliases as _aliases
from proa.device import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    IPUPlace,
    NPUPlace,
    XPUPlace,
    get_cudnn_version,
    get_device,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_distribute,
    is_compiled_with_ipu,
    is_compiled_with_mlu,
    is_compiled_with_npu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
    set_device,
)
from proa.tensor import *

if _typing.TYPE_CHECKING:  # What loads on first use.
    from proa import (
        amp,
        audio,
        autograd,
        callbacks,
        device,
        distributed,
        distribution,
        fft,
        geometric,
        hapi,
        hub,
        incubate,
        inference,
        io,
        jit,
        linalg,
        metric,
        nn,
        onnx,
        optimizer,
        profiler,
        regularizer,
        signal,
        sparse,
        static,
        text,
        utils,
        vision,
    )

newaxis = None

_aliases.install_second_paths()
_hooks.api = _functools.cache(lambda: _importlib.import_module("proa.static._calls").API)
_hooks.sparse_of = lambda x, rank: _importlib.import_module("proa.sparse._tensor").to_sparse_coo(x, rank)
_hooks.dialect_module = lambda name: _importlib.import_module(f"proa.compat.fluid.{name}")

# These load on first use, which keeps `import proa` quick.
_SUBPACKAGES = (
    "amp", "audio", "autograd", "base", "callbacks", "compat", "dataset", "device", "distributed", "distribution",
    "fft", "framework", "geometric", "hapi", "hub", "incubate", "inference", "io", "jit", "linalg", "metric", "nn",
    "onnx", "optimizer", "pir_utils", "profiler", "reader", "regularizer", "signal", "sparse", "static", "sysconfig",
    "text", "utils", "version", "vision",
)  # fmt: skip
_LATE_NAMES = {
    "enable_static": "static._mode",
    "Model": "hapi",
    "DataParallel": "distributed",
    "flops": "hapi",
    "summary": "hapi",
    "batch": "_lib.workers.readers",
    "save": "_lib.files.api",
    "load": "_lib.files.api",
    "MmapStorage": "compat.paddle.base._memory",
    "get_flags": "_lib.flags",
    "set_flags": "_lib.flags",
    "ParamAttr": "_lib.parameters",
    "create_parameter": "_lib.parameters",
    "from_dlpack": "utils.dlpack",
    "to_dlpack": "utils.dlpack",
    "core": "base",
    "LazyGuard": "compat.paddle.framework._startup",
    "disable_signal_handler": "compat.paddle.framework._startup",
    **dict.fromkeys(("autocast", "is_autocast_enabled", "get_autocast_dtype"), "amp"),
    **dict.fromkeys(("get_autocast_cpu_dtype", "get_autocast_gpu_dtype"), "amp"),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d", "group_norm", "layer_norm", "adaptive_avg_pool1d"), "nn.functional"),
}

__all__ = [
    "Tensor", "dtype", "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64",
    "float8_e4m3fn", "float8_e5m2", "e", "inf", "nan", "pi", "newaxis", "tensor", "disable_static", "in_dynamic_mode",
    "grad", "no_grad", "enable_grad", "set_grad_enabled", "is_grad_enabled",
    "CPUPlace", "CUDAPlace", "CUDAPinnedPlace", "CustomPlace", "IPUPlace", "XPUPlace", "get_device", "set_device",
    "is_compiled_with_cinn", "is_compiled_with_cuda", "is_compiled_with_custom_device", "is_compiled_with_distribute",
    "is_compiled_with_ipu", "is_compiled_with_rocm", "is_compiled_with_xpu", "is_compiled_with_mlu",
    "is_compiled_with_npu", "NPUPlace", "get_cudnn_version",
]  # fmt: skip
__all__ += [*tensor.__all__, *_SUBPACKAGES, *_LATE_NAMES]


def __getattr__(name: str) -> _typing.Any:
    if name in _SUBPACKAGES or name in ("_C_ops", "_legacy_C_ops", "common_ops_import", "pir", "cuda", "special"):
        return _importlib.import_module(f"proa.{name}")
    if name == "__version__":  # that of the release which proa follows, once it stands in for Paddle
        if _sys.modules.get("paddle") is _sys.modules[__name__]:
            return _importlib.import_module("proa.version").full_version
        return _importlib.import_module("proa._lib.version").__version__
    if name == "__git_commit__":
        return _importlib.import_module("proa.version").commit
    if name == "fluid":  # in no list, because importing it may choose the release
        return _importlib.import_module("proa.compat.fluid")
    if name not in _LATE_NAMES:
        return _paths.older_name(__name__, name)
    globals()[name] = found = getattr(_importlib.import_module(f"proa.{_LATE_NAMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
