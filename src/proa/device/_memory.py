"""Memory statistics of the CPU, which are those of the whole process, as Linux or Windows counts them."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from proa._engine.core import recorder


def _status(field: str) -> int:
    recorder.synchronize()
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS
        this_process = ctypes.c_void_p(-1)
        ctypes.windll.psapi.GetProcessMemoryInfo(this_process, counters, ctypes.sizeof(counters))
        return counters[{"VmHWM": 1, "VmRSS": 2}[field]]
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
    if sys.platform != "linux":
        raise NotImplementedError("reset_max_memory_allocated: only Linux can reset the peak of a process.")
    recorder.synchronize()
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # Linux's code for resetting the peak
