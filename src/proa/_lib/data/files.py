"""Finds the files of a published dataset on disk, or downloads them."""

from __future__ import annotations

import contextlib
import gzip
import io
import os
import pickle
import tarfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from proa._lib.data.download import fetch

_HOST = "https://dataset.bj.bcebos.com"


class Remote(NamedTuple):
    path: str  # below the host
    md5: str
    host: str = _HOST

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def url(self) -> str:
        return f"{(os.environ.get('PROA_DATA_MIRROR') or self.host).rstrip('/')}/{self.path}"


def _folders(name: str) -> list[Path]:
    """Where a dataset is looked for. Downloads go to the first."""
    if home := os.environ.get("PROA_DATA_HOME"):
        return [Path(home, name).expanduser()]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return [cache / "proa" / "datasets" / name, Path.home() / ".cache" / "paddle" / "dataset" / name]


def locate(
    name: str,
    remotes: Sequence[Remote],
    given: Sequence[Any],
    find: Callable[[Path, Remote], Path | None],
    may_download: bool,
) -> list[Path]:
    """A path for each of `remotes`: the given file, or what `find` sees in the given folder or the usual ones."""
    folders, paths = _folders(name), []
    for remote, path in zip(remotes, given):
        if path is None:
            paths.append(next(filter(None, (find(folder, remote) for folder in folders)), None))
        elif not (path := Path(path).expanduser()).exists():
            raise FileNotFoundError(f"{name}: {path} does not exist.")
        elif found := find(path, remote) if path.is_dir() else path:
            paths.append(found)
        else:
            raise FileNotFoundError(f"{name}: the folder {path} does not hold {remote.name}, packed or unpacked.")

    def lacking(cause: str) -> FileNotFoundError:
        files = "".join(f"\n  {remote.url}" for remote, path in zip(remotes, paths) if path is None)
        return FileNotFoundError(
            f"{name}: {cause}. Put these files in the folder {folders[0]}, or pass their paths:{files}"
        )

    for place, remote in enumerate(remotes):
        if paths[place] is None:
            if not may_download:
                raise lacking("files are missing, and download=False")
            try:
                paths[place] = fetch(remote.url, folders[0] / remote.name, remote.md5)
            except OSError as error:
                raise lacking(f"downloading {remote.name} failed ({error})") from None
    return [path for path in paths if path is not None]


@contextlib.contextmanager
def reading(path: Path) -> Iterator[io.BufferedIOBase]:
    """The contents of a file, gzipped or not. Whatever goes wrong while they are read is put down to it."""
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        except (OSError, EOFError, ValueError, zlib.error, tarfile.TarError, pickle.UnpicklingError) as error:
            raise ValueError(f"Cannot read {path}: {error}. Replace it, or delete it to download it again.") from error


@contextlib.contextmanager
def tar_files(path: Path) -> Iterator[Iterator[tuple[str, Any]]]:
    """`reading` for a tar archive: the name and the open contents of each file. Nothing is unpacked to disk."""
    with reading(path) as file, tarfile.open(fileobj=file, mode="r:") as archive:
        yield ((member.name, archive.extractfile(member)) for member in archive if member.isfile())
        while file.read(1 << 20):  # gzip checks its CRC at the very end
            pass


def checked_mode(name: str, mode: str) -> str:
    if str(mode).lower() not in ("train", "test"):
        raise ValueError(f"{name}: mode must be 'train' or 'test', got {mode!r}.")
    return mode.lower()


_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}


def visible(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not entry.name.startswith(".") and entry.name not in _LITTER]
    return sorted(kept, key=lambda entry: entry.name)
