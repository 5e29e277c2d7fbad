"""Pipelines of data."""
# ruff: noqa: F403

from proa._lib.paths import provide as _provide
from proa._lib.unsupported import unsupported as _unsupported
from proa.compat.mindspore import context as context
from proa.compat.mindspore.dataset import _images, _iterators, _samplers, _sources, _text, config, transforms, vision
from proa.compat.mindspore.dataset import text as text
from proa.compat.mindspore.dataset._dataset import Dataset, zip  # noqa: F401
from proa.compat.mindspore.dataset._images import *
from proa.compat.mindspore.dataset._iterators import *
from proa.compat.mindspore.dataset._mapping import BatchInfo
from proa.compat.mindspore.dataset._samplers import *
from proa.compat.mindspore.dataset._sources import *
from proa.compat.mindspore.dataset._text import *

__all__ = [
    "Dataset", "BatchInfo", "config", "transforms", "vision",
    *(name for module in (_sources, _images, _text, _samplers, _iterators) for name in module.__all__),
]  # fmt: skip

_UNREAD = "proa does not read {}. Read the original data with GeneratorDataset."
_ABSENT = {
    "MindDataset": _UNREAD.format("MindRecord files"),
    "TFRecordDataset": _UNREAD.format("TFRecord files"),
    "GraphData": _UNREAD.format("graphs from MindRecord files"),
    "VOCDataset CocoDataset CelebADataset ManifestDataset CLUEDataset": _UNREAD.format("this layout"),
    "DatasetCache": "there is no cache server. Leave the cache out.",
}
for _names, _reason in _ABSENT.items():
    globals().update({name: _unsupported(f"mindspore.dataset.{name}", _reason) for name in _names.split()})

_provide(__name__, {
    "engine engine.datasets engine.samplers engine.iterators engine.datasets_user_defined core samplers": __name__,
    "core.config engine.config": config.__name__,
})  # fmt: skip
