"""What programs ask about CUDA devices."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from proa._backends.xla import devices as xla
from proa._core import devices
from proa.device import _places
from proa.device._streams import Event, Stream, current_stream, stream_guard

__all__ = [
    "device_count", "empty_cache", "synchronize",
    "memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved",
    "reset_max_memory_allocated", "reset_max_memory_reserved", "Stream", "Event", "current_stream", "stream_guard",
    "get_device_name", "get_device_properties", "get_device_capability",
]  # fmt: skip


def device_count() -> int:
    """How many GPUs proa can use."""
    return len(xla.gpus())


def empty_cache() -> None:
    """Accepted without effect: XLA keeps the memory that it has taken."""


def synchronize(device: Any = None) -> None:
    """Wait until every op called so far has run, on whichever device."""
    devices.wait()


def _gpu(name: str, device: Any) -> Any:
    if device is None:
        device = _places.current()
    number = device.get_device_id() if isinstance(device, _places.Place) else int(str(device).rpartition(":")[2])
    if not 0 <= number < device_count():
        raise ValueError(f"{name}: there is no GPU {number}; proa can use {device_count()}.")
    return xla.gpus()[number]


def _statistic(name: str, device: Any, key: str) -> int:
    return int((_gpu(name, device).memory_stats() or {}).get(key, 0)) if device_count() else 0


def memory_allocated(device: Any = None) -> int:
    """Bytes of GPU memory that tensors take."""
    return _statistic("memory_allocated", device, "bytes_in_use")


def max_memory_allocated(device: Any = None) -> int:
    """The most that `memory_allocated` has been."""
    return _statistic("max_memory_allocated", device, "peak_bytes_in_use")


def memory_reserved(device: Any = None) -> int:
    """Bytes of GPU memory that XLA has taken."""
    return _statistic("memory_reserved", device, "pool_bytes")


def max_memory_reserved(device: Any = None) -> int:
    """The most that `memory_reserved` has been."""
    return _statistic("max_memory_reserved", device, "peak_pool_bytes")


def reset_max_memory_allocated(device: Any = None) -> None:
    """Without a GPU the peak stays 0. With one this is refused, as XLA cannot reset it."""
    if device_count():
        raise NotImplementedError("XLA cannot reset the peak of GPU memory.")


reset_max_memory_reserved = reset_max_memory_allocated


def get_device_name(device: Any = None) -> str:
    """The GPU's model."""
    return str(_gpu("get_device_name", device).device_kind)


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """The GPU's compute capability, as (major, minor)."""
    major, minor = _gpu("get_device_capability", device).compute_capability.split(".")
    return int(major), int(minor)


def get_device_properties(device: Any = None) -> SimpleNamespace:
    """The GPU's `name`, `major` and `minor`, and as `total_memory` the bytes that XLA may take."""
    (major, minor), total = get_device_capability(device), _statistic("get_device_properties", device, "bytes_limit")
    return SimpleNamespace(name=get_device_name(device), major=major, minor=minor, total_memory=total)
