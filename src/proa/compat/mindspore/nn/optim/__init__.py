"""Optimizers."""
# ruff: noqa: F403

from proa.compat.mindspore.nn.optim import _adaptive, _factored, _optimizer, _plain, _thor
from proa.compat.mindspore.nn.optim._adaptive import *
from proa.compat.mindspore.nn.optim._factored import *
from proa.compat.mindspore.nn.optim._optimizer import *
from proa.compat.mindspore.nn.optim._plain import *
from proa.compat.mindspore.nn.optim._thor import *

_MODULES = (
    _adaptive, _factored, _optimizer, _plain, _thor,
)  # fmt: skip
__all__ = [name for module in _MODULES for name in module.__all__]
