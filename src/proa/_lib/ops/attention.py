"""Scaled dot-product attention."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence

from proa._engine.core.autocast import as_one_op
from proa._engine.core.checks import broadcast_shapes, check_float, check_same_dtype
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype, where, widened
from proa._engine.core.primitives.matmul import matmul, swap_last
from proa._engine.core.primitives.movement import Span, concat, iota, moveaxis, positions, reshaped, take_slice
from proa._engine.core.primitives.normalization import softmax
from proa._engine.core.primitives.recurrent import scan
from proa._engine.core.random import default_stream
from proa._engine.core.tensor import Tensor, scalar, spec_of
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Shape
from proa._engine.ir.symbols import LARGEST, ceil_div, minimum
from proa._lib.ops.dropout import dropout, dropout_of_rows, drops
from proa._lib.ops.support import number

_long = 256 * 256  # scores of one head, from which they outweigh the other activations
_PIECE = 1 << 21  # scores
_ROWS = 1024  # queries in a piece of one head. Each such piece has a gradient for all the keys and values.
_STAIR = 64  # queries, a multiple of which see the same keys under a causal mask

Attention = Callable[..., Tensor]  # of the query, the key, the value, the scale and any further operands


def _check_mask(mask: Tensor, shape: Shape) -> None:
    if broadcast_shapes("attention: the mask and the scores", spec_of(mask).shape, shape) != shape:
        raise ShapeError(f"attention: a mask of shape {mask.shape} does not fit scores of shape {list(shape)}.")


@composite
def _weights(query: Tensor, key: Tensor, scale: Tensor, *masks: Tensor, is_causal: bool) -> Tensor:
    scores = matmul(widened(query) * scale, swap_last(widened(key)))
    shape, hidden = spec_of(scores).shape, scalar(-math.inf, scores.dtype)
    for mask in masks:
        _check_mask(mask, shape)
        scores = where(mask, scores, hidden) if mask.dtype is dtypes.bool_ else scores + astype(mask, scores.dtype)
    if is_causal:
        scores = where(positions(shape, 3, dtypes.int32) <= positions(shape, 2, dtypes.int32), scores, hidden)
    return astype(softmax(scores, axis=3), query.dtype)


@functools.cache
def _direct(is_causal: bool, has_dropout: bool) -> Attention:
    """The last operands are the queries' positions if it `is_causal`, and then those of `dropout_of_rows`."""

    def attention(query: Tensor, key: Tensor, value: Tensor, scale: Tensor, *rest: Tensor) -> Tensor:
        masks, noise = ([*rest[:-4]], rest[-4:]) if has_dropout else ([*rest], ())
        if is_causal:
            masks[-1] = positions(swap_last(key).shape, 3, dtypes.int32) <= masks[-1]
        weights = _weights(query, key, scale, *masks, is_causal=False)
        return matmul(dropout_of_rows(weights, *noise) if noise else weights, value, order=(0, 2, 1, 3))

    return attention


@functools.cache
def _body(attention: Attention, varies: tuple[bool, ...]) -> Callable[..., list[Tensor]]:
    def body(*inputs: Tensor) -> list[Tensor]:
        slices, constants = iter(inputs), iter(inputs[sum(varies) :])
        return [attention(*[next(slices if is_sequence else constants) for is_sequence in varies])]

    return body


