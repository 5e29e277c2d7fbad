"""Memory statistics of the CPU, which are those of the whole process, as Linux counts them."""

from __future__ import annotations

from typing import Any

from proa._engine.core import recorder


def _status(field: str) -> int:
    recorder.synchronize()
    try:
        with open("/proc/self/status", "rb") as file:
            return next(int(line.split()[1]) for line in file if line.startswith(field.encode())) * 1024
    except (OSError, StopIteration):
        raise NotImplementedError(f"Memory statistics need {field} in Linux's /proc/self/status.") from None


def memory_allocated(device: Any = None) -> int:
    """Bytes of this process that are in memory, once the ops called so far have run."""
    return _status("VmRSS")


def max_memory_allocated(device: Any = None) -> int:
    """The most that `memory_allocated` has been."""
    return _status("VmHWM")


def reset_max_memory_allocated(device: Any = None) -> None:
    """Count `max_memory_allocated` from now."""
    recorder.synchronize()
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # Linux's code for resetting the peak
