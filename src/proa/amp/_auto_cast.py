"""From the arguments of `auto_cast` to a policy."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from proa._engine.core.autocast import Policy
from proa._engine.core.autocast_ops import OPS
from proa._engine.core.recorder import state
from proa._engine.core.value import user_site
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import DTypeError

Names = Iterable[str] | None

_LEVELS = ("O0", "OD", "O1", "O2")


def checked_level(caller: str, level: Any) -> str:
    if not isinstance(level, str) or level.upper() not in _LEVELS:
        raise ValueError(f"{caller}: level must be one of {', '.join(_LEVELS)}, got {level!r}.")
    return level.upper()


def checked_half(caller: str, dtype: Any) -> DType:
    with contextlib.suppress(DTypeError):
        if (half := dtypes.as_dtype(dtype.lower() if isinstance(dtype, str) else dtype)).is_half:
            return half
    raise DTypeError(f"{caller}: dtype must be 'float16' or 'bfloat16', got {dtype!r}.")


def _names(what: str, names: Names) -> frozenset[str]:
    if isinstance(names, str):
        raise TypeError(f"auto_cast: {what} must be a list or set of op names, got the string {names!r}.")
    return frozenset(names or ())


@functools.lru_cache(256)
def _policy(level: str, dtype: Any, white: frozenset[str], black: frozenset[str], use_promote: bool) -> Policy | None:
    level, half = checked_level("auto_cast", level), checked_half("auto_cast", dtype)
    if both := white & black:
        raise ValueError(f"auto_cast: {sorted(both)} are in both custom_white_list and custom_black_list.")
    if unknown := (white | black).difference(*(entry.names for entry in OPS.values())):
        notice = f"auto_cast: proa casts no op named {', '.join(sorted(map(repr, unknown)))}; listing it has no effect."
        warnings.warn_explicit(notice, UserWarning, *(user_site() or ("proa", 0)))
    return None if level == "O0" else Policy(level, half, white, black, use_promote)


class auto_cast(contextlib.ContextDecorator):
    """A context, or a decorator, in which this thread's ops cast their operands. An inner one replaces an outer.

    Products and convolutions run in `dtype`. At "O1" sums, exponentials, norms and losses run in float32; at "O2",
    which is meant for a model from `decorate`, only embedding, interpolation and scatter do; at "OD" all others do.
    The rest run in float32 if any operand is, or at "O2" without `use_promote` in `dtype`. The custom lists name
    ops, as Paddle does, to run in `dtype` (white) or in float32 (black).
    """

    def __init__(
        self, enable: bool = True, custom_white_list: Names = None, custom_black_list: Names = None, level: str = "O1",
        dtype: Any = "float16", use_promote: bool = True,
    ) -> None:  # fmt: skip
        white, black = _names("custom_white_list", custom_white_list), _names("custom_black_list", custom_black_list)
        self._policy = _policy(level, dtype, white, black, bool(use_promote)) if enable else None
        self._outer: dict[int, list[Policy | None]] = {}  # by thread, so that one object can be shared and nested

    def __enter__(self) -> None:
        self._outer.setdefault(threading.get_ident(), []).append(state.policy)
        state.policy = self._policy

    def __exit__(self, *error: object) -> None:
        state.policy = self._outer[threading.get_ident()].pop()


def autocast(device_type: Any, dtype: Any = "float16", enabled: bool = True, cache_enabled: bool = True) -> auto_cast:
    """`auto_cast` at "O1", as PyTorch spells it."""
    return auto_cast(enabled, dtype=dtype)


def is_autocast_enabled(device_type: Any = None) -> bool:
    """Whether this thread is inside an `auto_cast` that casts."""
    return state.policy is not None


def amp_state() -> dict[str, Any] | None:
    """The arguments of this thread's `auto_cast`, or None if nothing is being cast."""
    if (policy := state.policy) is None:
        return None
    lists = {"custom_white_list": set(policy.white) or None, "custom_black_list": set(policy.black) or None}
    return {
        "enable": True,
        **lists,
        "level": policy.level,
        "dtype": policy.dtype.name,
        "use_promote": policy.use_promote,
    }


def amp_global_state() -> SimpleNamespace:
    """The `amp_dtype` of this thread's `auto_cast`; "float32" outside one."""
    return SimpleNamespace(amp_dtype="float32" if state.policy is None else state.policy.dtype.name)


def get_autocast_dtype(device_type: Any = None) -> str:
    """The 16-bit type of this thread's `auto_cast`; "float16" outside one."""
    return "float16" if state.policy is None else str(state.policy.dtype.name)


def is_float16_supported(device: Any = None) -> bool:
    """True: every op of proa takes float16."""
    return True


def is_bfloat16_supported(device: Any = None) -> bool:
    """True: every op of proa takes bfloat16."""
    return True
