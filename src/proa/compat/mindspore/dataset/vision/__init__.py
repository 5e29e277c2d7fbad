"""Transforms of images."""
# ruff: noqa: F403

from proa._lib.paths import provide as _provide
from proa.compat.mindspore.dataset.vision import _boxes, _colour, _formats, _geometry, _mixing, _policies
from proa.compat.mindspore.dataset.vision._boxes import *
from proa.compat.mindspore.dataset.vision._colour import *
from proa.compat.mindspore.dataset.vision._formats import *
from proa.compat.mindspore.dataset.vision._geometry import *
from proa.compat.mindspore.dataset.vision._mixing import *
from proa.compat.mindspore.dataset.vision._policies import *
from proa.compat.mindspore.dataset.vision._support import Border, Inter

__all__ = [
    "Inter",
    "Border",
    *(name for own in (_formats, _geometry, _colour, _boxes, _mixing, _policies) for name in own.__all__),
]

_provide(__name__, {
    "transforms utils": __name__,
    "c_transforms": f"{__name__}._native {__name__}",
    "py_transforms": f"{__name__}._python {__name__} proa.compat.mindspore.dataset.transforms",
    "py_transforms_util": f"{__name__}._support {__name__}._python",
})  # fmt: skip
