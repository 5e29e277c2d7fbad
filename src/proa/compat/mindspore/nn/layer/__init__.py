"""Layers, by topic."""
# ruff: noqa: F403

from proa.compat.mindspore.nn.layer import (
    _activation,
    _attention,
    _basic,
    _combined,
    _containers,
    _conv,
    _embedding,
    _image,
    _math,
    _normalization,
    _padding,
    _pooling,
    _recurrent,
    _resampling,
    _thor,
    _transformer,
    _transposed,
)
from proa.compat.mindspore.nn.layer._activation import *
from proa.compat.mindspore.nn.layer._attention import *
from proa.compat.mindspore.nn.layer._basic import *
from proa.compat.mindspore.nn.layer._combined import *
from proa.compat.mindspore.nn.layer._containers import *
from proa.compat.mindspore.nn.layer._conv import *
from proa.compat.mindspore.nn.layer._embedding import *
from proa.compat.mindspore.nn.layer._image import *
from proa.compat.mindspore.nn.layer._math import *
from proa.compat.mindspore.nn.layer._normalization import *
from proa.compat.mindspore.nn.layer._padding import *
from proa.compat.mindspore.nn.layer._pooling import *
from proa.compat.mindspore.nn.layer._recurrent import *
from proa.compat.mindspore.nn.layer._resampling import *
from proa.compat.mindspore.nn.layer._thor import *
from proa.compat.mindspore.nn.layer._transformer import *
from proa.compat.mindspore.nn.layer._transposed import *

_MODULES = (
    _activation, _attention, _basic, _combined, _containers, _conv, _embedding, _image,
    _math, _normalization, _padding, _pooling, _recurrent, _resampling, _thor, _transformer, _transposed,
)  # fmt: skip
__all__ = [name for module in _MODULES for name in module.__all__]
