"""Clipping gradients in place, and parameters as one vector."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

from proa._engine.core import views
from proa._engine.core.autocast import casting
from proa._engine.core.autograd import leaves
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype, commit, minimum, widened
from proa._engine.core.primitives.movement import concat, reshaped, split
from proa._engine.core.tensor import Tensor, scalar, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa.nn._clip import ClipGradByValue, _scaled
from proa.tensor import vector_norm

Tensors = Tensor | Iterable[Tensor]


def _listed(name: str, parameters: Tensors) -> list[Tensor]:
    params = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    for param in params:
        if not isinstance(param, Tensor):
            raise TypeError(f"{name}: parameters must be tensors, got {type(param).__name__}.")
    return params


def _gradients(name: str, parameters: Tensors) -> list[Tensor]:
    return [grad for grad in map(leaves.get_grad, dict.fromkeys(_listed(name, parameters))) if grad is not None]


def _joined(tensors: list[Tensor]) -> Tensor:
    dtype = functools.reduce(dtypes.promote, [x.dtype for x in tensors])
    return concat(*[reshaped(astype(x, dtype), [x.size]) for x in tensors], axis=0)


@composite
def _total_norm(*grads: Tensor, p: float) -> Tensor:
    return vector_norm(_joined([vector_norm(widened(grad), p) for grad in grads]), p)


@composite
def _clip_factor(norm: Tensor, limit: Tensor) -> Tensor:
    return minimum(limit / (norm + 1e-6), scalar(1, norm.dtype))


def clip_grad_norm_(
    parameters: Tensors, max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scale the gradients by one factor, so that their joint norm is at most `max_norm`. Returns the norm before.

    `error_if_nonfinite` has to read the norm, which cuts the graph.
    """
    limit, p = float(max_norm), float(norm_type)
    if not (limit >= 0 and p >= 0):
        raise ValueError(f"clip_grad_norm_: max_norm and norm_type cannot be negative, got {max_norm} and {norm_type}.")
    grads = [grad for grad in _gradients("clip_grad_norm_", parameters) if grad.size]
    if not grads:
        return scalar(0, dtypes.float32)
    norm = _total_norm(*[wrap(grad._value) for grad in grads], p=p)
    if error_if_nonfinite and not math.isfinite(float(norm)):
        raise RuntimeError(f"clip_grad_norm_: the norm of order {p} of the gradients is {float(norm)}.")
    factor = _clip_factor(norm, scalar(limit, norm.dtype))
    for grad in grads:
        views.write(grad, _scaled(wrap(grad._value), factor)._value)
    return norm


def clip_grad_value_(parameters: Tensors, clip_value: float) -> None:
    """Limit every element of the gradients to [-clip_value, clip_value]."""
    if not float(clip_value) >= 0:
        raise ValueError(f"clip_grad_value_: clip_value cannot be negative, got {clip_value}.")
    for grad, clipped in ClipGradByValue(clip_value)([(g, g) for g in _gradients("clip_grad_value_", parameters)]):
        views.write(grad, clipped._value)


def parameters_to_vector(parameters: Tensors, name: str | None = None) -> Tensor:
    """A copy of the parameters, flattened and joined in their widest dtype. It is a new leaf that takes a gradient."""
    params = _listed("parameters_to_vector", parameters)
    if not params:
        raise ValueError("parameters_to_vector: expected at least one parameter.")
    with casting(None):
        vector = _joined([wrap(param._value) for param in params])
    vector.stop_gradient = not vector.dtype.is_float
    return vector


def vector_to_parameters(vec: Tensor, parameters: Tensors, name: str | None = None) -> None:
    """Fill the parameters, in order, from a vector such as `parameters_to_vector` gives."""
    params = _listed("vector_to_parameters", parameters)
    sizes = tuple(param.size for param in params)
    if not params or vec.shape != [sum(sizes)]:
        raise ShapeError(f"vector_to_parameters: the parameters have {sum(sizes)} elements, but vec is {vec.shape}.")
    for param, part in zip(params, split.many(wrap(vec._value), axis=0, sizes=sizes)):
        views.write(param, commit(wrap(param._value), reshaped(part, param.shape))._value)
