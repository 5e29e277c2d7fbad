"""Learning-rate schedules. Pass one as an optimizer's `learning_rate`, and call its `step` yourself."""

from proa.optimizer.lr._cycles import CosineAnnealingDecay, CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from proa.optimizer.lr._decays import (
    ExponentialDecay,
    InverseTimeDecay,
    LambdaDecay,
    LinearLR,
    LinearWarmup,
    MultiplicativeDecay,
    MultiStepDecay,
    NaturalExpDecay,
    NoamDecay,
    PiecewiseDecay,
    PolynomialDecay,
    StepDecay,
)
from proa.optimizer.lr._plateau import ReduceOnPlateau
from proa.optimizer.lr._scheduler import LRScheduler

__all__ = [
    "LRScheduler", "PiecewiseDecay", "StepDecay", "MultiStepDecay", "ExponentialDecay", "NaturalExpDecay",
    "InverseTimeDecay", "PolynomialDecay", "LinearLR", "LambdaDecay", "MultiplicativeDecay", "NoamDecay",
    "LinearWarmup", "CosineAnnealingDecay", "CosineAnnealingWarmRestarts", "OneCycleLR", "CyclicLR", "ReduceOnPlateau",
]  # fmt: skip
