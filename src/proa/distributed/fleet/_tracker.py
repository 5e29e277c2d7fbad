"""Named streams of random numbers, which stand in for the default one inside a context."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping

from proa._lib import generators
from proa._lib.generators import State, get_rng_state, set_rng_state
from proa.distributed._groups import get_rank

MODEL_PARALLEL_RNG = "model_parallel_rng"


class RNGStatesTracker:
    """Streams by name. Drawing from one leaves the default stream and the others where they were."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget every stream."""
        self.states_: dict[str, list[State]] = {}
        self.seeds_: set[int] = set()

    def add(self, name: str, seed: int) -> None:
        """Start a stream from `seed`. Both the name and the seed must be new."""
        if seed in self.seeds_:
            raise ValueError(f"RNGStatesTracker.add: another stream has the seed {seed}.")
        if name in self.states_:
            raise ValueError(f"RNGStatesTracker.add: there is a stream named {name!r} already.")
        self.states_[name] = [(int(seed), 0)]
        self.seeds_.add(seed)

    def get_states_tracker(self) -> dict[str, list[State]]:
        """Where each stream is now."""
        return dict(self.states_)

    def set_states_tracker(self, states: Mapping[str, list[State]]) -> None:
        """Restore what `get_states_tracker` returned."""
        self.states_ = dict(states)

    @contextlib.contextmanager
    def rng_state(self, name: str = MODEL_PARALLEL_RNG) -> Iterator[None]:
        """A context in which random functions draw from the stream `name`."""
        if name not in self.states_:
            raise ValueError(f"rng_state: no stream is named {name!r}. Add it first.")
        outer = get_rng_state()
        set_rng_state(self.states_[name])
        try:
            yield
        finally:
            self.states_[name] = get_rng_state()
            set_rng_state(outer)


_tracker = RNGStatesTracker()


def get_rng_state_tracker() -> RNGStatesTracker:
    """The process's tracker, whose streams `recompute` also rewinds."""
    return _tracker


def model_parallel_random_seed(seed: int | None = None) -> None:
    """Seed the default stream, and leave the tracker with one other. With no `seed` that one differs by rank."""
    _tracker.reset()
    _tracker.add(MODEL_PARALLEL_RNG, seed + 1 if seed else 2048 + 1 + get_rank())
    generators.seed(seed or 2048)
