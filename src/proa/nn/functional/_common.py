"""Linear maps, lookups and distances."""

from __future__ import annotations

from typing import Any

from proa._engine.core import views
from proa._engine.core.autocast import as_one_op
from proa._engine.core.checks import broadcast_shapes, check_axis, check_same_dtype
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked, scatter, take
from proa._engine.core.primitives.matmul import matmul
from proa._engine.core.primitives.movement import broadcast, iota, moveaxis, reshaped
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor, filled, read, scalar, spec_of, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import RangeError, ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.ops.numbers import select
from proa._lib.ops.support import formula, frozen, number
from proa._lib.spellings import also
from proa.nn.functional._activation import into
from proa.tensor import vector_norm


@composite
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    check_same_dtype("linear", *[spec_of(t) for t in (x, weight, bias) if t is not None])
    if not x.ndim or not weight.ndim or x.shape[-1] != weight.shape[-2:][0]:
        raise ShapeError(f"linear: x {x.shape} does not fit weight {weight.shape}, which is [in, out].")
    if weight.ndim == 1:
        y = reshaped(_linear(e.widened(x), e.widened(reshaped(weight, [weight.size, 1]))), x.shape[:-1])
    elif x.ndim == 1:
        y = matmul(e.widened(reshaped(x, [1, x.size])), e.widened(weight))
        y = reshaped(y, y.shape[:-2] + y.shape[-1:])
    else:
        y = matmul(e.widened(x), e.widened(weight))
    if bias is not None:
        broadcast_shapes("linear: result and bias", spec_of(y).shape, spec_of(bias).shape)
        y = y + e.widened(bias)
    return e.astype(y, x.dtype)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """x @ weight + bias, with weight [in, out], or [in] for a result without the last axis."""
    return _linear(x, weight) if bias is None else _linear(x, weight, bias)


