"""Devices. A request for an absent one runs on the best present with a notice, or fails under PROA_STRICT_DEVICE=1."""

from __future__ import annotations

import importlib.util
from typing import Any

from proa._lib import places as _places
from proa._lib.places import CPUPlace, CUDAPinnedPlace, CUDAPlace, CustomPlace, IPUPlace, NPUPlace, Place, XPUPlace
from proa.device._memory import max_memory_allocated, memory_allocated, reset_max_memory_allocated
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
    """Run all later work on `device`: "cpu", "gpu", "gpu:N" or "xla:cpu". Returns the place where it will run."""
    return _places.select("set_device", device)


def get_device() -> str:
    """The name of the device that work runs on."""
    return _places.current()._name


def get_available_device() -> list[str]:
    """The names of the devices that proa can use."""
    return ["cpu", *(f"gpu:{number}" for number in range(device_count()))]


def get_all_device_type() -> list[str]:
    """The kinds of device that proa can use."""
    return ["cpu", "gpu"] if device_count() else ["cpu"]


def get_all_custom_device_type() -> list[str]:
    """The kinds of plug-in device that proa can use."""
    return []


def is_compiled_with_custom_device(device_type: Any) -> bool:
    """Whether proa can use plug-in devices of this kind."""
    return device_type in get_all_custom_device_type()


def is_compiled_with_cuda() -> bool:
    """Whether proa can use a GPU on this machine."""
    return device_count() > 0


def is_compiled_with_distribute() -> bool:
    """Whether several processes can train together, which takes the `mpi` extra."""
    return importlib.util.find_spec("mpi4py") is not None


def is_compiled_with_rocm() -> bool:
    """False: proa does not have this optional part of Paddle."""
    return False


def get_cudnn_version() -> None:
    """None: whether cuDNN is used is up to XLA."""


memory_reserved, max_memory_reserved = memory_allocated, max_memory_allocated
reset_max_memory_reserved = reset_max_memory_allocated
get_available_custom_device = get_all_custom_device_type
is_compiled_with_xpu = is_compiled_with_ipu = is_compiled_with_npu = is_compiled_with_rocm
is_compiled_with_cinn = is_compiled_with_mlu = is_compiled_with_rocm


def _convert_to_place(device: str | Place) -> Place:
    return _places.resolve("device", device)
