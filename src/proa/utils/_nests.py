"""Nests of lists, tuples and dicts. A dict's values count in the order of its sorted keys."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa._lib.trees import leaves, refilled, tree_map

__all__ = ["is_sequence", "flatten", "pack_sequence_as", "map_structure", "assert_same_structure"]

_mapped = tree_map((dict, Sequence), leaf=(str, bytes), by_key=True)
_visited = tree_map((dict, Sequence), leaf=(str, bytes), by_key=True, sequences="lists")  # A range cannot be rebuilt.


def is_sequence(seq: Any) -> bool:
    """Whether `seq` is a dict or a sequence other than a string."""
    return isinstance(seq, dict | Sequence) and not isinstance(seq, str | bytes)


def _children(nest: Any) -> list[Any]:
    return [nest[key] for key in sorted(nest)] if isinstance(nest, dict) else list(nest)


def flatten(nest: Any) -> list[Any]:
    """The leaves of `nest`.

    >>> paddle.utils.flatten({"b": 1, "a": [2, (3,)]})
    [2, 3, 1]
    """
    return leaves(nest, walk=_visited)


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """A nest like `structure` whose leaves are `flat_sequence`."""
    if (count := len(flatten(structure))) != len(flat_sequence):
        raise ValueError(f"pack_sequence_as: the structure has {count} leaves, but {len(flat_sequence)} were given.")
    return refilled(structure, flat_sequence, _mapped)


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raise unless the two are nested alike, and with `check_types` in the same kinds of container."""
    if not is_sequence(nest1) and not is_sequence(nest2):
        return
    both = f"{nest1!r:.80} and {nest2!r:.80}"
    if is_sequence(nest1) != is_sequence(nest2) or len(nest1) != len(nest2):
        raise ValueError(f"These are not nested alike: {both}.")
    if check_types and type(nest1) is not type(nest2):
        raise TypeError(f"These are different kinds of container: {both}.")
    if isinstance(nest1, dict) and isinstance(nest2, dict) and nest1.keys() != nest2.keys():
        raise ValueError(f"These have different keys: {both}.")
    for first, second in zip(_children(nest1), _children(nest2)):
        assert_same_structure(first, second, check_types)


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """A nest like the first, of what `func` gives for the matching leaves of all.

    >>> paddle.utils.map_structure(max, {"a": [1, 5]}, {"a": [2, 3]})
    {'a': [2, 5]}
    """
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types=False)
    return pack_sequence_as(structure[0], [func(*row) for row in zip(*map(flatten, structure))])
