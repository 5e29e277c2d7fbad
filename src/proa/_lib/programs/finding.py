"""Finds a saved model, whoever wrote it, and the files of its parameters."""

from __future__ import annotations

import glob
import os
from typing import NamedTuple

from proa._lib.files import folders, journal
from proa._lib.files.errors import FormatError, MissingFileError

SUFFIX = ".model.safetensors"
GRAPH = "__model__"
OF_LAYER = "__variables__"  # the file of all parameters that fluid's `jit.save` writes and `jit.load` looks for
CUSTOMARY = "__params__"  # one that Paddle reads only if it is named


class Location(NamedTuple):
    graph: str
    folder: str
    combined: str | None  # the file of all parameters, relative to `folder`; without it each has its own


def _in_folder(folder: str, name: str, combined: str | None) -> Location | None:
    if not journal.is_file(graph := folders.inside(folder, name)):
        return None
    usual: tuple[str, ...] = (name.removesuffix(".pdmodel") + ".pdiparams", OF_LAYER, CUSTOMARY)
    if combined is not None:
        usual = () if journal.is_file(os.path.join(folder, combined)) else (combined + ".pdiparams",)
    return Location(graph, folder, next((n for n in usual if journal.is_file(os.path.join(folder, n))), combined))


def find(prefix: str, model_filename: str | None = None, params_filename: str | None = None) -> Location:
    """`prefix` is that of the model's files, or their folder."""
    parent, stem = os.path.split(prefix)
    if model_filename is None and journal.is_file(prefix + SUFFIX):
        return Location(prefix + SUFFIX, parent, None)
    if model_filename is None:
        alone = glob.glob("*.pdmodel", root_dir=prefix) if os.path.isdir(prefix) else []
        places = [(parent, f"{stem}.pdmodel"), (prefix, GRAPH), *((prefix, name) for name in alone if len(alone) == 1)]
    else:
        name = os.path.basename(model_filename)
        endings = "", ".pdmodel"
        places = [(prefix if os.path.isdir(prefix) else parent, name + ending) for ending in endings]
        places.append((places[0][0], name.removesuffix(".pdmodel") + SUFFIX))
    for folder, name in places:
        if found := _in_folder(folder or ".", name, params_filename):
            return found
    raise _missing(prefix, model_filename)


def _missing(prefix: str, model_filename: str | None) -> Exception:
    for path in (f"{prefix}.json", prefix):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                start = file.read(4096)
            if start.lstrip()[:1] == b"{" and b'"pir"' in start:
                return FormatError(
                    f"Cannot load {path}: it is a graph written by PaddlePaddle 3, whose operators proa does not run. "
                    "Build the model from its Python class, load its .pdparams with paddle.load, and save it again."
                )
    if os.path.isfile(prefix):
        return FormatError(f"Cannot load {prefix}: it is not an exported model, whose name ends in {SUFFIX}.")
    is_folder = model_filename is not None or os.path.isdir(prefix)
    path = os.path.join(prefix, model_filename or GRAPH) if is_folder else prefix + SUFFIX
    return MissingFileError(f"Cannot load {path}: there is no such file.")
