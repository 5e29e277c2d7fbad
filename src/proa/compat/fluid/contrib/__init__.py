"""What fluid kept apart as contributed."""

from proa._lib import paths as _paths
from proa.compat.fluid.contrib import layers, mixed_precision, reader
from proa.compat.fluid.contrib._statistics import memory_usage
from proa.compat.fluid.contrib.layers import *  # noqa: F403
from proa.compat.fluid.contrib.mixed_precision import AutoMixedPrecisionLists, decorate
from proa.compat.fluid.contrib.reader import distributed_batch_reader
from proa.compat.fluid.optimizer._wrappers import extend_with_decoupled_weight_decay

__all__ = [
    "layers", "mixed_precision", "reader", "extend_with_decoupled_weight_decay", "memory_usage", "decorate",
    "AutoMixedPrecisionLists", "distributed_batch_reader",
]  # fmt: skip
__all__ += layers.__all__

_paths.provide(__name__, {"extend_optimizer memory_usage_calc": __name__})
