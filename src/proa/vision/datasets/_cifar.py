"""CIFAR-10 and CIFAR-100, from the pickles that they are published as."""

from __future__ import annotations

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from proa._lib.data.files import Remote, checked_mode, locate, reading, tar_files
from proa._lib.data.images import chosen_backend, pillow
from proa._lib.files.unpickling import unpickle
from proa.io import Dataset

_SIDE = 32
Sample = tuple[np.ndarray, int]


def _samples(data: bytes, label_key: str) -> list[Sample]:
    batch = unpickle(io.BytesIO(data), len(data), encoding="bytes")
    try:
        batch = {key.decode() if isinstance(key, bytes) else key: value for key, value in batch.items()}
        pixels, labels = batch["data"], batch[label_key]
        is_right = pixels.dtype == np.uint8 and pixels.shape == (len(labels), 3 * _SIDE**2)
        if not is_right or not all(type(label) is int for label in labels):
            raise ValueError
        return list(zip(pixels, labels))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"it is not a batch of {_SIDE}x{_SIDE} images with {label_key!r}") from error


class Cifar10(Dataset):
    """Small photographs in 10 classes (Krizhevsky, 2009). A sample is an RGB 32x32 image and a 0-d int64 label.

    `data_file` is the archive or a folder, in which it may be unpacked. With `backend='cv2'` an image is a
    float32 array [32, 32, 3] in [0, 255].
    """

    _REMOTE = Remote("cifar/cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a")
    _UNPACKED, _LABELS = "cifar-10-batches-py", "labels"
    _BATCHES: ClassVar = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}

    def __init__(
        self,
        data_file: Any = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        name = type(self).__name__
        self.mode, self.backend, self.transform = checked_mode(name, mode), chosen_backend(name, backend), transform
        (path,) = locate("cifar", [self._REMOTE], [data_file], self._find, download)
        self.data_file = str(path)
        self.data = self._read_folder(path) if path.is_dir() else self._read_archive(path)

    def _find(self, folder: Path, remote: Remote) -> Path | None:
        archives = [folder / remote.name, folder / remote.name.removesuffix(".gz")]
        unpacked = [folder / self._UNPACKED, folder]
        first = self._BATCHES[self.mode][0]
        return next((p for p in [*archives, *unpacked] if (p if p in archives else p / first).is_file()), None)

    def _read_folder(self, folder: Path) -> list[Sample]:
        samples = []
        for name in self._BATCHES[self.mode]:
            with reading(folder / name) as file:
                samples += _samples(file.read(), self._LABELS)
        return samples

    def _read_archive(self, path: Path) -> list[Sample]:
        wanted = self._BATCHES[self.mode]
        with tar_files(path) as files:
            named = ((name.rpartition("/")[2], content) for name, content in files)
            batches = {name: _samples(content.read(), self._LABELS) for name, content in named if name in wanted}
            if missing := [name for name in wanted if name not in batches]:
                raise ValueError(f"it lacks {', '.join(missing)} of {type(self).__name__}'s Python version")
        return [sample for name in wanted for sample in batches[name]]

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        row, label = self.data[idx]
        pixels = row.reshape(3, _SIDE, _SIDE).transpose(1, 2, 0).copy()
        image = pillow().fromarray(pixels) if self.backend == "pil" else pixels
        if self.transform is not None:
            image = self.transform(image)
        return image if self.backend == "pil" else image.astype("float32"), np.array(label, np.int64)

    def __len__(self) -> int:
        return len(self.data)


class Cifar100(Cifar10):
    """Like `Cifar10`, in 100 fine classes."""

    _REMOTE = Remote("cifar/cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85")
    _UNPACKED, _LABELS = "cifar-100-python", "fine_labels"
    _BATCHES: ClassVar = {"train": ["train"], "test": ["test"]}
