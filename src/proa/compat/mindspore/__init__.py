"""MindSpore's API, from 0.x to 2.x, as a translation onto proa's core."""
# ruff: noqa: F403

import importlib as _importlib
import sys as _sys
from typing import Any as _Any

from proa._engine import release as _release
from proa._lib.paths import provide as _provide
from proa.autograd import no_grad as _no_grad  # noqa: F401
from proa.compat.mindspore import (
    _jit,
    _loss_scale_managers,
    _runtime,
    _seed,
    _sparse,
    amp,
    common,
    communication,
    context,
    dtype,
    log,
    nn,
    ops,
    parallel,
    profiler,
    train,
)
from proa.compat.mindspore._export import export
from proa.compat.mindspore._gradients import get_grad, grad, jvp, value_and_grad, vjp
from proa.compat.mindspore._hints import set_memory as set_memory
from proa.compat.mindspore._jit import *
from proa.compat.mindspore._loss_scale_managers import *
from proa.compat.mindspore._parameter import *
from proa.compat.mindspore._runtime import *
from proa.compat.mindspore._seed import *
from proa.compat.mindspore._sparse import *
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.amp import build_train_network
from proa.compat.mindspore.context import *
from proa.compat.mindspore.dtype import *
from proa.compat.mindspore.log import get_level, get_log_config
from proa.compat.mindspore.parallel import *
from proa.compat.mindspore.profiler import Profiler
from proa.compat.mindspore.train import *

__version__ = ".".join(map(str, _release.of("mindspore")))


# Not every program should wait for these.
_LATE = "dataset", "mindrecord", "numpy", "mint", "boost", "experimental"


def tensor(*args: _Any, **kwargs: _Any) -> Tensor:  # type: ignore[no-redef]
    """`Tensor`, as a function."""
    return Tensor(*args, **kwargs)


def __getattr__(name: str) -> _Any:
    if name in ("int", "float"):  # which `import *` must not hide
        return getattr(dtype, f"{name}32")
    if name in _LATE:
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module 'mindspore' has no attribute {name!r} in proa.", name=name)


from_numpy = Tensor.from_numpy
vmap, jacrev, jacfwd = ops.vmap, ops.jacrev, ops.jacfwd
globals().update(train._absent)

_COMMON = ["Tensor", "Parameter", "ParameterTuple", "dtype", *dtype.__all__, *_jit.__all__, *_seed.__all__]
_COMMON += [*_sparse.__all__, "mutable"]
__all__ = [
    *_COMMON, *context.__all__, *_loss_scale_managers.__all__, "grad", "value_and_grad", "get_grad", "vjp", "jvp",
    "build_train_network", "amp", "common", "context", "nn", "ops", "train", "communication", "log", "parallel",
    "profiler", "export", "Profiler", "get_level", "get_log_config", "from_numpy",
    *(name for name in _runtime.__all__ if name != "mutable"),
    "vmap", "jacrev", "jacfwd",
    *parallel.__all__, *(name for name in train.__all__ if name not in _loss_scale_managers.__all__),
]  # fmt: skip
__all__.remove("bool")  # which `import *` must not hide

_provide(__name__, {
    "common.tensor common.parameter common.jit_config": __name__,
    "common.api": f"{__name__} {__name__}._hints",
    "common.seed": _seed.__name__,
    "common.sparse_tensor version": __name__,
    "common.dtype": dtype.__name__,
    "runtime _c_expression _extends device_context device_context.cpu device_context.gpu device_context.ascend "
    "device_context.ascend.op_precision device_context.cpu.op_tuning": f"{__name__}._hints",
    "_checkparam": f"{__name__}._validator",
})  # fmt: skip
vars(_sys.modules[f"{__name__}.version"])["__version__"] = __version__
vars(_sys.modules[f"{__name__}.common.dtype"]).update({name: getattr(dtype, name) for name in dtype.__all__})
