"""The one write path: whatever happens, a path holds all of its old contents or all of the new."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from proa._files.errors import is_path

if sys.platform != "win32":
    import fcntl


@contextlib.contextmanager
def replacing(path: str | bytes | os.PathLike[Any]) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` once the block has ended well and the bytes are on disk.

    Missing folders are made. A symbolic link stays, and its target is replaced, with the same permissions.
    """
    name = os.fsdecode(path)
    if not os.path.basename(name):
        raise ValueError(f"Cannot write {name!r}: the path has no file name.")
    try:
        try:
            old = os.stat(name)
        except FileNotFoundError:
            old = None
        if old is None or stat.S_ISREG(old.st_mode):
            yield from _replace(os.path.realpath(name), old)
        else:
            with open(name, "wb") as file:  # A pipe or a device has nothing to lose, and must stay what it is.
                yield file
    except OSError as error:
        if error.errno is None or str(error.strerror).startswith("Cannot write"):
            raise
        raise OSError(error.errno, f"Cannot write {name}: {error.strerror}") from error


def writing(target: Any) -> contextlib.AbstractContextManager[IO[bytes]]:
    """`replacing` for a path; a binary file as it is."""
    if is_path(target):
        return replacing(target)
    if not hasattr(target, "write"):
        raise ValueError(f"save: expected a path or a binary file such as BytesIO, got {type(target).__name__}.")
    return contextlib.nullcontext(target)


def check_writable(folder: str | os.PathLike[str]) -> None:
    """Make `folder`, and raise now if no file can be made in it."""
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(error.errno, f"Cannot write in {os.fspath(folder)}: {error.strerror}") from error


def _replace(target: str, old: os.stat_result | None) -> Iterator[IO[bytes]]:
    folder = os.path.dirname(target)
    os.makedirs(folder, exist_ok=True)
    if old is not None and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "the file is read-only")
    temporary, descriptor = _claim(folder, 0o666 if old is None else 0o600)
    is_open = True
    try:
        with open(descriptor, "wb", closefd=False) as file:
            yield file
        if sys.platform != "win32" and old is not None:
            with contextlib.suppress(OSError):  # Only root gives files away, and some file systems have no modes.
                os.fchown(descriptor, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
            with contextlib.suppress(OSError):
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
        os.fsync(descriptor)
        if sys.platform == "win32":  # which cannot rename an open file
            is_open = False
            os.close(descriptor)
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            if not is_open or _is_at(descriptor, temporary):
                os.unlink(temporary)
        raise
    finally:
        if is_open:
            os.close(descriptor)
    _sync_folder(folder)


def _claim(folder: str, mode: int) -> tuple[str, int]:
    """A new temporary file, locked while it is open. Names are reused, so a killed writer's file goes next time."""
    for slot in itertools.count():
        path = os.path.join(folder, f".proa-{slot}.tmp")
        _remove_if_abandoned(path)
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), mode)
        except FileExistsError:
            continue
        if _lock(descriptor) is not False and _is_at(descriptor, path):
            break
        os.close(descriptor)  # Another writer took it for abandoned before it was locked.
    return path, descriptor


def _remove_if_abandoned(path: str) -> None:
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDWR | getattr(os, "O_NOFOLLOW", 0))
        try:
            if _lock(descriptor) and _is_at(descriptor, path):
                os.unlink(path)
        finally:
            os.close(descriptor)


def _lock(descriptor: int) -> bool | None:
    """Whether the lock was won; None where there are no locks."""
    if sys.platform == "win32":
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return False if isinstance(error, BlockingIOError) else None
    return True


def _is_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.lstat(path))
    except FileNotFoundError:
        return False


def _sync_folder(folder: str) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows, or a folder that cannot be listed
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
