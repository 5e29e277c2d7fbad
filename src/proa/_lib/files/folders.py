"""Several files of one folder, written and read as one set. `journal` says how."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, TypeVar

from proa._lib.files import atomic, journal, scratch
from proa._lib.files.errors import FormatError

if sys.platform != "win32":
    import fcntl

_ATTEMPTS = 100

Writer = Callable[[IO[bytes]], Any]
Result = TypeVar("Result")


def inside(folder: str, name: str) -> str:
    """The path of a file whose name, which a model may have given, must not lead out of `folder`."""
    parts = name.replace("\\", "/").split("/")
    has_drive = sys.platform == "win32" and ":" in name  # or a hidden stream of another file
    if ".." in parts or not parts[-1] or "\0" in name or has_drive:
        raise FormatError(f"{name!r:.200} cannot be the name of a file in {folder or 'a folder'}.")
    return os.path.join(folder, *parts)


def _walk(folder: str) -> Iterator[str]:
    for root, inner, files in os.walk(folder):
        inner[:] = [name for name in inner if not name.startswith(".proa-")]
        paths = (os.path.join(root, name) for name in files if not name.startswith(".proa-"))
        yield from (os.path.relpath(path, folder).replace(os.sep, "/") for path in paths)


def names(folder: str) -> list[str]:
    """The files of `folder` at any depth."""
    if (decided := journal.waiting_in(folder)) is None:
        return sorted(_walk(folder))
    return sorted(name for name in {*_walk(decided), *_walk(folder)} if journal.is_file(os.path.join(folder, name)))


@contextlib.contextmanager
def _locked(folder: str, *, to_write: bool) -> Iterator[None]:
    """Only spares a reader its second try: a lock may be missing, or hold on one machine alone."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX if to_write else fcntl.LOCK_SH)
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # A child forked meanwhile would keep it.
        yield


def read(folder: str, paths: Sequence[str], reader: Callable[[], Result]) -> Result:
    """What `reader` returns or raises while no save changes the `paths` of `folder`."""

    def versions() -> list[Any]:
        return [each and (each.st_ino, each.st_mtime_ns, each.st_size) for each in map(journal.status_of, paths)]

    for _ in range(_ATTEMPTS):
        with _locked(folder or ".", to_write=False):
            before = versions()
            try:
                result = reader()
            except (OSError, ValueError):
                if versions() == before:
                    raise
                continue
            if versions() == before:
                return result
    raise OSError(errno.EBUSY, f"Cannot load {paths[0]}: it was saved again during each of {_ATTEMPTS} tries.")


def write(folder: str, writers: Mapping[str, Writer | None]) -> None:
    """Have each writer fill the file of its name, and remove the names that have None. Other files stay."""
    _write(folder or ".", {inside("", name): writer for name, writer in writers.items()})


def write_under(prefix: str, writers: Mapping[str, Writer | None]) -> None:
    """`write` for the files that have these suffixes after `prefix`."""
    folder, stem = os.path.split(prefix)
    _write(folder or ".", {stem + suffix: writer for suffix, writer in writers.items()})


def _write(folder: str, writers: Mapping[str, Writer | None]) -> None:
    paths = {name: os.path.join(folder, name) for name in writers}
    targets = {name: os.path.realpath(paths[name]) for name in writers if writers[name] or os.path.lexists(paths[name])}
    is_alone = atomic.are_only_mounted(folder, targets.values())
    home = tempfile.gettempdir() if is_alone else folder
    with atomic.blaming(next(iter(paths.values()), folder)), scratch.inside(home) as made:
        for name, writer in writers.items():
            with atomic.blaming(paths[name]):
                if writer is None:
                    _check_removable(paths[name])
                else:
                    _prepare(os.path.join(made, name), paths[name], writer)
        if not all(os.path.isfile(os.path.join(made, name)) for name, writer in writers.items() if writer):
            raise OSError(errno.ENOENT, "its new files were removed while it was being saved")
        if is_alone:
            for name, target in targets.items():
                journal.overwrite(os.path.join(made, name), target)
            return
        with _locked(folder, to_write=True):
            journal.commit(made, folder, [name for name, writer in writers.items() if writer is None])


def _prepare(new: str, path: str, writer: Writer) -> None:
    target = os.path.realpath(path)
    is_direct = not os.path.islink(path) and os.access(os.path.dirname(target), os.W_OK)
    if not (is_direct or journal.is_stream(target) or atomic.is_mounted(target)):
        atomic.check_writable(os.path.dirname(target))
    os.makedirs(os.path.dirname(new), exist_ok=True)
    with atomic.standing_in(new, path), open(new, "wb") as file:
        writer(file)


def _check_removable(path: str) -> None:
    atomic.check_replaceable(path)
    if os.path.isfile(path) and not os.path.islink(path) and atomic.is_mounted(os.path.realpath(path)):
        raise OSError(errno.EBUSY, "it belongs to an earlier save, and cannot be removed since it is mounted")
