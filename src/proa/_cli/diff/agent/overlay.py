"""Sends what a script writes to a scratch folder, where it also finds it again. The user's files stay as they are."""

from __future__ import annotations

import builtins
import contextlib
import errno
import functools
import os
import pathlib
import shutil
import sys
import tempfile
from typing import Any, Callable, Iterator

_READING = "stat", "lstat", "access", "readlink", "scandir"
_CHANGING = "chmod", "utime", "truncate"
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT


class Overlay:
    def __init__(self, root: str) -> None:
        self._root, self._is_lifted = root, False
        self._removed: set[str] = set()
        self._real: dict[str, Any] = {"lstat": os.lstat, "open": builtins.open, "rmtree": shutil.rmtree}
        caches = [os.environ.get(name) for name in ("XDG_CACHE_HOME", "PROA_CACHE_DIR")]
        # Downloads and compiled code are worth keeping, and belong to neither run.
        shared = [root, "/dev", "/proc", "/sys", "~/.cache", "~/Library/Caches", *filter(None, caches)]
        self._shared = tuple(os.path.join(os.path.abspath(os.path.expanduser(path)), "") for path in shared)

    def _own(self, path: Any) -> str | None:
        """The absolute path, if it is one that the overlay stands for."""
        if self._is_lifted or not isinstance(path, (str, bytes, os.PathLike)):
            return None
        path = os.path.abspath(os.fsdecode(path))
        return None if os.path.join(path, "").startswith(self._shared) else path

    def _twin(self, path: str) -> str:
        drive, rest = os.path.splitdrive(path)
        return os.path.join(self._root, "files", drive.strip(":\\/"), rest.lstrip("\\/"))

    def _has(self, path: str) -> bool:
        try:
            return bool(self._real["lstat"](path))
        except (OSError, ValueError):
            return False

    def _is_removed(self, path: str) -> bool:
        return any(path == gone or path.startswith(gone + os.sep) for gone in self._removed)

    def to_read(self, given: Any) -> Any:
        path = self._own(given)
        if path is None:
            return given
        twin = self._twin(path)
        is_shadowed = self._has(twin) and not (os.path.isdir(twin) and self._has(path))
        return twin if is_shadowed or self._is_removed(path) else given

    def to_write(self, given: Any, keeps: bool = False) -> Any:
        """If it `keeps` what the file holds, that is copied first."""
        path = self._own(given)
        if path is None:
            return given
        twin = self._twin(path)
        if os.path.isdir(os.path.dirname(path)):
            os.makedirs(os.path.dirname(twin), exist_ok=True)
        if keeps and not self._has(twin) and not self._is_removed(path) and self._has(path):
            with self.lifted():
                shutil.copytree(path, twin, True) if os.path.isdir(path) else shutil.copy(path, twin)
        return twin

    def for_native_code(self, given: str) -> str:
        """Such a writer may make folders for itself."""
        twin: str = self.to_write(given)
        os.makedirs(os.path.dirname(twin) or ".", exist_ok=True)
        return twin

    def _open(self, real: Callable[..., Any], file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        file = self.to_write(file, "w" not in mode) if set(mode) & set("wax+") else self.to_read(file)
        return real(file, mode, *args, **kwargs)

    def _open_descriptor(self, real: Callable[..., Any], path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("dir_fd") is None:
            keeps = not flags & os.O_TRUNC and not os.path.isdir(path)
            path = self.to_write(path, keeps) if flags & _WRITES else self.to_read(path)
        return real(path, flags, *args, **kwargs)

    def _read(self, real: Callable[..., Any], path: Any = ".", *args: Any, **kwargs: Any) -> Any:
        return real(self.to_read(path) if kwargs.get("dir_fd") is None else path, *args, **kwargs)

    def _change(self, real: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> Any:
        return None if self._own(path) and os.path.isdir(path) else real(self.to_write(path, True), *args, **kwargs)

    def _list(self, real: Callable[..., Any], given: Any = ".") -> Any:
        names, path = real(self.to_read(given)), self._own(given)
        if path is None or isinstance(given, bytes):
            return names
        added = real(self._twin(path)) if self._has(self._twin(path)) else []
        return list(dict.fromkeys([n for n in names if not self._is_removed(os.path.join(path, n))] + added))

    def _make_folder(self, real: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> None:
        if self._own(path) and os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), os.fspath(path))
        real(self.to_write(path), *args, **kwargs)

    def _remove(self, real: Callable[..., Any], given: Any, *args: Any, **kwargs: Any) -> None:
        path = self._own(given) if kwargs.get("dir_fd") is None else None
        if path is None or self._has(self._twin(path)) or not os.path.lexists(path):
            real(given if path is None else self._twin(path), *args, **kwargs)
        if path is not None:
            self._removed.add(path)

    def _move(self, real: Callable[..., Any], source: Any, target: Any, **kwargs: Any) -> None:
        path = self._own(source)
        real(self.to_write(source, True), self.to_write(target), **kwargs)
        self._removed.update([path] if path else [])

    def _link(self, real: Callable[..., Any], source: Any, target: Any, *args: Any, **kwargs: Any) -> None:
        """The link is to a copy, or a write through it would reach the user's file."""
        path = os.path.join(os.path.dirname(os.fspath(target)), source) if real.__name__ == "symlink" else source
        real(self.to_write(path, os.path.isfile(path)) if self._own(target) else source, self.to_write(target))

    def install(self) -> None:
        sys.dont_write_bytecode = True
        tempfile.tempdir = os.environ["TMPDIR"] = self._root
        changes: dict[str, Any] = {"open": self._open_descriptor, "listdir": self._list, "mkdir": self._make_folder}
        for names, function in [
            (_READING, self._read), (_CHANGING, self._change), (("remove", "unlink", "rmdir"), self._remove),
            (("rename", "replace"), self._move), (("link", "symlink"), self._link),
        ]:  # fmt: skip
            changes.update(dict.fromkeys(names, function))
        accessor = getattr(pathlib, "_normal_accessor", None)  # Before Python 3.11, it has copies of its own.
        for name, function in changes.items():
            real = getattr(os, name)
            setattr(os, name, functools.partial(function, real))
            if getattr(accessor, name, None) is real:
                setattr(accessor, name, getattr(os, name))
            for group in os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks:
                group.update([getattr(os, name)] * (real in group))
        for name, function in ("open", self._open), ("rmtree", self._remove):
            real, own = self._real[name], functools.partial(function, self._real[name])
            for holder in list(sys.modules.values()):  # Some have taken it under a name of their own.
                members = getattr(holder, "__dict__", {})
                for key in [key for key, member in list(members.items()) if member is real]:
                    setattr(holder, key, own)
            if getattr(accessor, name, None) is real:
                setattr(accessor, name, own)

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        before, self._is_lifted = self._is_lifted, True
        try:
            yield
        finally:
            self._is_lifted = before

    def empty(self) -> None:
        self._real["rmtree"](self._root, True)
