"""Operators, as classes and as functions."""
# ruff: noqa: F403

import sys as _sys
import typing as _typing

from proa._paths import provide as _provide
from proa.compat.mindspore.ops import _arrays, _composite, _math, _methods, _neural, _primitive, _state  # noqa: F401
from proa.compat.mindspore.ops._arrays import *
from proa.compat.mindspore.ops._composite import *
from proa.compat.mindspore.ops._math import *
from proa.compat.mindspore.ops._neural import *
from proa.compat.mindspore.ops._primitive import *
from proa.compat.mindspore.ops._state import *

_MODULES = (_arrays, _composite, _math, _neural, _primitive, _state)
__all__ = [name for module in _MODULES for name in module.__all__]

_provide(__name__, {
    "operations functional composite function primitive": __name__,
    "operations.array_ops operations.math_ops operations.nn_ops operations.other_ops composite.base": __name__,
    "composite.clip_ops function.array_func function.math_func function.nn_func function.clip_func": __name__,
})  # fmt: skip
for _path in ("operations", "functional", "composite"):  # `construct` looks these up at every step.
    vars(_sys.modules[f"{__name__}.{_path}"]).update({name: globals()[name] for name in __all__})

if _typing.TYPE_CHECKING:  # Tables make most names, which the type checker cannot follow.

    def __getattr__(name: str) -> _typing.Any: ...
