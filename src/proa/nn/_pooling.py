"""Pooling layers. Each takes the options of the function that it names."""

from proa.nn import functional as F
from proa.nn._stateless import Stateless


class MaxPool1D(Stateless, function=F.max_pool1d):
    """`functional.max_pool1d` as a layer."""


class MaxPool2D(Stateless, function=F.max_pool2d):
    """`functional.max_pool2d` as a layer."""


class MaxPool3D(Stateless, function=F.max_pool3d):
    """`functional.max_pool3d` as a layer."""


class AvgPool1D(Stateless, function=F.avg_pool1d):
    """`functional.avg_pool1d` as a layer."""


class AvgPool2D(Stateless, function=F.avg_pool2d):
    """`functional.avg_pool2d` as a layer."""


class AvgPool3D(Stateless, function=F.avg_pool3d):
    """`functional.avg_pool3d` as a layer."""


class AdaptiveMaxPool1D(Stateless, function=F.adaptive_max_pool1d):
    """`functional.adaptive_max_pool1d` as a layer."""


class AdaptiveMaxPool2D(Stateless, function=F.adaptive_max_pool2d):
    """`functional.adaptive_max_pool2d` as a layer."""


class AdaptiveMaxPool3D(Stateless, function=F.adaptive_max_pool3d):
    """`functional.adaptive_max_pool3d` as a layer."""


class AdaptiveAvgPool1D(Stateless, function=F.adaptive_avg_pool1d):
    """`functional.adaptive_avg_pool1d` as a layer."""


class AdaptiveAvgPool2D(Stateless, function=F.adaptive_avg_pool2d):
    """`functional.adaptive_avg_pool2d` as a layer."""


class AdaptiveAvgPool3D(Stateless, function=F.adaptive_avg_pool3d):
    """`functional.adaptive_avg_pool3d` as a layer."""
