"""Sharing a reader among processes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

__all__ = ["distributed_batch_reader"]


def distributed_batch_reader(batch_reader: Callable[[], Iterable[Any]]) -> Callable[[], Iterator[Any]]:
    """A reader of this trainer's batch from each round, in which every trainer gets one. A short round is dropped."""
    trainers, own = int(os.environ.get("PADDLE_TRAINERS_NUM", 1)), int(os.environ.get("PADDLE_TRAINER_ID", 0))
    if not 0 <= own < trainers:
        raise ValueError(f"PADDLE_TRAINER_ID is {own}, but PADDLE_TRAINERS_NUM is {trainers}.")
    return lambda: (batches[own] for batches in zip(*[iter(batch_reader())] * trainers))
