"""Sharing a reader among processes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from proa._lib.communication.launched import place

__all__ = ["distributed_batch_reader"]


def distributed_batch_reader(batch_reader: Callable[[], Iterable[Any]]) -> Callable[[], Iterator[Any]]:
    """A reader of this trainer's batch from each round, in which every trainer gets one. A short round is dropped."""
    trainers, own, _ = place()
    return lambda: (batches[own] for batches in zip(*[iter(batch_reader())] * trainers))
