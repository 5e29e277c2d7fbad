"""The global seed."""

from __future__ import annotations

import random

import numpy as np

from proa.tensor import seed as seed_core

__all__ = ["set_seed", "get_seed"]

_seed: int | None = None


def set_seed(seed: int) -> None:
    """Seed random ops, initializers, and the global generators of NumPy and Python."""
    global _seed
    if not isinstance(seed, int | np.integer) or isinstance(seed, bool):
        raise TypeError(f"set_seed: seed must be an integer, got {seed!r}.")
    if seed < 0:
        raise ValueError(f"set_seed: seed must not be negative, got {seed}.")
    _seed = int(seed)
    np.random.seed(_seed % 2**32)
    random.seed(_seed)
    seed_core(_seed)


def get_seed() -> int | None:
    """What `set_seed` was last given."""
    return _seed
