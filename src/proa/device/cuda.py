"""What programs ask about CUDA devices."""

from __future__ import annotations

import ctypes
import warnings
from types import SimpleNamespace
from typing import Any

from proa._engine.backends.xla import devices as xla
from proa._engine.core import devices
from proa._lib import gpus, places
from proa.device._streams import Event, Stream, current_stream, stream_guard

__all__ = [
    "device_count", "empty_cache", "synchronize",
    "memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved",
    "reset_max_memory_allocated", "reset_max_memory_reserved", "Stream", "Event", "current_stream", "stream_guard",
    "get_device_name", "get_device_properties", "get_device_capability",
]  # fmt: skip

_MAJOR, _MINOR = 75, 76  # the driver's attributes for the compute capability


def device_count() -> int:
    """How many GPUs are visible and can be used. Asking opens none."""
    if not (count := xla.count()) and xla.failure:  # or a program that asks first would take the CPU in silence
        warnings.warn(f"No GPU can be used.{gpus.why()}", stacklevel=1)
    return count


def empty_cache() -> None:
    """Accepted without effect: XLA keeps the memory that it has taken."""


def synchronize(device: Any = None) -> None:
    """Wait until every op called so far has run, on whichever device."""
    devices.wait()


def _number(name: str, device: Any) -> int:
    if device is None:
        device = places.current() if places.current().is_gpu_place() else gpus.own()
    number = device.get_device_id() if isinstance(device, places.Place) else int(str(device).rpartition(":")[2])
    if not 0 <= number < device_count():
        raise ValueError(f"{name}: there is no GPU {number}; proa can use {device_count()}.")
    return number


def _statistic(name: str, device: Any, key: str) -> int:
    gpu = xla.opened.get(_number(name, device)) if device_count() else None
    return int((gpu.memory_stats() or {}).get(key, 0)) if gpu else 0


def _handle(name: str, device: Any) -> int:
    number = _number(name, device)
    return int(xla.ask_driver("cuDeviceGet", ctypes.c_int(), number))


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
    handle = _handle("get_device_name", device)
    return str(xla.ask_driver("cuDeviceGetName", ctypes.create_string_buffer(256), 256, handle).decode())


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """The GPU's compute capability, as (major, minor)."""
    handle = _handle("get_device_capability", device)
    major, minor = (xla.ask_driver("cuDeviceGetAttribute", ctypes.c_int(), part, handle) for part in (_MAJOR, _MINOR))
    return major, minor


def get_device_properties(device: Any = None) -> SimpleNamespace:
    """The GPU's `name`, `major`, `minor` and `total_memory` in bytes."""
    handle, (major, minor) = _handle("get_device_properties", device), get_device_capability(device)
    total = xla.ask_driver("cuDeviceTotalMem_v2", ctypes.c_size_t(), handle)
    return SimpleNamespace(name=get_device_name(device), major=major, minor=minor, total_memory=total)
