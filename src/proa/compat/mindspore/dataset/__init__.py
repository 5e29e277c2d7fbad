"""Pipelines of data."""
# ruff: noqa: F403

import enum as _enum
import sys as _sys

from proa._lib.paths import provide as _provide
from proa.compat.mindspore import context as context
from proa.compat.mindspore.dataset import (
    _annotated,
    _images,
    _iterators,
    _records,
    _samplers,
    _sources,
    _text,
    _tfrecord,
    config,
    text,
    transforms,
    vision,
)  # fmt: skip
from proa.compat.mindspore.dataset._annotated import *
from proa.compat.mindspore.dataset._dataset import BatchDataset, ConcatDataset, Dataset, MapDataset, RepeatDataset, zip  # noqa: F401
from proa.compat.mindspore.dataset._engine import DatasetCache
from proa.compat.mindspore.dataset._graphs import GraphData, SamplingStrategy
from proa.compat.mindspore.dataset._images import *
from proa.compat.mindspore.dataset._iterators import *
from proa.compat.mindspore.dataset._mapping import BatchInfo
from proa.compat.mindspore.dataset._records import *
from proa.compat.mindspore.dataset._samplers import *
from proa.compat.mindspore.dataset._sources import *
from proa.compat.mindspore.dataset._text import *
from proa.compat.mindspore.dataset._tfrecord import *

_SOURCES = _sources, _images, _annotated, _text, _records, _tfrecord
__all__ = [
    "Dataset", "BatchDataset", "ConcatDataset", "MapDataset", "RepeatDataset", "BatchInfo", "DatasetCache", "GraphData",
    "SamplingStrategy", "config", "text", "transforms", "vision",
    *(name for module in (*_SOURCES, _samplers, _iterators) for name in module.__all__),
]  # fmt: skip

Implementation = _enum.IntEnum(
    "Implementation", ["C", "PY"], start=0
)  # which a program may set on a transform, to no effect

ds = _sys.modules[__name__]  # The original lets this name of its own escape.

_provide(__name__, {
    "engine engine.datasets engine.samplers engine.iterators engine.datasets_user_defined core samplers": __name__,
    "engine.datasets_vision engine.datasets_text engine.datasets_standard_format": __name__,
    "core.config engine.config": config.__name__,
    "core.validator_helpers transforms.validators": f"{__name__}._checks",
})  # fmt: skip
