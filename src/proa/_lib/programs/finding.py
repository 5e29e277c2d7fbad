"""Finds a saved model, whoever wrote it, and the files of its parameters."""

from __future__ import annotations

import glob
import os
from typing import NamedTuple

from proa._lib.files import folders, journal
from proa._lib.files.errors import FormatError, MissingFileError
from proa._lib.interchange import pir_reading

SUFFIX = ".model.safetensors"
GRAPHS, PARAMETERS = (".json", ".pdmodel"), ".pdiparams"  # The first is Paddle 3's.
GRAPH = "__model__"
OF_LAYER = "__variables__"  # the file of all parameters that fluid's `jit.save` writes and `jit.load` looks for
CUSTOMARY = "__params__"  # one that Paddle reads only if it is named


class Location(NamedTuple):
    graph: str
    folder: str
    combined: str | None  # the file of all parameters, relative to `folder`; without it each has its own


def _stem(name: str) -> str:
    return os.path.splitext(name)[0] if name.endswith(GRAPHS) else name


def is_graph(path: str) -> bool:
    """Any other JSON may lie beside a model."""
    if not (journal.is_file(path) and path.endswith(".json")):
        return journal.is_file(path)
    with journal.opened(path) as file:
        return pir_reading.begins(file.read(pir_reading.START))


def _in_folder(folder: str, name: str, combined: str | None) -> Location | None:
    if not journal.is_file(graph := folders.inside(folder, name)):
        return None
    usual: tuple[str, ...] = (_stem(name) + PARAMETERS, OF_LAYER, CUSTOMARY)
    if combined is not None:
        usual = () if journal.is_file(os.path.join(folder, combined)) else (combined + PARAMETERS,)
    return Location(graph, folder, next((n for n in usual if journal.is_file(os.path.join(folder, n))), combined))


def find(prefix: str, model_filename: str | None = None, params_filename: str | None = None) -> Location:
    """`prefix` is that of the model's files, or their folder."""
    parent, stem = os.path.split(prefix)
    if model_filename is None and journal.is_file(prefix + SUFFIX):
        return Location(prefix + SUFFIX, parent, None)
    if model_filename is None:
        inside = sorted(glob.glob("*", root_dir=prefix)) if os.path.isdir(prefix) else []
        alone = [name for name in inside if name.endswith((*GRAPHS, SUFFIX)) and is_graph(os.path.join(prefix, name))]
        names = [stem] if stem.endswith(GRAPHS) else []
        places = [(parent, name) for name in (*names, *(stem + ending for ending in GRAPHS))] + [(prefix, GRAPH)]
        places += [(prefix, name) for name in alone if len(set(map(_stem, alone))) == 1]
    else:
        name, folder = os.path.basename(model_filename), prefix if os.path.isdir(prefix) else parent
        places = [(folder, each) for each in (name, *(_stem(name) + ending for ending in (*GRAPHS, SUFFIX)))]
    # A file of the right name that does not begin as a graph comes last, and is then found to be damaged.
    for folder, name in sorted(places, key=lambda place: not is_graph(os.path.join(*place))):
        if found := _in_folder(folder or ".", name, params_filename):
            return found
    if os.path.isfile(prefix):
        raise FormatError(f"Cannot load {prefix}: it is not the graph of an exported model.")
    is_folder = model_filename is not None or os.path.isdir(prefix)
    path = os.path.join(prefix, model_filename or GRAPH) if is_folder else prefix + GRAPHS[0]
    raise MissingFileError(f"Cannot load {path}: there is no such file.")
