"""MPI's use of /dev/shm. It maps files there, so want of room kills a rank with SIGBUS and no message."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from proa._lib.communication.launched import Place

FOLDER = "/dev/shm"

_MPICH_BYTES = 1_060_000  # for each rank of a machine
_UCX_BYTES = 4_400_000  # likewise, unless it is told to use System V's memory instead


def _free() -> float:
    usage = shutil.disk_usage(FOLDER) if os.path.isdir(FOLDER) else None
    return usage.free if usage and usage.total else float("inf")  # With no limit, both are 0.


def shortage(ranks: int) -> str | None:
    """What to tell the user, if there is no room for that many ranks."""
    if (free := _free()) >= ranks * _MPICH_BYTES:
        return None
    return (
        f"{FOLDER} is full: it has {free / 2**20:.1f} MiB free, and MPI needs over 1 MiB for each rank on this "
        "machine. Delete what is left there, or enlarge it (docker run --shm-size)"
    )


def prepare(place: Place) -> None:
    """Before MPI starts. Each rank counts those before it on its machine, so the last counts them all."""
    if problem := shortage(place.local_rank + 1):
        raise OSError(f"{problem}.")
    if _free() < place.size * (_MPICH_BYTES + _UCX_BYTES):
        os.environ.setdefault("UCX_POSIX_SHM_MIN_SIZE", "inf")


def segments() -> set[str]:
    """The files that MPICH has mapped into this process. It deletes them only if the job ends well."""
    maps = Path("/proc/self/maps")
    words = os.fsdecode(maps.read_bytes()).split() if maps.exists() else []
    return {word for word in words if word.startswith(f"{FOLDER}/mpich_shm_")}
