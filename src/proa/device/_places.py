"""Names for devices, and what happens when a program asks for one that is absent."""

from __future__ import annotations

import re
import warnings
from typing import Any

from proa._core.value import user_site
from proa._ir import settings

_NAME = re.compile(r"(cpu|gpu|gpu_pinned|cuda|xpu|ipu|npu|mlu|dcu|gcu|mps|sdaa|\w+_gpu)(:\d+)?")
_has_warned = False


class Place:
    """A device. It can be named whether or not the machine has it."""

    _name = "cpu"

    def is_cpu_place(self) -> bool:
        """Whether this is the host."""
        return self._name == "cpu"

    def is_gpu_place(self) -> bool:
        """Whether this is a CUDA device."""
        return self._name.startswith("gpu:")

    def get_device_id(self) -> int:
        """The device's number among those of its kind."""
        return int(self._name.partition(":")[2] or 0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self._name == other._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        return f"Place({self._name})"


class CPUPlace(Place):
    """The host."""


class CUDAPinnedPlace(Place):
    """Host memory that a GPU can copy from."""

    _name = "gpu_pinned"


class CustomPlace(Place):
    """Device number `device_id` of the kind `device_type`."""

    def __init__(self, device_type: str, device_id: int = 0) -> None:
        if device_id < 0:
            raise ValueError(f"{type(self).__name__}: a device number cannot be negative, got {device_id}.")
        self._name = f"{device_type}:{device_id}"


class CUDAPlace(CustomPlace):
    """GPU number `device_id`."""

    def __init__(self, device_id: int = 0) -> None:
        super().__init__("gpu", device_id)


class XPUPlace(CustomPlace):
    """XPU number `device_id`."""

    def __init__(self, device_id: int = 0) -> None:
        super().__init__("xpu", device_id)


class NPUPlace(CustomPlace):
    """NPU number `device_id`."""

    def __init__(self, device_id: int = 0) -> None:
        super().__init__("npu", device_id)


class IPUPlace(Place):
    """The IPUs of the machine."""

    _name = "ipu"


CPU = CPUPlace()


def is_device(device: Any) -> bool:
    return isinstance(device, Place) or (isinstance(device, str) and _NAME.fullmatch(device.lower()) is not None)


def resolve(name: str, device: Any) -> Place:
    """The place that a request for `device` is served on."""
    global _has_warned
    if device is None or device is CPU:
        return CPU
    if not is_device(device):
        raise ValueError(
            f"{name}: {device!r} does not name a device; expected a Place or a name like 'cpu' or 'gpu:0'."
        )
    wanted = device._name if isinstance(device, Place) else device.lower()
    if not wanted.startswith("cpu"):
        if settings.choice("PROA_STRICT_DEVICE", "0", "1") == "1":
            raise ValueError(f"{name}: device {wanted!r} is not available, and PROA_STRICT_DEVICE=1 forbids the CPU.")
        if not _has_warned:
            _has_warned = True
            notice = f"Device {wanted!r} is not available, so proa runs on the CPU. PROA_STRICT_DEVICE=1 forbids this."
            warnings.warn_explicit(notice, UserWarning, *(user_site() or ("proa", 0)))
    return CPU
