"""The releases of a framework that a project's requirements allow."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from proa._engine.release import Release

_FILES = (
    "requirements.txt",
    "requirements?*.txt",
    "requirements/*.txt",
    "environment.y*ml",
    "pyproject.toml",
    "setup.py",
)
_PACKAGES = {"paddle": r"paddlepaddle(?:[-_]gpu)?", "mindspore": r"mindspore(?:[-_](?:gpu|cpu|ascend))?"}
_BOUND = r"\s*(===?|~=|!=|<=?|>=?|=)\s*(\d+(?:\.\d+){0,2})([\w.*]*)\s*,?"
_MAX_PARENTS = 3
_ANY = 99


class Pin(NamedTuple):
    low: Release
    high: Release
    file: Path


def _filled(numbers: list[int], filler: int) -> Release:
    major, minor, patch, *_ = *numbers, filler, filler
    return major, minor, patch


def _allowed(bounds: str) -> tuple[Release, Release]:
    low, high = _filled([0], 0), _filled([_ANY], _ANY)
    for sign, version, suffix in re.findall(_BOUND, bounds):
        numbers = list(map(int, version.split(".")))
        if numbers == [2, 0, 0] and re.match(r"\.?[ab]", suffix):  # Paddle's beta, which behaves as 1.8 does
            numbers = [1, 8, 5]
        if sign == "<":
            major, minor, patch = _filled(numbers, 0)
            high = (major, minor, patch - 1) if patch else _filled([major, minor - 1] if minor else [major - 1], _ANY)
        elif sign == "<=":
            high = _filled(numbers, 0)
        elif sign != "!=":
            low = _filled(numbers, 0)
            if sign[0] != ">":
                high = _filled(numbers[:-1], _ANY) if sign == "~=" else _filled(numbers, _ANY if "*" in suffix else 0)
    return low, high


def _folders(start: Path) -> Iterator[Path]:
    """`start` and those above it, as far as they can belong to one project."""
    yield start
    for below, folder in zip([start, *start.parents], start.parents[:_MAX_PARENTS]):
        is_shared = folder.stat().st_mode & stat.S_ISVTX or Path(os.path.expanduser("~")).is_relative_to(folder)
        if is_shared or os.path.exists(below / ".git"):
            return
        yield folder


def find(framework: str, start: Path) -> Pin | None:
    """The nearest requirement that gives the framework a version."""
    pattern = re.compile(rf"^[^#\n]*?(?<![\w-]){_PACKAGES[framework]}((?:{_BOUND})+)", re.MULTILINE | re.IGNORECASE)
    for folder in _folders(start):
        for file in (file for names in _FILES for file in sorted(folder.glob(names))):
            with contextlib.suppress(OSError):
                if match := pattern.search(file.read_text("utf-8", "replace")):
                    return Pin(*_allowed(match[1]), file)
    return None
