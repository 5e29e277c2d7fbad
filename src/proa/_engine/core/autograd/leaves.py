"""The gradients that leaf tensors keep between backward passes."""

from __future__ import annotations

from collections.abc import Iterable
from sys import getrefcount
from typing import NamedTuple

from proa._engine import release
from proa._engine.core.autograd.partial import Gradient, dense
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.primitives.elementwise import commit, conform, widened
from proa._engine.core.primitives.lookup import Rows
from proa._engine.core.tensor import Tensor, filled, spec_of, wrap, zeros_like
from proa._engine.core.value import Value, new_object
from proa._engine.core.views import write
from proa._engine.ir import dtypes
from proa._engine.ir.hot import hot
from proa._engine.ir.spec import Spec

# The data of a cleared gradient. It is told from other zeros by identity, and never added to anything.
CLEARED = float("0")
always_adds = False  # inside `Model`, which adds gradients up in any release


class SparseGrad(NamedTuple):
    """A leaf's gradient as ids and rows. It holds for as long as `leaf._grad` still has the value `shown`."""

    ids: Value
    rows: Value
    shown: Value


def _grad_spec(leaf: Tensor) -> Spec:
    spec = leaf._value.spec
    return spec.with_dtype(dtypes.accumulator(spec.dtype)) if leaf._has_wide_grad else spec


def keep_wide_grad(leaf: Tensor) -> None:
    """From now on, accumulate the gradient of a 16-bit `leaf` in float32."""
    leaf._has_wide_grad = True
    if (grad := get_grad(leaf)) is not None:
        write(grad, widened(wrap(grad._value))._value)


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
            total = dense(Rows(sparse.shown.spec, ((wrap(sparse.ids), wrap(sparse.rows)),)))
        write(leaf._grad, total._value)
        leaf._grad_rows = sparse._replace(shown=total._value)
    return leaf._grad


@hot
def grad_so_far(leaf: Tensor) -> Value | None:
    """What a new gradient must be added to, if anything."""
    grad = leaf._grad if leaf._grad_rows is None else get_grad(leaf)
    if grad is None or grad._value.data is CLEARED or (release.may_be_fluid() and _is_replaced(leaf)):
        return None
    return grad._value


def mark_as_fluids(tensors: Iterable[Tensor], is_made: bool = True) -> None:
    """Note that a function of fluid has made these, or else that one of its optimizers trains them."""
    for leaf in tensors:
        vars(leaf).setdefault("_is_made_by_fluid", is_made)


def _is_replaced(leaf: Tensor) -> bool:
    """In Paddle 1.x a backward pass replaces a gradient. If the release is a guess, the leaf's own era decides."""
    if always_adds or release.is_certain("paddle"):
        return not always_adds
    is_made = getattr(leaf, "_is_made_by_fluid", None)
    if not release.is_mixed() and (is_made or not leaf.persistable):
        return True
    if is_made is None:
        return False
    raise release.ambiguity(
        f"A second backward pass replaces the gradient of {leaf.name} in Paddle 1.x, and adds in 2.x"
    )


def accumulated(leaf: Tensor, earlier: Tensor | None, grad: Gradient) -> list[Tensor]:
    """The leaf's new gradient: one tensor in the leaf's own layout, or ids and rows. A failure leaves it as it was."""
    spec = _grad_spec(leaf)
    if earlier is None and isinstance(grad, Rows) and grad.spec is spec and spec.is_row_major:
        ids, rows = grad.joined()
        return [commit(filled(spec_of(ids), -1), ids), _succeeding(zeros_like(rows), rows)]
    total = conform(dense(grad) if earlier is None else earlier + dense(grad), spec)
    return [_succeeding(filled(spec, 0) if earlier is None else earlier, total)]


def _succeeding(old: Tensor, new: Tensor) -> Tensor:
    return new if new.dtype.is_complex or spec_of(old) is not spec_of(new) else commit(old, new)


def set_grad(leaf: Tensor, value: Value) -> None:
    set_grads((leaf,), (value,))


@hot
def set_grads(tensors: Iterable[Tensor], values: Iterable[Value]) -> None:
    for leaf, value in zip(tensors, values):
        grad = leaf._grad
        if grad is None:
            leaf._grad = wrap(value)
        elif grad._link is None:
            grad._value = value
        else:
            write(grad, value)


def set_sparse_grad(leaf: Tensor, ids: Value, rows: Value) -> None:
    shown = Value(leaf._value.spec.with_dtype(rows.spec.dtype), CLEARED)
    set_grad(leaf, shown)
    leaf._grad_rows = SparseGrad(ids, rows, shown)
    if getrefcount(leaf._grad) > 2:  # The user kept `.grad` from earlier, and will not ask for it again.
        get_grad(leaf)


@hot
def clear_grads(tensors: Iterable[Tensor], set_to_zero: bool) -> None:
    """`clear_grad` for those that are trained, with the usual case first."""
    for leaf in tensors:
        if leaf.stop_gradient:
            continue
        grad = leaf._grad
        if set_to_zero and grad is not None and grad._link is None and grad._value.spec is (spec := leaf._value.spec):
            zeros = new_object(Value)
            zeros.spec, zeros.data = spec, CLEARED
            grad._value, leaf._grad_rows = zeros, None
        else:
            clear_grad(leaf, set_to_zero)


def clear_grad(leaf: Tensor, set_to_zero: bool = True) -> None:
    if leaf._grad is not None:
        if set_to_zero:
            set_grad(leaf, Value(_grad_spec(leaf) if leaf._has_wide_grad else leaf._value.spec, CLEARED))
        else:
            leaf._grad = None
        leaf._grad_rows = None
