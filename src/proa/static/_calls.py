"""The functions that a model file may call: those that a program records, if they only compute."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from proa._lib.interchange import table
from proa._lib.programs import hooks
from proa._lib.programs.backward import gradients_now
from proa.amp import auto_cast
from proa.nn import MultiHeadAttention
from proa.static import _layer_data, _operators  # noqa: F401
from proa.static._mode import diversions, recorded, static_mode

# These are recorded, but reach a file, the user's code or the tape, or give no tensor.
_NOT_COMPUTING = "read_file apply_ backward register_hook retain_grads detach_ _grad_ivar _set_grad_ivar".split()  # noqa: SIM905

FUNCTIONS: dict[str, Callable[..., Any]] = {
    path.replace(":", ".").removeprefix("tensor.").removeprefix("_lib.ops.suppression."): function
    for path, function in recorded().items()
    if path.replace(":", ".").rpartition(".")[2] not in _NOT_COMPUTING
} | {"gradients": gradients_now, "operator": table.operator}


def _is_own(name: str, function: Any) -> bool:
    return bool(name.rpartition(".")[2] == function.__name__)


@functools.cache
def _names() -> dict[Any, str]:
    names: dict[Any, str] = {}
    for name, function in FUNCTIONS.items():  # Of several, the first that is its own.
        if function not in names or (_is_own(name, function) and not _is_own(names[function], function)):
            names[function] = name
    return names | {each.real: names[each.function] for each in diversions().values() if each.function in names}


def public_name(function: Any) -> str | None:
    """The name in `FUNCTIONS` of what a program recorded, if it has one."""
    return _names().get(inspect.unwrap(function, stop=_names().__contains__))  # It is wrapped if it keeps a LoD.


def named(name: str) -> Callable[..., Any] | None:
    """The function that a model file means by `name`, if it may call it."""
    if name.startswith("fluid."):
        return hooks.borrowed("_stored_calls").named(name.removeprefix("fluid."))
    return FUNCTIONS.get(name)


_CACHES = {"Cache": MultiHeadAttention.Cache, "StaticCache": MultiHeadAttention.StaticCache}
API = hooks.Api(static_mode, named, public_name, auto_cast, _CACHES, _layer_data)
