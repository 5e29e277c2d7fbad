"""Where the old `c_transforms` differ from today's."""

from __future__ import annotations

from proa.compat.mindspore.dataset.vision import _formats

__all__ = ["Decode"]


class Decode(_formats.Decode):
    """The bytes of an image file as an array of RGB pixels."""

    def __init__(self, rgb: bool = True) -> None:
        self._require(rgb, "rgb=False is not supported")
        super().__init__()
