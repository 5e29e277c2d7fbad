"""Augmentations that pick their own steps."""

from __future__ import annotations

import enum
import math
from typing import Any

import numpy as np

from proa.compat.mindspore.dataset._operation import Operation, between, happens
from proa.compat.mindspore.dataset.vision import _colour, _geometry
from proa.compat.mindspore.dataset.vision._support import Inter, size_of

__all__ = ["AutoAugmentPolicy", "AutoAugment", "RandAugment", "TrivialAugmentWide"]

# The tables of Cubuk et al. (2019). A step is its name, its chance in tenths and its magnitude, and two make a policy.
_POLICIES = {
    "imagenet": """
        posterize48 rotate69 solarize65 autocontrast60 equalize80 equalize60 posterize67 posterize66 equalize40
        solarize24 equalize40 rotate88 solarize63 equalize60 posterize85 equalizeA0 rotate23 solarize68 equalize60
        posterize46 rotate88 colour40 rotate49 equalize60 equalize00 equalize80 invert60 equalizeA0 colour64 contrastA8
        rotate88 colourA2 colour88 solarize87 sharpness47 invert60 shearx65 equalizeA0 colour40 equalize60 equalize40
        solarize24 solarize65 autocontrast60 invert60 equalizeA0 colour64 contrastA8 equalize80 equalize60
    """,
    "cifar10": """
        invert10 contrast26 rotate72 movex39 sharpness81 sharpness93 sheary58 movey79 autocontrast50 equalize90 sheary27
        posterize37 colour43 brightness67 sharpness39 brightness79 equalize60 equalize50 contrast67 sharpness65 colour77
        movex58 equalize30 autocontrast40 movey43 sharpness26 brightness96 colour28 solarize52 invert00 equalize20
        autocontrast60 equalize20 equalize60 colour99 equalize60 autocontrast80 solarize28 brightness13 colour70
        solarize45 autocontrast90 movey99 movey79 autocontrast90 solarize83 equalize80 invert10 movey79 autocontrast90
    """,
    "svhn": """
        shearx94 invert20 sheary98 invert70 equalize60 solarize66 invert90 equalize60 equalize60 rotate93 shearx94
        autocontrast80 sheary98 invert40 sheary95 solarize26 invert90 autocontrast80 equalize60 rotate93 shearx94
        solarize33 sheary88 invert70 equalize90 movey66 invert90 equalize60 contrast33 rotate84 invert80 movey02
        sheary76 solarize48 invert60 rotate84 sheary37 movex93 shearx16 invert60 solarize72 movey67 sheary84 invert80
        shearx79 movey83 sheary85 autocontrast70 shearx72 invert10
    """,
}
_ENHANCERS = {
    "brightness": _colour.AdjustBrightness, "colour": _colour.AdjustSaturation, "contrast": _colour.AdjustContrast,
    "sharpness": _colour.AdjustSharpness,
}  # fmt: skip
_PLAIN = {"autocontrast": _colour.AutoContrast(), "equalize": _colour.Equalize(), "invert": _colour.Invert()}
_CHOICES = [
    "identity", "shearx", "sheary", "movex", "movey", "rotate", *_ENHANCERS, "posterize", "solarize", "autocontrast",
    "equalize",
]  # fmt: skip


class AutoAugmentPolicy(enum.StrEnum):
    """The data on which a policy was learned."""

    IMAGENET, CIFAR10, SVHN = _POLICIES


class _Steps(Operation):
    _is_slow = True
    _shear, _degrees, _enhancement, _bits, _pixels = 0.3, 30, 0.9, 4, 0  # at the largest magnitude

    def __init__(self, interpolation: Inter, fill_value: Any) -> None:
        self.interpolation, self.fill_value = Inter(interpolation), fill_value

    def _step(self, image: Any, name: str, strength: float) -> Any:
        signed, warping = strength if happens(0.5) else -strength, (self.interpolation, self.fill_value)
        along = np.array([name[-1] == "x", name[-1] == "y"])
        if name in _ENHANCERS:
            return _ENHANCERS[name](1 + signed * self._enhancement)(image)
        if name.startswith("shear"):
            return _geometry.Affine(0, (0, 0), 1, tuple(along * math.degrees(signed * self._shear)), *warping)(image)
        if name.startswith("move"):
            size = np.array(size_of(type(self).__name__, image)[::-1])
            return _geometry.Affine(
                0, np.trunc(along * signed * (self._pixels or size * 150 / 331)) / size, 1, 0, *warping
            )(image)
        if name == "rotate":
            return _geometry.Rotate(signed * self._degrees, self.interpolation, fill_value=self.fill_value)(image)
        if name == "posterize":
            return _colour.Posterize(8 - round(strength * self._bits))(image)
        if name == "solarize":
            return _colour.Solarize(255 * (1 - strength))(image)
        return image if name == "identity" else _PLAIN[name](image)


class AutoAugment(_Steps):
    """One of the 25 pairs of steps of a learned policy."""

    def __init__(
        self, policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET, interpolation: Inter = Inter.NEAREST,
        fill_value: Any = 0,
    ) -> None:  # fmt: skip
        super().__init__(interpolation, fill_value)
        self._steps = _POLICIES[AutoAugmentPolicy(policy)].split()

    def _apply(self, value: Any) -> Any:
        for step in self._steps[(first := 2 * between(0, 24)) : first + 2]:
            value = self._step(value, step[:-2], int(step[-1]) / 9) if happens(int(step[-2], 16) / 10) else value
        return value


class RandAugment(_Steps):
    """`num_ops` random steps of one magnitude. Cubuk et al. (2020)."""

    def __init__(
        self, num_ops: int = 2, magnitude: int = 9, num_magnitude_bins: int = 31, interpolation: Inter = Inter.NEAREST,
        fill_value: Any = 0,
    ) -> None:  # fmt: skip
        super().__init__(interpolation, fill_value)
        self._require(0 <= magnitude < num_magnitude_bins > 1, "magnitude must be below num_magnitude_bins")
        self.num_ops, self._levels, self._top = num_ops, (magnitude, magnitude), num_magnitude_bins - 1

    def _apply(self, value: Any) -> Any:
        for _ in range(self.num_ops):
            value = self._step(value, _CHOICES[between(0, len(_CHOICES) - 1)], between(*self._levels) / self._top)
        return value


class TrivialAugmentWide(RandAugment):
    """One random step of a random magnitude. Müller and Hutter (2021)."""

    _shear, _degrees, _enhancement, _bits, _pixels = 0.99, 135, 0.99, 6, 32

    def __init__(self, num_magnitude_bins: int = 31, interpolation: Inter = Inter.NEAREST, fill_value: Any = 0) -> None:
        super().__init__(1, 0, num_magnitude_bins, interpolation, fill_value)
        self._levels = 0, self._top
