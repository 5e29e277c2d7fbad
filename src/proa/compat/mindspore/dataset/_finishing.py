"""The operations that have waited for a finished batch."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import wrap
from proa._engine.core.value import Value
from proa._engine.ir import dtypes
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.spec import Spec
from proa._lib.data import rgb

_PIECE = 1 << 16  # elements


class _Holder(np.ndarray):
    """The base of a batch that lies in the engine's memory, which it keeps from being lent again."""

    value: Value


def taken_over(batch: np.ndarray) -> Core | None:
    """A tensor on the very memory of `batch`, if that is fresh from `finished` and the engine's."""
    holder = batch.base
    return wrap(holder.value) if isinstance(holder, _Holder) and holder.shape == batch.shape else None


def _applied(operations: list[Any], stack: np.ndarray) -> np.ndarray:
    return functools.reduce(lambda stack, each: each._on_stack(stack), operations, stack)


def _tables(operations: list[Any], batch: np.ndarray) -> np.ndarray | None:
    """What each level of each channel becomes, if the operations only turn RGB bytes into planes of floats."""
    if not rgb.is_rgb(batch[0]) or not all(each._maps_levels for each in operations):
        return None
    try:
        tables = _applied(operations, np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 1, 256, 3))
    except RuntimeError:  # Their numbers go with another axis than the channels.
        return None
    return tables.reshape(3, 256) if (tables.shape, tables.dtype) == ((1, 3, 1, 256), np.float32) else None


def finished(operations: list[Any], batch: np.ndarray) -> np.ndarray:
    """`batch` after all `operations`."""
    if (tables := _tables(operations, batch)) is not None:
        spec = Spec((len(batch), 3, *batch.shape[1:3]), dtypes.float32)
        buffer = Buffer(spec.nbytes)
        # Without the further view, NumPy would skip the holder as the base.
        holder: Any = buffer.array(spec, _Holder).view()
        holder.value = Value(spec, buffer)
        rgb.into_planes(batch, tables, planes := holder.view(np.ndarray))
        return np.asarray(planes)
    # Each piece goes through all operations while it is in the cache.
    step, result = max(_PIECE // max(batch[0].size, 1), 1), batch
    for start in range(0, len(batch), step):
        piece = _applied(operations, batch[start : start + step])
        result = result if start else np.empty((len(batch), *piece.shape[1:]), piece.dtype)
        result[start : start + step] = piece
    return result
