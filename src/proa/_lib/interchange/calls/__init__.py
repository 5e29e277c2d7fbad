"""Operators for whole calls: those that take sizes from tensors or read values, and those that Paddle has itself.

A rule is given the builder and the call's arguments by name. It returns None to leave the call to its primitives.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa._lib.interchange.calls import detection, indexing, networks, tensors

RULES: dict[str, Callable[..., Any]] = {**tensors.RULES, **indexing.RULES, **networks.RULES, **detection.RULES}
