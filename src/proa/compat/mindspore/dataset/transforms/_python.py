"""Where the old `py_transforms` differ from today's."""

from __future__ import annotations

from typing import Any

from proa.compat.mindspore.dataset.transforms import _generic

__all__ = ["Compose"]


class Compose(_generic.Compose):
    """Each of `transforms` in turn."""

    def _kept_tuple(self, value: Any, result: Any) -> bool:
        return True
