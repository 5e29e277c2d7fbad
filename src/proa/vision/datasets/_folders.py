"""Datasets of the files below a folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from proa._lib.data.files import visible
from proa._lib.data.images import load_rgb
from proa.io import Dataset

_IMAGE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def _walk(folder: str, above: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    """Each folder with its files. Links are followed, unless they lead back up."""
    if (real := os.path.realpath(folder)) not in above:
        entries = visible(folder)
        yield folder, [entry.path for entry in entries if not entry.is_dir()]
        for entry in entries:
            if entry.is_dir():
                yield from _walk(entry.path, (*above, real))


class _Folder(Dataset):
    samples: list[Any]

    def __init__(
        self,
        root: Any,
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Callable[[Any], Any] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        self.root, self.loader, self.transform = root, loader or load_rgb, transform
        if extensions is None:
            extensions = ("",) if is_valid_file else _IMAGE_EXTENSIONS
        self.extensions = (extensions,) if isinstance(extensions, str) else tuple(extensions)
        endings, top = tuple(map(str.lower, self.extensions)), os.path.expanduser(root)
        if not os.path.isdir(top):
            raise FileNotFoundError(f"{type(self).__name__}: there is no folder {top!r}.")

        def files(folder: str) -> list[str]:
            above = () if folder == top else (os.path.realpath(top),)
            paths = (path for _, paths in sorted(_walk(folder, above)) for path in paths)
            return [p for p in paths if p.lower().endswith(endings) and (is_valid_file is None or is_valid_file(p))]

        self.samples = self._collect(top, files)
        if not self.samples:
            wanted = "that is_valid_file accepts" if is_valid_file else f"that end in {', '.join(self.extensions)}"
            advice = " They must be in a subfolder for each class; ImageFolder needs none." if files(top) else ""
            raise RuntimeError(f"{type(self).__name__}: found no files {wanted} in {top!r}.{advice}")

    def _collect(self, top: str, files: Callable[[str], list[str]]) -> list[Any]:
        return files(top)

    def _load(self, path: str) -> Any:
        try:
            sample = self.loader(path)
            return sample if self.transform is None else self.transform(sample)
        except Exception as error:
            if repr(path) not in str(error):
                error.add_note(f"The sample was {path!r}.")
            raise

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(_Folder):
    """The images anywhere below `root`, in RGB. A sample is a list of the one image. Hidden files are left out."""

    def __getitem__(self, idx: int) -> list[Any]:
        return [self._load(self.samples[idx])]


class DatasetFolder(_Folder):
    """Images with a subfolder of `root` for each class. A sample is an RGB image and its index in `classes`."""

    def _find_classes(self, dir: str) -> tuple[list[str], dict[str, int]]:
        classes = [entry.name for entry in visible(dir) if entry.is_dir()]
        return classes, {name: index for index, name in enumerate(classes)}

    def _collect(self, top: str, files: Callable[[str], list[str]]) -> list[Any]:
        self.classes, self.class_to_idx = self._find_classes(top)
        labelled = sorted(self.class_to_idx.items())
        samples = [(path, label) for name, label in labelled for path in files(os.path.join(top, name))]
        self.targets = [label for _, label in samples]
        return samples

    def __getitem__(self, idx: int) -> tuple[Any, int]:
        path, label = self.samples[idx]
        return self._load(path), label
