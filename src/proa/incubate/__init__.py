"""The parts of Paddle's experimental package that published programs use."""

from proa._lib import paths as _paths
from proa.incubate import autograd, nn
from proa.incubate._averaging import LookAhead, ModelAverage
from proa.incubate._functions import identity_loss, softmax_mask_fuse, softmax_mask_fuse_upper_triangle

__all__ = [
    "autograd", "nn", "LookAhead", "ModelAverage", "identity_loss", "softmax_mask_fuse",
    "softmax_mask_fuse_upper_triangle",
]  # fmt: skip

_paths.provide(
    __name__,
    {"layers layers.nn operators": "proa.incubate._functions", "optimizer": "proa.incubate._averaging proa.optimizer"},
)
