"""Transforms of pixels' values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from proa._lib.data import rgb
from proa._lib.data.images import is_pil, pillow
from proa.compat.mindspore.dataset._operation import Operation, between, happens
from proa.compat.mindspore.dataset.transforms import Compose
from proa.compat.mindspore.dataset.vision._geometry import Range, rectangle
from proa.compat.mindspore.dataset.vision._support import through_pil
from proa.vision.transforms import functional as F

__all__ = [
    "AdjustBrightness", "AdjustContrast", "AdjustSaturation", "AdjustHue", "AdjustSharpness", "AdjustGamma",
    "RandomColorAdjust", "RandomColor", "RandomSharpness", "RandomAdjustSharpness", "AutoContrast",
    "RandomAutoContrast", "Equalize", "RandomEqualize", "Invert", "RandomInvert", "Posterize", "RandomPosterize",
    "Solarize", "RandomSolarize", "Grayscale", "RandomGrayscale", "GaussianBlur", "CutOut", "RandomErasing",
    "RandomSelectSubpolicy", "UniformAugment",
]  # fmt: skip


class _Sometimes(Operation):
    """Applies `_change` with the probability `prob`."""

    _is_slow = True
    prob = 1.0

    def _apply(self, value: Any) -> Any:
        return self._change(value) if self.prob == 1 or happens(self.prob) else value

    def _change(self, image: Any) -> Any:
        raise NotImplementedError


def _sharpened(image: Any, factor: float) -> Any:
    return through_pil(lambda picture: pillow("ImageEnhance").Sharpness(picture).enhance(factor), image)


def _looked_up(image: Any, table: np.ndarray) -> Any:
    """Each 8-bit level replaced by its entry in `table`."""
    if is_pil(image):
        return image.point(table.astype(np.uint8).tolist() * len(image.getbands()))
    if image.dtype != np.uint8:
        raise TypeError(f"This transform needs uint8 pixels, got {image.dtype}.")
    return table.astype(np.uint8)[image]


def _adjuster(what: str, function: Callable[[Any, float], Any]) -> Any:
    def initialize(self: Any, *factor: float, **named: float) -> None:
        if len(factor) + len(named) != 1 or named.keys() - {f"{what}_factor"}:
            raise TypeError(f"{type(self).__name__} takes one argument, {what}_factor.")
        (self.factor,) = *factor, *named.values()

    members = {"__init__": initialize, "_change": lambda self, image: function(image, self.factor)}
    members |= {"__doc__": f"Changes the {what} by `{what}_factor`.", "__module__": __name__}  # type: ignore[dict-item]
    return type(f"Adjust{what.title()}", (_Sometimes,), members)


def _adjusted(what: str, image: Any, factor: float) -> Any:
    if rgb.is_rgb(image) and factor >= 0:
        return _IN_ONE_PASS[what](image, float(factor))
    return getattr(F, f"adjust_{what}")(image, factor)


_IN_ONE_PASS = {"brightness": rgb.brightened, "contrast": rgb.contrasted, "saturation": rgb.saturated}
_JITTERS: list[Callable[[Any, float], Any]] = [*(partial(_adjusted, what) for what in _IN_ONE_PASS), F.adjust_hue]
AdjustBrightness, AdjustContrast, AdjustSaturation, AdjustHue, AdjustSharpness = map(
    _adjuster, ["brightness", "contrast", "saturation", "hue", "sharpness"], [*_JITTERS, _sharpened]
)
_LEVELS = np.arange(256)


class AdjustGamma(_Sometimes):
    """255 * gain * (image / 255) ** gamma."""

    def __init__(self, gamma: float, gain: float = 1) -> None:
        self._table = (255 * gain * (_LEVELS / 255) ** gamma).clip(0, 255)

    def _change(self, image: Any) -> Any:
        return _looked_up(image, self._table)


class RandomColorAdjust(_Sometimes):
    """Changes brightness, contrast, saturation and hue in a random order, each within a range or up to a number."""

    def __init__(
        self, brightness: Any = (1, 1), contrast: Any = (1, 1), saturation: Any = (1, 1), hue: Any = (0, 0)
    ) -> None:
        given = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
        ranges = [self._range(name, (max(1 - x, 0), 1 + x) if np.ndim(x) == 0 else x, 0) for name, x in given.items()]
        ranges.append(self._range("hue", (-hue, hue) if np.ndim(hue) == 0 else hue, -0.5, 0.5))
        self._steps = [(f, span) for f, span, same in zip(_JITTERS, ranges, (1, 1, 1, 0)) if span != (same, same)]

    def _change(self, image: Any) -> Any:
        for place in np.random.permutation(len(self._steps)):
            function, span = self._steps[place]
            image = function(image, np.random.uniform(*span))
        return image


class RandomColor(_Sometimes):
    """Multiplies the saturation by a factor between the two `degrees`."""

    def __init__(self, degrees: Range = (0.1, 1.9)) -> None:
        self.degrees = self._range("degrees", degrees, 0)

    def _change(self, image: Any) -> Any:
        return _adjusted("saturation", image, np.random.uniform(*self.degrees))


class RandomSharpness(RandomColor):
    """Multiplies the sharpness by a factor between the two `degrees`."""

    def _change(self, image: Any) -> Any:
        return _sharpened(image, np.random.uniform(*self.degrees))


class RandomAdjustSharpness(RandomSharpness):
    """Multiplies the sharpness by `degree`, with the probability `prob`."""

    def __init__(self, degree: float, prob: float = 0.5) -> None:
        self.degrees, self.prob = (degree, degree), self._probability(prob)


class AutoContrast(_Sometimes):
    """Stretches each channel to the full range, but for `cutoff` percent at each end and the levels `ignore`."""

    def __init__(self, cutoff: float = 0.0, ignore: Any = None) -> None:
        self.cutoff, self.ignore = cutoff, ignore

    def _change(self, image: Any) -> Any:
        return through_pil(lambda picture: pillow("ImageOps").autocontrast(picture, self.cutoff, self.ignore), image)


class RandomAutoContrast(AutoContrast):
    """`AutoContrast`, with the probability `prob`."""

    def __init__(self, cutoff: float = 0.0, ignore: Any = None, prob: float = 0.5) -> None:
        self.cutoff, self.ignore, self.prob = cutoff, ignore, self._probability(prob)


class Equalize(_Sometimes):
    """Flattens the histogram of each channel."""

    def _change(self, image: Any) -> Any:
        if is_pil(image):
            return pillow("ImageOps").equalize(image)
        if image.ndim == 3:
            return np.stack([self._change(image[..., channel]) for channel in range(image.shape[2])], -1)
        below = np.bincount(image.reshape(-1), minlength=256).cumsum()
        above_darkest = (below - below[image.min()]).clip(0)
        return _looked_up(image, np.rint(above_darkest * 255 / above_darkest[-1]) if above_darkest[-1] else _LEVELS)


class Invert(_Sometimes):
    """255 - image."""

    def _change(self, image: Any) -> Any:
        return _looked_up(image, 255 - _LEVELS)


class _ByChance(_Sometimes):
    def __init__(self, prob: float = 0.5) -> None:
        self.prob = self._probability(prob)


class RandomEqualize(_ByChance, Equalize):
    """`Equalize`, with the probability `prob`."""


class RandomInvert(_ByChance, Invert):
    """`Invert`, with the probability `prob`."""


class RandomPosterize(_Sometimes):
    """Keeps a number of each level's top bits that lies between the two `bits`."""

    def __init__(self, bits: Any = (8, 8)) -> None:
        self.bits = self._range("bits", (bits, bits) if np.ndim(bits) == 0 else bits, 0, 8)

    def _change(self, image: Any) -> Any:
        return _looked_up(image, _LEVELS & -(1 << 8 - between(*self.bits)))


