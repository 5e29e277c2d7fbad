"""Pooling layers. Each takes the options of the function that it names."""

from proa._lib.spellings import same_as
from proa.nn import functional as F
from proa.nn._stateless import Stateless


class _Sliding(Stateless):
    ksize, divisor = same_as("kernel_size"), same_as("divisor_override")


class MaxPool1D(_Sliding, function=F.max_pool1d):
    """`functional.max_pool1d` as a layer."""


class MaxPool2D(_Sliding, function=F.max_pool2d):
    """`functional.max_pool2d` as a layer."""


class MaxPool3D(_Sliding, function=F.max_pool3d):
    """`functional.max_pool3d` as a layer."""


class AvgPool1D(_Sliding, function=F.avg_pool1d):
    """`functional.avg_pool1d` as a layer."""


class AvgPool2D(_Sliding, function=F.avg_pool2d):
    """`functional.avg_pool2d` as a layer."""


class AvgPool3D(_Sliding, function=F.avg_pool3d):
    """`functional.avg_pool3d` as a layer."""


class AdaptiveMaxPool1D(Stateless, function=F.adaptive_max_pool1d, private=True):
    """`functional.adaptive_max_pool1d` as a layer."""


class AdaptiveMaxPool2D(Stateless, function=F.adaptive_max_pool2d, private=True):
    """`functional.adaptive_max_pool2d` as a layer."""


class AdaptiveMaxPool3D(Stateless, function=F.adaptive_max_pool3d, private=True):
    """`functional.adaptive_max_pool3d` as a layer."""


class AdaptiveAvgPool1D(Stateless, function=F.adaptive_avg_pool1d, private=True):
    """`functional.adaptive_avg_pool1d` as a layer."""


class AdaptiveAvgPool2D(Stateless, function=F.adaptive_avg_pool2d, private=True):
    """`functional.adaptive_avg_pool2d` as a layer."""


class AdaptiveAvgPool3D(Stateless, function=F.adaptive_avg_pool3d, private=True):
    """`functional.adaptive_avg_pool3d` as a layer."""


class LPPool1D(_Sliding, function=F.lp_pool1d):
    """`functional.lp_pool1d` as a layer."""


class LPPool2D(_Sliding, function=F.lp_pool2d):
    """`functional.lp_pool2d` as a layer."""


class FractionalMaxPool2D(Stateless, function=F.fractional_max_pool2d, private=True):
    """`functional.fractional_max_pool2d` as a layer."""


class FractionalMaxPool3D(Stateless, function=F.fractional_max_pool3d, private=True):
    """`functional.fractional_max_pool3d` as a layer."""


class MaxUnPool1D(_Sliding, function=F.max_unpool1d, inputs=2):
    """`functional.max_unpool1d` as a layer."""


class MaxUnPool2D(_Sliding, function=F.max_unpool2d, inputs=2):
    """`functional.max_unpool2d` as a layer."""


class MaxUnPool3D(_Sliding, function=F.max_unpool3d, inputs=2):
    """`functional.max_unpool3d` as a layer."""
