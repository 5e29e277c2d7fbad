"""The devices that XLA can reach. JAX is imported only where it may find one."""

from __future__ import annotations

import functools
import importlib.util
import os
from typing import Any

from proa._extras import install_hint

_DRIVERS = ("/dev/nvidiactl", "/dev/dxg")  # The second is that of Windows, seen from WSL.


def has_gpu_hardware() -> bool:
    """Whether an NVIDIA driver shows a GPU that this process may use."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")
    return not is_hidden and any(map(os.path.exists, _DRIVERS))


@functools.cache
def gpus() -> list[Any]:
    if not has_gpu_hardware() or importlib.util.find_spec("jax") is None:
        return []
    # By default JAX would take most of the GPU's memory at once, even to answer how many GPUs there are.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    try:
        return list(jax.local_devices(backend="gpu"))
    except RuntimeError:  # JAX without its CUDA plug-in
        return []


def find(name: str) -> Any:
    """JAX's device for "xla:cpu" or "gpu:N"."""
    if name != "xla:cpu":
        return gpus()[int(name.partition(":")[2])]
    try:
        import jax
    except ImportError as error:
        raise ImportError(f"The device 'xla:cpu' needs JAX. {install_hint('xla')}") from error
    return jax.local_devices(backend="cpu")[0]


def wait(name: str) -> None:
    """A device runs its work in order, so it has finished when one more op has."""
    import jax

    (jax.device_put(0, find(name)) + 1).block_until_ready()
