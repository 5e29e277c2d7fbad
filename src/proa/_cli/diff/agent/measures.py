"""How far two arrays are apart, and how far rounding may take them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .recording import Array, sample_of

VALUE, GRADIENT = "value", "gradient"
# For values, and for gradients. Where a run cannot go on from the other's values, both are `DRIFT` times as wide.
TOLERANCES = {"float64": (1e-8, 1e-7), "float32": (2e-4, 2e-3), "float16": (2e-2, 5e-2), "bfloat16": (5e-2, 1e-1)}
DRIFT = 10
SMALLEST_HALF = 2.0**-14  # Below it, float16 loses digits.


class Gap(NamedTuple):
    error: float
    place: list[int]  # of the element that differs the most
    theirs: Any
    ours: Any


def size_of(elements: np.ndarray, kind: str) -> float:
    """A value is judged by its worst element. One kink passed on the other side must not condemn a gradient."""
    sizes = np.abs(elements[np.isfinite(elements)].astype(np.result_type(elements, np.float32)))
    if not sizes.size:
        return 0.0
    return float(sizes.max() if kind == VALUE else np.sqrt(np.mean(np.square(sizes, dtype=np.float64))))


def gap_between(theirs: Array, ours: Array, kind: str, floor: float) -> Gap:
    """The error is a share of the size of `theirs`, or of `floor` if that is larger. Integers must be equal."""
    a, b = theirs.elements.ravel(), (ours if theirs.is_whole else ours.sampled()).elements.ravel()
    with np.errstate(all="ignore"):
        differs = (a != b) & ((a == a) | (b == b))
        if not differs.any():
            return Gap(0.0, [], None, None)
        if a.dtype.kind in "fc":
            apart = np.where(differs, np.abs(a.astype(np.result_type(a, np.float32)) - b), 0)
            apart[~np.isfinite(apart)] = np.inf
            place = int(apart.argmax())
            error = size_of(apart, kind) / max(size_of(a, kind), floor, 1e-30) if apart[place] < np.inf else np.inf
        else:
            place, error = int(differs.argmax()), np.inf
    flat = place if theirs.is_whole else int(sample_of(ours.elements.size)[place])
    index = [int(n) for n in np.unravel_index(flat, theirs.shape)] if theirs.shape else []
    return Gap(float(error), index, str(a[place]), str(b[place]))
