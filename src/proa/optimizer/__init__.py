"""Optimizers, and in `lr` the schedules for their learning rates."""

from proa._lib.paths import provide
from proa.optimizer import lr
from proa.optimizer._adam import Adam, Adamax, AdamW, Lamb, NAdam, RAdam
from proa.optimizer._adaptive import Adadelta, Adagrad, RMSProp, Rprop
from proa.optimizer._lbfgs import LBFGS
from proa.optimizer._optimizer import Optimizer
from proa.optimizer._sgd import ASGD, SGD, Momentum

__all__ = [
    "Optimizer", "SGD", "Momentum", "ASGD", "Adagrad", "Adadelta", "RMSProp", "Rprop",
    "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Lamb", "LBFGS", "lr",
]  # fmt: skip

provide(__name__, {" ".join(name.lower() for name in __all__ if name != "lr"): __name__})
