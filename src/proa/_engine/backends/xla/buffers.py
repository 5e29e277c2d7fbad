"""Values on the device, and their way to the host and back. A device array has its axes in memory order."""

from __future__ import annotations

import functools
import os
import weakref
from typing import Any

import jax
import numpy as np

from proa._engine.ir.buffer import Buffer
from proa._engine.ir.spec import Spec

_uploaded: dict[int, tuple[weakref.ref[Buffer], jax.Array]] = {}  # by the id of the buffer
_process = os.getpid()


class DeviceBuffer(Buffer):
    """A result that stays on the device. Whoever first asks for its host memory waits for it."""

    __slots__ = ("device", "on_device", "_host")

    def __init__(self, device: Any) -> None:
        self.bounds, self.derived, self.device = None, None, device
        self.on_device: jax.Array | None = None

    def __getattr__(self, name: str) -> Any:
        if name not in ("memory", "start", "address") or (array := self.on_device) is None:
            raise AttributeError(name)
        self.fetch(array)
        return getattr(self, name)

    def fetch(self, array: jax.Array) -> None:
        if os.getpid() != _process:
            raise RuntimeError(
                "This tensor is on a device, which a forked process cannot reach. "
                "Keep a dataset's items as NumPy arrays, or use num_workers=0."
            )
        host = self._host = Buffer(array.nbytes)  # A pooled block lasts as long as the buffer that borrowed it.
        np.ndarray(array.shape, array.dtype, host.memory, host.start)[...] = np.asarray(array)
        self.memory, self.start, self.address = host.memory, host.start, host.address
        _remember(self, array)
        self.on_device = None


def _remember(buffer: Buffer, array: jax.Array) -> None:
    """For as long as `buffer` lives. The callback is built in, since one in Python could swallow Ctrl-C."""
    _uploaded[id(buffer)] = weakref.ref(buffer, functools.partial(_uploaded.pop, id(buffer))), array


def keep_on_host(buffer: Buffer) -> None:
    """Have the elements outlive their array on the device."""
    if type(buffer) is DeviceBuffer and buffer.on_device is not None:
        buffer.fetch(buffer.on_device)


def on_device(buffer: Buffer, spec: Spec, device: Any) -> jax.Array:
    """The elements on `device`. Those from the host are copied once, however many plans read them."""
    if type(buffer) is DeviceBuffer and buffer.on_device is not None and buffer.device is device:
        return buffer.on_device
    _, array = _uploaded.get(id(buffer), (None, None))
    if array is None or array.is_deleted() or array.device is not device:
        # The copy is for the device alone, which may read it after this buffer has been reused.
        array = jax.device_put(buffer.array(spec).transpose(spec.order).copy(), device)
        _remember(buffer, array)
    return array


def forget_uploads() -> None:
    """The device has changed. Plans on the CPU overwrite host memory, which leaves its copies stale."""
    _uploaded.clear()
