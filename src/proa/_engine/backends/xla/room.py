"""Whether a device clearly has the memory for a run."""

from __future__ import annotations

from typing import Any

from proa._engine.ir.buffer import map_pages

_MARGIN = 1.125  # for what a fragmented heap cannot hand out
_TRIFLE = 1 << 20


def has(device: Any, nbytes: int) -> bool:
    if nbytes < _TRIFLE:
        return True
    if (figures := device.memory_stats()) and "bytes_limit" in figures:
        return bool(nbytes * _MARGIN <= figures["bytes_limit"] - figures["bytes_in_use"])
    try:  # XLA's CPU client keeps no figures. It asks the system, and untouched pages cost nothing.
        map_pages(int(nbytes * _MARGIN))
    except MemoryError:
        return False
    return True
