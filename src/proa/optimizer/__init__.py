"""Optimizers, and in `lr` the schedules for their learning rates."""

from proa.optimizer import lr
from proa.optimizer._adam import Adam, AdamW
from proa.optimizer._adaptive import Adagrad
from proa.optimizer._optimizer import Optimizer
from proa.optimizer._sgd import SGD, Momentum

__all__ = ["Optimizer", "SGD", "Momentum", "Adagrad", "Adam", "AdamW", "lr"]
