"""Ordinary colour JPEGs, decoded by Pillow straight into an array. Any other file, or any fault, is left to `open`."""

from __future__ import annotations

import functools
import struct
from typing import Any, NamedTuple

import numpy as np

from proa._lib.data import rgb
from proa._lib.data.images import pillow

_SEQUENTIAL, _PROGRESSIVE = (0xC0, 0xC1), 0xC2
_BEFORE_FRAME = {0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}  # tables, comments and metadata
_MARGIN = 4  # rows; the last ones of an image have other colours, since their chroma has no neighbour below


class Jpeg(NamedTuple):
    data: bytes
    frame: int  # the place of the frame's marker
    height: int
    width: int

    def part(self, top: int, left: int, height: int, width: int) -> np.ndarray | None:
        """The RGB pixels of a rectangle, or None if the file is damaged."""
        data, rows = self.data, self.height
        # Told of fewer rows, the decoder passes over the rest. It would not miss them, so the file must have its end.
        if top + height + _MARGIN < rows and data[self.frame + 1] in _SEQUENTIAL and data.endswith(b"\xff\xd9"):
            rows, view = top + height + _MARGIN, memoryview(data)
            data = b"".join([view[: self.frame + 5], struct.pack(">H", rows), view[self.frame + 7 :]])
        pixels = np.empty((rows, self.width, 4), np.uint8)
        try:
            _image_on(pixels).frombytes(data, "jpeg", ("RGB", ""))
        except (OSError, ValueError):
            return None
        return rgb.packed(pixels[top : top + height, left : left + width])


def _image_on(pixels: np.ndarray) -> Any:
    return pillow().frombuffer("RGBX", pixels.shape[1::-1], pixels, "raw", "RGBX", 0, 1)


@functools.cache
def _writes_through() -> bool:
    """Pillow does not promise that decoding into an image writes to the memory that it was made on."""
    pixels = np.zeros((1, 1, 4), np.uint8)
    try:
        _image_on(pixels).frombytes(b"\1" * 4)
    except (OSError, ValueError):
        return False
    return bool(pixels.all())


def ordinary(data: bytes) -> Jpeg | None:
    """`data`, if its header is that of a JPEG with three channels of 8 bits."""
    if not data.startswith(b"\xff\xd8") or not _writes_through():
        return None
    at = 2
    while at + 10 <= len(data):
        lead, marker, length, bits, height, width, channels = struct.unpack_from(">BBHBHHB", data, at)
        if lead == 0xFF and marker in _BEFORE_FRAME:
            at += 2 + length
            continue
        is_frame = lead == 0xFF and marker in (*_SEQUENTIAL, _PROGRESSIVE) and (bits, channels) == (8, 3)
        is_sane = 0 < height * width <= (pillow().MAX_IMAGE_PIXELS or 2**32)
        return Jpeg(data, at, height, width) if is_frame and is_sane else None
    return None
