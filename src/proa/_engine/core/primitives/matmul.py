"""The matrix product."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from proa._engine.core.checks import broadcast_shapes, check_same_dtype
from proa._engine.core.primitive import Primitive
from proa._engine.core.primitives.elementwise import astype, conform, widened
from proa._engine.core.primitives.movement import moveaxis, reshaped
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor, spec_of
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.graph import Graph, Op
from proa._engine.ir.spec import Shape, Spec


class Contraction(Primitive):
    """A sum of products. Its kernels work in at least 32 bits, so 16-bit floats are widened and rounded once."""

    is_costly = True
    saves_inputs = True

    def expansion(self, op: Op) -> Graph | None:
        return super().expansion(op) if op.inputs[0].dtype.is_half else None

    def expand(self, x: Tensor, y: Tensor, **attrs: object) -> Tensor:
        return astype(self(widened(x), widened(y), **attrs), x.dtype)


def _is_thin(x: Spec, y: Spec) -> bool:
    """A result of one column would fill one lane of each tile, and a depth of one needs no sum. Loops do both better.

    This decides the order of the sum.
    """
    if not x.dtype.is_float or not x.size or not y.size:
        return False
    return x.shape[-1] == 1 or (y.shape[-1] == 1 and (x.shape[-1] >= 16 or math.prod(y.shape[:-2]) >= 16))


class Matmul(Contraction):
    """[..., m, k] times [..., k, n], with the leading axes broadcast. `order` is the result's layout."""

    def infer(self, x: Spec, y: Spec, *, order: Shape | None = None) -> Spec:
        check_same_dtype("matmul", x, y)
        if x.dtype is dtypes.bool_:
            raise DTypeError(f"matmul: expected numbers, got {x}.")
        if x.shape[-1] != y.shape[-2]:
            raise ShapeError(
                f"matmul: x {list(x.shape)} has {x.shape[-1]} columns but y {list(y.shape)} has {y.shape[-2]} rows."
            )
        batch = broadcast_shapes("matmul", x.shape[:-2], y.shape[:-2])
        return Spec((*batch, x.shape[-2], y.shape[-1]), x.dtype, order)

    def expansion(self, op: Op) -> Graph | None:
        return Primitive.expansion(self, op) if _is_thin(*op.inputs) else super().expansion(op)

    def expand(self, x: Tensor, y: Tensor, **attrs: Any) -> Tensor:
        if x.dtype.is_half:
            return super().expand(x, y, **attrs)
        result = x * y if x.shape[-1] == 1 else sum_(x * swap_last(y), axes=(max(x.ndim, y.ndim) - 1,))
        return conform(result, self.infer(spec_of(x), spec_of(y), **attrs))

    def reference(self, x: np.ndarray, y: np.ndarray, *, order: Shape | None = None) -> np.ndarray:
        return x.astype(np.float64) @ y.astype(np.float64) if x.dtype.kind == "f" else x @ y

    def gradient(self, grad: Tensor, out: Tensor, x: Tensor, y: Tensor, *, order: Shape | None = None) -> list[Tensor]:
        grad_x = _product_like(x, grad, swap_last(y))
        if y.ndim == 2:  # One product over all rows, rather than one for each batch entry and then a sum.
            rows = math.prod(x.shape[:-1])
            x, grad = reshaped(x, [rows, x.shape[-1]]), reshaped(grad, [rows, grad.shape[-1]])
        return [grad_x, _product_like(y, swap_last(x), grad)]


matmul = Matmul("matmul")


def swap_last(x: Tensor) -> Tensor:
    return moveaxis(x, -1, -2)


def _product_like(like: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """a @ b in the layout of `like`, so that undoing the transposes that made `like` copies nothing."""
    spec = spec_of(like)
    return matmul(a, b) if spec.is_row_major or max(a.ndim, b.ndim) != spec.ndim else matmul(a, b, order=spec.order)
