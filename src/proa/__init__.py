"""proa: a training framework with the API of PaddlePaddle 3."""

import importlib
from typing import Any

from proa._core import indexing as _indexing  # noqa: F401
from proa._core.autograd import backward as _backward
from proa._core.autograd import leaves as _leaves
from proa._core.operands import as_tensor as _as_tensor
from proa._core.primitives import elementwise as _e
from proa._core.primitives import movement as _m
from proa._core.primitives import reduction as _r
from proa._core.random import default_stream as _stream
from proa._core.tensor import Tensor, filled, read, wrap
from proa._ir.dtypes import as_dtype, bfloat16, float16, float32, float64, int8, int16, int32, int64, uint8  # noqa: F401
from proa._ir.dtypes import bool_ as bool  # noqa: F401
from proa._version import __version__ as __version__
from proa.autograd._modes import enable_grad, no_grad  # noqa: F401


def to_tensor(data: Any, dtype: Any = None, stop_gradient: Any = True) -> Tensor:
    x = _as_tensor(data)
    x = wrap((x if dtype is None else _e.astype(x, as_dtype(dtype)))._value)
    x.stop_gradient = stop_gradient
    return x


def seed(seed: int) -> None:
    _stream.seed, _stream.draws = seed, 0


for _name, _method in {
    "backward": lambda x, retain_graph=False: _backward.backward(
        [x._node or x], [filled(x._value.spec, 1)._value], retain_graph
    ),
    "grad": property(_leaves.get_grad),
    "clear_grad": _leaves.clear_grad,
    "item": lambda x: read(x).item(),
    "__float__": lambda x: float(read(x).item()),
    "sum": lambda x: _m.reshaped(_r.sum_(x, axes=tuple(range(x.ndim))), ()),
    "mean": lambda x: x.sum() / x.size,
    "astype": lambda x, dtype: _e.astype(x, as_dtype(dtype)),
}.items():
    setattr(Tensor, _name, _method)


def __getattr__(name: str) -> Any:
    if name in ("nn", "optimizer", "regularizer", "jit", "compat"):
        return importlib.import_module(f"proa.{name}")
    if name in ("ParamAttr", "create_parameter"):
        return getattr(importlib.import_module("proa.nn._parameter"), name)
    raise AttributeError(f"module 'proa' has no attribute {name!r}")
