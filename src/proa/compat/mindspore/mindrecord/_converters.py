"""Published data sets and CSV files as MindRecord. Images are stored as JPEG, as MindSpore stores them."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from proa._lib.data.files import visible
from proa._lib.data.idx import read_idx
from proa._lib.data.images import pillow
from proa._lib.files import api
from proa.compat.mindspore.mindrecord._writing import SUCCESS, write_all


def _schema(**types: str) -> dict[str, Any]:
    return {name: {"type": kind} for name, kind in types.items()}


def _jpeg(pixels: np.ndarray) -> bytes:
    pillow().fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


class MnistToMR:
    """The four .gz files in `source`, as `destination`_train.mindrecord and _test.mindrecord."""

    def __init__(self, source: Any, destination: Any, partition_number: int = 1) -> None:
        self.source, self.destination, self.partition_number = Path(source), os.fspath(destination), partition_number

    def transform(self) -> int:
        """Write the files."""
        for prefix, usage in ("train", "train"), ("t10k", "test"):
            images = read_idx(self.source / f"{prefix}-images-idx3-ubyte.gz", "images", 3)
            labels = read_idx(self.source / f"{prefix}-labels-idx1-ubyte.gz", "labels", 1)
            rows = ({"label": label, "data": _jpeg(image)} for image, label in zip(images, labels, strict=True))
            path = f"{self.destination}_{usage}.mindrecord"
            write_all(path, self.partition_number, _schema(label="int64", data="bytes"), rows)
        return SUCCESS

    run = transform


class Cifar10ToMR:
    """The pickled batches in `source`, as `destination` and `destination`_test."""

    _LABELS: ClassVar = ["label"]
    _FILES = "data_batch_*", "test_batch"

    def __init__(self, source: Any, destination: Any) -> None:
        self.source, self.destination = Path(source), os.fspath(destination)

    def _rows(self, paths: Sequence[Path]) -> Iterator[dict[str, Any]]:
        for path in paths:
            batch = {os.fsdecode(key): item for key, item in api.load(path, return_numpy=True).items()}
            for place, image in enumerate(batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)):
                yield {"data": _jpeg(image), **{name: batch[f"{name}s"][place] for name in self._LABELS}}

    def transform(self, fields: Sequence[str] | None = None) -> int:
        """Write the files, with `fields` in their index."""
        schema = _schema(id="int64", data="bytes", **dict.fromkeys(self._LABELS, "int64"))
        for pattern, suffix in zip(self._FILES, ("", "_test")):
            if not (paths := sorted(self.source.glob(pattern))):
                raise ValueError(f"{type(self).__name__}: {self.source} has no file {pattern}.")
            rows = ({"id": number, **row} for number, row in enumerate(self._rows(paths)))
            write_all(self.destination + suffix, 1, schema, rows, fields)
        return SUCCESS

    run = transform


class Cifar100ToMR(Cifar10ToMR):
    """Like `Cifar10ToMR`, with `fine_label` and `coarse_label`."""

    _LABELS: ClassVar = ["fine_label", "coarse_label"]
    _FILES = "train", "test"


class ImageNetToMR:
    """The JPEG files in the folders of `image_dir`. Each line of `map_file` has a folder and its label."""

    def __init__(self, map_file: Any, image_dir: Any, destination: Any, partition_number: int = 1) -> None:
        self.map_file, self.image_dir = Path(map_file), Path(image_dir)
        self.destination, self.partition_number = destination, partition_number

    def _rows(self) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(self.map_file.read_text("utf-8-sig").splitlines(), 1):
            if (words := line.split()) and (len(words) < 2 or not words[1].isdecimal()):
                raise ValueError(f"Cannot read {self.map_file}, line {number}: expected a folder and its label.")
            if not words or not (folder := self.image_dir / words[0]).is_dir():
                continue
            for entry in visible(str(folder)):
                if entry.name.lower().endswith((".jpeg", ".jpg")):
                    yield {"label": int(words[1]), "file_name": entry.path, "image": Path(entry.path).read_bytes()}

    def transform(self) -> int:
        """Write the files."""
        if next(self._rows(), None) is None:
            raise ValueError(f"ImageNetToMR: no folder of {self.map_file} has a JPEG file in {self.image_dir}.")
        schema = _schema(label="int32", image="bytes", file_name="string")
        return write_all(self.destination, self.partition_number, schema, self._rows())

    run = transform


class CsvToMR:
    """The columns of a CSV file, with the types that pandas finds."""

    def __init__(self, source: Any, destination: Any, columns_list: Any = None, partition_number: int = 1) -> None:
        self.source, self.destination = source, destination
        self.columns_list, self.partition_number = columns_list, partition_number

    def transform(self) -> int:
        """Write the files."""
        import pandas

        table = pandas.read_csv(self.source, usecols=self.columns_list, skipinitialspace=True).rename(columns=str.strip)
        if odd := [name for name in table.columns if not name.isidentifier()]:
            raise ValueError(f"CsvToMR: {self.source} must begin with names between commas, but has {odd[0]!r}.")
        if len(empty := table.index[table.isna().all(axis=1)]):
            raise ValueError(f"CsvToMR: row {empty[0] + 1} of {self.source} has no values.")
        kinds = {"i": "int64", "f": "float64", "b": "int32"}
        types = {name: kinds.get(dtype.kind, "string") for name, dtype in table.dtypes.items()}
        table = table.fillna({name: "" for name, kind in types.items() if kind == "string"})
        return write_all(self.destination, self.partition_number, _schema(**types), table.to_dict("records"))

    run = transform
