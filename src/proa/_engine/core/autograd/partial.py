"""Gradients that touch only part of a tensor, kept small until a dense one is needed."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir.spec import Spec


class Patch(NamedTuple):
    """The gradient of a slice. Adding it in place keeps a loop over T slices at O(T), not O(T * T)."""

    spec: Spec
    add_to: Callable[[Tensor], Tensor]


class Rows(NamedTuple):
    """The gradient of row lookups: pairs of ids [n] and the rows [n, ...] to add there."""

    spec: Spec
    parts: tuple[tuple[Tensor, Tensor], ...]

    def joined(self) -> tuple[Tensor, Tensor]:
        from proa._engine.core.primitives.movement import concat  # whose module makes partial gradients

        if len(self.parts) == 1:
            return self.parts[0]
        ids, rows = zip(*self.parts)
        return concat(*ids, axis=0), concat(*rows, axis=0)

    def add_to(self, total: Tensor) -> Tensor:
        from proa._engine.core.primitives.lookup import scatter

        return scatter(total, *self.joined(), axis=0, add=True)


Gradient = Tensor | Patch | Rows


def dense(grad: Gradient) -> Tensor:
    return grad if isinstance(grad, Tensor) else grad.add_to(filled(grad.spec, 0))


def combine(total: Gradient | None, grad: Gradient) -> Gradient:
    if total is None:
        return grad
    if isinstance(total, Rows) and isinstance(grad, Rows):
        return Rows(total.spec, total.parts + grad.parts)
    return dense(total) + grad if isinstance(grad, Tensor) else grad.add_to(dense(total))
