"""Layers, by topic."""
# ruff: noqa: F403

from proa.compat.mindspore.nn.layer import _activation, _basic, _containers, _conv, _normalization, _pooling
from proa.compat.mindspore.nn.layer._activation import *
from proa.compat.mindspore.nn.layer._basic import *
from proa.compat.mindspore.nn.layer._containers import *
from proa.compat.mindspore.nn.layer._conv import *
from proa.compat.mindspore.nn.layer._normalization import *
from proa.compat.mindspore.nn.layer._pooling import *

__all__ = [
    name for module in (_activation, _basic, _containers, _conv, _normalization, _pooling) for name in module.__all__
]
