"""Downloads, and samples in several files."""

from __future__ import annotations

import glob
import hashlib
import os
import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from proa._lib.data.download import fetch, mismatch
from proa._lib.files.atomic import replacing
from proa._lib.workers.readers import chunks
from proa.compat.paddle.reader import Reader

__all__ = ["DATA_HOME", "download", "md5file", "must_mkdirs", "split", "cluster_files_reader"]

DATA_HOME = os.path.expanduser(os.environ.get("PROA_DATA_HOME") or "~/.cache/paddle/dataset")


def must_mkdirs(path: str) -> None:
    """Make the folder unless it is there."""
    os.makedirs(path, exist_ok=True)


def md5file(fname: str) -> str:
    """The file's MD5 checksum, in hexadecimal."""
    with open(fname, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def download(url: str, module_name: str, md5sum: str | None, save_name: str | None = None) -> str:
    """The path of the file at `url` in `DATA_HOME/module_name`, downloaded unless it is there and has the checksum."""
    path = Path(DATA_HOME, module_name, save_name or url.rpartition("/")[2])
    if not path.is_file() or mismatch(path, md5sum):
        try:
            fetch(url, path, md5sum)
        except OSError as error:
            raise RuntimeError(f"Downloading {url} failed ({error}). Fetch it by other means to {path}.") from error
    return str(path)


def split(reader: Reader, line_count: int, suffix: str = "%05d.pickle", dumper: Any = pickle.dump) -> None:
    """Write each `line_count` samples, as a list, to the file `suffix % number`."""
    for number, samples in enumerate(chunks(reader(), line_count, False)):
        with replacing(suffix % number) as file:
            dumper(samples, file)


def cluster_files_reader(
    files_pattern: str, trainer_count: int, trainer_id: int, loader: Callable[..., Any] = pickle.load
) -> Reader:
    """The samples in one trainer's share of the files that `split` wrote. The default `loader` trusts the files."""

    def samples() -> Iterator[Any]:
        for name in sorted(glob.glob(files_pattern))[trainer_id::trainer_count]:
            with open(name, "rb") as file:
                yield from loader(file)

    return samples
