"""Reductions, whose results have at least the shape [1], and products."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from proa import tensor
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor
from proa._lib.arguments import reduced_axes
from proa._lib.ops.numbers import unshared_max, unshared_min
from proa._lib.programs.op import op
from proa._lib.programs.ragged import like, row_wise
from proa.compat.fluid.layers._support import at_least_1d, integers

_KINDS = ("sum", "mean", "max", "min", "prod", "all", "any")

__all__ = ["mean", "matmul", "mul", "topk", "argmax", "argmin"]
__all__ += [f"reduce_{kind}" for kind in _KINDS]


def extreme(x: Tensor, axes: Any, keepdim: bool, is_max: bool) -> Tensor:
    """The maximum or minimum. Each element that equals it gets the whole gradient."""
    axes = reduced_axes("reduce_max" if is_max else "reduce_min", x, axes)
    result = (unshared_max if is_max else unshared_min)(x, axes=axes)
    return result if keepdim else reshaped(result, [size for axis, size in enumerate(x.shape) if axis not in axes])


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {kind: getattr(tensor, kind) for kind in _KINDS} | {
    "max": functools.partial(extreme, is_max=True),
    "min": functools.partial(extreme, is_max=False),
}


def _reduced(kind: str, x: Tensor, dim: Any, keep_dim: bool) -> Tensor:
    axes = ([] if dim is None else integers(dim)) or list(range(x.ndim))
    result = at_least_1d(astype(_FUNCTIONS[kind](x, axes or None, keepdim=keep_dim), x.dtype))
    return result if 0 in axes or -x.ndim in axes else like(result, x)


def _reduction(kind: str) -> Any:
    def reduce(input: Tensor, dim: Any = None, keep_dim: bool = False, name: str | None = None) -> Tensor:
        return _reduced(kind, input, dim, keep_dim)

    reduce.__name__ = reduce.__qualname__ = f"reduce_{kind}"
    reduce.__doc__ = f"`{kind}` over the axes `dim`, or over all."
    return op(reduce)


globals().update({f"reduce_{kind}": _reduction(kind) for kind in _KINDS})


@op
def mean(x: Tensor, name: str | None = None) -> Tensor:
    """The mean of all elements."""
    return _reduced("mean", x, None, False)


@op
def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """`alpha` times the product of two matrices, or stacks of them."""

    def product(x: Tensor) -> Tensor:
        result = at_least_1d(tensor.matmul(x, y, transpose_x, transpose_y))
        return result if alpha == 1 else result * alpha

    return row_wise(product, 1, x) if x.ndim > 1 and y.ndim == 2 and not transpose_x else like(product(x), x)


def as_matrix(x: Tensor, leading: int) -> Tensor:
    return reshaped(x, [math.prod(x.shape[:leading]), math.prod(x.shape[leading:])])


@op(rows=1)
def mul(x: Tensor, y: Tensor, x_num_col_dims: int = 1, y_num_col_dims: int = 1, name: str | None = None) -> Tensor:
    """The product of `x` and `y` as matrices whose rows are their first so many axes."""
    product = tensor.matmul(as_matrix(x, x_num_col_dims), as_matrix(y, y_num_col_dims))
    return reshaped(product, x.shape[:x_num_col_dims] + y.shape[y_num_col_dims:])


@op(stops=True)
def topk(input: Tensor, k: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The `k` largest along the last axis, and their indices. Both have `stop_gradient`."""
    return row_wise(lambda x: tuple(tensor.topk(x, integers(k)[0])), int(input.ndim > 1), input)


@op
def argmax(x: Tensor, axis: int = 0) -> Tensor:
    """The index of the largest along `axis`."""
    return at_least_1d(tensor.argmax(x, axis))


@op
def argmin(x: Tensor, axis: int = 0) -> Tensor:
    """The index of the smallest along `axis`."""
    return at_least_1d(tensor.argmin(x, axis))
