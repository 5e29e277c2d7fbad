"""Cells that wrap a network for training and evaluation."""
# ruff: noqa: F403

from proa.compat.mindspore.nn.wrap import _cells, _loss_scale, _reducer
from proa.compat.mindspore.nn.wrap._cells import *
from proa.compat.mindspore.nn.wrap._loss_scale import *
from proa.compat.mindspore.nn.wrap._reducer import *

__all__ = [name for module in (_cells, _loss_scale, _reducer) for name in module.__all__]
