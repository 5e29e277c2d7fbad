"""Downloads that are checked, appear only when whole, and unpack nowhere but in their folder."""

from __future__ import annotations

import os
import tarfile
import zipfile
import zlib
from pathlib import Path

from proa._lib.data.download import (
    fetch,
    mismatch,
)
from proa._lib.files import archives

__all__ = ["WEIGHTS_HOME", "is_url", "get_path_from_url", "get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")  # Paddle's, so that what it fetched is found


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
    if not (check_exist and path.is_file() and mismatch(path, md5sum) is None):
        try:
            fetch(url, path, md5sum)
        except OSError as error:
            raise RuntimeError(f"Downloading {url} failed ({error}). Fetch it by other means to {path}.") from error
    try:
        is_archive = decompress and (tarfile.is_tarfile(path) or zipfile.is_zipfile(path))
        return str(archives.unpack(path) if is_archive else path)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"Cannot unpack {path}: {error}. Delete it to download it again.") from error


def _decompress(fname: str) -> str:
    return str(archives.unpack(Path(fname)))


def _get_unique_endpoints(trainer_endpoints: list[str]) -> set[str]:
    """One "host:port" of each host, by which programs choose the ranks that download."""
    return set({each.partition(":")[0]: each for each in sorted(trainer_endpoints, reverse=True)}.values())
