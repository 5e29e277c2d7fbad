"""The optimizers of Paddle 1.x, for programs and for dygraph."""

from proa._lib.unsupported import unsupported
from proa.compat.fluid.optimizer._base import Optimizer
from proa.compat.fluid.optimizer._methods import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamaxOptimizer,
    AdamOptimizer,
    DecayedAdagradOptimizer,
    DGCMomentumOptimizer,
    FtrlOptimizer,
    LambOptimizer,
    LarsMomentumOptimizer,
    MomentumOptimizer,
    RMSPropOptimizer,
    SGDOptimizer,
)
from proa.compat.fluid.optimizer._wrappers import (
    LookaheadOptimizer,
    ModelAverage,
    PipelineOptimizer,
    RecomputeOptimizer,
)
from proa.static import ExponentialMovingAverage

__all__ = [
    "Optimizer", "SGD", "Momentum", "LarsMomentum", "Adagrad", "DecayedAdagrad", "Adadelta", "Adam", "Adamax", "Lamb",
    "RMSProp", "Ftrl", "Dpsgd", "SGDOptimizer", "MomentumOptimizer", "LarsMomentumOptimizer", "AdagradOptimizer",
    "DecayedAdagradOptimizer", "AdadeltaOptimizer", "AdamOptimizer", "AdamaxOptimizer", "LambOptimizer",
    "RMSPropOptimizer", "FtrlOptimizer", "DpsgdOptimizer", "DGCMomentumOptimizer", "ModelAverage",
    "ExponentialMovingAverage", "LookaheadOptimizer", "RecomputeOptimizer", "PipelineOptimizer",
]  # fmt: skip

SGD, Momentum, LarsMomentum = SGDOptimizer, MomentumOptimizer, LarsMomentumOptimizer
Adagrad, DecayedAdagrad, Adadelta = AdagradOptimizer, DecayedAdagradOptimizer, AdadeltaOptimizer
Adam, Adamax, Lamb, RMSProp, Ftrl = AdamOptimizer, AdamaxOptimizer, LambOptimizer, RMSPropOptimizer, FtrlOptimizer
Dpsgd = DpsgdOptimizer = unsupported("paddle.fluid.optimizer.Dpsgd", "proa gives no guarantee of privacy.")
