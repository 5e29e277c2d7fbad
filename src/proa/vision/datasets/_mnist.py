"""MNIST, and the datasets that share its IDX format."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from proa._lib.data.files import Remote, checked_mode, locate
from proa._lib.data.idx import find, read_idx
from proa._lib.data.images import chosen_backend, pillow
from proa.io import Dataset


class MNIST(Dataset):
    """Handwritten digits (LeCun, Cortes and Burges). A sample is a grey 28x28 image and an int64 label of shape [1].

    `image_path` may also be the folder of both files. With `backend='cv2'` an image is a float32 array in [0, 255].
    """

    NAME = "mnist"
    _REMOTE_FOLDER = "mnist"
    _MD5: ClassVar = {  # of the images and of the labels
        "train": ("f68b3c2dcbeaaa9fbdd348bbdeb94873", "d53e105ee54ea40749a09fcbcd1e9432"),
        "test": ("9fb629c4189551a2d022fa330f9573f3", "ec29112dd5afa0611ce80d1b7f02629c"),
    }

    def __init__(
        self,
        image_path: Any = None,
        label_path: Any = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        name = type(self).__name__
        self.mode, self.backend, self.transform = checked_mode(name, mode), chosen_backend(name, backend), transform
        if label_path is None and image_path is not None and Path(image_path).expanduser().is_dir():
            label_path = image_path
        prefix = f"{self._REMOTE_FOLDER}/{'train' if self.mode == 'train' else 't10k'}"
        files = f"{prefix}-images-idx3-ubyte.gz", f"{prefix}-labels-idx1-ubyte.gz"
        remotes = list(map(Remote, files, self._MD5[self.mode]))
        paths = locate(self.NAME, remotes, (image_path, label_path), find, download)
        self.image_path, self.label_path = map(str, paths)
        images, labels = read_idx(paths[0], "images", 3), read_idx(paths[1], "labels", 1)
        if len(images) != len(labels):
            raise ValueError(f"{name}: {paths[0]} has {len(images)} images, but {paths[1]} has {len(labels)} labels.")
        self._shape = images.shape[1:]
        self.images = images.reshape(len(images), -1).astype(np.float32)
        self.labels = labels[:, None].astype(np.int64)

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        pixels = np.reshape(self.images[idx], self._shape)
        image = pillow().fromarray(pixels.astype(np.uint8)) if self.backend == "pil" else pixels.copy()
        return image if self.transform is None else self.transform(image), np.array(self.labels[idx])

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Ten kinds of clothing (Xiao, Rasul and Vollgraf, 2017), in the form of `MNIST`."""

    NAME = "fashion-mnist"
    _REMOTE_FOLDER = "fashion_mnist"
    _MD5: ClassVar = {
        "train": ("8d4fb7e6c68d591d4c3dfef9ec88bf0d", "25c81989df183df01b3e8a0aad5dffbe"),
        "test": ("bef4ecab320f06d8554ea6380940ec79", "bb300cfdad3c16e7a12a480ee83cd310"),
    }
