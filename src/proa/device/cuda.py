"""What programs ask about CUDA devices. proa uses none, and the answers say so."""

from __future__ import annotations

from typing import Any

from proa._core import recorder
from proa._unsupported import unsupported
from proa.device._streams import Event, Stream, current_stream, stream_guard

__all__ = [
    "device_count", "empty_cache", "synchronize",
    "memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved",
    "reset_max_memory_allocated", "reset_max_memory_reserved", "Stream", "Event", "current_stream", "stream_guard",
    "get_device_name", "get_device_properties", "get_device_capability",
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


def reset_max_memory_allocated(device: Any = None) -> None:
    """Count the peak of GPU memory from now. It stays 0."""


reset_max_memory_reserved = reset_max_memory_allocated
memory_reserved = max_memory_allocated = max_memory_reserved = memory_allocated
get_device_name, get_device_properties, get_device_capability = (
    unsupported(f"paddle.device.cuda.get_device_{what}", "it uses no GPU.")
    for what in ("name", "properties", "capability")
)
