"""Optimizers and schedules with PyTorch's rules and `param_groups`."""
# ruff: noqa: F403

from proa._lib.paths import provide as _provide
from proa.compat.mindspore.experimental.optim import _optimizers, lr_scheduler
from proa.compat.mindspore.experimental.optim._base import Optimizer
from proa.compat.mindspore.experimental.optim._optimizers import *

__all__ = ["Optimizer", "lr_scheduler", *_optimizers.__all__]

_provide(__name__, {"optimizer adam adamw sgd": __name__})
