"""How samples are joined into a batch."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine.core.recorder import peek
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir.errors import ShapeError

__all__ = ["default_collate_fn"]

_NUMERIC: Any = (np.ndarray, Tensor, numbers.Number, np.bool_)


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stack the arrays, tensors and numbers of the samples along a new first axis, field by field.

    Dicts stay dicts, tuples and lists become lists, and strings are listed. Stacked tensors have no history.
    """
    if not len(batch):
        raise ValueError("default_collate_fn: the batch has no samples.")
    return _collate(batch, "sample")


def _collate(items: Sequence[Any], field: str) -> Any:
    first = items[0]
    if isinstance(first, _NUMERIC):
        return _stack(items, field)
    if isinstance(first, str | bytes):
        return list(items)
    if isinstance(first, Mapping):
        keys = first.keys()
        _check_alike([isinstance(item, Mapping) and item.keys() == keys for item in items], items, field)
        return {key: _collate([item[key] for item in items], f"{field}[{key!r}]") for key in keys}
    if isinstance(first, Sequence):
        size = len(first)
        _check_alike([isinstance(item, (tuple, list, Sequence)) and len(item) == size for item in items], items, field)
        return [_collate(column, f"{field}[{place}]") for place, column in enumerate(zip(*items))]
    raise TypeError(
        f"DataLoader: {field} is {_describe(first)}, which cannot be batched. Return arrays, tensors, numbers or "
        "strings (ToTensor converts an image), or pass a collate_fn."
    )


def _stack(items: Sequence[Any], field: str) -> Any:
    has_tensors = isinstance(items[0], Tensor)
    arrays = [peek(item._value) if isinstance(item, Tensor) else item for item in items] if has_tensors else items
    try:
        stacked = np.array(arrays)
    except ValueError:
        shape = np.shape(arrays[0])
        _check_alike([isinstance(item, _NUMERIC) and np.shape(item) == shape for item in arrays], items, field)
        raise
    if stacked.dtype.kind in "OSU":  # NumPy would turn the numbers beside a None or a string into the like
        _check_alike([isinstance(item, _NUMERIC) for item in items], items, field)
    return from_array(stacked) if has_tensors else stacked


def _check_alike(is_alike: list[bool], items: Sequence[Any], field: str) -> None:
    if not all(is_alike):
        place = is_alike.index(False)
        raise ShapeError(
            f"DataLoader: {field} is {_describe(items[0])} in the first sample of the batch, but "
            f"{_describe(items[place])} in sample {place}. Make the samples alike, or pass a collate_fn that pads."
        )


def _describe(item: Any) -> str:
    if isinstance(item, np.ndarray | Tensor):
        return f"of shape {list(item.shape)}"
    if isinstance(item, Mapping):
        return f"a dict with the keys {list(item)}"
    kind = type(item).__name__
    return "None" if item is None else f"a {kind} of {len(item)}" if isinstance(item, list | tuple) else f"a {kind}"
