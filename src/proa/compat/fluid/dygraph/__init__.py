"""Fluid's imperative mode."""

from proa.compat.fluid.dygraph import base, layers, nn
from proa.compat.fluid.dygraph.base import disable_dygraph, enable_dygraph, enabled, grad, guard, no_grad, to_variable
from proa.compat.fluid.dygraph.layers import Layer
from proa.compat.fluid.dygraph.nn import Conv2D, Conv2DTranspose, InstanceNorm, Linear
from proa.compat.fluid.layers._schedules import LearningRateDecay

__all__ = [
    "base", "layers", "nn", "guard", "enable_dygraph", "disable_dygraph", "enabled", "to_variable", "grad", "no_grad",
    "Layer", "Linear", "Conv2D", "Conv2DTranspose", "InstanceNorm", "LearningRateDecay",
]  # fmt: skip
