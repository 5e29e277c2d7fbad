"""Helpers that are not about arithmetic."""

import importlib as _importlib
from typing import Any as _Any

from proa._lib import paths as _paths
from proa.utils import dlpack, unique_name
from proa.utils._nests import assert_same_structure, flatten, is_sequence, map_structure, pack_sequence_as
from proa.utils._requirements import deprecated, require_version, run_check, try_import

_LATE = ("download", "cpp_extension")

__all__ = [
    "dlpack", "unique_name", "download", "cpp_extension", "try_import", "require_version", "deprecated", "run_check",
    "flatten", "pack_sequence_as", "map_structure", "is_sequence", "assert_same_structure",
]  # fmt: skip

_paths.provide(
    __name__,
    {
        "layers_utils": "proa.utils._nests",
        "lazy_import install_check": "proa.utils._requirements",
        "profiler": "proa.profiler.switches",
    },
)


def __getattr__(name: str) -> _Any:
    if name not in _LATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}", name=name)
    return _importlib.import_module(f"{__name__}.{name}")
