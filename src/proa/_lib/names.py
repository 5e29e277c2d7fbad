"""The generated names of layers and parameters."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator


class UniqueNameGenerator:
    """A count for each key. Every name begins with `prefix`."""

    def __init__(self, prefix: str | None = None) -> None:
        self.prefix = prefix or ""
        self._counters: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

    def __call__(self, key: str) -> str:
        return f"{self.prefix}{key}_{next(self._counters[key])}"


generator = UniqueNameGenerator()


def generate(key: str) -> str:
    """`key_0`, then `key_1`, and so on."""
    return generator(key)


def switch(new_generator: UniqueNameGenerator | None = None) -> UniqueNameGenerator:
    """Go on with `new_generator`, or count from 0 again. Returns the generator so far."""
    global generator
    earlier, generator = generator, new_generator or UniqueNameGenerator()
    return earlier


@contextlib.contextmanager
def guard(new_generator: UniqueNameGenerator | str | None = None) -> Iterator[None]:
    """Count from 0 in a block, so that a network built twice has the same names. A string is a prefix."""
    earlier = switch(UniqueNameGenerator(new_generator) if isinstance(new_generator, str) else new_generator)
    try:
        yield
    finally:
        switch(earlier)
