"""Whether ops are called directly, which is the only way there is, or added to a static program."""

from __future__ import annotations

from typing import Any

from proa.device._places import resolve


def in_dynamic_mode() -> bool:
    """Whether ops give tensors that have values."""
    return True


def disable_static(place: Any = None) -> None:
    """Work in dynamic mode, on `place`."""
    resolve("disable_static", place)
