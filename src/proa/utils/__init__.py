"""Helpers that are not about arithmetic."""

from __future__ import annotations

import importlib
from types import ModuleType

from proa.utils import dlpack, unique_name

__all__ = ["dlpack", "try_import", "unique_name"]


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Import an optional module, or raise an ImportError that says `err_msg`."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(
            err_msg or f"This needs the module {module_name!r}, which failed to import: {error}"
        ) from error
