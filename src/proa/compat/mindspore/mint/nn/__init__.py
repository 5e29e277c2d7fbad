"""Layers with PyTorch's arguments, parameter names and initial values."""
# ruff: noqa: F403

from proa.compat.mindspore.mint.nn import _plain, _weighted, functional
from proa.compat.mindspore.mint.nn._plain import *
from proa.compat.mindspore.mint.nn._weighted import *

__all__ = ["functional", *_plain.__all__, *_weighted.__all__]
