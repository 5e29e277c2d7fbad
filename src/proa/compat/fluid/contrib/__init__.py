"""What fluid kept apart as contributed."""

from proa import _paths
from proa.compat.fluid.contrib import mixed_precision
from proa.compat.fluid.optimizer._wrappers import extend_with_decoupled_weight_decay

__all__ = ["mixed_precision", "extend_with_decoupled_weight_decay"]

_paths.provide(__name__, {"extend_optimizer": __name__})
