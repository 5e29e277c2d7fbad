"""Loaders, readers and files."""

from proa.compat.fluid._decorators import (
    ComposeNotAligned,
    buffered,
    cache,
    chain,
    compose,
    firstn,
    map_readers,
    multiprocess_reader,
    shuffle,
    xmap_readers,
)
from proa.compat.fluid.reader import DataLoader, PyReader
from proa.io import BatchSampler, Dataset
from proa.io._readers import batch

__all__ = [
    "PyReader", "DataLoader", "Dataset", "BatchSampler", "batch", "cache", "map_readers", "buffered", "compose",
    "chain", "shuffle", "ComposeNotAligned", "firstn", "xmap_readers", "multiprocess_reader",
]  # fmt: skip
