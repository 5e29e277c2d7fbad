"""Transforms that move pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._lib.data import jpeg, rgb
from proa._lib.data.images import is_pil, pair
from proa.compat.mindspore.dataset._operation import Operation, between, happens
from proa.compat.mindspore.dataset.vision._formats import Decode
from proa.compat.mindspore.dataset.vision._support import (
    MODES,
    Border,
    Inter,
    file_bytes,
    padded,
    prepare_resizing,
    resized,
    size_of,
    window,
)
from proa.vision.transforms import functional as F

__all__ = [
    "Resize", "RandomResize", "Crop", "CenterCrop", "RandomCrop", "FiveCrop", "TenCrop", "ResizedCrop",
    "RandomResizedCrop", "RandomCropDecodeResize", "Pad", "PadToSize",
    "HorizontalFlip", "VerticalFlip", "RandomHorizontalFlip",
    "RandomVerticalFlip", "Rotate", "RandomRotation", "Affine", "RandomAffine", "Perspective", "RandomPerspective",
]  # fmt: skip

Range = tuple[float, float]


class Resize(Operation):
    """Scales to a height and a width, or the shorter side to one integer."""

    _takes_stacks = True

    def __init__(self, size: Any, interpolation: Inter = Inter.LINEAR) -> None:
        self.size, self.interpolation = size[0] if np.shape(size) == (1,) else size, Inter(interpolation)
        pair(type(self).__name__, self.size)
        prepare_resizing()

    def _apply(self, value: Any) -> Any:
        return resized(value, self.size, self.interpolation)

    def _on_stack(self, stack: np.ndarray) -> np.ndarray:
        size_of("Resize", stack[0, ...])
        return self._apply(stack[..., None])[..., 0] if stack.ndim == 3 else self._apply(stack)


class RandomResize(Operation):
    """`Resize`, by one of four ways to interpolate."""

    def __init__(self, size: Any) -> None:
        self._ways = [Resize(size, way) for way in (Inter.LINEAR, Inter.NEAREST, Inter.CUBIC, Inter.AREA)]

    def _apply(self, value: Any) -> Any:
        return self._ways[between(0, 3)](value)


class Crop(Operation):
    """The rectangle of `size` whose top left corner is at `coordinates`, (y, x)."""

    def __init__(self, coordinates: Sequence[int], size: Any) -> None:
        self.coordinates, self.size = coordinates, pair("Crop", size)

    def _apply(self, value: Any) -> Any:
        (top, left), (height, width), (rows, columns) = self.coordinates, self.size, size_of("Crop", value)
        if not (0 <= top <= rows - height and 0 <= left <= columns - width):
            raise RuntimeError(f"Crop: {height}x{width} at ({top}, {left}) is not inside an image of {rows}x{columns}.")
        return window(value, top, left, height, width)


class CenterCrop(Operation):
    """The middle of an image. One that is too small gets a black border."""

    def __init__(self, size: Any) -> None:
        self.size = pair(type(self).__name__, size)

    def _apply(self, value: Any) -> Any:
        if is_pil(value):
            return F.center_crop(value, self.size)
        (height, width), (rows, columns) = self.size, size_of("CenterCrop", value)
        top, left = (rows - height) // 2, (columns - width) // 2
        if min(top, left) < 0:
            return F.pad(value, [-left, -top, width - columns + left, height - rows + top])
        return window(value, top, left, height, width)


class FiveCrop(CenterCrop):
    """The four corners and the middle."""

    def _apply(self, value: Any) -> Any:
        (height, width), (rows, columns) = self.size, size_of("FiveCrop", value)
        corners = [(top, left) for top in (0, rows - height) for left in (0, columns - width)]
        return (*(Crop(corner, self.size)(value) for corner in corners), super()._apply(value))


class TenCrop(FiveCrop):
    """`FiveCrop` of an image and of its mirror image."""

    def __init__(self, size: Any, use_vertical_flip: bool = False) -> None:
        super().__init__(size)
        self._flip = VerticalFlip() if use_vertical_flip else HorizontalFlip()

    def _apply(self, value: Any) -> Any:
        return super()._apply(value) + super()._apply(self._flip(value))


class Pad(Operation):
    """Adds a border of one width, of (left and right, top and bottom), or of (left, top, right, bottom)."""

    def __init__(self, padding: Any, fill_value: Any = 0, padding_mode: Border = Border.CONSTANT) -> None:
        is_right = np.size(padding) in (1, 2, 4) and np.min(padding) >= 0
        self._require(is_right, f"padding must be 1, 2 or 4 widths, got {padding!r}")
        self.padding = tuple(np.reshape(padding, -1).tolist())
        self.fill_value, self.padding_mode = fill_value, Border(padding_mode)

    def _apply(self, value: Any) -> Any:
        size_of(type(self).__name__, value)
        return padded(value, self.padding, self.fill_value, self.padding_mode)


class RandomCrop(Pad):
    """A rectangle of `size` from anywhere in the padded image."""

    def __init__(
        self, size: Any, padding: Any = None, pad_if_needed: bool = False, fill_value: Any = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:  # fmt: skip
        super().__init__(0 if padding is None else padding, fill_value, padding_mode)
        self.size, self.pad_if_needed, self._pads = pair("RandomCrop", size), pad_if_needed, np.any(padding)

    def _placed(self, value: Any) -> tuple[Any, Any, tuple[int, int, int, int]]:
        """The padded image, how far that has moved it right and down, and the rectangle."""
        image, shift = super()._apply(value) if self._pads else value, (self.padding * 2)[:2]
        (height, width), (rows, columns) = self.size, size_of("RandomCrop", image)
        if height > rows or width > columns:
            if not self.pad_if_needed:
                raise RuntimeError(f"RandomCrop: {height}x{width} is larger than the image of {rows}x{columns}.")
            more = max(width - columns, 0), max(height - rows, 0)
            image, shift = padded(image, more, self.fill_value, self.padding_mode), tuple(np.add(shift, more))
            rows, columns = size_of("RandomCrop", image)
        return image, shift, (between(0, rows - height), between(0, columns - width), height, width)

    def _apply(self, value: Any) -> Any:
        image, _, box = self._placed(value)
        return window(image, *box)


class PadToSize(Pad):
    """Pads to `size`, with the image in the middle or at `offset`, (y, x)."""

    def __init__(
        self, size: Any, offset: Any = None, fill_value: Any = 0, padding_mode: Border = Border.CONSTANT
    ) -> None:
        super().__init__(0, fill_value, padding_mode)
        self.size, self.offset = pair("PadToSize", size), offset

    def _apply(self, value: Any) -> Any:
        spare = np.subtract(self.size, size_of("PadToSize", value))
        before = spare // 2 if self.offset is None else np.broadcast_to(self.offset, 2)
        self._require((before <= spare).all() and spare.min() >= 0, f"the image does not fit {self.size}")
        return padded(
            value, (*before[::-1].tolist(), *(spare - before)[::-1].tolist()), self.fill_value, self.padding_mode
        )


class ResizedCrop(Operation):
    """`Crop`, then `Resize`."""

    def __init__(
        self, top: int, left: int, height: int, width: int, size: Any, interpolation: Inter = Inter.BILINEAR
    ) -> None:
        self._crop, self._resize = Crop((top, left), (height, width)), Resize(size, interpolation)

    def _apply(self, value: Any) -> Any:
        return self._resize(self._crop(np.asarray(value)))


class RandomResizedCrop(Operation):
    """A rectangle with a random share `scale` of the area and a random aspect `ratio`, scaled to `size`."""

    _is_slow = True

    def __init__(
        self, size: Any, scale: Range = (0.08, 1.0), ratio: Range = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR, max_attempts: int = 10,
    ) -> None:  # fmt: skip
        self.size, self.interpolation = pair(type(self).__name__, size), Inter(interpolation)
        self.scale, self.ratio = self._range("scale", scale, 0), self._range("ratio", ratio, 0)
        self.max_attempts = max_attempts
        prepare_resizing()

    def _box(self, value: Any) -> tuple[int, int, int, int]:
        return self._box_in(*size_of(type(self).__name__, value))

    def _box_in(self, rows: int, columns: int) -> tuple[int, int, int, int]:
        if (box := rectangle(rows, columns, self.scale, self.ratio, self.max_attempts)) is None:
            height, width = min(rows, round(columns / self.ratio[0])), min(columns, round(rows * self.ratio[1]))
            box = (rows - height) // 2, (columns - width) // 2, height, width
        return box

    def _apply(self, value: Any) -> Any:
        return resized(window(value, *self._box(value)), self.size, self.interpolation)


def rectangle(rows: int, columns: int, scale: Range, ratio: Range, attempts: int) -> tuple[int, int, int, int] | None:
    """The top, left, height and width of a random rectangle, if an attempt finds one that fits."""
    logs = np.log(ratio).tolist()
    for _ in range(attempts):
        area, aspect = rows * columns * np.random.uniform(*scale), math.exp(np.random.uniform(*logs))
        height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < height <= rows and 0 < width <= columns:
            return between(0, rows - height), between(0, columns - width), height, width
    return None


class RandomCropDecodeResize(RandomResizedCrop):
    """`Decode`, then `RandomResizedCrop`."""

    def _apply(self, value: Any) -> Any:
        part = box = None
        if file := jpeg.ordinary(data := file_bytes(value)):
            part = file.part(*(box := self._box_in(file.height, file.width)))
        if part is None:
            image = Decode(to_pil=True)(data)
            part = np.asarray(window(image, *(box or self._box(image))))
        return resized(part, self.size, self.interpolation)


class HorizontalFlip(Operation):
    """Swaps left and right."""

    _axis = 1

    def _apply(self, value: Any) -> Any:
        size_of(type(self).__name__, value)
        if is_pil(value):
            return F.hflip(value) if self._axis else F.vflip(value)
        if self._axis and rgb.is_rgb(value):
            return rgb.packed(value, mirrors=True)
        axis = self._axis + max(value.ndim - 3, 0)
        return value.take(np.arange(value.shape[axis])[::-1], axis)  # which moves whole pixels, unlike a copy


class VerticalFlip(HorizontalFlip):
    """Swaps top and bottom."""

    _axis = 0


class RandomHorizontalFlip(HorizontalFlip):
    """Swaps left and right with the probability `prob`."""

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = self._probability(prob)

    def _apply(self, value: Any) -> Any:
        return super()._apply(value) if happens(self.prob) else value


class RandomVerticalFlip(RandomHorizontalFlip):
    """Swaps top and bottom with the probability `prob`."""

    _axis = 0


class Rotate(Operation):
    """Turns counter-clockwise by `degrees`."""

    _is_slow = True

    def __init__(
        self, degrees: Any, resample: Inter = Inter.NEAREST, expand: bool = False, center: Any = None,
        fill_value: Any = 0,
    ) -> None:  # fmt: skip
        self.degrees, self.expand, self.center, self.fill_value = degrees, expand, center, fill_value
        self.resample = Inter(resample)

    def _angle(self) -> float:
        return self.degrees

    def _apply(self, value: Any) -> Any:
        # OpenCV counts from the middle of the first pixel.
        center = self.center if self.center is None or is_pil(value) else np.add(self.center, 0.5)
        return F.rotate(value, self._angle(), MODES[self.resample], self.expand, center, self.fill_value)


def _either_way(value: Any) -> Any:
    return (-value, value) if np.ndim(value) == 0 else value


class RandomRotation(Rotate):
    """Turns by an angle between the two `degrees`, or up to one either way."""

    def _angle(self) -> float:
        return np.random.uniform(*self._range("degrees", _either_way(self.degrees)))


class Affine(Operation):
    """Shears, turns clockwise and scales about the middle, and moves by the shares `translate` of the size."""

    _is_slow = True

    def __init__(
        self, degrees: Any, translate: Any, scale: Any, shear: Any, resample: Inter = Inter.NEAREST, fill_value: Any = 0
    ) -> None:
        self.degrees, self.translate, self.scale, self.shear = degrees, translate, scale, shear
        self.resample, self.fill_value = Inter(resample), fill_value

    def _drawn(self) -> tuple[Any, ...]:
        return self.degrees, self.translate, self.scale, self.shear

    def _apply(self, value: Any) -> Any:
        (rows, columns), (angle, (right, down), scale, shear) = size_of(type(self).__name__, value), self._drawn()
        shift = right * columns, down * rows
        return F.affine(value, angle, shift, scale, shear, MODES[self.resample], self.fill_value)


class RandomAffine(Affine):
    """`Affine`, with each setting drawn from a range."""

    def __init__(
        self, degrees: Any, translate: Any = None, scale: Any = None, shear: Any = None,
        resample: Inter = Inter.NEAREST, fill_value: Any = 0,
    ) -> None:  # fmt: skip
        shifts, shears = [*(translate or (0, 0)), 0, 0][:4], [*_either_way(shear or 0), 0, 0][:4]
        super().__init__(self._range("degrees", _either_way(degrees)), shifts, scale or (1, 1), shears, resample)
        self.fill_value = fill_value

    def _drawn(self) -> tuple[Any, ...]:
        draw = np.random.uniform
        shift, shear = ((draw(*ranges[:2]), draw(*ranges[2:])) for ranges in (self.translate, self.shear))
        return draw(*self.degrees), shift, draw(*self.scale), shear


class Perspective(Operation):
    """The projection that takes four `start_points` (x, y) to four `end_points`."""

    _is_slow = True

    def __init__(self, start_points: Any, end_points: Any, interpolation: Inter = Inter.BILINEAR) -> None:
        self.points, self.interpolation = (start_points, end_points), Inter(interpolation)

    def _apply(self, value: Any) -> Any:
        start, end = np.add(self.points, 0 if is_pil(value) else 0.5)
        return F.perspective(value, start, end, MODES[self.interpolation])


class RandomPerspective(Operation):
    """With the probability `prob`, moves each corner inwards by up to `distortion_scale` of the way to the middle."""

    _is_slow = True

    def __init__(self, distortion_scale: float = 0.5, prob: float = 0.5, interpolation: Inter = Inter.BICUBIC) -> None:
        self.distortion_scale, self.prob, self.interpolation = distortion_scale, self._probability(prob), interpolation

    def _apply(self, value: Any) -> Any:
        if not happens(self.prob):
            return value
        size, corners = np.array(size_of("RandomPerspective", value)[::-1]), np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        moves = np.floor(np.random.random((4, 2)) * (size // 2 * self.distortion_scale + 1)) * (1 - 2 * corners)
        return Perspective(corners * (size - 1), corners * (size - 1) + moves, self.interpolation)(value)
