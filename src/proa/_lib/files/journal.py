"""Saves that are decided, and not yet in place.

Renaming a scratch folder to `.proa-written` decides a save. Its files are then moved out one by one, and every reader
looks there first. No lock is needed: the rename fails while an earlier save is there, and anyone may finish that one,
since each step is a rename that can happen only once.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from typing import IO

from proa._lib.files import scratch
from proa._lib.files.busy import patiently

_DECIDED = ".proa-written"
_DROPPED = ".proa-dropped"  # holds a folder of a unique name, with an empty file for each that the save removes
_ATTEMPTS = 1000

# A rename cannot replace a mount point, or in a folder such as /tmp the file of another user.
IMMOVABLE = (errno.EBUSY, errno.EPERM)


def _place(folder: str) -> tuple[str, int | None]:
    """Where a save of `folder` waits. Where users cannot move each other's files each has a place, and must own it."""
    if sys.platform != "win32" and os.stat(folder).st_mode & stat.S_ISVTX:
        return os.path.join(folder, f"{_DECIDED}-{os.geteuid()}"), os.geteuid()
    return os.path.join(folder, _DECIDED), None


def waiting_in(folder: str) -> str | None:
    """The folder that holds the unfinished save of `folder`, if there is one."""
    with contextlib.suppress(OSError, ValueError):
        decided, owner = _place(folder)
        status = os.lstat(decided)
        if stat.S_ISDIR(status.st_mode) and owner in (None, status.st_uid):
            return decided
    return None


def _is_dropped(decided: str, name: str) -> bool:
    try:
        marks = os.path.join(decided, _DROPPED)
        return any(os.path.isfile(os.path.join(marks, unique, name)) for unique in os.listdir(marks))
    except OSError:
        return False


def _pending(path: str) -> tuple[str, str | None] | None:
    """The folder whose unfinished save concerns `path`, and the new file, which is None if the save removes it."""
    for folder in dict.fromkeys((path, os.path.realpath(path))):
        parts: list[str] = []
        while os.path.basename(folder) not in ("", ".."):  # A variable's name may have slashes.
            folder, part = os.path.split(folder)
            parts.insert(0, part)
            if decided := waiting_in(folder or "."):
                if os.path.isfile(new := os.path.join(decided, *parts)):
                    return folder or ".", new
                if _is_dropped(decided, os.path.join(*parts)):
                    return folder or ".", None
    return None


def status_of(path: str) -> os.stat_result | None:
    """That of what the latest save has at `path`, or None if there is nothing."""
    if pending := _pending(path):
        if pending[1] is None:
            return None
        with contextlib.suppress(FileNotFoundError):  # It has been moved since.
            return os.stat(pending[1])
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_file(path: str) -> bool:
    """Whether the latest save has a file at `path`."""
    return (status := status_of(path)) is not None and not stat.S_ISDIR(status.st_mode)


def opened(path: str) -> IO[bytes]:
    """The file that the latest save has at `path`."""
    if pending := _pending(path):
        if pending[1] is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        with contextlib.suppress(FileNotFoundError):
            return patiently(open, pending[1], "rb")
    if os.path.isdir(path):  # Windows would say that access is denied.
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    return patiently(open, path, "rb")


def settle(path: str) -> None:
    """Finish an earlier save of `path`, which would otherwise hide the next."""
    if pending := _pending(path):
        _finish(pending[0])


def commit(made: str, folder: str, dropped: Sequence[str] = ()) -> None:
    """As one step, put the files of the scratch folder `made` in `folder`, and remove those named in `dropped`."""
    if dropped:
        os.mkdir(os.path.join(made, _DROPPED))
        os.mkdir(marks := os.path.join(made, _DROPPED, os.path.basename(made)))
    for name in dropped:
        open(os.path.join(marks, name), "xb").close()
    # Whoever may read the folder may read the save, and whoever may move its files may finish it.
    mode = stat.S_IMODE(os.stat(folder).st_mode) | 0o700
    for root, _, _ in os.walk(made):
        with contextlib.suppress(OSError):
            os.chmod(root, mode & ~0o022 if mode & stat.S_ISVTX else mode)
        sync_folder(root)
    try:
        _decide(made, folder)
        sync_folder(folder)
        _finish(folder)
    except (KeyboardInterrupt, SystemExit):
        _finish(folder)  # for the sake of other programs, which do not look for what waits
        raise


def _decide(made: str, folder: str) -> None:
    for left in reversed(range(_ATTEMPTS)):
        _finish(folder)
        try:
            return patiently(os.rename, made, _place(folder)[0])
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST) or not left:
                raise


def _finish(folder: str) -> None:
    if (decided := waiting_in(folder)) is None:
        return
    changed = set()
    for root, _, names in os.walk(decided, topdown=False):
        below = os.path.relpath(root, decided)
        for name in sorted(names):
            source = os.path.join(root, name)
            if below.startswith(_DROPPED):
                with _unless_done():  # A late helper finds no folder to rename to, and so spares a newer file.
                    patiently(os.replace, os.path.join(folder, name), source)
                with _unless_done():
                    patiently(os.unlink, source)
                changed.add(folder)
            else:
                target = os.path.realpath(os.path.join(folder, below, name))
                os.makedirs(os.path.dirname(target), exist_ok=True)
                with _unless_done():
                    _move(source, target)
                changed.add(os.path.dirname(target))
        with contextlib.suppress(OSError):  # The next save may be in it by now.
            os.rmdir(root)
    for each in changed:
        sync_folder(each)


@contextlib.contextmanager
def _unless_done() -> Iterator[None]:
    """Another writer may have taken this step."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            raise


def _move(source: str, target: str) -> None:
    if is_stream(target):
        return _move_by_copy(source, target, in_place=True)
    try:
        patiently(os.replace, source, target)
    except OSError as error:
        if error.errno not in (errno.EXDEV, *IMMOVABLE):
            raise
        _move_by_copy(source, target, in_place=error.errno in IMMOVABLE)


def _move_by_copy(source: str, target: str, *, in_place: bool) -> None:
    """Readers use `source` until the copy is whole."""
    before = os.stat(source)
    if in_place:
        overwrite(source, target)
    else:
        with scratch.inside(os.path.dirname(target)) as near:
            shutil.copy(source, copy := os.path.join(near, "copy"))
            sync_file(copy)
            if os.path.samestat(before, os.stat(source)):  # or another writer has finished this save, and made one
                _move(copy, target)
        sync_folder(os.path.dirname(target))
    if os.path.samestat(before, os.stat(source)):
        patiently(os.unlink, source)


def is_stream(path: str) -> bool:
    """Whether `path` is a pipe or a device, which has nothing to lose and must stay what it is."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def overwrite(source: str, target: str) -> None:
    """Copy into the file that is there."""
    is_regular = os.path.isfile(target)
    with open(source, "rb") as new, open(target, "r+b" if is_regular else "wb") as old:
        shutil.copyfileobj(new, old)
        if is_regular:
            old.truncate()
            os.fsync(old.fileno())


def sync_file(path: str) -> None:
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_folder(folder: str) -> None:
    try:
        sync_file(folder)
    except OSError as error:  # Windows, a folder that cannot be listed, or a file system that does not sync them
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EINVAL, errno.ENOTSUP):
            raise
