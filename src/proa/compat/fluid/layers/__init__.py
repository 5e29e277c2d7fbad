"""Fluid's functions. In static mode they add calls to the program, and in dygraph they compute.

The names are those in the `__all__` of every module of this package but `utils`.
"""

import importlib as _importlib
import pkgutil as _pkgutil
from typing import TYPE_CHECKING, Any

from proa._lib import paths as _paths

__all__: list[str] = []

for _found in _pkgutil.iter_modules(__path__):
    _module = _importlib.import_module(f"{__name__}.{_found.name}")
    for _name in getattr(_module, "__all__", ()) if _found.name != "utils" else ():
        globals()[_name] = getattr(_module, _name)
        __all__.append(_name)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


_paths.provide(
    __name__,
    {
        "nn tensor ops io loss control_flow metric_op sequence_lod detection distributions": __name__,
        "learning_rate_scheduler": f"{__name__} {__name__}._schedules",
    },
)
