"""Hints to the compiler, which change when and never what it computes; and models that are saved without their code."""

import functools as _functools

from proa._lib import paths as _paths
from proa._lib.programs.to_static import (
    enable_to_static,
    ignore_module,
    not_to_static,
    set_code_level,
    set_verbosity,
    to_static,
)
from proa.jit._saving import TranslatedLayer, load, save

__all__ = [
    "to_static",
    "not_to_static",
    "enable_to_static",
    "ignore_module",
    "save",
    "load",
    "TranslatedLayer",
    "set_code_level",
    "set_verbosity",
]

_paths.provide(
    __name__,
    {
        "api translated_layer": "proa.jit",
        "marker": "proa.jit._marker proa.jit",
        "dy2static dy2static.program_translator": "proa._lib.programs.to_static",
    },
)
__getattr__ = _functools.partial(_paths.older_name, __name__)
