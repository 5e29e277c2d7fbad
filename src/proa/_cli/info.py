"""What `proa info` shows."""

from __future__ import annotations

import platform

import llvmlite
import numpy as np

from proa import device, version
from proa._engine import backends
from proa._engine.backends.cpu import cache, host
from proa._lib.version import __version__


def facts() -> dict[str, str]:
    target, folder = host.target(), cache.directory()
    fma = "with" if target.has_fma else "without"
    used = f"{cache.size() / 2**20:.1f} of {cache.LIMIT / 2**20:.0f} MiB"
    return {
        "proa": f"{__version__}, with the API of Paddle {version.full_version}",
        "Python": f"{platform.python_version()}, NumPy {np.__version__}, llvmlite {llvmlite.__version__}",
        "CPU": f"{target.cpu} ({platform.machine()})",
        "Vector width": f"{target.vector_bytes // 4} x float32 ({target.vector_bytes * 8} bits), {fma} FMA",
        "Threads": str(host.thread_count()),
        "Devices": ", ".join(device.get_available_device()),
        "Back end": backends.current,
        "Kernel cache": "none, so every run compiles its kernels" if folder is None else f"{folder} ({used})",
    }
