"""Hidden folders in which files are made. Each has a name that no other writer, on any machine, can choose."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from proa._lib.files.busy import patiently

_NAME = re.compile(r"\.proa-([0-9a-f]{8})-([0-9]{1,9})-[0-9a-f]{16}\.tmp")
# On Windows a file keeps the rights of the folder that it was made in, so this one must inherit its own.
_MODE = 0o777 if sys.platform == "win32" else 0o700
_IDLE_SECONDS = 3600
_NAMES_PER_SWEEP = 1000
_saves_before_sweep: dict[str, int] = {}  # of large folders, so that filling one does not take quadratic time


@contextlib.contextmanager
def inside(folder: str) -> Iterator[str]:
    """A new folder in `folder`. It goes when the block ends, or after a kill with a later one."""
    os.makedirs(folder, exist_ok=True)
    path = _new_name(folder)
    try:
        os.mkdir(path, _MODE)
        with contextlib.suppress(OSError):
            _sweep(folder, os.stat(path))
        yield path
    finally:
        with contextlib.suppress(OSError):
            patiently(shutil.rmtree, path)


def _machine() -> str:
    """The same for processes that know each other by their ids, which those of two containers do not."""
    marks = platform.node()
    with contextlib.suppress(OSError):
        marks += Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(os.fsencode(marks)):08x}"


def _new_name(folder: str) -> str:
    return os.path.join(folder, f".proa-{_machine()}-{os.getpid()}-{os.urandom(8).hex()}.tmp")


def _sweep(folder: str, own: os.stat_result) -> None:
    """Remove what killed writers have left. `own` tells the time and the user as the file system sees them."""
    if left := _saves_before_sweep.pop(folder, 0):
        _saves_before_sweep[folder] = left - 1
        return
    names = os.listdir(folder)
    if len(names) >= _NAMES_PER_SWEEP:
        _saves_before_sweep[folder] = len(names) // 10
    for match in filter(None, map(_NAME.fullmatch, names)):
        path = os.path.join(folder, match[0])
        with contextlib.suppress(OSError):
            if os.lstat(path).st_uid == own.st_uid and _is_abandoned(path, match[1], int(match[2]), own.st_mtime):
                os.rename(path, taken := _new_name(folder))  # A writer that was only slow then fails as a whole.
                shutil.rmtree(taken)


def _is_abandoned(path: str, machine: str, pid: int, now: float) -> bool:
    if machine != _machine() or sys.platform == "win32":
        return all(now - entry.lstat().st_mtime > _IDLE_SECONDS for entry in (Path(path), *Path(path).rglob("*")))
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False
