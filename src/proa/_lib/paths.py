"""Second paths to public names, such as `nn.layer.conv.Conv2D`, which mirror the original's files and not proa's."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# By module, names that only an older release had there. A dialect enters them as it is imported.
older_names: dict[str, dict[str, Any]] = {}


def older_name(module: str, name: str) -> Any:
    """For the `__getattr__` of a module that admits such names."""
    if name not in older_names.get(module, ()):
        raise AttributeError(f"module {module!r} has no attribute {name!r}", name=name)
    return older_names[module][name]


class View(ModuleType):
    """A module with no code of its own, which finds each name in the first of its sources that has it."""

    def __init__(self, name: str, sources: list[str]) -> None:
        super().__init__(name)
        self.__spec__ = ModuleSpec(name, None, is_package=True)
        self.__path__ = []
        self._sources = sources

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [each for source in self._sources for each in getattr(importlib.import_module(source), name, ())]
        if not name.startswith("__"):  # Tools that scan `sys.modules` must not set off imports.
            for source in self._sources:
                if hasattr(module := importlib.import_module(source), name):
                    return getattr(module, name)
        return older_name(self.__name__, name)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *self.__all__})


class _Guarded(ModuleType):
    """Importing a view sets it on its parent, where a function of the same name must win, as in the original."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not (isinstance(value, View) and name in vars(self)):
            super().__setattr__(name, value)


def provide(package: str, table: Mapping[str, str]) -> None:
    """Add views below `package`. Each row maps paths, parents first, to the modules that hold their names:

    provide(__name__, {"layer layer.conv layer.norm": "proa.nn proa.nn._norm"})
    """
    for paths, sources in table.items():
        for path in paths.split():
            name = f"{package}.{path}"
            view = sys.modules[name] = View(name, sources.split())
            parent, _, last = name.rpartition(".")
            owner = sys.modules[parent]
            if vars(owner).setdefault(last, view) is not view and not isinstance(owner, _Guarded):
                owner.__class__ = type("Package", (_Guarded, type(owner)), {})
