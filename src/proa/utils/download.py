"""Downloads that are checked, appear only when whole, and unpack nowhere but in their folder."""

from __future__ import annotations

import hashlib
import os
import sys
import tarfile
import tempfile
import uuid
import zipfile
import zlib
from pathlib import Path
from typing import IO

__all__ = ["WEIGHTS_HOME", "is_url", "get_path_from_url", "get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")  # Paddle's, so that what it fetched is found
_TIMEOUT_SECONDS = 20


def is_url(path: str) -> bool:
    """Whether `path` is an HTTP or HTTPS address.

    >>> paddle.utils.download.is_url("weights/net.pdparams")
    False
    """
    return path.startswith(("http://", "https://"))


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """`get_path_from_url` in the folder `WEIGHTS_HOME`."""
    return get_path_from_url(url, WEIGHTS_HOME, md5sum)


def get_path_from_url(
    url: str, root_dir: str | os.PathLike[str], md5sum: str | None = None, check_exist: bool = True,
    decompress: bool = True, method: str = "get",
) -> str:  # fmt: skip
    """The path of the file at `url` in `root_dir`, downloaded unless it is there and has the checksum.

    A tar or zip archive is unpacked, and the path is that of its one top entry, or else of a folder named after it.
    """
    name = url.rpartition("/")[2]
    if not is_url(url) or name in ("", ".", "..") or os.path.basename(name) != name:
        raise ValueError(f"get_path_from_url: expected an http:// or https:// address of a file, got {url!r}.")
    if method not in ("get", "wget"):
        raise ValueError(f"get_path_from_url: method must be 'get' or 'wget', got {method!r}.")
    path = Path(root_dir, name)
    if not (check_exist and path.is_file() and _mismatch(path, md5sum) is None):
        try:
            _fetch(url, path, md5sum)
        except OSError as error:
            raise RuntimeError(f"Downloading {url} failed ({error}). Fetch it by other means to {path}.") from error
    try:
        is_archive = decompress and (tarfile.is_tarfile(path) or zipfile.is_zipfile(path))
        return str(_unpacked(path) if is_archive else path)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"Cannot unpack {path}: {error}. Delete it to download it again.") from error


def _mismatch(path: Path, md5sum: str | None) -> str | None:
    if md5sum is None:
        return None
    with path.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    return None if found == md5sum.lower() else f"its MD5 checksum is {found}, not {md5sum}"


def _fetch(url: str, path: Path, md5sum: str | None) -> Path:
    """The file appears under its name only when it is whole and right, so several processes may race."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    print(f"Downloading {url} to {path.parent}", file=sys.stderr, flush=True)
    try:
        with partial.open("xb") as file:
            missing = _receive(url, file)
            file.flush()
            os.fsync(file.fileno())
        if cause := _mismatch(partial, md5sum) or (missing and f"the last {missing} bytes did not come"):
            raise OSError(cause)
        return partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _receive(url: str, file: IO[bytes]) -> int:
    """Returns how many of the bytes that the server announced it did not send."""
    import http.client
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            while block := response.read(1 << 20):
                file.write(block)
            return getattr(response, "length", None) or 0
    except (http.client.HTTPException, ValueError) as error:
        raise OSError(repr(error)) from error


def _unpacked(archive: Path) -> Path:
    with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=archive.parent) as scratch:
        contents = Path(scratch, "contents")
        contents.mkdir()
        _extract(archive, contents)
        entries = list(contents.iterdir())
        source = entries[0] if len(entries) == 1 else contents
        target = archive.with_name(source.name if len(entries) == 1 else archive.stem)
        if target == archive:
            target = archive.with_name(f"{archive.name}.unpacked")
        _merge(source, target)
    return target


def _extract(archive: Path, folder: Path) -> None:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")  # which refuses devices, and paths and links that lead outside
        return
    with zipfile.ZipFile(archive) as bundle:
        for name in bundle.namelist():
            if os.path.isabs(name) or ".." in Path(name).parts:
                raise zipfile.BadZipFile(f"{name!r} lies outside the archive's folder")
        bundle.extractall(folder)


def _merge(source: Path, target: Path) -> None:
    """Move each file whole, and keep what else is there: a data set may come in several archives."""
    if source.is_dir() and not source.is_symlink():
        target.mkdir(exist_ok=True)
        for entry in source.iterdir():
            _merge(entry, target / entry.name)
    else:
        source.replace(target)


def _decompress(fname: str) -> str:
    return str(_unpacked(Path(fname)))


def _get_unique_endpoints(trainer_endpoints: list[str]) -> set[str]:
    """One "host:port" of each host, by which programs choose the ranks that download."""
    return set({each.partition(":")[0]: each for each in sorted(trainer_endpoints, reverse=True)}.values())
