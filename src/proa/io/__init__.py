"""Datasets, samplers and the loader that turns them into batches of tensors."""

from proa._lib import paths as _paths
from proa._lib.workers.worker import get_worker_info
from proa.io import dataloader
from proa.io._datasets import (
    ChainDataset,
    ComposeDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from proa.io._loader import DataLoader
from proa.io._samplers import (
    BatchSampler,
    DistributedBatchSampler,
    RandomSampler,
    Sampler,
    SequenceSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "Dataset", "IterableDataset", "TensorDataset", "ComposeDataset", "ChainDataset", "ConcatDataset", "Subset",
    "random_split",
    "Sampler", "SequenceSampler", "RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler", "BatchSampler",
    "DistributedBatchSampler",
    "DataLoader", "get_worker_info", "dataloader",
]  # fmt: skip

_paths.provide(
    __name__,
    {
        "reader dataloader.dataset dataloader.sampler dataloader.batch_sampler": "proa.io",
        "dataloader.dataloader_iter": "proa.io._epoch",
        "dataloader.worker": "proa._lib.workers.worker",
    },
)
