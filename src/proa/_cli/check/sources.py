"""Finds a project's Python files and notebooks, and parses them."""

from __future__ import annotations

import ast
import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_NOT_THE_PROJECT = {"__pycache__", "__MACOSX", "site-packages", "node_modules"}
_MAGIC = re.compile(r"^([ \t]*)(?:(?:[\w, ]+=\s*)?[!%?].*|[\w.]+\?\??[ \t]*)$", re.MULTILINE)
_TIMED = re.compile(r"^([ \t]*)%time +", re.MULTILINE)
_FOREIGN_CELL = re.compile(r"\s*%%(?!time|capture|prun|(write)?file .*\.py\b)")


class Place(NamedTuple):
    file: str
    cell: int = 0  # from 1, in a notebook
    line: int = 0

    def __str__(self) -> str:
        return self.file + (f":cell {self.cell}" if self.cell else "") + (f":{self.line}" if self.line else "")


class Source(NamedTuple):
    """The code of a file or of each cell, and why some of it could not be read."""

    parts: list[tuple[Place, ast.Module]]
    failures: list[tuple[Place, str]]


def files_in(path: str, failures: list[tuple[Place, str]]) -> Iterator[str]:
    """`path` itself if it is a file. Hidden folders and environments inside a folder are left out."""
    if not os.path.isdir(path):
        yield path
        return
    walk = os.walk(path, onerror=lambda error: failures.append((Place(str(error.filename)), str(error.strerror))))
    for folder, folders, files in walk:
        folders[:] = sorted(name for name in folders if _is_own(Path(folder, name)))
        for name in sorted(files):
            if name.lower().endswith((".py", ".ipynb")) and not name.startswith("."):
                yield os.path.normpath(os.path.join(folder, name))


def _is_own(folder: Path) -> bool:
    is_environment = os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_PROJECT or is_environment)


def read(file: str) -> Source:
    source = Source([], [])
    try:
        data = Path(file).read_bytes()
        texts = _cells(data) if file.lower().endswith(".ipynb") else {0: data}
    except OSError as error:
        return Source([], [(Place(file), str(error.strerror))])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        return Source([], [(Place(file), f"it is not a Jupyter notebook of format 4 ({error!r:.120})")])
    for cell, text in texts.items():
        try:
            source.parts.append((Place(file, cell), _parsed(text)))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            source.failures.append((Place(file, cell, getattr(error, "lineno", 0) or 0), _cause(error)))
    return source


def _cause(error: Exception) -> str:
    text = getattr(error, "msg", None) or str(error) or "it is nested too deeply"
    if re.search("codec|null bytes|encoding", text):
        return f"{text}; save it as UTF-8"
    is_old = re.search("Missing parentheses|multiple exception types|leading zeros", text)
    return f"it looks like Python 2 ({text})" if is_old else text


def _cells(data: bytes) -> dict[int, str | bytes]:
    cells = enumerate(json.loads(data)["cells"], 1)
    texts = {number: "".join(cell["source"]) for number, cell in cells if cell["cell_type"] == "code"}
    return {number: text for number, text in texts.items() if not _FOREIGN_CELL.match(text)}


def _parsed(text: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # about the project's escapes and comparisons
        try:
            return ast.parse(text)
        except SyntaxError:
            if isinstance(text, bytes):
                raise
            return ast.parse(_MAGIC.sub(r"\1pass", _TIMED.sub(r"\1", text)))
