"""Cells that wrap a network for training and evaluation."""
# ruff: noqa: F403

from proa.compat.mindspore.nn.wrap import _cells, _loss_scale
from proa.compat.mindspore.nn.wrap._cells import *
from proa.compat.mindspore.nn.wrap._loss_scale import *

__all__ = [name for module in (_cells, _loss_scale) for name in module.__all__]
