"""The one write path: whatever happens, a path holds all of its old contents or all of the new."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

from proa._lib.files import journal, scratch
from proa._lib.files.busy import patiently
from proa._lib.files.errors import is_path

AnyPath = str | bytes | os.PathLike[Any]


@contextlib.contextmanager
def replacing(path: AnyPath) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` once the block has ended well and the bytes are on disk.

    Missing folders are made. A symbolic link stays, and its target is replaced, with the same permissions.
    """
    name = os.fsdecode(path)
    place = contextlib.nullcontext(name) if journal.is_stream(name) else replacement(name)
    with blaming(name), place as new, open(new, "wb") as file:
        yield file


@contextlib.contextmanager
def replacement(path: str) -> Iterator[str]:
    """As `replacing`, but gives a path to write to."""
    if not os.path.basename(path):
        raise ValueError(f"Cannot write {path!r}: the path has no file name.")
    folder, name = os.path.split(target := os.path.realpath(path))
    is_alone = are_only_mounted(folder, [target])
    with blaming(path), scratch.inside(tempfile.gettempdir() if is_alone else folder) as made:
        with standing_in(new := os.path.join(made, name), path):
            yield new
        if is_alone:
            return journal.overwrite(new, target)
        try:
            patiently(os.replace, new, target)
        except OSError as error:
            if error.errno not in journal.IMMOVABLE or not os.path.isfile(target):
                raise
            journal.commit(made, folder)
        journal.sync_folder(folder)


@contextlib.contextmanager
def standing_in(new: str, path: str) -> Iterator[None]:
    """The block writes `new`. It is then on disk with the permissions of `path`, and nothing keeps it from there."""
    check_replaceable(path)
    open(new, "xb").close()
    fresh = os.stat(new)
    yield
    journal.sync_file(new)
    old = os.stat(path) if os.path.isfile(path) else fresh
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # Only root gives files away, and some file systems have no modes.
            os.chown(new, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
        with contextlib.suppress(OSError):
            os.chmod(new, stat.S_IMODE(old.st_mode))
    if old.st_dev != fresh.st_dev:  # It will be copied, when it is too late to give up.
        needed = os.path.getsize(new) - (old.st_size if is_mounted(os.path.realpath(path)) else 0)
        if shutil.disk_usage(path).free < needed:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def check_replaceable(path: str) -> None:
    journal.settle(path)
    if os.path.isdir(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if os.path.exists(path) and not os.access(path, os.W_OK) and os.path.exists(path):  # It may go in between.
        raise OSError(errno.EACCES, "the file is read-only")


def are_only_mounted(folder: str, paths: Iterable[str]) -> bool:
    """Whether these files are mounted in a folder that cannot be written to, as in a container that has a user."""
    return os.path.isdir(folder) and not os.access(folder, os.W_OK) and all(map(is_mounted, paths))


def is_mounted(path: str) -> bool:
    """Whether this real path is a mount point. `os.path.ismount` misses one from the same file system."""
    with contextlib.suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        return any(line.split()[4] == os.fsencode(path).replace(b" ", rb"\040") for line in mounts)
    return False


@contextlib.contextmanager
def blaming(path: str) -> Iterator[None]:
    """An error of the system names `path`, not a hidden file."""
    try:
        yield
    except OSError as error:
        if error.errno is None or str(error.strerror).startswith("Cannot write"):
            raise
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}") from error


@contextlib.contextmanager
def unprotected(path: str) -> Iterator[None]:
    """Its owner may replace `path` though it is read-only, as MindSpore leaves its files. It keeps its mode."""
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(OSError):
            if not (mode := stat.S_IMODE(os.stat(path).st_mode)) & stat.S_IWUSR:
                os.chmod(path, mode | stat.S_IWUSR)
                undo.callback(os.chmod, path, mode)
        yield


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
        with scratch.inside(os.fspath(folder)):  # `tempfile` would try for ever where Windows denies access.
            pass
    except OSError as error:
        raise OSError(error.errno, f"Cannot write in {os.fspath(folder)}: {error.strerror}") from error
