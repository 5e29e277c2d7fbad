"""The less common functions of tensors, most of which 1.8 took from the coming Paddle 2."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.primitives.elementwise import astype, widened
from proa._engine.core.tensor import Tensor, from_array
from proa._lib.ops.softmax import floored_log_softmax
from proa._lib.programs.op import op
from proa._lib.programs.ragged import like
from proa.compat.fluid.layers._elementwise import clipped
from proa.compat.fluid.layers._reductions import extreme
from proa.compat.fluid.layers._support import at_least_1d
from proa.nn import functional

__all__ = [
    "log1p", "logsumexp", "log_softmax", "mish", "clamp", "clip_by_norm", "l2_normalize", "cos_sim", "cumsum", "addmm",
    "addcmul", "bmm", "dot", "t", "cross", "dist", "kron", "trace", "tril", "triu", "diag", "diag_embed", "meshgrid",
    "allclose", "elementwise_equal", "has_inf", "has_nan", "isfinite", "rank", "size", "is_empty",
]  # fmt: skip


@op(rows=1, out="out")
def log1p(x: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """log(1 + x)."""
    return tensor.log1p(x)


@op(out="out")
def logsumexp(
    x: Tensor, dim: Any = None, keepdim: bool = False, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """The log of the sum of exp(x) over the axes `dim`, or over all."""
    return at_least_1d(tensor.logsumexp(x, dim, keepdim))


@op
def log_softmax(input: Tensor, axis: int | None = None, dtype: Any = None, name: str | None = None) -> Tensor:
    """Log-probabilities along `axis`, by default the last."""
    return like(floored_log_softmax(input, -1 if axis is None else axis, dtype), input)


@op(rows=1)
def mish(x: Tensor, threshold: float = 20, name: str | None = None) -> Tensor:
    """x * tanh(softplus(x)), where softplus is x above `threshold` and exp(x) below its negative."""
    low = tensor.exp(tensor.clip(x, max=0.0))
    return x * tensor.tanh(tensor.where(x < -threshold, low, functional.softplus(x, 1, threshold)))


@op(rows=1, out="output")
def clamp(
    input: Tensor, min: Any = None, max: Any = None, output: Tensor | None = None, name: str | None = None
) -> Tensor:
    """`input` within the bounds that are given."""
    return clipped(input, min, max)


@op
def clip_by_norm(x: Tensor, max_norm: float, name: str | None = None) -> Tensor:
    """`x`, scaled down if its norm is over `max_norm`."""
    return like(x * (max_norm * tensor.rsqrt(tensor.clip(tensor.sum(x * x), max_norm**2))), x)


@op
def l2_normalize(x: Tensor, axis: int | None, epsilon: float = 1e-12, name: str | None = None) -> Tensor:
    """x / sqrt(epsilon + the sum of its squares along `axis`)."""
    wide, axis = widened(x), 0 if x.ndim == 1 else 1 if axis is None else axis
    return astype(wide / tensor.sqrt(tensor.sum(wide * wide, axis, keepdim=True) + epsilon), x.dtype)


@op(rows=2)
def cos_sim(X: Tensor, Y: Tensor) -> Tensor:
    """[N, 1]: the cosine of the angle between each row of `X` and that of `Y`, which may have only one."""
    x, y = (tensor.reshape(widened(each), [each.shape[0], -1]) for each in (X, Y))
    xy, xx, yy = (tensor.sum(product, 1, keepdim=True) for product in (x * y, x * x, y * y))
    return astype(xy / (tensor.sqrt(xx) * tensor.sqrt(yy)), X.dtype)


@op
def cumsum(x: Tensor, axis: int | None = None, exclusive: bool | None = None, reverse: bool | None = None) -> Tensor:
    """Running sums along `axis`, by default the last: perhaps without each element itself, perhaps from the end."""
    axis = -1 if axis is None else axis
    terms = tensor.flip(x, axis) if reverse else x
    if exclusive:
        first, rest = (tensor.slice(terms, [axis], [0], [end]) for end in (1, -1))
        terms = tensor.concat([tensor.zeros_like(first), rest], axis)
    sums = astype(tensor.cumsum(terms, axis), x.dtype)
    return like(tensor.flip(sums, axis) if reverse else sums, x)


@op
def addmm(
    input: Tensor, x: Tensor, y: Tensor, alpha: float = 1.0, beta: float = 1.0, name: str | None = None
) -> Tensor:
    """beta * input + alpha * (x @ y)."""
    return tensor.addmm(input, x, y, beta=beta, alpha=alpha)


@op(rows=3, out="out")
def addcmul(
    input: Tensor, tensor1: Tensor, tensor2: Tensor, value: float = 1.0, out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """input + value * tensor1 * tensor2."""
    return input + tensor1 * tensor2 * (value if input.dtype.is_float else int(value))


@op
def bmm(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The products of two stacks of matrices."""
    return tensor.bmm(x, y)


