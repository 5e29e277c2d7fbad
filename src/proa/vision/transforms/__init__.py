"""Transforms of PIL images, arrays [H, W, C] and tensors [C, H, W]."""
# ruff: noqa: F403

from proa.vision.transforms import functional, transforms
from proa.vision.transforms.functional import *
from proa.vision.transforms.transforms import *

__all__ = [*transforms.__all__, *functional.__all__]
