"""Distributions as cells. A parameter that the constructor was not given is given to each method."""
# ruff: noqa: F403

from proa.compat.mindspore.nn.probability.distribution import _base, _continuous, _discrete
from proa.compat.mindspore.nn.probability.distribution._base import *
from proa.compat.mindspore.nn.probability.distribution._continuous import *
from proa.compat.mindspore.nn.probability.distribution._discrete import *

__all__ = [*_base.__all__, *_continuous.__all__, *_discrete.__all__]
