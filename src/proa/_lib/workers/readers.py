"""Readers: functions that return an iterator of samples."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from proa._lib.workers.arguments import count


def chunks(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    iterator = iter(items)
    while len(chunk := list(itertools.islice(iterator, size))) == size:
        yield chunk
    if chunk and not drop_last:
        yield chunk


def batch(
    reader: Callable[[], Iterable[Any]], batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[list[Any]]]:
    """A reader that yields the samples of `reader` in lists of `batch_size`."""
    if not callable(reader):
        raise TypeError(f"batch: reader must be a function that returns the samples, got {type(reader).__name__}.")
    size = count("batch", "batch_size", int(batch_size))

    def batched() -> Iterator[list[Any]]:
        return chunks(reader(), size, drop_last)

    return batched
