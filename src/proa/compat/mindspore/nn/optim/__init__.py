"""Optimizers."""
# ruff: noqa: F403

from proa.compat.mindspore.nn.optim import _adaptive, _optimizer, _plain
from proa.compat.mindspore.nn.optim._adaptive import *
from proa.compat.mindspore.nn.optim._optimizer import *
from proa.compat.mindspore.nn.optim._plain import *

__all__ = [name for module in (_adaptive, _optimizer, _plain) for name in module.__all__]
