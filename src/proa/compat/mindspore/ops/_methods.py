"""The methods of `Tensor`."""

from __future__ import annotations

from typing import Any

from proa import tensor as paddle
from proa._core.tensor import Tensor as Core
from proa._core.tensor import wrap
from proa._core.views import alias
from proa.compat.mindspore._tensor import Tensor, attach, translated
from proa.compat.mindspore.ops import _arrays, _math, _neural

_SAME_AS_FUNCTIONS = {
    _math: "abs add sub mul pow neg square sqrt rsqrt reciprocal exp log sin cos mean matmul maximum minimum isfinite",
    _arrays: "expand_dims",
    _neural: "sigmoid tanh",
}


def _spread(sizes: tuple[Any, ...]) -> Any:
    """Sizes or axes that may have come one by one."""
    return sizes[0] if len(sizes) == 1 and isinstance(sizes[0], tuple | list | None) else sizes


def _transpose(x: Core, *axes: Any) -> Core:
    """The axes in the given order, or reversed."""
    return paddle.transpose(x, _spread(axes) or list(range(x.ndim))[::-1])


def _astype(x: Tensor, dtype: Any, copy: bool = True) -> Tensor:
    """The elements in `dtype`."""
    return Tensor(x._stored(), dtype) if copy or x.dtype is not dtype else x


attach({name: getattr(module, name) for module, names in _SAME_AS_FUNCTIONS.items() for name in names.split()})
_TRANSLATED: dict[str, Any] = {
    "reshape view": lambda x, *shape: _arrays._reshape(x, _spread(shape)),
    "transpose": _transpose,
    "copy clone value": lambda x: alias(x),
    "detach": lambda x: wrap(x._value),
    "unsqueeze": lambda x, dim: paddle.unsqueeze(x, dim),
    "sum": lambda x, axis=None, dtype=None, keepdims=False: paddle.sum(x, axis, dtype, keepdims),
    "all": lambda x, axis=None, keep_dims=False: paddle.all(x.astype("bool"), axis, keep_dims),
    "any": lambda x, axis=None, keep_dims=False: paddle.any(x.astype("bool"), axis, keep_dims),
}
attach({names: translated(function) for names, function in _TRANSLATED.items()})
attach({"astype": _astype, "to": lambda x, dtype: _astype(x, dtype, False), "T": property(translated(_transpose))})
