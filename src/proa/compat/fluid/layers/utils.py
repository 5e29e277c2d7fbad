"""Nested lists, tuples and dicts, and arguments that may be one number or several."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa import utils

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


class _Leaf:
    def __init__(self, item: Any) -> None:
        self.item = item


def _sealed(nest: Any) -> Any:
    """`nest` with each leaf in a box. Cells replace `is_sequence` for a while, to have a shape count as one leaf."""
    if not is_sequence(nest):
        return _Leaf(nest)
    if isinstance(nest, dict):
        return type(nest)((key, _sealed(item)) for key, item in nest.items())
    items = list(map(_sealed, nest))
    return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)


def flatten(nest: Any) -> list[Any]:
    """The leaves in order; those of a dict by key."""
    return [leaf.item for leaf in utils.flatten(_sealed(nest))]


def pack_sequence_as(structure: Any, flat_sequence: Any) -> Any:
    """The items of `flat_sequence`, nested as `structure` is."""
    return utils.pack_sequence_as(_sealed(structure), flat_sequence)


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """`func` of the leaves at each place, nested as the first structure is."""
    return utils.map_structure(lambda *leaves: func(*(leaf.item for leaf in leaves)), *map(_sealed, structure))


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raise unless both are nested alike."""
    utils.assert_same_structure(_sealed(nest1), _sealed(nest2), check_types)
