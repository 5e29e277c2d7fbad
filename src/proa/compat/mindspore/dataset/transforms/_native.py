"""Where the old `c_transforms` differ from today's."""

from __future__ import annotations

from proa.compat.mindspore.dataset.transforms import _generic

__all__ = ["Compose"]


class Compose(_generic.Compose):
    """Each of `transforms` in turn. In no release is a lone result in a tuple."""
