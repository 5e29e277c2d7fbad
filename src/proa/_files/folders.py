"""Several files of one folder, replaced together.

They are written to a hidden folder, whose renaming decides the save, and are then moved out of it one by one. A reader
looks there first, so after a kill it finds all of the old files or all of the new.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

from proa._files import atomic
from proa._files.errors import FormatError

if sys.platform != "win32":
    import fcntl

_UNDECIDED, _DECIDED = ".proa-writing", ".proa-written"

Writer = Callable[[IO[bytes]], Any]


def _inside(folder: str, name: str) -> str:
    parts = name.replace("\\", "/").split("/")
    if ".." in parts or not parts[-1] or "\0" in name or os.path.splitdrive(name)[0]:
        raise FormatError(f"{name!r:.200} cannot be the name of a file in {folder}.")
    return os.path.join(folder, *parts)


def located(folder: str, name: str) -> str:
    """Where the latest save has the file `name`, which never leads out of `folder`."""
    path, waiting = _inside(folder, name), _inside(os.path.join(folder, _DECIDED), name)
    return waiting if os.path.isfile(waiting) else path


def _walk(folder: str) -> Iterator[str]:
    for root, inner, files in os.walk(folder):
        inner[:] = [name for name in inner if not name.startswith(".proa-")]
        paths = (os.path.join(root, name) for name in files if not name.startswith(".proa-"))
        yield from (os.path.relpath(path, folder).replace(os.sep, "/") for path in paths)


def names(folder: str) -> list[str]:
    """The files of `folder` at any depth."""
    return sorted({*_walk(folder), *_walk(os.path.join(folder, _DECIDED))})


@contextlib.contextmanager
def locked(folder: str, *, to_write: bool = False) -> Iterator[None]:
    """Keep writers out of `folder`, or with `to_write` readers too, where the system has such locks."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX if to_write else fcntl.LOCK_SH)
        yield


def _move_out(folder: str) -> None:
    decided = os.path.join(folder, _DECIDED)
    if not os.path.isdir(decided):
        return
    targets = {name: _inside(folder, name) for name in _walk(decided)}
    for name, target in targets.items():
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(_inside(decided, name), target)
    for parent in set(map(os.path.dirname, targets.values())):
        atomic._sync_folder(parent)
    shutil.rmtree(decided)


def write(folder: str, writers: Mapping[str, Writer]) -> None:
    """Have each writer fill the file of its name. Other files of the folder stay."""
    targets, undecided = {name: _inside(folder, name) for name in writers}, os.path.join(folder, _UNDECIDED)
    atomic.check_writable(folder)
    with locked(folder, to_write=True):
        _move_out(folder)
        shutil.rmtree(undecided, ignore_errors=True)
        try:
            os.mkdir(undecided)
            for name, target in targets.items():
                if os.path.isdir(target) or (os.path.exists(target) and not os.access(target, os.W_OK)):
                    raise OSError(f"Cannot write {target}: it is a folder, or read-only.")
                with atomic.replacing(_inside(undecided, name)) as file:
                    writers[name](file)
                with contextlib.suppress(OSError):
                    shutil.copymode(target, _inside(undecided, name))
            os.rename(undecided, os.path.join(folder, _DECIDED))
        finally:
            shutil.rmtree(undecided, ignore_errors=True)
        atomic._sync_folder(folder)
        _move_out(folder)
