"""Checks shared by readers, samplers and the loader."""

from __future__ import annotations

import numbers
from typing import Any


def count(name: str, argument: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name}: {argument} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def batch_count(samples: int, batch_size: int, drop_last: bool) -> int:
    return samples // batch_size if drop_last else -(-samples // batch_size)