@op
def dot(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The inner products along the last axis, which keeps the size 1."""
    return tensor.dot(x, y).reshape([*x.shape[:-1], 1])


@op
def t(input: Tensor, name: str | None = None) -> Tensor:
    """The transpose of a matrix. A vector stays as it is."""
    return tensor.t(input)


@op
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product along `dim`, by default the first axis of size 3."""
    return tensor.cross(input, other) if dim is None else tensor.cross(input, other, dim)


@op
def dist(x: Tensor, y: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm of x - y."""
    return at_least_1d(extreme(abs(x - y), None, False, p > 0) if math.isinf(p) else tensor.dist(x, y, p))


@op(out="out")
def kron(x: Tensor, y: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """The Kronecker product."""
    return tensor.kron(x, y)


@op(out="out")
def trace(
    input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """The sums of the diagonals of the axes `dim1` and `dim2`."""
    return at_least_1d(tensor.trace(input, offset, dim1, dim2))


@op
def tril(input: Tensor, diagonal: int = 0, name: str | None = None) -> Tensor:
    """`input` with zeros above `diagonal`."""
    return tensor.tril(input, diagonal)


@op
def triu(input: Tensor, diagonal: int = 0, name: str | None = None) -> Tensor:
    """`input` with zeros below `diagonal`."""
    return tensor.triu(input, diagonal)


@op
def diag(diagonal: Any) -> Tensor:
    """The square matrix that has this vector or array on its diagonal."""
    return tensor.diagflat(diagonal if isinstance(diagonal, Tensor) else tensor.to_tensor(diagonal))


@op
def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices in the axes `dim1` and `dim2`, with the last axis of `input` on a diagonal."""
    return tensor.diag_embed(input if isinstance(input, Tensor) else tensor.to_tensor(input), offset, dim1, dim2)


@op
def meshgrid(input: Sequence[Tensor], name: str | None = None) -> list[Tensor]:
    """Each vector along an axis of its own, and repeated along those of the others."""
    return list(tensor.meshgrid(*input))


@op
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """Whether all elements differ by at most atol + rtol * |other|."""
    return at_least_1d(tensor.allclose(input, other, rtol, atol, equal_nan))


@op(rows=2)
def elementwise_equal(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """x == y."""
    return x == y


@op
def has_inf(x: Tensor) -> Tensor:
    """Whether any element is infinite."""
    return at_least_1d(tensor.any(tensor.isinf(x)))


@op
def has_nan(x: Tensor) -> Tensor:
    """Whether any element is NaN."""
    return at_least_1d(tensor.any(tensor.isnan(x)))


@op
def isfinite(x: Tensor) -> Tensor:
    """Whether all elements are finite."""
    return at_least_1d(tensor.all(tensor.isfinite(x)))


@op
def rank(input: Tensor) -> Tensor:
    """The number of axes, as int32."""
    return from_array(np.array([input.ndim], np.int32))


@op
def size(input: Tensor) -> Tensor:
    """The number of elements, as int64."""
    return from_array(np.array([np.prod(input.shape)], np.int64))


@op(out="cond")
def is_empty(x: Tensor, cond: Tensor | None = None) -> Tensor:
    """Whether `x` has no elements, into `cond` if that is given."""
    return from_array(np.array([0 in x.shape]))
