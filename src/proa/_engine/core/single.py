"""Arrays of one element that take the habits of every release: `loss.numpy()[0]` and `float(loss.numpy())`."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core import old_rules


class _Single(np.ndarray):
    """A 0-d array that also answers to `[0]`. All that is made from it, a pickle too, is an ordinary array."""

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[() if type(index) is int and index in (0, -1) and not self.ndim else index]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return self if array is self else np.asarray(array)[()]  # `total += loss.numpy()` stays indexable

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class _OneElement(np.ndarray):
    """Converts to a number, as do arrays of one element made from it. NumPy no longer allows that with axes."""

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return self if array is self else convertible(plain) if plain.ndim else plain[()]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


KINDS = _Single, _OneElement


def convertible(fetched: Any) -> Any:
    """`fetched`; if that is an array of one element, with at least one axis and converting to a number."""
    if isinstance(fetched, np.ndarray) and fetched.size == 1:
        return np.atleast_1d(np.asarray(fetched)).view(_OneElement)
    return fetched


def indexable(array: np.ndarray) -> np.ndarray:
    if array.size != 1:
        return array
    return array.view(_Single) if not array.ndim else convertible(array) if old_rules.has_old_shapes() else array
