"""Compiled kernels on disk. Whatever goes wrong here costs a recompile and nothing else."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import sys
import tempfile
from pathlib import Path

LIMIT = 256 << 20
_SUFFIX = ".kernel"
_DIGEST_BYTES = 32
_written = LIMIT  # since the last trim; the first write of a process trims


def directory() -> Path | None:
    """The cache folder, or None if there is none that only this user can write to: it holds code."""
    try:
        if not (chosen := os.environ.get("PROA_CACHE_DIR")):
            usual = "Library/Caches" if sys.platform == "darwin" else ".cache"
            chosen = os.path.join(os.environ.get("XDG_CACHE_HOME") or Path.home() / usual, "proa")
        path = Path(chosen, "kernels")
        path.mkdir(0o700, parents=True, exist_ok=True)
        return path if _is_private(path.stat()) else None
    except (OSError, RuntimeError):
        return None


def _is_private(status: os.stat_result) -> bool:
    return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def load(key: str) -> bytes | None:
    if (folder := directory()) is None:
        return None
    path = folder / (key + _SUFFIX)
    try:
        with path.open("rb") as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            digest, code = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Trimming drops the least recently used.
    return code if digest == _digest(key, code) else None


def store(key: str, code: bytes) -> None:
    global _written
    if (folder := directory()) is None:
        return
    with contextlib.suppress(OSError):
        handle, temporary = tempfile.mkstemp(_SUFFIX, "partial-", folder)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_digest(key, code) + code)
            os.replace(temporary, folder / (key + _SUFFIX))
        finally:
            Path(temporary).unlink(missing_ok=True)
    _written += len(code)
    if _written > LIMIT // 16:
        _written = 0
        _trim()


def _entries() -> list[tuple[float, int, Path]]:
    entries = []
    with contextlib.suppress(OSError):
        for path in folder.glob("*" + _SUFFIX) if (folder := directory()) else ():
            with contextlib.suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
    return entries


def size() -> int:
    return sum(nbytes for _, nbytes, _ in _entries())


def _trim() -> None:
    total = 0
    for _, nbytes, path in sorted(_entries(), reverse=True):
        total += nbytes
        if total > LIMIT - LIMIT // 8:
            with contextlib.suppress(OSError):
                path.unlink()
