"""Gradients that touch only part of a tensor, kept small until a dense one is needed."""

from __future__ import annotations

from proa._engine.core.primitives.lookup import Rows
from proa._engine.core.primitives.movement import Patch
from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir.hot import hot

Gradient = Tensor | Patch | Rows


def dense(grad: Gradient) -> Tensor:
    return grad if isinstance(grad, Tensor) else grad.add_to(filled(grad.spec, 0))


@hot
def combine(total: Gradient | None, grad: Gradient) -> Gradient:
    if total is None:
        return grad
    if isinstance(total, Rows) and isinstance(grad, Rows):
        return Rows(total.spec, total.parts + grad.parts)
    return dense(total) + grad if isinstance(grad, Tensor) else grad.add_to(dense(total))
