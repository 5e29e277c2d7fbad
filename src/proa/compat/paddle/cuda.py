"""`paddle.cuda`: `device.cuda` with PyTorch's names."""
# ruff: noqa: F403

from proa._lib import places
from proa._lib.generators import get_rng_state, set_rng_state
from proa._lib.generators import seed as manual_seed
from proa.device import cuda as _cuda
from proa.device import is_compiled_with_cuda as is_available
from proa.device import set_stream
from proa.device import stream_guard as stream
from proa.device.cuda import *
from proa.device.cuda import reset_max_memory_allocated as reset_peak_memory_stats

manual_seed_all, is_initialized = manual_seed, is_available

__all__ = [
    *_cuda.__all__, "is_available", "is_initialized", "manual_seed", "manual_seed_all", "get_rng_state",
    "set_rng_state",
    "stream", "set_stream", "reset_peak_memory_stats", "set_device", "current_device",
]  # fmt: skip


def set_device(device: int | str) -> None:
    """Run all later work on this GPU."""
    places.select("set_device", f"gpu:{device}" if isinstance(device, int) else device.replace("cuda", "gpu"))


def current_device() -> int:
    """The number of the GPU that work runs on."""
    if not (place := places.current()).is_gpu_place():
        raise ValueError(f"current_device: work runs on {place._name!r}, which is not a GPU.")
    return int(place._name.removeprefix("gpu:"))
