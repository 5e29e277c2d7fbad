"""Random generators as objects, and the state of the default one."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from typing import Any

from proa._engine.core import random
from proa._lib.places import resolve

State = tuple[int, int]  # the seed, and how many draws were made


class Generator:
    """A stream of random numbers of its own, for the `generator` argument of the random functions."""

    def __init__(self, device: Any = None) -> None:
        resolve("Generator", device)
        self._stream = random.Stream()

    def manual_seed(self, seed: int) -> Generator:
        """Start again from `seed`."""
        self.set_state((seed, 0))
        return self

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._stream.seed

    def get_state(self) -> State:
        """All that `set_state` needs to continue from here."""
        return self._stream.seed, self._stream.draws

    def set_state(self, state: State) -> None:
        """Continue from where `get_state` was called."""
        try:
            self._stream.seed, self._stream.draws = map(operator.index, state)
        except (TypeError, ValueError):
            raise ValueError(f"A generator's state is an integer seed and a count, got {state!r:.80}.") from None


default = Generator()


def seed(seed: int) -> Generator:
    """Restart the default generator from `seed`, and return it. NumPy's and Python's generators are left alone."""
    return default.manual_seed(int(seed))


def seed_from_entropy() -> int:
    """Seed the default generator from the system's entropy, and return that seed."""
    seed(drawn := int.from_bytes(os.urandom(8)) >> 1)
    return drawn


def get_rng_state(device: Any = None) -> list[State]:
    """The state of the default generator, in a list with one entry for each device."""
    resolve("get_rng_state", device)
    return [default.get_state()]


def set_rng_state(state_list: Sequence[State], device: Any = None) -> None:
    """Restore what `get_rng_state` returned."""
    resolve("set_rng_state", device)
    if len(state_list) != 1:
        raise ValueError(f"set_rng_state: expected a list of one state, got {len(state_list)}.")
    default.set_state(state_list[0])
