"""Datasets of images on disk. An image is uint8, [H, W, C]."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from proa._lib.data import rgb
from proa._lib.data.files import Remote, visible
from proa._lib.data.idx import find, read_idx
from proa.compat.mindspore.dataset import _samplers, config
from proa.compat.mindspore.dataset._dataset import Dataset, checked_workers
from proa.compat.mindspore.dataset._engine import Block, check_cache
from proa.compat.mindspore.dataset._sources import Table
from proa.compat.mindspore.dataset.vision import Decode

__all__ = [
    "MnistDataset", "FashionMnistDataset", "KMnistDataset", "Cifar10Dataset", "Cifar100Dataset", "ImageFolderDataset",
]  # fmt: skip


def checked_folder(dataset: Dataset, path: Any, cache: Any) -> Path:
    check_cache(type(dataset).__name__, cache)
    if not os.path.isdir(path):
        raise ValueError(f"{type(dataset).__name__}: there is no folder {os.fspath(path)!r}.")
    return Path(path)


class _Published(Dataset):
    _COLUMNS: ClassVar = ["image", "label"]

    def __init__(
        self, dataset_dir: Any, usage: str | None = None, num_samples: int | None = None,
        num_parallel_workers: int | None = None, shuffle: bool | None = None, sampler: Any = None,
        num_shards: int | None = None, shard_id: int | None = None, cache: Any = None,
    ) -> None:  # fmt: skip
        if usage not in (None, "all", "train", "test"):
            raise ValueError(f"{type(self).__name__}: usage must be 'train', 'test' or 'all', got {usage!r}.")
        self.dataset_dir, self.usage = checked_folder(self, dataset_dir, cache), usage or "all"
        sampler = _samplers.chosen(sampler, num_samples, shuffle, num_shards, shard_id)
        super().__init__(Table(self._COLUMNS, self._load, sampler))

    def _load(self) -> Block:
        if not (parts := self._parts()):
            name = type(self).__name__
            raise RuntimeError(f"{name}: {self.dataset_dir} holds no {self._FILES} for usage={self.usage!r}.")
        images, *labels = [np.concatenate(column) for column in zip(*parts)]
        return [images, *(column.astype(np.uint32) for column in labels)]

    _FILES: str

    def _parts(self) -> list[Block]:
        raise NotImplementedError


class MnistDataset(_Published):
    """`image` [28, 28, 1] and `label`, from the IDX files of a folder, gzipped or not. Shuffled by default."""

    _FILES = "IDX files such as train-images-idx3-ubyte"

    def _parts(self) -> list[Block]:
        parts = []
        for prefix in {"all": ["t10k", "train"], "train": ["train"], "test": ["t10k"]}[self.usage]:
            names = f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"
            first, second = (find(self.dataset_dir, Remote(name, "")) for name in names)
            if first and second:
                images, labels = read_idx(first, "images", 3), read_idx(second, "labels", 1)
                if len(images) != len(labels):
                    raise RuntimeError(f"{first} has {len(images)} images, but {second} has {len(labels)} labels.")
                parts.append([images[..., None], labels])
            elif first or second:
                raise RuntimeError(f"{self.dataset_dir} holds {first or second}, but no {names[bool(first)]}.")
        return parts


class FashionMnistDataset(MnistDataset):
    """Clothing, in the form of `MnistDataset`."""


class KMnistDataset(MnistDataset):
    """Japanese characters, in the form of `MnistDataset`."""


class Cifar10Dataset(_Published):
    """`image` [32, 32, 3] and `label`, from the .bin files of a folder. Shuffled by default."""

    _FILES = ".bin files of CIFAR's binary version"
    _MARKS: ClassVar = {"train": "data_batch", "test": "test_batch", "all": ""}

    def _parts(self) -> list[Block]:
        parts, labels = [], len(self._COLUMNS) - 1
        for path in sorted(self.dataset_dir.glob("*.bin")):
            if path.name.startswith(".") or self._MARKS[self.usage] not in path.name:
                continue
            data, width = np.fromfile(path, np.uint8), labels + 3 * 32 * 32
            if not data.size or data.size % width:
                raise RuntimeError(f"{path} is cut short or not CIFAR: its {data.size:,} bytes are no rows of {width}.")
            rows = data.reshape(-1, width)
            images = np.ascontiguousarray(rows[:, labels:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
            parts.append([images, *rows[:, :labels].T])
        return parts


class Cifar100Dataset(Cifar10Dataset):
    """Like `Cifar10Dataset`, with `coarse_label` and `fine_label`."""

    _COLUMNS: ClassVar = ["image", "coarse_label", "fine_label"]
    _MARKS: ClassVar = {"train": "train", "test": "test", "all": ""}


class Files(Table):
    """The first `images` columns hold paths, and give what the files do."""

    def __init__(
        self, columns: list[str], load: Callable[[], Block], sampler: Any, decode: bool, decrypt: Any, workers: Any,
        images: int = 1,
    ) -> None:  # fmt: skip
        super().__init__(columns, load, sampler)
        self.read, self.images = functools.partial(_read, decode=decode, decrypt=decrypt), images
        self.reads_files = decrypt is None  # A function of the user stays in this process.
        if decode:
            self.workers = checked_workers("dataset", workers) or config.get_num_parallel_workers()

    def prepare(self) -> None:
        if self.workers > 1:
            rgb.prepare()

    def make(self, detail: Any, blocks: list[Block]) -> Block:
        block = super().make(detail, blocks)
        return [*([self.read(str(path)) for path in paths] for paths in block[: self.images]), *block[self.images :]]


def _read(path: str, decode: bool, decrypt: Callable[[str], bytes] | None) -> np.ndarray:
    data = np.fromfile(path, np.uint8) if decrypt is None else np.frombuffer(decrypt(path), np.uint8)
    try:
        return Decode()(data) if decode else data
    except RuntimeError as error:
        raise RuntimeError(f"Cannot read {path}. {error}") from error


class ImageFolderDataset(Dataset):
    """`image`, a file's bytes unless `decode`, and `label`, the place of its subfolder by name. Shuffled by default."""

    def __init__(
        self, dataset_dir: Any, num_samples: int | None = None, num_parallel_workers: int | None = None,
        shuffle: bool | None = None, sampler: Any = None, extensions: Sequence[str] | None = None,
        class_indexing: Mapping[str, int] | None = None, decode: bool = False, num_shards: int | None = None,
        shard_id: int | None = None, cache: Any = None, decrypt: Callable[[str], bytes] | None = None,
    ) -> None:  # fmt: skip
        self.dataset_dir, self.extensions = str(checked_folder(self, dataset_dir, cache)), tuple(extensions or [""])
        found = [entry.name for entry in visible(self.dataset_dir) if entry.is_dir()]
        self.class_indexing = dict(class_indexing or {name: label for label, name in enumerate(found)})
        self._classes = [name for name in found if name in self.class_indexing]
        sampler = _samplers.chosen(sampler, num_samples, shuffle, num_shards, shard_id)
        super().__init__(Files(["image", "label"], self._load, sampler, decode, decrypt, num_parallel_workers))

    def _load(self) -> Block:
        files = [
            (entry.path, self.class_indexing[name])
            for name in self._classes
            for entry in visible(os.path.join(self.dataset_dir, name))
            if entry.name.endswith(self.extensions) and entry.name != "Thumbs.db" and not entry.is_dir()
        ]
        if not files:
            raise RuntimeError(f"ImageFolderDataset: {self.dataset_dir} has no images in a subfolder for each class.")
        return [[path for path, _ in files], np.array([label for _, label in files], np.int32)]

    def get_class_indexing(self) -> dict[str, int]:
        """The label of each subfolder."""
        return dict(self.class_indexing)
