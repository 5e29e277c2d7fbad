"""The random transforms. All draw from Python's `random`, anew for each image."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.data.images import pair
from proa.vision.transforms import functional as F
from proa.vision.transforms._fixed import BaseTransform, Keys
from proa.vision.transforms._pixels import size_of, unpack

Range = Sequence[float]

_ATTEMPTS = 10  # at a random rectangle that fits


def _range(owner: object, argument: str, value: Any, low: float = -math.inf, high: float = math.inf) -> list[float]:
    if np.shape(value) != (2,) or not low <= value[0] <= value[1] <= high:
        raise ValueError(
            f"{type(owner).__name__}: {argument} must be a range from low to high within [{low:g}, {high:g}], "
            f"got {value!r}."
        )
    return list(value)


def _either_way(owner: object, argument: str, value: Any) -> list[float]:
    return _range(owner, argument, (-value, value) if np.ndim(value) == 0 else value)


def _share(owner: object, argument: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{type(owner).__name__}: {argument} must lie in [0, 1], got {value}.")
    return value


def _rectangle(rows: int, columns: int, scale: Range, ratio: Range) -> tuple[int, int, int, int] | None:
    """Top, left, height and width, with a share of the area in `scale` and width over height in `ratio`."""
    for _ in range(_ATTEMPTS):
        area, aspect = rows * columns * random.uniform(*scale), math.exp(random.uniform(*map(math.log, ratio)))
        height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < height <= rows and 0 < width <= columns:
            return random.randint(0, rows - height), random.randint(0, columns - width), height, width
    return None


class _Flip(BaseTransform):
    _flip: ClassVar[Callable[[Any], Any]]

    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob = _share(self, "prob", prob)

    def _apply_image(self, image: Any) -> Any:
        return type(self)._flip(image) if random.random() < self.prob else image


class RandomHorizontalFlip(_Flip):
    """`hflip`, with probability `prob`."""

    _flip = F.hflip


class RandomVerticalFlip(_Flip):
    """`vflip`, with probability `prob`."""

    _flip = F.vflip


class RandomCrop(BaseTransform):
    """A part of `size` from anywhere in the image, after `padding`."""

    def __init__(
        self,
        size: Any,
        padding: Any = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.padding, self.pad_if_needed = pair("RandomCrop", size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _apply_image(self, image: Any) -> Any:
        if self.padding is not None:
            image = F.pad(image, self.padding, self.fill, self.padding_mode)
        (rows, columns), (height, width) = size_of("RandomCrop", image), self.size
        if height > rows or width > columns:
            if not self.pad_if_needed:
                raise ShapeError(f"RandomCrop: {height}x{width} of a {rows}x{columns} image needs pad_if_needed=True.")
            image = F.pad(image, (max(width - columns, 0), max(height - rows, 0)), self.fill, self.padding_mode)
        return F.crop(image, *self._get_param(image, self.size))

    def _get_param(self, img: Any, output_size: Sequence[int]) -> tuple[int, int, int, int]:
        (rows, columns), (height, width) = size_of("RandomCrop", img), output_size
        return random.randint(0, rows - height), random.randint(0, columns - width), height, width


class RandomResizedCrop(BaseTransform):
    """A part with a share of the area in `scale` and a width over height in `ratio`, resized to `size`."""

    def __init__(
        self,
        size: Any,
        scale: Range = (0.08, 1.0),
        ratio: Range = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.interpolation = pair("RandomResizedCrop", size), interpolation
        self.scale, self.ratio = _range(self, "scale", scale, 0), _range(self, "ratio", ratio, 1e-6)

    def _apply_image(self, image: Any) -> Any:
        return F.resize(F.crop(image, *self._get_param(image)), self.size, self.interpolation)

    def _get_param(self, image: Any) -> tuple[int, int, int, int]:
        rows, columns = size_of("RandomResizedCrop", image)
        if (part := _rectangle(rows, columns, self.scale, self.ratio)) is None:
            height = min(rows, max(round(columns / self.ratio[0]), 1))
            width = min(columns, max(round(rows * self.ratio[1]), 1))
            part = (rows - height) // 2, (columns - width) // 2, height, width
        return part


class RandomRotation(BaseTransform):
    """`rotate` by up to `degrees` either way, or by an angle in that range."""

    def __init__(
        self,
        degrees: Any,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees = _either_way(self, "degrees", degrees)
        self.interpolation, self.expand, self.center, self.fill = interpolation, expand, center, fill

    def _apply_image(self, image: Any) -> Any:
        return F.rotate(image, random.uniform(*self.degrees), self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(BaseTransform):
    """`affine` within ranges. `translate` is the most in shares of width and height; `shear` may give x and y's."""

    def __init__(
        self,
        degrees: Any,
        translate: Sequence[float] | None = None,
        scale: Range | None = None,
        shear: Any = None,
        interpolation: str = "nearest",
        fill: Any = 0,
        center: Sequence[float] | None = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees = _either_way(self, "degrees", degrees)
        if translate is not None and np.shape(translate) != (2,):
            raise ValueError(f"RandomAffine: translate must be two shares, of width and height, got {translate!r}.")
        self.translate = [_share(self, "translate", share) for share in ((0, 0) if translate is None else translate)]
        self.scale = _range(self, "scale", (1, 1) if scale is None else scale, 1e-6)
        along = (shear[:2], shear[2:]) if np.shape(shear) == (4,) else (0 if shear is None else shear, 0)
        self.shear = [*_either_way(self, "shear", along[0]), *_either_way(self, "shear", along[1])]
        self.interpolation, self.fill, self.center = interpolation, fill, center

    def _apply_image(self, image: Any) -> Any:
        sizes = size_of("RandomAffine", image)[::-1]
        angle = random.uniform(*self.degrees)
        shift = [int(random.uniform(-share, share) * size) for share, size in zip(self.translate, sizes)]
        scale = random.uniform(*self.scale)
        shear = random.uniform(*self.shear[:2]), random.uniform(*self.shear[2:])
        return F.affine(image, angle, shift, scale, shear, self.interpolation, self.fill, self.center)


class RandomPerspective(BaseTransform):
    """With probability `prob`, move each corner inwards by up to `distortion_scale` of the way to the centre."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.prob, self.distortion_scale = (
            _share(self, "prob", prob),
            _share(self, "distortion_scale", distortion_scale),
        )
        self.interpolation, self.fill = interpolation, fill

    def _apply_image(self, image: Any) -> Any:
        if random.random() >= self.prob:
            return image
        rows, columns = size_of("RandomPerspective", image)
        corners = [[0, 0], [columns, 0], [columns, rows], [0, rows]]

        def moved(edge: float, size: int) -> float:
            return edge + (size / 2 - edge) * random.uniform(0, self.distortion_scale)

        ends = [[moved(x, columns), moved(y, rows)] for x, y in corners]
        return F.perspective(image, corners, ends, self.interpolation, self.fill)


class RandomErasing(BaseTransform):
    """With probability `prob`, set a rectangle to `value`: a number, one for each channel, or `'random'` noise."""

    def __init__(
        self,
        prob: float = 0.5,
        scale: Range = (0.02, 0.33),
        ratio: Range = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        if isinstance(value, str) and value != "random":
            raise ValueError(f"RandomErasing: value must be numbers or 'random', got {value!r}.")
        self.prob, self.value, self.inplace = _share(self, "prob", prob), value, inplace
        self.scale, self.ratio = _range(self, "scale", scale, 0, 1), _range(self, "ratio", ratio, 1e-6)

    def _apply_image(self, image: Any) -> Any:
        if random.random() >= self.prob:
            return image
        x = unpack("RandomErasing", image)
        *_, rows, columns, channels = x.shape
        # Here `ratio` is height over width.
        if (part := _rectangle(rows, columns, self.scale, [1 / bound for bound in self.ratio])) is None:
            return image
        if isinstance(self.value, str):
            noise, shape = np.random.default_rng(random.getrandbits(64)), (*part[2:], channels)
            value = noise.integers(256, size=shape) if "int" in x.dtype.name else noise.standard_normal(shape)
        elif (value := np.reshape(self.value, (1, 1, -1))).size not in (1, channels):
            raise ValueError(f"RandomErasing: value {self.value!r} does not fit an image of {channels} channels.")
        if getattr(image, "ndim", 3) == 2:
            value = value[..., 0]
        elif isinstance(image, Tensor):
            value = value.transpose(2, 0, 1)
        return F.erase(image, *part, value, self.inplace)


def _around(owner: object, argument: str, value: Any, centre: float, limits: Range, least: float) -> list[float]:
    if np.ndim(value) == 0:
        value = max(centre - value, least), centre + value
    return _range(owner, argument, value, *limits)


def _check_input(
    value: Any, name: str, center: float = 1, bound: Range = (0, math.inf), clip_first_on_zero: bool = True
) -> list[float] | None:
    """For programs' own colour transforms: the range that `value` stands for, or None if it changes nothing."""
    found = _around(BaseTransform(), name, value, center, bound, 0 if clip_first_on_zero else -math.inf)
    return None if found == [center] * 2 else found


class _Jitter(BaseTransform):
    _adjust: ClassVar[Callable[[Any, float], Any]]
    _neutral, _limits = 1.0, (0.0, math.inf)

    def __init__(self, value: Any, keys: Keys = None) -> None:
        super().__init__(keys)
        self.value = _around(self, "value", value, self._neutral, self._limits, self._limits[0])

    def _apply_image(self, image: Any) -> Any:
        if self.value == [self._neutral] * 2:
            return image
        return type(self)._adjust(image, random.uniform(*self.value))


class BrightnessTransform(_Jitter):
    """`adjust_brightness` by a factor within `value` of 1, or in that range."""

    _adjust = F.adjust_brightness


class ContrastTransform(_Jitter):
    """`adjust_contrast` by a factor within `value` of 1, or in that range."""

    _adjust = F.adjust_contrast


class SaturationTransform(_Jitter):
    """`adjust_saturation` by a factor within `value` of 1, or in that range."""

    _adjust = F.adjust_saturation


class HueTransform(_Jitter):
    """`adjust_hue` by up to `value` either way, or in that range."""

    _adjust = F.adjust_hue
    _neutral, _limits = 0.0, (-0.5, 0.5)


class ColorJitter(BaseTransform):
    """The brightness, contrast, saturation and hue transforms, in a random order."""

    def __init__(
        self, brightness: Any = 0, contrast: Any = 0, saturation: Any = 0, hue: Any = 0, keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.brightness, self.contrast, self.saturation, self.hue = brightness, contrast, saturation, hue
        self._steps()

    def _steps(self) -> list[_Jitter]:
        return [
            BrightnessTransform(self.brightness),
            ContrastTransform(self.contrast),
            SaturationTransform(self.saturation),
            HueTransform(self.hue),
        ]

    def _apply_image(self, image: Any) -> Any:
        for step in random.sample(self._steps(), 4):
            image = step._apply_image(image)
        return image
