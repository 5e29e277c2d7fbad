"""The gradients that leaf tensors keep between backward passes."""

from __future__ import annotations

from sys import getrefcount
from typing import NamedTuple

from proa._core.autograd.partial import Gradient, Rows, dense
from proa._core.autograd.tape import grad_mode
from proa._core.primitives.elementwise import conform
from proa._core.tensor import Tensor, wrap
from proa._core.value import Value
from proa._core.views import write

# The data of a cleared gradient. It is told from other zeros by identity, and never added to anything.
CLEARED = float("0")


class SparseGrad(NamedTuple):
    """A leaf's gradient as ids and rows. It holds for as long as `leaf._grad` still has the value `shown`."""

    ids: Value
    rows: Value
    shown: Value


def sparse_grad(leaf: Tensor) -> SparseGrad | None:
    sparse: SparseGrad | None = leaf._grad_rows
    if sparse is not None and (leaf._grad is None or leaf._grad._value is not sparse.shown):
        sparse = leaf._grad_rows = None
    return sparse


def get_grad(leaf: Tensor) -> Tensor | None:
    """The dense gradient. Reading it does not change how the next step computes."""
    sparse = sparse_grad(leaf)
    if sparse is not None and leaf._grad is not None and sparse.shown.data is CLEARED:
        with grad_mode(False):
            total = dense(Rows(leaf._value.spec, ((wrap(sparse.ids), wrap(sparse.rows)),)))
        write(leaf._grad, total._value)
        leaf._grad_rows = sparse._replace(shown=total._value)
    return leaf._grad


def grad_so_far(leaf: Tensor) -> Value | None:
    """What a new gradient must be added to, if anything."""
    grad = leaf._grad if leaf._grad_rows is None else get_grad(leaf)
    return None if grad is None or grad._value.data is CLEARED else grad._value


def accumulated(leaf: Tensor, earlier: Tensor | None, grad: Gradient) -> list[Tensor]:
    """The leaf's new gradient: one tensor in the leaf's own layout, or ids and rows."""
    spec = leaf._value.spec
    if earlier is None and isinstance(grad, Rows) and grad.spec is spec and spec.is_row_major:
        return list(grad.joined())
    return [conform(dense(grad) if earlier is None else earlier + dense(grad), spec)]


def set_grad(leaf: Tensor, value: Value) -> None:
    grad = leaf._grad
    if grad is None:
        leaf._grad = wrap(value)
    elif grad._views is None:
        grad._value = value
    else:
        write(grad, value)


def set_sparse_grad(leaf: Tensor, ids: Value, rows: Value) -> None:
    shown = Value(leaf._value.spec, CLEARED)
    set_grad(leaf, shown)
    leaf._grad_rows = SparseGrad(ids, rows, shown)
    if getrefcount(leaf._grad) > 2:  # The user kept `.grad` from earlier, and will not ask for it again.
        get_grad(leaf)


def clear_grad(leaf: Tensor, set_to_zero: bool = True) -> None:
    if leaf._grad is not None:
        if set_to_zero:
            set_grad(leaf, Value(leaf._value.spec, CLEARED))
        else:
            leaf._grad = None
        leaf._grad_rows = None
