"""MindSpore's second interface, which has PyTorch's names, arguments and defaults."""

import importlib as _importlib
from typing import Any as _Any

from proa._lib.paths import provide as _provide
from proa.compat.mindspore.mint._functions import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS)
__all__ = [*_FUNCTIONS]

_provide(__name__, {
    "special": f"{__name__}.nn.functional {__name__}", "linalg": f"{__name__}._linalg",
    "optim": "proa.compat.mindspore.experimental.optim",
})  # fmt: skip


def __getattr__(name: str) -> _Any:
    if name == "functional":
        return _importlib.import_module(f"{__name__}.nn.functional")
    if name == "nn":
        return _importlib.import_module(f"{__name__}.nn")
    raise AttributeError(f"module 'mindspore.mint' has no attribute {name!r}", name=name)
