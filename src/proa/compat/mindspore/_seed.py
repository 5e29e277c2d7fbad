"""The global seed."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator

import numpy as np

from proa.tensor import Generator, get_rng_state, set_rng_state
from proa.tensor import seed as seed_core

__all__ = ["set_seed", "get_seed"]

_seed: int | None = None
_streams: dict[int, Generator] = {}  # of the functions that were given a seed of their own
_rounds: dict[int | None, int] = {}  # the global seeds under which those have drawn, numbered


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
    _streams.clear()


def stream(seed: int) -> Generator:
    """The stream of the functions with `seed`. `set_seed` restarts it, with other numbers for each global seed."""
    if seed not in _streams:
        _streams[seed] = Generator().manual_seed((seed + (_rounds.setdefault(_seed, len(_rounds)) << 48)) % 2**63)
    return _streams[seed]


@contextlib.contextmanager
def drawing_from(seed: int | None) -> Iterator[None]:
    """A block in which all draws come from the stream of `seed`, unless that is None or 0."""
    if not seed:
        yield
        return
    own, usual = stream(seed), get_rng_state()
    set_rng_state([own.get_state()])
    try:
        yield
    finally:
        own.set_state(get_rng_state()[0])
        set_rng_state(usual)


def get_seed() -> int | None:
    """What `set_seed` was last given."""
    return _seed


def _get_graph_seed(op_seed: int | None, kernel_name: str) -> tuple[int, int]:
    """The two seeds for a random operator. With zeros it draws from the global stream."""
    return ((_seed or 0), op_seed) if op_seed else (0, 0)
