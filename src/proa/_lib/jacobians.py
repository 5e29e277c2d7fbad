"""Jacobians and Hessians of results that are on the tape. A row costs a backward pass, made when it is first read."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core import old_rules
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.indexing import getitem
from proa._engine.core.primitives.movement import concat, reshaped
from proa._engine.core.tensor import Tensor, zeros_like
from proa._engine.ir.errors import ShapeError
from proa._lib.gradients import grad


def gradients(ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Any = None) -> list[Tensor]:
    """Gradients that can be differentiated again, with zeros where nothing depends on an input."""
    found = grad(ys, xs, seeds, create_graph=True, allow_unused=True)
    return [zeros_like(x) if each is None else each for x, each in zip(xs, found)]


def joined(tensors: Sequence[Tensor], batch: list[int]) -> Tensor:
    """All the elements in one vector, or in one for each entry of the batch."""
    if any(x.shape[: len(batch)] != batch for x in tensors):
        raise ShapeError(f"jacobian: expected one batch size, got shapes {[x.shape for x in tensors]}.")
    parts = [reshaped(x, [*batch, x.size // max([1, *batch])]) for x in tensors]
    return parts[0] if len(parts) == 1 else concat(*parts, axis=len(batch))


class Jacobian:
    """The derivatives of `ys` by `xs`. Index it to get a tensor; anything else works on the whole matrix."""

    shape: Sequence[int]

    def __init__(self, ys: Tensor, xs: Tensor, is_batched: bool = False) -> None:
        for what, x in (("ys", ys), ("xs", xs)):
            if x.ndim - is_batched not in (0, 1):
                ranks = "1 or 2 dimensions with" if is_batched else "0 or 1 dimensions without"
                raise ShapeError(f"jacobian: {what} must have {ranks} a batch axis, got shape {x.shape}.")
        self._prepare([ys], [xs], is_batched)
        self._has_rows, self.shape = ys.ndim > is_batched, [*ys.shape, *xs.shape[is_batched:]]

    def _prepare(self, ys: Sequence[Tensor], xs: Sequence[Tensor], is_batched: bool) -> None:
        self._batch = xs[0].shape[:is_batched]
        with grad_mode(True):
            self._ys = joined(ys, self._batch)
        self._xs, self._has_rows = xs, True
        self._rows: dict[int, Tensor] = {}
        self.shape = [*self._ys.shape, joined(xs, self._batch).shape[-1]]

    @old_rules.current
    def _row(self, index: int) -> Tensor:
        if index not in self._rows:
            with grad_mode(True):
                row = joined(gradients([getitem(self._ys, (..., index))], self._xs), self._batch)
                self._rows[index] = reshaped(row, [*self._batch, 1, row.shape[-1]])
        return self._rows[index]

    def __getitem__(self, index: Any) -> Tensor:
        items, axis = list(index) if isinstance(index, tuple) else [index], len(self._batch)
        rows: Sequence[int] = range(self._ys.shape[-1])
        if self._has_rows and len(items) > axis and all(isinstance(item, int | slice) for item in items):
            chosen = rows[items[axis]]
            if isinstance(chosen, int):
                rows, items[axis] = [chosen], 0
            elif chosen:
                rows, items[axis] = chosen, slice(None)
        shape = [len(rows) if a == axis and self._has_rows else size for a, size in enumerate(self.shape)]
        matrix = reshaped(concat(*map(self._row, rows), axis=axis), shape)
        return getitem(matrix, tuple(items)) if shape or items != [slice(None)] else matrix

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self[...], name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"


def _on_matrix(apply: Callable[[Any, Any], Any], is_swapped: bool) -> Callable[[Jacobian, Any], Any]:
    def method(self: Jacobian, other: Any) -> Any:
        operands = self[...], other[...] if isinstance(other, Jacobian) else other
        return apply(*(operands[::-1] if is_swapped else operands))

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"):
    setattr(Jacobian, f"__{_name}__", _on_matrix(getattr(operator, _name), False))
    setattr(Jacobian, f"__r{_name}__", _on_matrix(getattr(operator, _name), True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Jacobian, f"__{_name}__", _on_matrix(getattr(operator, _name), False))


class Hessian(Jacobian):
    """The Jacobian of a gradient."""


def _table(kind: type[Jacobian], ys: Any, xs: Any, batch_axis: int | None) -> Any:
    if batch_axis not in (None, 0):
        raise ValueError(f"{kind.__name__.lower()}: batch_axis must be None or 0, got {batch_axis}.")
    if not isinstance(ys, Tensor):
        return tuple(_table(kind, y, xs, batch_axis) for y in ys)
    if not isinstance(xs, Tensor):
        return tuple(_table(kind, ys, x, batch_axis) for x in xs)
    return kind(ys, xs, batch_axis is not None)


def jacobian(ys: Any, xs: Any, batch_axis: int | None = None) -> Any:
    """The Jacobian of a vector by a vector, or with `batch_axis=0` of each row by its row. Lists give tuples."""
    return _table(Jacobian, ys, xs, batch_axis)


def hessian(ys: Tensor, xs: Any, batch_axis: int | None = None) -> Any:
    """The second derivatives of one number, or of one for each row. A list of `xs` gives a tuple of tuples."""
    if ys.size != (1 if batch_axis is None else len(ys)):
        raise ShapeError(f"hessian: ys must hold one number, or one for each entry of a batch, got shape {ys.shape}.")
    first = gradients([ys], [xs] if isinstance(xs, Tensor) else xs)
    return _table(Hessian, first[0] if isinstance(xs, Tensor) else first, xs, batch_axis)
