"""Rows that travel along edges, and rows that are pooled by segment."""

from __future__ import annotations

import math
import operator
from typing import Any

from proa._engine.core.primitives.lookup import checked, take
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.recorder import peek
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.arguments import number, public
from proa._lib.ops.messages import REDUCTIONS, received
from proa._lib.ops.support import check_choice

_MESSAGES = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}


def _ends(name: str, what: str, index: Tensor, size: int, count: int) -> Tensor:
    if index.shape not in ([count], [count, 1]):
        raise ShapeError(f"{name}: {what} must have the shape [{count}], got {index.shape}.")
    return checked(f"{name}: {what}", reshaped(index, [count]), size)


def _edges(name: str, x: Tensor, source: Tensor, target: Tensor, size: Any) -> tuple[Tensor, Tensor, int]:
    if not x.ndim:
        raise ShapeError(f"{name}: x must have a row for each node, got no axes.")
    size, count = max(int(number(size) or 0), 0) or x.shape[0], source.size
    return _ends(name, "src_index", source, x.shape[0], count), _ends(name, "dst_index", target, size, count), size


def _aligned(x: Tensor, other: Tensor) -> Tensor:
    """Rows broadcast from their last axes."""
    return reshaped(x, [x.shape[0], *[1] * (other.ndim - x.ndim), *x.shape[1:]])


def _message(name: str, message_op: str, x: Tensor, y: Tensor) -> Tensor:
    check_choice(name, "message_op", message_op, _MESSAGES)
    result: Tensor = _MESSAGES[message_op](_aligned(x, y), _aligned(y, x))
    return result


@public
def send_u_recv(
    x: Tensor, src_index: Tensor, dst_index: Tensor, reduce_op: str = "sum", out_size: Any = None
) -> Tensor:
    """For each node, the "sum", "mean", "max" or "min" of the rows of `x` whose edges lead to it; zeros if none do.

    >>> x, source = paddle.to_tensor([1.0, 2.0, 4.0]), paddle.to_tensor([0, 1, 2])
    >>> paddle.geometric.send_u_recv(x, source, paddle.to_tensor([2, 2, 0])).tolist()
    [4.0, 0.0, 3.0]
    """
    check_choice("send_u_recv", "reduce_op", reduce_op, REDUCTIONS)
    return received(x, *_edges("send_u_recv", x, src_index, dst_index, out_size), reduce_op)


@public
def send_ue_recv(
    x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str = "add", reduce_op: str = "sum",
    out_size: Any = None,
) -> Tensor:  # fmt: skip
    """`send_u_recv` of messages that are a node's row of `x` "add", "sub", "mul" or "div" the edge's row of `y`."""
    check_choice("send_ue_recv", "reduce_op", reduce_op, REDUCTIONS)
    source, target, size = _edges("send_ue_recv", x, src_index, dst_index, out_size)
    if y.shape[:1] != source.shape:
        raise ShapeError(f"send_ue_recv: y must have a row for each of {source.size} edges, got {y.shape}.")
    own = _aligned(y, x).shape[1:]
    while own and own[-1] == 1:
        own = own[:-1]
    if message_op == "mul" and y.ndim <= x.ndim and own == x.shape[1 : 1 + len(own)] and y.dtype is x.dtype and x.size:
        return received(x, source, target, size, reduce_op, reshaped(y, [source.size, math.prod(own)]))
    return received(_message("send_ue_recv", message_op, take(x, source, axis=0), y), None, target, size, reduce_op)


@public
def send_uv(x: Tensor, y: Tensor, src_index: Tensor, dst_index: Tensor, message_op: str = "add") -> Tensor:
    """For each edge, its source's row of `x` "add", "sub", "mul" or "div" its target's row of `y`."""
    source, target, _ = _edges("send_uv", x, src_index, dst_index, len(y))
    return _message("send_uv", message_op, take(x, source, axis=0), take(y, target, axis=0))


def _pooled(reduce: str, data: Tensor, ids: Tensor) -> Tensor:
    name = f"segment_{reduce}"
    size = max(int(peek(ids._value).max(initial=-1)) + 1, 0)
    return received(data, None, _ends(name, "segment_ids", ids, size, len(data)), size, reduce)


@public
def segment_sum(data: Tensor, segment_ids: Tensor) -> Tensor:
    """Row i is the sum of the rows of `data` whose id is i, up to the largest id."""
    return _pooled("sum", data, segment_ids)


@public
def segment_mean(data: Tensor, segment_ids: Tensor) -> Tensor:
    """Like `segment_sum`, for the mean. An empty segment gives zeros."""
    return _pooled("mean", data, segment_ids)


@public
def segment_min(data: Tensor, segment_ids: Tensor) -> Tensor:
    """Like `segment_mean`, for the minimum."""
    return _pooled("min", data, segment_ids)


@public
def segment_max(data: Tensor, segment_ids: Tensor) -> Tensor:
    """Like `segment_mean`, for the maximum."""
    return _pooled("max", data, segment_ids)
