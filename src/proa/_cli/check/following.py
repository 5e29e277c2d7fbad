"""Reads the given files and all that they import, from the project and from installed packages. It runs none."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from proa._cli.check import lookup, sources
from proa._cli.check.sources import Place
from proa._cli.check.uses import Import, Reader
from proa.compat.hook.aliases import real_name_of

_MENTION = re.compile(rb"^[ \t]*(import|from) +(paddle|mindspore)\b", re.MULTILINE)


@dataclass
class Module:
    file: str
    reader: Reader
    package: str | None  # the installed one that it belongs to
    is_needed: bool = False  # It is sure to be imported, and a failure is not caught.


def _located(folder: str, name: str) -> str | None:
    """A module's file, or the folder of a package that has none."""
    path = os.path.normpath(os.path.join(folder, name))
    files = [os.path.join(path, "__init__.py"), f"{path}.py"]
    return next((file for file in files if os.path.isfile(file)), path if os.path.isdir(path) else None)


def _folder(path: str) -> str | None:
    return path if os.path.isdir(path) else os.path.dirname(path) if path.endswith("__init__.py") else None


@functools.cache
def _installed(name: str) -> str | None:
    """The folder on the path that has this package, if it uses one of the frameworks."""
    if name in sys.stdlib_module_names or name == "proa" or real_name_of(name):
        return None
    for root in filter(None, sys.path):
        if found := _located(root, name):
            files = Path(folder).rglob("*.py") if (folder := _folder(found)) else [Path(found)]
            return root if any(file.is_file() and _MENTION.search(file.read_bytes()) for file in files) else None
    return None


class Project:
    def __init__(self, paths: Sequence[str]) -> None:
        self.failures: list[tuple[Place, str]] = []
        self.modules: dict[str, Module] = {}
        self.count = 0  # of the files that could be read
        self._waiting: deque[tuple[Module, list[str]]] = deque()
        for path in paths:
            for file in sources.files_in(path, self.failures):
                # A script in tools/ usually puts the folder above it on the path.
                own = os.path.dirname(file) or "."
                self._add(file, None, True, [own, ".", os.path.join(own, ".."), *filter(os.path.isdir, [path])])
        while self._waiting:
            module, roots = self._waiting.popleft()
            for wanted in module.reader.imports:
                if wanted.stage == "import" or (wanted.stage == "call" and module.package is None):
                    self._follow(module, wanted, roots, module.is_needed and wanted.is_needed)

    def _add(self, file: str, package: str | None, is_needed: bool, roots: list[str]) -> Module:
        if is_new := (key := os.path.realpath(file)) not in self.modules:
            source, reader = sources.read(file), Reader(lookup.exports, lookup.instance)
            self.failures += source.failures
            try:
                reader.read(source.parts)
            except RecursionError:
                self.failures.append((Place(file), "it is nested too deeply"))
            self.count += bool(source.parts)
            self.modules[key] = Module(file, reader, package)
        module = self.modules[key]
        if is_new or (is_needed and not module.is_needed):
            module.is_needed = is_needed
            self._waiting.append((module, roots))
        return module

    def _follow(self, importer: Module, wanted: Import, roots: list[str], is_needed: bool, depth: int = 8) -> None:
        parts, package = wanted.module.split(".") if wanted.module else [], importer.package
        if wanted.level:
            folder: str | None = os.path.normpath(os.path.join(importer.file, *[".."] * wanted.level))
            parts = ["", *parts]
        elif (folder := next((root for root in roots if _has_code(root, parts)), None)) and package is None:
            pass
        elif folder := _installed(package := parts[0]):
            roots = []
        last = None
        for file in _files_along(folder, parts):
            last = self._add(file, package, is_needed, roots) if file.endswith(".py") else None
            folder = _folder(file)
        for name in wanted.names:
            if folder and (file := _located(folder, name) or "").endswith(".py"):
                self._add(file, package, is_needed, roots)
            # A package that loads its names on first use tells type checkers where they are.
            for lazy in last.reader.imports if last and depth else ():
                if lazy.stage == "never" and name in lazy.names and last:
                    self._follow(last, lazy._replace(names=(name,)), roots, is_needed, depth - 1)


def _has_code(root: str, parts: list[str]) -> bool:
    """A folder of data may have the name of an installed package."""
    return any(file.endswith(".py") for file in _files_along(root, parts))


def _files_along(folder: str | None, parts: list[str]) -> Iterator[str]:
    for part in parts:
        if folder is None or (file := _located(folder, part or ".")) is None:
            return
        yield file
        folder = _folder(file)
