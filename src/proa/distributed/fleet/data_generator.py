"""Filters that turn lines of text into the slot format: for each slot, its length and then its values."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

__all__ = ["DataGenerator", "MultiSlotDataGenerator", "MultiSlotStringDataGenerator"]


class DataGenerator:
    """A subclass defines `generate_sample`. A sample is a list of (slot name, values)."""

    def __init__(self) -> None:
        self.batch_size_ = 32

    def set_batch(self, batch_size: int) -> None:
        """Set how many samples `generate_batch` is given."""
        self.batch_size_ = batch_size

    def generate_sample(self, line: str | None) -> Callable[[], Iterator[Any]]:
        """A generator function of the samples in `line`."""
        raise NotImplementedError(f"{type(self).__name__} must define generate_sample.")

    def generate_batch(self, samples: list[Any]) -> Callable[[], Iterator[Any]]:
        """A generator function of what to write for a batch of samples; by default the samples."""
        return lambda: iter(samples)

    def run_from_stdin(self) -> None:
        """Write the samples of each line of the standard input."""
        self._run(sys.stdin)

    def run_from_memory(self) -> None:
        """Write the samples of `generate_sample(None)`."""
        self._run([None])

    def _run(self, lines: Iterable[str | None]) -> None:
        samples = (sample for line in lines for sample in self.generate_sample(line)() if sample is not None)
        while batch := list(itertools.islice(samples, self.batch_size_)):
            sys.stdout.writelines(map(self._gen_str, self.generate_batch(batch)()))

    def _gen_str(self, line: Any) -> str:
        if not isinstance(line, list | tuple | zip):
            raise ValueError(f"A sample must be a list of (name, values), got {type(line).__name__}.")
        slots = list(line)
        self._check(slots)
        return " ".join(str(word) for _, values in slots for word in (len(values), *values)) + "\n"

    def _check(self, slots: list[Any]) -> None:
        pass


class MultiSlotStringDataGenerator(DataGenerator):
    """For values that are already strings."""


class MultiSlotDataGenerator(DataGenerator):
    """For ints and floats. Every sample must have the same slots, and none may be empty."""

    def _check(self, slots: list[Any]) -> None:
        names = [name for name, _ in slots]
        if names != (first := vars(self).setdefault("_slot_names", names)):
            raise ValueError(f"A sample has the slots {names}, but the first had {first}.")
        for name, values in slots:
            if not (isinstance(values, list) and values and all(isinstance(value, int | float) for value in values)):
                raise ValueError(f"The slot {name!r} needs a list of one or more ints or floats, got {values!r:.80}.")
