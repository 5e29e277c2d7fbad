"""Mixed precision in dygraph."""

from __future__ import annotations

from typing import Any

from proa.amp import AmpScaler, auto_cast

__all__ = ["AmpScaler", "amp_guard"]


def amp_guard(enable: bool = True, custom_white_list: Any = None, custom_black_list: Any = None) -> Any:
    """A block in which products and convolutions run in float16."""
    return auto_cast(enable, custom_white_list, custom_black_list)
