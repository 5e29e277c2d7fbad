"""MindSpore's API, from 0.x to 2.x, as a translation onto proa's core."""
# ruff: noqa: F403

import sys as _sys

from proa import _release
from proa._paths import provide as _provide
from proa.autograd import no_grad as _no_grad  # noqa: F401
from proa.compat.mindspore import _jit, _loss_scale_managers, _seed, amp, common, context, dtype, nn, ops, train
from proa.compat.mindspore._gradients import get_grad, grad, jvp, value_and_grad, vjp
from proa.compat.mindspore._jit import *
from proa.compat.mindspore._loss_scale_managers import *
from proa.compat.mindspore._parameter import *
from proa.compat.mindspore._seed import *
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.amp import build_train_network
from proa.compat.mindspore.context import *
from proa.compat.mindspore.dtype import *

__version__ = ".".join(map(str, _release.of("mindspore")))


def tensor(input_data: object = None, dtype: object = None, shape: object = None, init: object = None) -> Tensor:  # type: ignore[no-redef]
    """`Tensor`, as a function."""
    return Tensor(input_data, dtype, shape, init)


_COMMON = ["Tensor", "Parameter", "ParameterTuple", "dtype", *dtype.__all__, *_jit.__all__, *_seed.__all__]
__all__ = [
    *_COMMON, *context.__all__, *_loss_scale_managers.__all__, "grad", "value_and_grad", "get_grad", "vjp", "jvp",
    "build_train_network", "amp", "common", "context", "nn", "ops", "train",
]  # fmt: skip
__all__.remove("bool")  # which `import *` must not hide

_provide(__name__, {
    "common.tensor common.parameter common.api common.seed common.jit_config": __name__,
    "common.dtype": dtype.__name__,
})  # fmt: skip
vars(_sys.modules[f"{__name__}.common.dtype"]).update({name: getattr(dtype, name) for name in dtype.__all__})
