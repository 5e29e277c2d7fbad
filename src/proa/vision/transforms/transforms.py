"""The transforms as objects to compose."""

from proa.vision.transforms._fixed import (
    BaseTransform,
    CenterCrop,
    Compose,
    Grayscale,
    Normalize,
    Pad,
    Resize,
    ToTensor,
    Transpose,
)
from proa.vision.transforms._random import (
    BrightnessTransform,
    ColorJitter,
    ContrastTransform,
    HueTransform,
    RandomAffine,
    RandomCrop,
    RandomErasing,
    RandomHorizontalFlip,
    RandomPerspective,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    SaturationTransform,
)
from proa.vision.transforms._random import _check_input as _check_input

__all__ = [
    "BaseTransform", "Compose", "ToTensor", "Transpose", "Normalize", "Resize", "CenterCrop", "Pad", "Grayscale",
    "RandomHorizontalFlip", "RandomVerticalFlip", "RandomCrop", "RandomResizedCrop", "RandomRotation", "RandomAffine",
    "RandomPerspective", "RandomErasing",
    "BrightnessTransform", "ContrastTransform", "SaturationTransform", "HueTransform", "ColorJitter",
]  # fmt: skip
