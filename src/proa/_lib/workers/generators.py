"""The three global generators that datasets and samplers draw from."""

from __future__ import annotations

import contextlib
import hashlib
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from proa._lib import generators

States = dict[str, Any]


class _Global(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]
    seed: Callable[[bytes], Any]


def _set_python_state(state: Any) -> None:
    version, words, spare = state
    random.setstate((version, tuple(words), spare))  # A file may have turned the tuples into lists.


GLOBALS = {
    "numpy": _Global(
        lambda: np.random.get_state(legacy=False),
        np.random.set_state,
        lambda noise: np.random.seed(np.frombuffer(noise, "<u4")),
    ),
    "random": _Global(random.getstate, _set_python_state, lambda noise: random.seed(int.from_bytes(noise))),
    "proa": _Global(
        generators.get_rng_state, generators.set_rng_state, lambda noise: generators.seed(int.from_bytes(noise[:7]))
    ),
}


def get_states(names: Iterable[str] = GLOBALS) -> States:
    return {name: GLOBALS[name].get_state() for name in names}


def set_states(states: States) -> None:
    for name, state in states.items():
        GLOBALS[name].set_state(state)


def reseed(names: Iterable[str], *key: int) -> None:
    """Seed each generator by a hash of its name and `key`: NumPy's and Python's would else run in step."""
    for name in names:
        GLOBALS[name].seed(hashlib.blake2b(repr((name, *key)).encode(), digest_size=16).digest())


def unchanged_since(states: States) -> list[str]:
    return [name for name, state in states.items() if _is_same(state, GLOBALS[name].get_state())]


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_is_same(a[key], b[key]) for key in a)
    return bool(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b)


@contextlib.contextmanager
def borrowed(states: States) -> Iterator[None]:
    """Draw from `states` for a while, and leave the generators as they were."""
    before = get_states(states)
    try:
        set_states(states)
        yield
    finally:
        set_states(before)
