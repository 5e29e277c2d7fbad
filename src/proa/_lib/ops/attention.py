"""Scaled dot-product attention."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator

from proa._engine.core.autocast import as_one_op
from proa._engine.core.checks import broadcast_shapes, check_float, check_same_dtype
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype, where, widened
from proa._engine.core.primitives.matmul import matmul, swap_last
from proa._engine.core.primitives.movement import moveaxis, positions, reshaped
from proa._engine.core.primitives.normalization import softmax
from proa._engine.core.primitives.recurrent import scan
from proa._engine.core.random import default_stream
from proa._engine.core.tensor import Tensor, scalar, spec_of
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.dropout import dropout, drops
from proa._lib.ops.support import number

_long: float = 256 * 256  # scores of one head, from which they outweigh the other activations
_PIECE = 1 << 21  # scores


@composite
def _weights(query: Tensor, key: Tensor, scale: Tensor, *mask: Tensor, is_causal: bool) -> Tensor:
    scores = matmul(widened(query) * scale, swap_last(widened(key)))
    shape, hidden = spec_of(scores).shape, scalar(-math.inf, scores.dtype)
    for given in mask:
        if broadcast_shapes("attention: the mask and the scores", spec_of(given).shape, shape) != shape:
            raise ShapeError(f"attention: a mask of shape {given.shape} does not fit scores of shape {list(shape)}.")
        scores = where(given, scores, hidden) if given.dtype is dtypes.bool_ else scores + astype(given, scores.dtype)
    if is_causal:
        scores = where(positions(shape, 3, dtypes.int32) <= positions(shape, 2, dtypes.int32), scores, hidden)
    return astype(softmax(scores, axis=3), query.dtype)


def _direct(query: Tensor, key: Tensor, value: Tensor, *rest: Tensor, is_causal: bool) -> Tensor:
    return matmul(_weights(query, key, *rest, is_causal=is_causal), value, order=(0, 2, 1, 3))


def _piecewise(*operands: Tensor, is_causal: bool) -> Tensor:
    """Attention on (query, key, value, scale, mask), looping over the batch and then the heads if it is long.

    Neither this nor its gradient holds more scores than those of one piece.
    """
    (*_, queries, _), (*_, keys, width) = spec_of(operands[0]).shape, spec_of(operands[2]).shape
    if queries * keys < _long:
        return _direct(*operands, is_causal=is_causal)
    shapes = [(1,) * (4 - x.ndim) + spec_of(x).shape for x in operands]
    batch = broadcast_shapes("attention", *(shape[:2] for shape in shapes[:3]))
    axis, pieces = int(batch[0] == 1), batch[0] * batch[1]
    if pieces <= 1 or pieces * queries * keys <= _PIECE or any(s[axis] not in (1, batch[axis]) for s in shapes):
        return _direct(*operands, is_causal=is_causal)
    varies = tuple(shape[axis] > 1 for shape in shapes)
    sequences = [
        reshaped(moveaxis(reshaped(x, shape), axis, 0), (batch[axis], *shape[:axis], 1, *shape[axis + 1 :]))
        for x, shape, is_sequence in zip(operands, shapes, varies)
        if is_sequence
    ]
    constants = [x for x, is_sequence in zip(operands, varies) if not is_sequence]
    body = _piece(varies, is_causal)
    (out,) = scan.many(*sequences, *constants, body=body, carries=0, sequences=len(sequences), reverse=False)
    return reshaped(out, (*batch, queries, width))


@functools.cache
def _piece(varies: tuple[bool, ...], is_causal: bool) -> Callable[..., list[Tensor]]:
    def body(*inputs: Tensor) -> list[Tensor]:
        slices, constants = iter(inputs), iter(inputs[sum(varies) :])
        return [
            _piecewise(*[next(slices if is_sequence else constants) for is_sequence in varies], is_causal=is_causal)
        ]

    return body


@as_one_op("attention")
def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    dropout_p: float = 0.0,
    need_weights: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """All attention goes through here. Returns the result and, if they are needed, the weights.

    Tensors are [batch, heads, length, width]. A float `mask` is added to the scores, and a bool one hides them
    where it is False. The result has its heads next to each other in memory, so that joining them is free.
    """
    q, k, v = query._value.spec, key._value.spec, value._value.spec
    if not (q.dtype is k.dtype is v.dtype and q.dtype.is_float):
        check_float("attention", q)
        check_same_dtype("attention", q, k, v)
    if q.shape[3] != k.shape[3] or k.shape[2] != v.shape[2]:
        raise ShapeError(
            f"attention: as [batch, heads, length, width], the query {query.shape} and the key {key.shape} need one "
            f"width, and the key and the value {value.shape} one length."
        )
    factor = scalar(max(q.shape[3], 1) ** -0.5 if scale is None else scale, dtypes.accumulator(q.dtype))
    rest = (factor,) if mask is None else (factor, mask)
    if not (dropout_p or need_weights):
        return _piecewise(query, key, value, *rest, is_causal=bool(is_causal)), None
    weights = _weights(query, key, *rest, is_causal=bool(is_causal))
    if drops("dropout", dropout_p):
        weights = dropout(weights, *default_stream.draw(), number(dropout_p, weights), axis=None, upscale=True)
    return matmul(weights, value, order=(0, 2, 1, 3)), weights


@contextlib.contextmanager
def in_one_piece() -> Iterator[None]:
    """For export: cutting long attention into pieces saves memory, but would tie the graph to its sizes."""
    global _long
    outer, _long = _long, math.inf
    try:
        yield
    finally:
        _long = outer
