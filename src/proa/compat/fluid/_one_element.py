"""Old scripts write `float(loss)` or `"%f" % loss` for an array of the shape [1], which today's NumPy refuses."""

from __future__ import annotations

from typing import Any

import numpy as np


class _OneElement(np.ndarray):
    """An array that converts to a number, as do those of one element computed from it. Its pickle is ordinary."""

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


def convertible(fetched: Any) -> Any:
    """`fetched`; if that is an array of one element, with at least one axis and converting to a number."""
    if isinstance(fetched, np.ndarray) and fetched.size == 1:
        return np.atleast_1d(np.asarray(fetched)).view(_OneElement)
    return fetched
