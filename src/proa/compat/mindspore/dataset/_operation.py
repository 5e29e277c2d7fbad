"""The base of the built-in transforms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np


class Operation:
    """A transform, for `Dataset.map` or to call. Given several columns, it treats them all alike."""

    _takes_stacks = False  # whether it draws nothing, and has `_on_stack` for many rows at once
    _can_wait = False  # whether rows that can be stacked after it can be before it
    _maps_levels = False  # whether each element of its result depends only on one element and on its channel
    _is_slow = False  # whether it is worth a worker process
    _parts: Sequence[Any] = ()

    def __call__(self, *values: Any) -> Any:
        if len(values) == 1:
            return self._apply(values[0])
        state, results = np.random.get_state(), []
        for value in values:
            np.random.set_state(state)
            results.append(self._apply(value))
        return tuple(results)

    def _apply(self, value: Any) -> Any:
        return self._on_stack(np.asarray(value)[None])[0, ...]

    def _on_stack(self, stack: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _require(self, condition: Any, message: str) -> None:
        if not condition:
            raise ValueError(f"{type(self).__name__}: {message}.")

    def _probability(self, prob: float) -> float:
        self._require(0 <= prob <= 1, f"prob must lie in [0, 1], got {prob}")
        return prob

    def _range(self, argument: str, value: Any, low: float = -np.inf, high: float = np.inf) -> tuple[Any, Any]:
        is_right = np.shape(value) == (2,) and low <= value[0] <= value[1] <= high
        self._require(is_right, f"{argument} must be a lower and an upper bound in [{low}, {high}], got {value!r}")
        return value[0], value[1]


def chained(functions: Iterable[Callable[..., Any]], values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Each function of what the one before it gave, where a tuple is several columns."""
    for function in functions:
        result = function(*values)
        values = result if isinstance(result, tuple) else (result,)
    return values


def leaves(functions: Iterable[Any]) -> list[Any]:
    """The functions, with those that only combine others replaced by them."""
    found = []
    for function in functions:
        found += leaves(function._parts) if isinstance(function, Operation) and function._parts else [function]
    return found


def happens(probability: float) -> bool:
    return np.random.random() < probability


def between(low: int, high: int) -> int:
    """A random integer, which may be either bound."""
    return low + int(np.random.random() * (high - low + 1))
