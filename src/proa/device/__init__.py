"""Devices. A request for one that is absent runs on the CPU with one notice, or fails under PROA_STRICT_DEVICE=1."""

from __future__ import annotations

from typing import Any

from proa.device import cuda
from proa.device._memory import max_memory_allocated, memory_allocated, reset_max_memory_allocated
from proa.device._places import CPUPlace, CUDAPinnedPlace, CUDAPlace, CustomPlace, IPUPlace, NPUPlace, Place, XPUPlace
from proa.device._places import resolve as _resolve
from proa.device._streams import Event, Stream, current_stream, set_stream, stream_guard
from proa.device.cuda import device_count, empty_cache, synchronize

__all__ = [
    "Place", "CPUPlace", "CUDAPlace", "CUDAPinnedPlace", "CustomPlace", "IPUPlace", "XPUPlace", "cuda", "synchronize",
    "set_device", "get_device", "get_available_device", "get_all_device_type", "get_all_custom_device_type",
    "is_compiled_with_cuda", "is_compiled_with_rocm", "is_compiled_with_xpu", "is_compiled_with_ipu",
    "is_compiled_with_cinn", "is_compiled_with_distribute", "is_compiled_with_custom_device",
    "is_compiled_with_npu", "is_compiled_with_mlu", "NPUPlace", "get_available_custom_device", "get_cudnn_version",
    "device_count", "empty_cache", "Stream", "Event", "current_stream", "set_stream", "stream_guard",
    "memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved",
    "reset_max_memory_allocated", "reset_max_memory_reserved",
]  # fmt: skip


def set_device(device: str | Place) -> Place:
    """Ask for later work to run on `device`. Returns the place where it will run."""
    return _resolve("set_device", device)


def get_device() -> str:
    """The name of the device that work runs on."""
    return "cpu"


def get_available_device() -> list[str]:
    """The names of the devices that proa can use."""
    return ["cpu"]


def get_all_custom_device_type() -> list[str]:
    """The kinds of plug-in device that proa can use."""
    return []


def is_compiled_with_custom_device(device_type: Any) -> bool:
    """Whether proa can use plug-in devices of this kind."""
    return device_type in get_all_custom_device_type()


def is_compiled_with_cuda() -> bool:
    """Whether proa has this optional part of Paddle. It has none of them."""
    return False


def get_cudnn_version() -> None:
    """None, since proa does not use cuDNN."""


memory_reserved, max_memory_reserved = memory_allocated, max_memory_allocated
reset_max_memory_reserved = reset_max_memory_allocated
get_available_custom_device = get_all_custom_device_type
get_all_device_type = get_available_device
is_compiled_with_rocm = is_compiled_with_xpu = is_compiled_with_ipu = is_compiled_with_cuda
is_compiled_with_cinn = is_compiled_with_distribute = is_compiled_with_npu = is_compiled_with_mlu = (
    is_compiled_with_cuda
)
