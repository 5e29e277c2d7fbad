"""What programs ask about CUDA devices. proa uses none, and the answers say so."""

from __future__ import annotations

from typing import Any

from proa._core import recorder

__all__ = [
    "device_count", "empty_cache", "synchronize",
    "memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved",
]  # fmt: skip


def device_count() -> int:
    """How many GPUs proa can use."""
    return 0


def empty_cache() -> None:
    """Release idle GPU memory, of which there is none."""


def synchronize(device: Any = None) -> None:
    """Wait until every op called so far has run, on whichever device."""
    recorder.synchronize()


def memory_allocated(device: Any = None) -> int:
    """Bytes of GPU memory that proa holds."""
    return 0


memory_reserved = max_memory_allocated = max_memory_reserved = memory_allocated
