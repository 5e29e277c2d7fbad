"""Operators, as classes and as functions."""
# ruff: noqa: F401, F403

import importlib as _importlib
import sys as _sys
import typing as _typing

from proa._lib.paths import provide as _provide
from proa.compat.mindspore._gradients import get_grad
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.ops import (
    _arrays,
    _attention,
    _composite,
    _creation,
    _detection,
    _distributed,
    _images,
    _indexing,
    _linear,
    _losses,
    _math,
    _neural,
    _ordering,
    _primitive,
    _python,
    _random,
    _recurrent,
    _reductions,
    _state,
    _table,
    _transforms,
    _updates,
    _windows,
)  # fmt: skip
from proa.compat.mindspore.ops._composite import *
from proa.compat.mindspore.ops._distributed import *
from proa.compat.mindspore.ops._primitive import *

_importlib.import_module(f"{__name__}._methods")  # last, since most methods are the functions above
globals().update(_table.DEFINED)
__all__ = [*_table.DEFINED, *_composite.__all__, *_distributed.__all__, *_primitive.__all__, "get_grad"]

_COLLECTIVE = ("ReduceOp", "AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Barrier")

_provide(__name__, {
    "operations functional composite function primitive auto_generate": __name__,
    "operations.array_ops operations.math_ops operations.nn_ops operations.other_ops operations.comm_ops": __name__,
    "operations.random_ops operations.image_ops operations.debug_ops operations._inner_ops": __name__,
    "composite.base composite.clip_ops composite.math_ops composite.array_ops composite.random_ops": __name__,
    "function.array_func function.math_func function.nn_func function.clip_func function.random_func": __name__,
})  # fmt: skip
for _path in ("operations", "functional", "composite"):  # `construct` looks these up at every step.
    vars(_sys.modules[f"{__name__}.{_path}"]).update({name: globals()[name] for name in __all__})
P = _sys.modules[f"{__name__}.operations"]


def __getattr__(name: str) -> _typing.Any:
    if name == "multi_head_attention_forward":
        return _table.late("compat.mindspore.nn.layer._attention").multi_head_attention_forward
    if name in _COLLECTIVE:
        return getattr(_table.late("compat.mindspore.communication._operators"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}", name=name)
