"""Models that a local folder offers through the functions in its `hubconf.py`, which is run as Python code."""

from __future__ import annotations

import builtins
import importlib.util
import os
import runpy
import sys
from collections.abc import Callable
from typing import Any

__all__ = ["list", "help", "load"]


def _entries(repo_dir: Any, source: str) -> dict[str, Callable[..., Any]]:
    if source != "local":
        raise NotImplementedError(f"hub: source={source!r} is not supported. Clone it, and pass source='local'.")
    folder = os.path.abspath(repo_dir)
    if not os.path.isfile(path := os.path.join(folder, "hubconf.py")):
        raise FileNotFoundError(f"hub: there is no {path}.")
    sys.path.insert(0, folder)
    try:
        names = runpy.run_path(path, run_name="hubconf")
    finally:
        sys.path.remove(folder)
    if missing := [name for name in names.get("dependencies") or () if importlib.util.find_spec(name) is None]:
        raise RuntimeError(f"hub: {path} needs {', '.join(missing)}, which is not installed.")
    return {name: item for name, item in sorted(names.items()) if callable(item) and not name.startswith("_")}


def _entry(repo_dir: Any, model: str, source: str) -> Callable[..., Any]:
    if model not in (entries := _entries(repo_dir, source)):
        raise RuntimeError(f"hub: {repo_dir} has no model {model!r}; it has {[*entries]}.")
    return entries[model]


def list(repo_dir: Any, source: str = "github", force_reload: bool = False) -> builtins.list[str]:
    """The names of the models."""
    return [*_entries(repo_dir, source)]


def help(repo_dir: Any, model: str, source: str = "github", force_reload: bool = False) -> str | None:
    """The docstring of a model."""
    return _entry(repo_dir, model, source).__doc__


def load(repo_dir: Any, model: str, source: str = "github", force_reload: bool = False, **kwargs: Any) -> Any:
    """What the function `model` returns for `kwargs`."""
    return _entry(repo_dir, model, source)(**kwargs)
