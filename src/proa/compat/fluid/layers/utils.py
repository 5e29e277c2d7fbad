"""Nested lists, tuples and dicts, and arguments that may be one number or several."""

from __future__ import annotations

from typing import Any

from proa.utils import assert_same_structure, flatten, map_structure, pack_sequence_as

__all__ = ["convert_to_list", "is_sequence", "flatten", "pack_sequence_as", "map_structure", "assert_same_structure"]


def convert_to_list(value: Any, n: int, name: str, dtype: Any = int) -> list[Any]:
    """`n` times a number of `dtype`, or the list of `n` such numbers."""
    try:
        items = [value] * n if isinstance(value, dtype) else list(value)
        if len([dtype(item) for item in items]) == n:
            return items
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} must be one {dtype.__name__} or a list of {n}, got {value!r}.")


def is_sequence(seq: Any) -> bool:
    """Whether `seq` is a level of a nest, and not a leaf."""
    return isinstance(seq, list | tuple | dict)
