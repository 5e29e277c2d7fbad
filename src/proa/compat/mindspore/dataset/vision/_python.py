"""Where the old `py_transforms` differ from today's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa.compat.mindspore.dataset import transforms
from proa.compat.mindspore.dataset.vision import _colour, _formats, _geometry

__all__ = ["Decode", "Normalize", "Cutout", "ComposeOp"]

ComposeOp = transforms.Compose


class Decode(_formats.Decode):
    """The bytes of an image file as a PIL image."""

    def __init__(self) -> None:
        super().__init__(to_pil=True)


class Normalize(_formats.Normalize):
    """(image - mean) / std for each channel of an array [C, H, W]."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(mean, std, is_hwc=False)


class Cutout(_colour.CutOut):
    """`CutOut` of an array [C, H, W]."""

    def __init__(self, length: int, num_patches: int = 1) -> None:
        super().__init__(length, num_patches, is_hwc=False)


def random_crop(img: Any, size: Any, padding: Any, pad_if_needed: bool, fill_value: Any, padding_mode: Any) -> Any:
    """`RandomCrop`, as a function."""
    return _geometry.RandomCrop(size, padding, pad_if_needed, fill_value, padding_mode)(img)


def rotate(img: Any, angle: float, resample: Any, expand: bool, center: Any, fill_value: Any) -> Any:
    """A PIL image turned against the clock. `resample` is one of Pillow's."""
    fill = (fill_value,) * 3 if isinstance(fill_value, int) else fill_value
    return img.rotate(angle, resample, expand, center, fillcolor=fill)