@formula
def _bilinear(x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if not (x1.ndim == x2.ndim == 2 and x1.shape[0] == x2.shape[0] and weight.shape[1:] == [x1.shape[1], x2.shape[1]]):
        raise ShapeError(f"bilinear: x1 {x1.shape} and x2 {x2.shape} do not fit weight {weight.shape}.")
    forms = sum_(matmul(x1, weight) * x2, axes=(2,))
    return moveaxis(reshaped(forms, forms.shape[:2]), 0, 1) + bias


def bilinear(x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """x1 @ weight[k] @ x2 + bias[k] for each row of the inputs, with weight [out, in1, in2]."""
    return _bilinear(x1, x2, weight, number(0, x1) if bias is None else bias)


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    """`padding_idx` counted from the front."""
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise RangeError(f"embedding: padding_idx {padding_idx} is out of range [{-rows}, {rows}).")
    return None if padding_idx is None else padding_idx % rows


@composite
def _without_padding(ids: Tensor, *, row: int) -> Tensor:
    # `take` reads zeros for -1 and sends no gradient there, so the gradient stays row-sparse.
    return select(ids == row, -1, ids)


@composite
def _renormed(weight: Tensor, ids: Tensor, limit: Tensor, *, p: float) -> Tensor:
    rows = e.widened(take(weight, ids, axis=0))
    norm = vector_norm(rows, p, -1, keepdim=True)
    shrunk = e.astype(e.where(norm > limit, rows * (limit / (norm + 1e-7)), rows), weight.dtype)
    return e.commit(weight, scatter(weight, ids, shrunk, axis=0, add=False))


def embedding_renorm_(x: Tensor, weight: Tensor, max_norm: float, norm_type: float = 2.0) -> Tensor:
    """Shrink the rows of `weight` with the ids `x` to a norm of at most `max_norm`, in place."""
    ids = checked("embedding: id", x, weight.shape[0])
    views.write(weight, _renormed(wrap(weight._value), ids, number(max_norm, weight), p=norm_type)._value)
    return weight


@as_one_op("embedding")
def _looked_up(rows: Tensor) -> Tensor:
    # Mixed precision casts the rows and not the whole table, so the gradient stays row-sparse.
    return rows


@also(input="x")
def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rows of `weight` with the ids `x`; `padding_idx` gives zeros and no gradient.

    `max_norm` first shrinks the rows that are read, in `weight` itself. The gradient is row-sparse wherever
    that is exact, whatever `sparse` says; `sparse` lets Adam's `lazy_mode` skip the other rows too.
    """
    spec = weight._value.spec
    if spec.ndim != 2:
        raise ShapeError(f"embedding: weight must be [rows, size], got {weight.shape}.")
    ids = checked("embedding: id", x, spec.shape[0])
    if isinstance(max_norm, bool):  # Paddle 2 had `sparse` in this position.
        sparse = max_norm
    elif max_norm is not None:
        embedding_renorm_(x, weight, max_norm, norm_type)
    if padding_idx is not None:
        ids = _without_padding(ids, row=padding_row(padding_idx, spec.shape[0]))
    weight._has_lazy_rows = bool(sparse)  # type: ignore[attr-defined]
    rows = _looked_up(take(weight, ids, axis=0))
    if not scale_grad_by_freq:
        return rows
    counts = scatter(filled(Spec(spec.shape[:1], dtypes.int64), 0), ids, filled(spec_of(ids), 1), axis=0, add=True)
    uses = e.maximum(take(counts, ids, axis=0), scalar(1, dtypes.int64))
    return wrap(rows._value) + (rows - wrap(rows._value)) / reshaped(uses, [*ids.shape, 1])


@composite
def _one_hot(ids: Tensor, *, size: int) -> Tensor:
    return e.astype(reshaped(ids, [*ids.shape, 1]) == iota(size=size, dtype=dtypes.int64), dtypes.float32)


@also(input="x")
def one_hot(x: Tensor, num_classes: int | Tensor = -1, name: str | None = None) -> Tensor:
    """float32 rows with a 1 at each index of `x`, on a new last axis. By default the largest index ends the row."""
    classes = frozen(num_classes)
    if classes == -1:
        classes = int(read(x).max(initial=0)) + 1
    if classes < 1:
        raise ValueError(f"one_hot: num_classes must be positive or -1, got {classes}.")
    return _one_hot(checked("one_hot: index", x, classes), size=classes)


@composite
def _sequence_mask(lengths: Tensor, *, size: int, dtype: DType) -> Tensor:
    return e.astype(iota(size=size, dtype=dtypes.int64) < reshaped(lengths, [*lengths.shape, 1]), dtype)


def sequence_mask(
    x: Tensor, maxlen: int | Tensor | None = None, dtype: Any = "int64", name: str | None = None
) -> Tensor:
    """For each length in `x`, that many ones and then zeros up to `maxlen`, by default the longest."""
    size = int(read(x).max(initial=0)) if maxlen is None else frozen(maxlen)
    if size < 0:
        raise ValueError(f"sequence_mask: maxlen must not be negative, got {size}.")
    return _sequence_mask(x, size=size, dtype=dtypes.as_dtype(dtype))


@formula
def _label_smooth(label: Tensor, epsilon: Tensor, prior: Tensor | None = None) -> Tensor:
    if not label.ndim or (prior is not None and prior.size != label.shape[-1]):
        raise ShapeError(f"label_smooth: label {label.shape} needs a last axis of classes, as long as prior_dist.")
    spread = epsilon / label.shape[-1] if prior is None else epsilon * reshaped(prior, [prior.size])
    return (1 - epsilon) * label + spread


def label_smooth(
    label: Tensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, name: str | None = None
) -> Tensor:
    """(1 - epsilon) * label + epsilon * prior_dist, with a uniform prior by default. That gets no gradient."""
    if not 0 <= epsilon <= 1:
        raise ValueError(f"label_smooth: epsilon must be between 0 and 1, got {epsilon}.")
    return _label_smooth(label, number(epsilon, label), *([] if prior_dist is None else [wrap(prior_dist._value)]))


def _without_axis(x: Tensor, axis: int) -> Tensor:
    return reshaped(x, x.shape[:axis] + x.shape[axis + 1 :])


@formula
def _normalize(x: Tensor, *, p: float, axis: int, epsilon: float) -> Tensor:
    axis = 0 if x.ndim == 1 and axis == 1 else check_axis("normalize", axis, x.ndim)
    norm = vector_norm(x, p, axis, keepdim=True)
    return x / select(norm < epsilon, epsilon, norm)


@also(input="x", dim="axis", eps="epsilon")
def normalize(
    x: Tensor, p: float = 2, axis: int = 1, epsilon: float = 1e-12, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """`x` divided by its p-norm along `axis`, or by `epsilon` where that is larger."""
    out = None if isinstance(out, str) else out  # Paddle 2 had the name in this position.
    return into("normalize", out, _normalize(x, p=p, axis=axis, epsilon=epsilon))


@formula
def _cosine_similarity(x1: Tensor, x2: Tensor, *, axis: int, eps: float) -> Tensor:
    shape = broadcast_shapes("cosine_similarity", spec_of(x1).shape, spec_of(x2).shape)
    axes = (check_axis("cosine_similarity", axis, len(shape)),) if shape else ()
    x1, x2 = (x if spec_of(x).shape == shape else broadcast(x, shape=shape) for x in (x1, x2))
    squares = sum_(x1 * x1, axes=axes) * sum_(x2 * x2, axes=axes)
    cosine = sum_(x1 * x2, axes=axes) / e.sqrt(select(squares < eps * eps, eps * eps, squares))
    return _without_axis(cosine, axes[0]) if axes else cosine


@also(dim="axis")
def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """The dot product along `axis`, divided by the product of the lengths or by `eps` where that is larger."""
    return _cosine_similarity(x1, x2, axis=axis, eps=eps)


@formula
def _pairwise_distance(x: Tensor, y: Tensor, *, p: float, epsilon: float, keepdim: bool) -> Tensor:
    return vector_norm(x - y + epsilon, p, -1, keepdim)


@also(x1="x", x2="y", eps="epsilon")
def pairwise_distance(
    x: Tensor, y: Tensor, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The p-norm of x - y + epsilon along the last axis."""
    return _pairwise_distance(x, y, p=p, epsilon=epsilon, keepdim=keepdim)
