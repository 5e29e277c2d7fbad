"""The files and vocabularies of the data sets."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from proa._lib.data.files import Remote, locate, tar_files

MODELS_HOST = "https://paddlemodels.bj.bcebos.com"


def _find(folder: Path, remote: Remote) -> Path | None:
    """Paddle named a file after the end of its address, where some had an escaped slash."""
    return next(filter(Path.is_file, (folder / remote.name, folder / remote.path.replace("/", "%2F"))), None)


def path_of(name: str, remote: Remote) -> Path:
    return locate(name, [remote], [None], _find, True)[0]


def members(path: Path, pattern: Any) -> Iterator[tuple[str, IO[bytes]]]:
    """The name and contents of each file of a tar archive whose name matches."""
    is_found = False
    with tar_files(path) as files:
        for name, contents in files:
            if re.match(pattern, name):
                is_found = True
                yield name, contents
        if not is_found:
            raise ValueError(f"it has no file like {getattr(pattern, 'pattern', pattern)}")


def numbered(words: Iterable[Any]) -> dict[Any, int]:
    return {word: number for number, word in enumerate(words)}


def vocabulary(counts: Counter[Any], cutoff: int) -> dict[Any, int]:
    """The words seen more than `cutoff` times, the commonest first, and then "<unk>"."""
    common = sorted((-count, isinstance(word, str), word) for word, count in counts.items() if count > cutoff)
    return numbered([*(word for *_, word in common), "<unk>"])
