"""Fetches a file whole, or not at all."""

from __future__ import annotations

import hashlib
import sys
from pathlib import Path
from typing import IO

from proa._lib.files import atomic

_TIMEOUT_SECONDS = 20
_BACKOFF_SECONDS = 0.25
_ATTEMPTS = 3


def mismatch(path: Path, md5sum: str | None) -> str | None:
    if md5sum is None:
        return None
    with path.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    return None if found == md5sum.lower() else f"its MD5 checksum is {found}, not {md5sum}"


class _BadBodyError(OSError):
    """A reply that began well. The library repeats a request only up to its headers."""


def fetch(url: str, path: Path, md5sum: str | None) -> Path:
    """The file appears under its name only when it is whole and right, so several processes may race."""
    print(f"Downloading {url} to {path.parent}", file=sys.stderr, flush=True)
    # Servers label a .gz file as encoded, and its checksum is that of the packed bytes.
    keeps_gzip = md5sum is not None and path.suffix in (".gz", ".tgz")
    for left in reversed(range(_ATTEMPTS)):
        try:
            with atomic.replacement(str(path)) as partial:
                with open(partial, "wb") as file:
                    _receive(url, file, decodes=not keeps_gzip)
                if cause := mismatch(Path(partial), md5sum):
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
