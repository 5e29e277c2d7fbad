"""Finds the files of a published dataset on disk, or downloads them."""

from __future__ import annotations

import contextlib
import gzip
import hashlib
import io
import os
import pickle
import sys
import tarfile
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_HOST = "https://dataset.bj.bcebos.com"
_TIMEOUT_SECONDS = 20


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
                paths[place] = _download(remote, folders[0])
            except OSError as error:
                raise lacking(f"downloading {remote.name} failed ({error})") from None
    return [path for path in paths if path is not None]


def _download(remote: Remote, folder: Path) -> Path:
    """The file appears under its name only when it is whole and right, so several processes may race."""
    import http.client
    import urllib.request

    folder.mkdir(parents=True, exist_ok=True)
    partial, digest = folder / f".{remote.name}.{uuid.uuid4().hex}.partial", hashlib.md5(usedforsecurity=False)
    print(f"Downloading {remote.url} to {folder}", file=sys.stderr, flush=True)
    try:
        with partial.open("xb") as file, urllib.request.urlopen(remote.url, timeout=_TIMEOUT_SECONDS) as response:
            while block := response.read(1 << 20):
                digest.update(block)
                file.write(block)
            file.flush()
            os.fsync(file.fileno())
        if digest.hexdigest() != remote.md5:
            raise OSError(f"its MD5 checksum is {digest.hexdigest()}, not {remote.md5}")
        return partial.replace(folder / remote.name)
    except (http.client.HTTPException, ValueError) as error:
        raise OSError(repr(error)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[io.BufferedIOBase]:
    """The contents of a file, gzipped or not. Whatever goes wrong while they are read is put down to it."""
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        except (OSError, EOFError, ValueError, zlib.error, tarfile.TarError, pickle.UnpicklingError) as error:
            raise ValueError(f"Cannot read {path}: {error}. Replace it, or delete it to download it again.") from error


def checked_mode(name: str, mode: str) -> str:
    if str(mode).lower() not in ("train", "test"):
        raise ValueError(f"{name}: mode must be 'train' or 'test', got {mode!r}.")
    return mode.lower()