class Posterize(RandomPosterize):
    """Keeps the top `bits` of each level."""


class Solarize(_Sometimes):
    """Inverts the levels between the two of `threshold`, or from one upwards."""

    def __init__(self, threshold: Any = (0, 255)) -> None:
        self.threshold = self._range("threshold", (threshold, 255) if np.ndim(threshold) == 0 else threshold, 0, 255)

    def _bounds(self) -> Sequence[int]:
        return self.threshold

    def _change(self, image: Any) -> Any:
        low, high = self._bounds()
        return _looked_up(image, np.where((low <= _LEVELS) & (high >= _LEVELS), 255 - _LEVELS, _LEVELS))


class RandomSolarize(Solarize):
    """Inverts a random run of the levels within `threshold`."""

    def _bounds(self) -> Sequence[int]:
        return sorted(between(*self.threshold) for _ in range(2))


class Grayscale(_Sometimes):
    """The grey level, in one channel or in three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        self.num_output_channels = num_output_channels

    def _change(self, image: Any) -> Any:
        return F.to_grayscale(image, self.num_output_channels)


class RandomGrayscale(_Sometimes):
    """Turns an image grey with the probability `prob`, and keeps its channels."""

    def __init__(self, prob: float = 0.1) -> None:
        self.prob = self._probability(prob)

    def _change(self, image: Any) -> Any:
        return F.to_grayscale(image, 3) if np.shape(image)[2:] == (3,) else image


class GaussianBlur(_Sometimes):
    """Blurs with a kernel of an odd (width, height). Without `sigma` its size decides."""

    def __init__(self, kernel_size: Any, sigma: Any = None) -> None:
        sizes, sigmas = np.broadcast_to(kernel_size, 2), np.broadcast_to(sigma or 0, 2)
        self._require((sizes % 2 == 1).all(), f"kernel_size must be odd, got {kernel_size}")
        spreads = np.where(sigmas > 0, sigmas, sizes * 0.15 + 0.35)
        self._kernels = [np.exp(-0.5 * ((np.arange(n) - n // 2) / spread) ** 2) for n, spread in zip(sizes, spreads)]

    def _change(self, image: Any) -> Any:
        source = np.asarray(image)
        x: Any = source
        for axis, kernel in zip((1, 0), self._kernels):
            index = np.pad(np.arange(size := x.shape[axis]), len(kernel) // 2, "reflect")
            x = sum(x.take(index[at : at + size], axis) * weight for at, weight in enumerate(kernel / kernel.sum()))
        return (x if source.dtype.kind == "f" else np.rint(x)).astype(source.dtype)


class CutOut(Operation):
    """Blacks out `num_patches` squares of the side `length`, which may reach over the edge."""

    def __init__(self, length: int, num_patches: int = 1, is_hwc: bool = True) -> None:
        self.length, self.num_patches, self.is_hwc = length, num_patches, is_hwc

    def _apply(self, value: Any) -> np.ndarray:
        result = np.array(value)
        self._require(result.ndim == 3, f"expected an image with three axes, got the shape {result.shape}")
        pixels = result if self.is_hwc else result.transpose(1, 2, 0)
        for _ in range(self.num_patches):
            starts = [between(0, size - 1) - self.length // 2 for size in pixels.shape[:2]]
            pixels[tuple(slice(max(start, 0), start + self.length) for start in starts)] = 0
        return result


class RandomErasing(_Sometimes):
    """With the probability `prob`, sets a rectangle of an array [C, H, W] to `value`, or to noise if "random"."""

    _is_slow = False

    def __init__(
        self, prob: float = 0.5, scale: Range = (0.02, 0.33), ratio: Range = (0.3, 3.3), value: Any = 0,
        inplace: bool = False, max_attempts: int = 10,
    ) -> None:  # fmt: skip
        self.prob, self.value, self.inplace, self.max_attempts = self._probability(prob), value, inplace, max_attempts
        self.scale, self.ratio = self._range("scale", scale, 0), self._range("ratio", ratio, 0)

    def _change(self, image: Any) -> np.ndarray:
        self._require(isinstance(image, np.ndarray) and image.ndim == 3, "expected an array [C, H, W]")
        result = image if self.inplace else image.copy()
        if box := rectangle(image.shape[1], image.shape[2], self.scale, self.ratio, self.max_attempts):
            top, left, height, width = box
            part = result[:, top : top + height, left : left + width]
            is_noise = isinstance(self.value, str)
            part[...] = np.random.normal(size=part.shape) if is_noise else np.reshape(self.value, (-1, 1, 1))
        return result


class RandomSelectSubpolicy(Compose):
    """Picks one list of (transform, probability) from `policy`, and applies each with its probability."""

    def __init__(self, policy: Sequence[Sequence[tuple[Any, float]]]) -> None:
        super().__init__([transform for steps in policy for transform, _ in steps])
        self.policy = policy

    def _chosen(self) -> Sequence[Any]:
        return [transform for transform, prob in self.policy[between(0, len(self.policy) - 1)] if happens(prob)]


class UniformAugment(Compose):
    """Picks `num_ops` of `transforms`, and applies each half of the time."""

    def __init__(self, transforms: Sequence[Any], num_ops: int = 2) -> None:
        super().__init__(transforms)
        self.num_ops = num_ops

    def _chosen(self) -> Sequence[Any]:
        order = np.random.permutation(len(self.transforms))[: self.num_ops]
        return [self.transforms[place] for place in order if happens(0.5)]