def _scanned(
    attention: Attention, operands: Sequence[Tensor], varies: tuple[bool, ...], axis: int, count: int
) -> Tensor:
    """One after another, for `count` equal parts along `axis`. The gradient computes each part's scores again."""

    def parted(x: Tensor) -> Tensor:
        shape = spec_of(x).shape
        return moveaxis(reshaped(x, (*shape[:axis], count, shape[axis] // count, *shape[axis + 1 :])), axis, 0)

    sequences = [parted(x) for x, is_sequence in zip(operands, varies) if is_sequence]
    constants = [x for x, is_sequence in zip(operands, varies) if not is_sequence]
    (out,) = scan.many(
        *sequences, *constants, body=_body(attention, varies), carries=0, sequences=len(sequences), reverse=False
    )
    shape = spec_of(out).shape[1:]
    return reshaped(moveaxis(out, 0, axis), (*shape[:axis], count * shape[axis], *shape[axis + 1 :]))


def _have_queries(operands: Sequence[Tensor]) -> tuple[bool, ...]:
    return True, False, False, *[x.ndim == 4 and x.shape[2] > 1 for x in operands[3:]]


def _of_queries(operands: Sequence[Tensor], queries: Span) -> list[Tensor]:
    return [take_slice(x, {2: queries}) if has else x for x, has in zip(operands, _have_queries(operands))]


def _in_rows(attention: Attention, operands: Sequence[Tensor]) -> Tensor:
    queries = spec_of(operands[0]).shape[2]
    count = ceil_div(queries, _ROWS)
    size = queries // count
    if count > 1 and (rest := queries - count * size):
        parts = [_of_queries(operands, Span(0, count * size)), _of_queries(operands, Span(count * size, rest))]
        return concat(_in_rows(attention, parts[0]), attention(*parts[1]), axis=2)
    return _scanned(attention, operands, _have_queries(operands), 2, count)


def _stairs(operands: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    """The operands of some queries at a time, without the keys that a causal mask hides from all of those."""
    queries, keys = spec_of(operands[0]).shape[2], spec_of(operands[1]).shape[2]
    count = 8 if queries >= 16 * _STAIR else 4 if queries >= 4 * _STAIR else 1
    size = queries // count
    for index in range(count):
        own = Span(index * size, size if index < count - 1 else queries - index * size)
        query, key, value, *rest = _of_queries(operands, own)
        seen = Span(0, minimum(own.start + own.size, keys))
        rest = [take_slice(x, {3: seen}) if x.ndim == 4 and x.shape[3] > 1 else x for x in rest]
        yield [query, take_slice(key, {2: seen}), take_slice(value, {2: seen}), *rest]


@functools.cache
def _piecewise(is_causal: bool, has_dropout: bool) -> Attention:
    """`_direct`, looping over the batch, the heads and the queries until a piece is small.

    Neither this nor its gradient holds more scores than those of one piece.
    """

    def attention(*operands: Tensor) -> Tensor:
        shapes, direct = [spec_of(x).shape for x in operands], _direct(is_causal, has_dropout)
        batch = broadcast_shapes("attention", *(shape[:2] for shape in shapes[:3]))
        is_small = batch[0] * batch[1] * shapes[0][2] * shapes[1][2] <= _PIECE
        if not is_small and batch[0] * batch[1] > 1:
            axis = int(batch[0] == 1)
            varies = tuple(bool(shape) and shape[axis] > 1 for shape in shapes)
            return _scanned(attention, operands, varies, axis, batch[axis])
        parts = _stairs(operands) if is_causal else [operands]
        results = [direct(*part) if is_small else _in_rows(direct, part) for part in parts]
        return concat(*results, axis=2) if len(results) > 1 else results[0]

    return attention


def _long_attention(operands: list[Tensor], mask: Tensor | None, is_causal: bool, dropout_p: float) -> Tensor:
    query, key = [spec_of(x).shape for x in operands[:2]]
    shape = (*broadcast_shapes("attention", query[:2], key[:2]), query[2], key[2])
    if mask is not None:
        _check_mask(mask, shape)
        operands.append(reshaped(mask, [1, 1, 1, 1, *mask.shape][-4:]))
    if is_causal:
        operands.append(positions(shape, 2, dtypes.int32))
    if has_dropout := drops("dropout", dropout_p):
        starts = reshaped(iota(size=math.prod(shape[:3]), dtype=dtypes.int64) * shape[3], (*shape[:3], 1))
        operands += starts, *default_stream.draw(), number(dropout_p, operands[0])
    return _piecewise(is_causal, has_dropout)(*operands)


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
    scores = q.shape[2] * k.shape[2]
    if not need_weights and scores >= _long and (is_causal or scores * q.shape[0] * q.shape[1] > _PIECE):
        return _long_attention([query, key, value, factor], mask, bool(is_causal), dropout_p), None
    weights = _weights(query, key, factor, *[] if mask is None else [mask], is_causal=bool(is_causal))
    if drops("dropout", dropout_p):
        weights = dropout(weights, *default_stream.draw(), number(dropout_p, weights), axis=None, upscale=True)
    return matmul(weights, value, order=(0, 2, 1, 3)), weights if need_weights else None


@contextlib.contextmanager
def in_one_piece() -> Iterator[None]:
    """For export: cutting long attention into pieces saves memory, but would tie the graph to its sizes."""
    global _long
    outer, _long = _long, LARGEST**2 + 1
    try:
        yield
    finally:
        _long = outer
