"""Names for devices, and what happens when a program asks for one that is absent."""

from __future__ import annotations

import contextlib
import enum
import os
import re
import warnings
from typing import Any

from proa._engine.backends.xla import devices as xla
from proa._engine.core import devices
from proa._engine.core.value import user_site
from proa._engine.ir import settings
from proa._lib import gpus
from proa._lib.communication import launched

VARIABLE = "PROA_DEVICE"  # which `proa run --device` sets

_NAME = re.compile(r"(cpu|gpu|gpu_pinned|cuda|xpu|ipu|npu|ascend|mlu|dcu|gcu|mps|sdaa|\w+_gpu)(:\d+)?|xla:cpu")
_has_warned = _is_pinned = False


class Place:
    """A device. It can be named whether or not the machine has it."""

    _name = "cpu"

    def is_cpu_place(self) -> bool:
        """Whether this is the host."""
        return self._name == "cpu"

    def is_gpu_place(self) -> bool:
        """Whether this is a CUDA device."""
        return self._name.startswith("gpu:")

    def is_cuda_pinned_place(self) -> bool:
        """Whether this is host memory that a GPU can copy from."""
        return self._name == "gpu_pinned"

    def is_xpu_pinned_place(self) -> bool:
        """False: no tensor is kept for an XPU."""
        return False

    def is_xpu_place(self) -> bool:
        """Whether this is an XPU."""
        return self._name.startswith("xpu:")

    def is_ipu_place(self) -> bool:
        """Whether this is an IPU."""
        return self._name == "ipu"

    def is_custom_place(self) -> bool:
        """Whether this is a plug-in device."""
        return self.get_device_type() not in ("cpu", "gpu", "gpu_pinned", "xpu", "xpu_pinned", "ipu", "xla")

    def get_device_type(self) -> str:
        """The kind of device."""
        return self._name.partition(":")[0]

    def get_device_id(self) -> int:
        """The device's number among those of its kind."""
        return int(self._name.partition(":")[2] or 0)

    gpu_device_id = xpu_device_id = custom_device_id = get_device_id
    custom_device_type = get_device_type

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


class _XlaCpuPlace(Place):
    """XLA's CPU client, which runs what a GPU would."""

    _name = "xla:cpu"

    def get_device_id(self) -> int:
        return 0


CPU = CPUPlace()


def is_device(device: Any) -> bool:
    return isinstance(device, Place) or (isinstance(device, str) and _NAME.fullmatch(device.lower()) is not None)


def current() -> Place:
    """Where work runs now."""
    kind, _, number = devices.current().partition(":")
    return CPU if kind == "cpu" else CUDAPlace(int(number)) if kind == "gpu" else _XlaCpuPlace()


def _name_of(name: str, device: Any) -> str:
    if not is_device(device):
        raise ValueError(
            f"{name}: {device!r} does not name a device; expected a Place or a name like 'cpu' or 'gpu:0'."
        )
    wanted = device._name if isinstance(device, Place) else device.lower()
    return "cpu" if wanted.startswith("cpu") else re.sub(r"^cuda", "gpu", wanted)


def _serving(name: str, wanted: str) -> str:
    """The device that `wanted` is, or else the best one present."""
    global _has_warned
    if wanted == devices.current():
        return wanted
    if wanted == "xla:cpu":
        if gpus.own() < xla.count():  # JAX starts all its clients together, by default on every GPU.
            xla.open_gpus([gpus.own()])
        xla.find(wanted)
        return wanted
    kind, _, number = wanted.partition(":")
    if kind == "gpu_pinned" and xla.count():
        return devices.current()
    usable = [f"gpu:{each}" for each in gpus.usable(gpus.allowed())]
    if wanted in usable:
        return wanted
    # Programs write "gpu:0" for whichever GPU they were given, and Slurm may show a rank only its own.
    if kind == "gpu" and usable and int(number or 0) in (0, *launched.selected_gpus()):
        return devices.current() if devices.current() in usable else usable[0]
    best = devices.current() if devices.current() != "cpu" or not usable else usable[0]
    absent, remedy = f"{wanted!r} is not available", gpus.why() if kind == "gpu" or not usable else ""
    stand_in = "the CPU" if best == "cpu" else best
    if settings.choice("PROA_STRICT_DEVICE", "0", "1") == "1":
        raise ValueError(f"{name}: device {absent}, and PROA_STRICT_DEVICE=1 forbids {stand_in}.{remedy}")
    if not _has_warned:
        _has_warned = True
        notice = f"Device {absent}, so proa runs on {stand_in}. PROA_STRICT_DEVICE=1 forbids this.{remedy}"
        warnings.warn_explicit(notice, UserWarning, *(user_site() or ("proa", 0)))
    return best


def resolve(name: str, device: Any) -> Place:
    """The place that a request for `device` is served on. A request for an accelerator moves all work to it."""
    if device is None:
        return current()
    if device is CPU or (wanted := _name_of(name, device)) == "cpu":
        return CPU
    if not _is_pinned:
        devices.use(_serving(name, wanted))
    return current()


def select(name: str, device: Any) -> Place:
    """Like `resolve`, but a request for the CPU moves all work back."""
    if resolve(name, device) is CPU and not _is_pinned:
        devices.use("cpu")
    return current()


def pin(name: str, device: str) -> None:
    """Run on `device` whatever the program asks for."""
    global _is_pinned
    _is_pinned = False
    kind, _, number = _name_of(name, device).partition(":")
    if kind == "gpu" and number and int(number) < xla.count():
        os.environ[launched.GPUS] = number
    select(name, device)
    _is_pinned = True


with contextlib.suppress(settings.SettingError):  # It is raised again if the program asks for its rank.
    launched.publish()
if _chosen := os.environ.get(VARIABLE, "").strip():
    try:
        pin(VARIABLE, _chosen)
    except (ValueError, ImportError, RuntimeError) as error:
        raise settings.SettingError(str(error)) from None


class Kind(enum.Enum):
    """What `Tensor.type` gives."""

    DENSE_TENSOR = LOD_TENSOR = 7
    SELECTED_ROWS, RAW, STRINGS, VOCAB = 8, 17, 26, 27  # which programs compare it with
