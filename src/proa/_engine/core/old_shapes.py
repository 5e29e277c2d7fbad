"""Before Paddle 2.5 there were no 0-d tensors: what has no axes now had the shape [1].

Only programs see that. proa's own code keeps its 0-d results, so no traced graph depends on the release.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

import numpy as np

from proa._engine import release

# These call the API on a program's behalf.
_PROXIES = ("proa.compat.fluid", "proa.static._mode", "proa._lib.programs.probe", "proa._lib.programs.replay")


def is_followed() -> bool:
    return release.of("paddle") < (2, 5)


def _is_program(frame: FrameType | None, proxies: tuple[str, ...] = _PROXIES) -> bool:
    while frame is not None and frame.f_code.co_filename.endswith(":template"):  # static mode's stand-in for a function
        frame = frame.f_back
    module = "" if frame is None else frame.f_globals.get("__name__") or ""
    return not module.startswith("proa.") or module.startswith(proxies)


def applies() -> bool:
    """Whether the function that asks was called by a program written for such a release."""
    return is_followed() and _is_program(sys._getframe(1).f_back)


def is_fluids_own_call() -> bool:
    """Whether the function that asks was called by a program that may be for Paddle 1.x, and not on its behalf."""
    return release.may_be_fluid() and _is_program(sys._getframe(1).f_back, ())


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


def convertible(fetched: Any) -> Any:
    """`fetched`; if that is an array of one element, with at least one axis and converting to a number."""
    if isinstance(fetched, np.ndarray) and fetched.size == 1:
        return np.atleast_1d(np.asarray(fetched)).view(_OneElement)
    return fetched


def indexable(array: np.ndarray) -> np.ndarray:
    """`array` for the program that called the function that asks, which may write `loss.numpy()[0]`.

    One for an old release may also write `float(loss.numpy())`.
    """
    if array.size != 1 or not _is_program(sys._getframe(1).f_back):
        return array
    return array.view(_Single) if not array.ndim else convertible(array) if is_followed() else array
