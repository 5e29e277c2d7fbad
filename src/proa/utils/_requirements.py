"""What programs ask of the installation that they run on."""

from __future__ import annotations

import functools
import importlib
import re
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import proa
from proa._engine import release

__all__ = ["try_import", "require_version", "deprecated", "run_check"]


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Import an optional module, or raise an ImportError that says `err_msg`."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(
            err_msg or f"This needs the module {module_name!r}, which failed to import: {error}"
        ) from error


def _numbers(what: str, version: Any) -> tuple[int, ...]:
    if not isinstance(version, str):
        raise TypeError(f"require_version: {what} must be a string, got {type(version).__name__}.")
    if not re.fullmatch(r"\d+(\.\d+){0,3}", version):
        raise ValueError(f"require_version: {what} must look like '2.4.0', got {version!r}.")
    return (*map(int, version.split(".")), 0, 0, 0)[:4]


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless the release of Paddle that proa follows lies between the two, both included.

    >>> paddle.utils.require_version("1.8")
    """
    followed, least = (*release.of("paddle"), 0), _numbers("min_version", min_version)
    most = None if max_version is None else _numbers("max_version", max_version)
    if followed < least or (most is not None and followed > most):
        wanted = f"{min_version} or later" if most is None else f"{min_version} to {max_version}"
        raise RuntimeError(
            f"This program needs Paddle {wanted}, and proa follows {'.'.join(map(str, followed[:3]))}. "
            "Choose another release as in `proa run --as paddle==2.4`."
        )


def deprecated(update_to: str = "", since: str = "", reason: str = "", level: int = 0) -> Callable[[Any], Any]:
    """A decorator that notes in the docstring that a function is outdated. At `level` 1 calls warn; at 2 they raise."""
    if level not in (0, 1, 2):
        raise ValueError(f"deprecated: level must be 0, 1 or 2, got {level!r}.")

    def decorate(function: Any) -> Any:
        parts = [f"{function.__module__}.{function.__name__} is deprecated{since and f' since {since}'}."]
        message = " ".join(filter(None, [*parts, update_to and f"Use {update_to}.", reason]))
        function.__doc__ = f"{message}\n\n{function.__doc__ or ''}"

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if level == 2:
                raise RuntimeError(message)
            warnings.warn(message, DeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        return call if level else function

    return decorate


def run_check() -> None:
    """Compute a small product and its gradient, and say that proa works, or raise."""
    from proa._lib.mode import eagerly

    with eagerly(), proa.enable_grad():
        x = proa.to_tensor([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False)
        found = proa.grad((x @ x).sum(), x)[0].tolist()
    if found != [[7, 11], [9, 13]]:
        raise RuntimeError(f"run_check: a gradient came out as {found}, not [[7, 11], [9, 13]].")
    print("proa works on this CPU.")
