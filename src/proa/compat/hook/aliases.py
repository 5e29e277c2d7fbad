"""The import hook that gives proa's modules a second name.

Child processes run this file as they start, so it imports nothing of proa and little else.
"""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType

# Each name stands for a package of proa with all that is below it. The longest match wins.
_INTERNAL = [
    "_C_ops", "_legacy_C_ops", "base", "common_ops_import", "cuda", "dataset", "framework", "pir", "pir_utils",
    "reader",
    "special",
]  # fmt: skip
SECOND_PATHS = {f"proa.{name}": f"proa.compat.paddle.{name}" for name in _INTERNAL}
ALIASES = {"paddle": "proa", "paddle.fluid": "proa.compat.fluid", "mindspore": "proa.compat.mindspore"}
ALIASES |= {f"paddle.{name}": f"proa.compat.paddle.{name}" for name in _INTERNAL}
_DISTRIBUTIONS = {"paddlepaddle": "paddle", "mindspore": "mindspore"}


def real_name_of(name: str, table: dict[str, str] = ALIASES) -> str | None:
    alias = name
    while alias and alias not in table:
        alias = alias.rpartition(".")[0]
    return table[alias] + name[len(alias) :] if alias else None


def _has_proa() -> bool:
    """False in another Python, which keeps whatever Paddle it has."""
    package = importlib.util.find_spec("proa")
    return package is not None and package.origin is not None


class AliasLoader:
    """Loads a module under its real name, then enters that same object under the alias."""

    def __init__(self, real: ModuleSpec) -> None:
        self.real = real

    def create_module(self, spec: ModuleSpec) -> None:
        # Returning the real module would have its `__spec__` overwritten, so a placeholder is made instead.
        # The slow import happens here, before other threads can see that placeholder.
        importlib.import_module(self.real.name)
        if spec.name == "paddle" and importlib.import_module("proa._engine.release").may_be_fluid():
            importlib.import_module(ALIASES["paddle.fluid"])  # as Paddle 1.x does, which sets the mode

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = sys.modules[self.real.name]

    def get_code(self, name: str) -> CodeType | None:
        """For `python -m`."""
        return self.real.loader.get_code(self.real.name)  # type: ignore[union-attr]


class AliasFinder:
    """Comes first among the finders, or proa's files would be found, and run again, under the alias."""

    def __init__(self, table: dict[str, str]) -> None:
        self.proa_aliases = table

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "pip" and "paddle" in sys.modules and importlib.util.find_spec("setuptools"):
            importlib.import_module("setuptools")  # as Paddle does. After pip, that import fails.
        real_name = real_name_of(name, self.proa_aliases)
        if real_name is None or not _has_proa():
            return None
        if "." in name:  # A package makes its views, which have no files, as it is imported.
            importlib.import_module(real_name.rpartition(".")[0])
        real = importlib.util.find_spec(real_name)
        if real is None:
            # A program that only asks, through `importlib.util.find_spec`, expects None.
            if sys._getframe(2).f_code.co_name != "_find_and_load_unlocked":
                return None
            raise ModuleNotFoundError(f"No module named {name!r}: proa does not provide it.", name=name)
        spec = ModuleSpec(name, AliasLoader(real), origin=real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations
        return spec

    def find_distributions(self, context: object = None) -> list[object]:
        """For `importlib.metadata`. Only a question by name is answered, so installers see what is really there."""
        name = str(getattr(context, "name", None)).lower()
        if _DISTRIBUTIONS.get(name) not in self.proa_aliases or not _has_proa():
            return []
        return [importlib.import_module("proa.compat.hook.distributions").StandIn(name, _DISTRIBUTIONS[name])]


def install() -> None:
    for alias, real_name in ALIASES.items():
        module = sys.modules.get(alias)
        if module is not None and module is not sys.modules.get(real_name):
            raise RuntimeError(
                f"proa cannot stand in for {alias}, which is already imported: {module!r}. Call proa.compat.install() "
                f"before the first `import {alias}`; in a notebook, restart the kernel."
            )
    _add_finder(ALIASES)


def install_second_paths() -> None:
    _add_finder(SECOND_PATHS)


def _add_finder(table: dict[str, str]) -> None:
    # This file may be run twice, so the class is no proof of identity.
    if not any(getattr(finder, "proa_aliases", None) == table for finder in sys.meta_path):
        sys.meta_path.insert(0, AliasFinder(table))
