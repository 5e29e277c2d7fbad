"""The tensors in nested arguments and results."""

from __future__ import annotations

from typing import Any, Callable

_MAX_ITEMS = 4096  # A longer list holds numbers.


def mapped(function: Callable[[Any], Any], kind: Any, tree: Any) -> Any:
    """`tree` with `function` of each item of this `kind`. A container in which nothing changes stays itself."""
    if isinstance(tree, kind):
        return function(tree)
    if not isinstance(tree, (list, tuple, dict)) or len(tree) > _MAX_ITEMS:
        return tree
    old = list(tree.values() if isinstance(tree, dict) else tree)
    new = [mapped(function, kind, item) for item in old]
    if all(a is b for a, b in zip(old, new)):
        return tree
    if isinstance(tree, dict):
        copied = tree.copy()
        for key, item in zip(list(tree), new):
            copied[key] = item
        return copied
    return type(tree)(*new) if hasattr(tree, "_fields") else type(tree)(new)


def leaves(kind: Any, tree: Any) -> list[Any]:
    found: list[Any] = []

    def keep(item: Any) -> Any:
        found.append(item)
        return item

    mapped(keep, kind, tree)
    return found


def replaced(kind: Any, tree: Any, items: list[Any]) -> Any:
    rest = iter(items)
    return mapped(lambda _: next(rest), kind, tree)
