"""Images with annotations in files of their own. `image` is a file's bytes unless `decode`; rows are shuffled."""

from __future__ import annotations

import collections
import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from proa.compat.mindspore.dataset import _samplers
from proa.compat.mindspore.dataset._dataset import Dataset
from proa.compat.mindspore.dataset._engine import Block, block_of, check_cache
from proa.compat.mindspore.dataset._images import Files, checked_folder
from proa.compat.mindspore.dataset._text import json_lines

__all__ = ["VOCDataset", "CocoDataset", "CelebADataset", "ManifestDataset"]

_COCO = {
    "Detection": ["bbox", "category_id", "iscrowd"], "Stuff": ["segmentation", "iscrowd"], "Captioning": ["captions"],
    "Keypoint": ["keypoints", "num_keypoints"], "Panoptic": ["bbox", "category_id", "iscrowd", "area"],
}  # fmt: skip


@contextlib.contextmanager
def _reading(path: Any) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, ElementTree.ParseError) as error:
        raise RuntimeError(f"Cannot read {path}: {error!r:.200}.") from None


def _words(path: Path) -> list[list[str]]:
    with _reading(path):
        return [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def _column(numbers: Any) -> np.ndarray:
    return np.array(numbers, np.uint32).reshape(-1, 1)


class _Annotated(Dataset):
    _classes: dict[str, Any]

    def _begin(self, columns: list[str], rows: list[Any], order: tuple[Any, ...], *reading: Any) -> None:
        if not rows:
            raise RuntimeError(f"{type(self).__name__}: no image has an annotation for this task and usage.")
        block: Block = block_of(rows)
        super().__init__(Files(columns, block.copy, _samplers.chosen(*order), *reading))

    def get_class_indexing(self) -> dict[str, Any]:
        """The label of each class."""
        return dict(self._classes)


def _objects(path: Path) -> Iterator[tuple[str, list[float], int, int]]:
    with _reading(path):
        for each in ElementTree.parse(path).getroot().iterfind("object"):
            left, top, right, bottom = (
                float(each.findtext(f"bndbox/{n}", "")) for n in ("xmin", "ymin", "xmax", "ymax")
            )
            difficult, truncated = (int(each.findtext(name) or 0) for name in ("difficult", "truncated"))
            if min(left, top) > 0 and right > left and bottom > top:  # MindSpore passes over the others.
                yield each.findtext("name", "").strip(), [left, top, right - left, bottom - top], difficult, truncated


def _with_names(columns: list[str], rows: list[Any], is_wanted: bool) -> tuple[list[str], list[Any]]:
    if not is_wanted:
        return columns, rows
    return [*columns, "_meta-filename"], [(*row, Path(row[0]).stem) for row in rows]


class VOCDataset(_Annotated):
    """Pascal VOC: `image` and `target`, or for "Detection" `bbox` as (x, y, w, h), `label`, `difficult`, `truncate`."""

    def __init__(
        self, dataset_dir: Any, task: str = "Segmentation", usage: str = "train",
        class_indexing: Mapping[str, int] | None = None, num_samples: int | None = None,
        num_parallel_workers: int | None = None, shuffle: bool | None = None, decode: bool = False, sampler: Any = None,
        num_shards: int | None = None, shard_id: int | None = None, cache: Any = None, extra_metadata: bool = False,
        decrypt: Any = None,
    ) -> None:  # fmt: skip
        if task not in ("Segmentation", "Detection") or (class_indexing and task != "Detection"):
            raise ValueError("VOCDataset: task is 'Segmentation', or 'Detection', which alone has class_indexing.")
        root, is_mask = checked_folder(self, dataset_dir, cache), task == "Segmentation"
        names = [words[0] for words in _words(root / "ImageSets" / (task if is_mask else "Main") / f"{usage}.txt")]
        images = [str(root / "JPEGImages" / f"{name}.jpg") for name in names]
        found = [] if is_mask else [list(_objects(root / "Annotations" / f"{name}.xml")) for name in names]
        kinds = sorted({each[0] for objects in found for each in objects})
        self._classes = dict(class_indexing or zip(kinds, range(len(kinds))))
        rows: list[Any] = [(a, str(root / "SegmentationClass" / f"{b}.png")) for a, b in zip(images, names) if is_mask]
        for image, objects in zip(images, found):
            if kept := [(box, self._classes[kind], *flags) for kind, box, *flags in objects if kind in self._classes]:
                boxes, *numbers = zip(*kept)
                rows.append((image, np.array(boxes, np.float32), *map(_column, numbers)))
        columns = ["image", "target"] if is_mask else ["image", "bbox", "label", "difficult", "truncate"]
        order = sampler, num_samples, shuffle, num_shards, shard_id
        self._begin(
            *_with_names(columns, rows, extra_metadata), order, decode, decrypt, num_parallel_workers, 1 + is_mask
        )


def _coco_column(name: str, annotations: list[Any]) -> np.ndarray:
    if name == "captions":
        return np.array([[each["caption"]] for each in annotations])
    if name not in ("bbox", "keypoints", "segmentation"):
        return _column([each[name] for each in annotations])
    rows = [each[name] for each in annotations]
    if name == "segmentation":
        rows = [row for each in rows for row in ([each["counts"]] if isinstance(each, dict) else each)]
    return np.array([row + [-1] * (max(map(len, rows)) - len(row)) for row in rows], np.float32)


class CocoDataset(_Annotated):
    """COCO's annotated images, for "Detection", "Stuff", "Keypoint", "Panoptic" or "Captioning"."""

    def __init__(
        self, dataset_dir: Any, annotation_file: Any, task: str = "Detection", num_samples: int | None = None,
        num_parallel_workers: int | None = None, shuffle: bool | None = None, decode: bool = False, sampler: Any = None,
        num_shards: int | None = None, shard_id: int | None = None, cache: Any = None, extra_metadata: bool = False,
        decrypt: Any = None,
    ) -> None:  # fmt: skip
        if task not in _COCO:
            raise ValueError(f"CocoDataset: task must be one of {list(_COCO)}, got {task!r}.")
        root, found = checked_folder(self, dataset_dir, cache), collections.defaultdict[Any, list[Any]](list)
        with _reading(annotation_file):
            document = json.loads(Path(annotation_file).read_bytes())
            for each in document["annotations"]:
                found[each["image_id"]] += each["segments_info"] if task == "Panoptic" else [each]
            keys = ["id", "isthing"][: 1 + (task == "Panoptic")]
            self._classes = {each["name"]: [each[key] for key in keys] for each in document.get("categories", ())}
            rows = [
                (str(root / image["file_name"]), *(_coco_column(name, found[image["id"]]) for name in _COCO[task]))
                for image in document["images"]
                if found[image["id"]]
            ]
        order = sampler, num_samples, shuffle, num_shards, shard_id
        self._begin(
            *_with_names(["image", *_COCO[task]], rows, extra_metadata), order, decode, decrypt, num_parallel_workers
        )


class CelebADataset(_Annotated):
    """`image` and `attr`, by list_attr_celeba.txt and list_eval_partition.txt in the folder of the images."""

    def __init__(
        self, dataset_dir: Any, num_parallel_workers: int | None = None, shuffle: bool | None = None,
        usage: str = "all", sampler: Any = None, decode: bool = False, extensions: Sequence[str] | None = None,
        num_samples: int | None = None, num_shards: int | None = None, shard_id: int | None = None, cache: Any = None,
        decrypt: Any = None,
    ) -> None:  # fmt: skip
        if usage not in (parts := ("train", "valid", "test", "all")):
            raise ValueError(f"CelebADataset: usage must be one of {parts}, got {usage!r}.")
        root, self._classes = checked_folder(self, dataset_dir, cache), {}
        lines = [
            each for each in _words(root / "list_attr_celeba.txt")[2:] if each[0].endswith(tuple(extensions or [""]))
        ]
        if usage != "all":
            wanted = {
                each[0] for each in _words(root / "list_eval_partition.txt") if each[-1] == str(parts.index(usage))
            }
            lines = [each for each in lines if each[0] in wanted]
        with _reading(root / "list_attr_celeba.txt"):
            attributes = (np.array([each[1:] for each in lines], np.int8) == 1).astype(np.uint32)
        rows, order = list(zip([str(root / each[0]) for each in lines], attributes)), (sampler, num_samples, shuffle)
        self._begin(["image", "attr"], rows, (*order, num_shards, shard_id), decode, decrypt, num_parallel_workers)


class ManifestDataset(_Annotated):
    """`image` and `label`, by a file that has the `source`, `usage` and `annotation` of one image on each line."""

    def __init__(
        self, dataset_file: Any, usage: str = "train", num_samples: int | None = None,
        num_parallel_workers: int | None = None, shuffle: bool | None = None, sampler: Any = None,
        class_indexing: Mapping[str, int] | None = None, decode: bool = False, num_shards: int | None = None,
        shard_id: int | None = None, cache: Any = None,
    ) -> None:  # fmt: skip
        check_cache("ManifestDataset", cache)
        lines = json_lines(
            os.fspath(dataset_file),
            lambda line: (line["usage"].lower(), line["source"], [each["name"] for each in line["annotation"]]),
        )
        found = [(source, names) for own, source, names in lines if own == usage.lower()]
        kinds = sorted({name for _, names in found for name in names})
        self._classes = dict(class_indexing or zip(kinds, range(len(kinds))))
        labels = [(source, [self._classes[name] for name in names if name in self._classes]) for source, names in found]
        rows = [(source, np.array(own if own[1:] else own[0], np.int32)) for source, own in labels if own]
        order = sampler, num_samples, shuffle, num_shards, shard_id
        self._begin(["image", "label"], rows, order, decode, None, num_parallel_workers)
