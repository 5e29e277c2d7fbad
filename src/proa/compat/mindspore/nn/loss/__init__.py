"""Losses."""
# ruff: noqa: F403

from proa.compat.mindspore.nn.loss import _base, _classification
from proa.compat.mindspore.nn.loss._base import *
from proa.compat.mindspore.nn.loss._classification import *

__all__ = [name for module in (_base, _classification) for name in module.__all__]
