"""Decorators that keep the signature of what they wrap."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import contextmanager as signature_safe_contextmanager
from typing import Any

__all__ = ["wrap_decorator", "signature_safe_contextmanager"]


def wrap_decorator(decorator_func: Callable[..., Any]) -> Callable[..., Any]:
    """The decorator, changed so that its results have the name and signature of what they wrap."""
    return lambda function: functools.wraps(function)(decorator_func(function))
