"""Oxford's flowers and Pascal VOC's segmentations, whose images are read from their archives."""

from __future__ import annotations

import importlib
import io
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from proa._engine.ir import dtypes
from proa._lib.data.files import Remote, locate, tar_files
from proa._lib.data.images import chosen_backend, pillow
from proa._lib.ops.support import check_choice
from proa.io import Dataset


def _find(folder: Path, remote: Remote) -> Path | None:
    return path if (path := folder / remote.name).is_file() else None


def _members(path: Path, names: Collection[str]) -> dict[str, bytes]:
    """The files `names`, still encoded. They are kept in memory, so that a loader's workers share no open file."""
    wanted = set(names)
    with tar_files(path) as files:
        found = {name: content.read() for name, content in files if name in wanted}
        if missing := wanted - found.keys():
            raise ValueError(f"it lacks {min(missing)}")
    return found


class _Archived(Dataset):
    _encoded: dict[str, bytes]

    def __init__(self, mode: str, transform: Callable[[Any], Any] | None, backend: str | None) -> None:
        name, self.mode = type(self).__name__, str(mode).lower()
        check_choice(name, "mode", self.mode, ("train", "valid", "test"))
        self.backend, self.transform = chosen_backend(name, backend), transform

    def _image(self, name: str, transform: Callable[[Any], Any] | None = None) -> Any:
        image = pillow().open(io.BytesIO(self._encoded[name]))
        image = image if self.backend == "pil" else np.array(image)
        image = image if transform is None else transform(image)
        return image if self.backend == "pil" else image.astype(dtypes.default_float().name)


class Flowers(_Archived):
    """Photographs of 102 flowers (Nilsback and Zisserman, 2008), with labels [1] that count from 1. It needs SciPy.

    As in Paddle, "train" is the large split that was published for testing, and "test" the small one.
    """

    _REMOTES = (
        Remote("flowers/102flowers.tgz", "52808999861908f626f3c1f4e79d11fa", "https://paddlemodels.bj.bcebos.com"),
        Remote("flowers/imagelabels.mat", "e0620be6f572b9609742df49c70aed4d", "https://paddlemodels.bj.bcebos.com"),
        Remote("flowers/setid.mat", "a5357ecc9cb78c4bef273ce3793fc85c", "https://paddlemodels.bj.bcebos.com"),
    )

    def __init__(
        self,
        data_file: Any = None,
        label_file: Any = None,
        setid_file: Any = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        try:
            loadmat = importlib.import_module("scipy.io").loadmat
        except ImportError as error:
            raise ImportError("Flowers needs SciPy to read its labels: pip install scipy.") from error
        images, labels, sets = locate("flowers", self._REMOTES, [data_file, label_file, setid_file], _find, download)
        self.labels = loadmat(labels)["labels"][0]
        self.indexes = loadmat(sets)[{"train": "tstid", "valid": "valid", "test": "trnid"}[self.mode]][0]
        self._names = [f"jpg/image_{number:05}.jpg" for number in self.indexes]
        self._encoded = _members(images, self._names)

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        return self._image(self._names[idx], self.transform), np.array([self.labels[self.indexes[idx] - 1]], np.int64)

    def __len__(self) -> int:
        return len(self.indexes)


class VOC2012(_Archived):
    """Photographs and the class of each of their pixels (Everingham et al., 2012). `transform` sees only the former.

    As in Paddle, "train" is the published `trainval`, and so holds both "test" (`train`) and "valid" (`val`).
    """

    _REMOTE = Remote("voc/VOCtrainval_11-May-2012.tar", "6cd6e144f989b92b3379bac3b3de84fd")

    def __init__(
        self,
        data_file: Any = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        (path,) = locate("voc2012", [self._REMOTE], [data_file], _find, download)
        root, split = "VOCdevkit/VOC2012", {"train": "trainval", "valid": "val", "test": "train"}[self.mode]
        (listing,) = _members(path, [f"{root}/ImageSets/Segmentation/{split}.txt"]).values()
        self.data_file, names = str(path), listing.decode().split()
        self.data = [f"{root}/JPEGImages/{name}.jpg" for name in names]
        self.labels = [f"{root}/SegmentationClass/{name}.png" for name in names]
        self._encoded = _members(path, self.data + self.labels)

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        return self._image(self.data[idx], self.transform), self._image(self.labels[idx])

    def __len__(self) -> int:
        return len(self.data)
