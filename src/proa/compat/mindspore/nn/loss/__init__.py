"""Losses."""
# ruff: noqa: F403

from proa.compat.mindspore.nn.loss import _base, _classification, _formulas
from proa.compat.mindspore.nn.loss._base import *
from proa.compat.mindspore.nn.loss._classification import *
from proa.compat.mindspore.nn.loss._formulas import *

_MODULES = (
    _base, _classification, _formulas,
)  # fmt: skip
__all__ = [name for module in _MODULES for name in module.__all__]
