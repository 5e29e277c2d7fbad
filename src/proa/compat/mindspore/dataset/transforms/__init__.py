"""Transforms of any column."""
# ruff: noqa: F403

from proa._lib.paths import provide as _provide
from proa.compat.mindspore.dataset.transforms import _generic
from proa.compat.mindspore.dataset.transforms._generic import *

TensorOperation = PyTensorOperation = object  # Programs derive their own transforms from these.

__all__ = [*_generic.__all__]

_VISION = "proa.compat.mindspore.dataset.vision"
_provide(__name__, {
    "transforms": __name__,
    "c_transforms": f"{__name__}._native {__name__}",
    "py_transforms": f"{__name__}._python {__name__}",
    "vision vision.c_transforms": f"{_VISION}.c_transforms",
    "vision.py_transforms": f"{_VISION}.py_transforms",
})  # fmt: skip
