"""What reading a file raises, and the limits that a file is held to."""

from __future__ import annotations

import contextlib
import os
import pickle
from collections.abc import Iterator
from typing import IO, Any

from proa._lib.files import journal

MAX_DEPTH = 100  # containers inside containers
MAX_RANK = 32
MAX_HEADER = 100_000_000  # bytes of a safetensors header
MAX_TUPLE_ITEMS = 100_000_000  # counted through nested tuples, which hashing visits once for each mention


class FormatError(pickle.UnpicklingError, ValueError):
    """A file that is damaged, of another format or version, or not allowed."""


class MissingFileError(FileNotFoundError, ValueError):
    """No such file. Paddle programs catch ValueError for that."""


def is_path(target: Any) -> bool:
    return isinstance(target, str | bytes | os.PathLike)


def name_of(target: Any) -> str:
    return os.fsdecode(target) if is_path(target) else str(getattr(target, "name", f"the {type(target).__name__}"))


@contextlib.contextmanager
def reading(source: Any) -> Iterator[IO[bytes]]:
    """A path opened, or a binary file as it is. A `FormatError` raised inside gets the file's name."""
    name = name_of(source)
    if not is_path(source) and not all(hasattr(source, method) for method in ("read", "seek")):
        raise ValueError(f"load: expected a path or a binary file such as BytesIO, got {type(source).__name__}.")
    try:
        opened = journal.opened(name) if is_path(source) else contextlib.nullcontext(source)
    except (FileNotFoundError, NotADirectoryError):
        near = [name + suffix for suffix in (".pdparams", ".pdopt", ".safetensors") if journal.is_file(name + suffix)]
        hint = f" Try {near[0]}." if near else ""
        raise MissingFileError(f"Cannot load {name}: there is no such file.{hint}") from None
    try:
        with opened as file:
            yield file
    except FormatError as error:
        raise FormatError(f"Cannot load {name}: {error}.") from error.__cause__


def bytes_left(file: IO[bytes]) -> int:
    here = file.tell()
    end = file.seek(0, os.SEEK_END)
    file.seek(here)
    return end - here


def expect(kind: Any, item: Any) -> Any:
    if type(item) is not kind:
        raise ValueError(f"expected {kind.__name__}, found {item!r:.60}")
    return item
