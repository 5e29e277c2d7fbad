"""Downloads that are checked, appear only when whole, and unpack nowhere but in their folder."""

from __future__ import annotations

import hashlib
import os
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import IO

from proa._files import archives, atomic

__all__ = ["WEIGHTS_HOME", "is_url", "get_path_from_url", "get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")  # Paddle's, so that what it fetched is found
_TIMEOUT_SECONDS = 20
_BACKOFF_SECONDS = 0.25
_ATTEMPTS = 3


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
        return str(archives.unpack(path) if is_archive else path)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"Cannot unpack {path}: {error}. Delete it to download it again.") from error


def _mismatch(path: Path, md5sum: str | None) -> str | None:
    if md5sum is None:
        return None
    with path.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    return None if found == md5sum.lower() else f"its MD5 checksum is {found}, not {md5sum}"


class _BadBodyError(OSError):
    """A reply that began well. The library repeats a request only up to its headers."""


def _fetch(url: str, path: Path, md5sum: str | None) -> Path:
    """The file appears under its name only when it is whole and right, so several processes may race."""
    print(f"Downloading {url} to {path.parent}", file=sys.stderr, flush=True)
    # Servers label a .gz file as encoded, and its checksum is that of the packed bytes.
    keeps_gzip = md5sum is not None and path.suffix in (".gz", ".tgz")
    for left in reversed(range(_ATTEMPTS)):
        try:
            with atomic.replacement(str(path)) as partial:
                with open(partial, "wb") as file:
                    _receive(url, file, decodes=not keeps_gzip)
                if cause := _mismatch(Path(partial), md5sum):
                    raise _BadBodyError(cause)
            break
        except _BadBodyError:
            if not left:
                raise
    return path


def _receive(url: str, file: IO[bytes], *, decodes: bool) -> None:
    import ssl

    import requests
    import urllib3

    retries = urllib3.Retry(
        total=4, connect=2, read=2, other=0, status_forcelist=(408, 429, 500, 502, 503, 504), raise_on_status=False,
        backoff_factor=_BACKOFF_SECONDS, respect_retry_after_header=False,
    )  # fmt: skip
    with requests.Session() as session:
        session.verify = ssl.get_default_verify_paths().cafile or True  # the system's, with any that a site has added
        for scheme in "http://", "https://":
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retries))
        with session.get(url, headers={"Accept-Encoding": "identity"}, stream=True, timeout=_TIMEOUT_SECONDS) as reply:
            if reply.status_code != 200:
                raise OSError(f"the server answered {reply.status_code} {reply.reason}")
            encoding = reply.headers.get("Content-Encoding", "").lower()
            if encoding not in ("", "identity", *reply.raw.CONTENT_DECODERS):
                raise OSError(f"the server sent it in the encoding {encoding!r}")
            try:
                file.writelines(reply.raw.stream(1 << 20, decode_content=decodes))
            except urllib3.exceptions.HTTPError as error:
                raise _BadBodyError(error.args[0]) from error


def _decompress(fname: str) -> str:
    return str(archives.unpack(Path(fname)))


def _get_unique_endpoints(trainer_endpoints: list[str]) -> set[str]:
    """One "host:port" of each host, by which programs choose the ranks that download."""
    return set({each.partition(":")[0]: each for each in sorted(trainer_endpoints, reverse=True)}.values())
