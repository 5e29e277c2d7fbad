"""Writes and reads the files of a model: Paddle's own, and the safetensors that hold proa's calls."""

from __future__ import annotations

import contextlib
import json
import os
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from proa._engine import release
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.core.value import no_collection
from proa._engine.ir import dtypes
from proa._lib.files import folders, journal, program_desc, safetensors, variables
from proa._lib.files.errors import FormatError, MissingFileError, bytes_left, expect, is_path, name_of, reading
from proa._lib.interchange import legacy, pir_reading, running
from proa._lib.interchange.graph import Block, Graph, Operator, Value
from proa._lib.interchange.lowering import GAP, lowered
from proa._lib.interchange.pir_reading import OWN
from proa._lib.interchange.pir_writing import program_of
from proa._lib.mode import eagerly
from proa._lib.programs import stored_calls
from proa._lib.programs.finding import CUSTOMARY, GRAPHS, PARAMETERS, SUFFIX, find, is_graph
from proa._lib.programs.models import Model, Modes, Outside, declared_tensor
from proa._lib.trees import flattened

VERSION = 1  # of the member that proa adds to Paddle's JSON
_GRAPH = "proa.graph"
_BAD_GRAPH = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, MemoryError, RuntimeError)

Keys = Mapping[Tensor, list[str]] | None


def prefix_of(caller: str, path: Any) -> str:
    if not is_path(path):
        raise TypeError(f"{caller}: the path must be a string, got {type(path).__name__}.")
    prefix = os.fsdecode(path).removesuffix(SUFFIX)
    if not os.path.basename(prefix):
        raise ValueError(f"{caller}: the path must end in a file prefix, as in 'folder/net', got {prefix!r}.")
    return prefix


def _checksum(document: Mapping[str, Any]) -> int:
    """Of what it says, and not of its bytes, which an editor or git may change."""
    return zlib.crc32(stored_calls.as_text({**document, OWN: {**document[OWN], "checksum": 0}}).encode())


def write(prefix: str, methods: Mapping[str, Modes], keys: Keys = None) -> None:
    """Paddle's two files. The graph has operators for Paddle and, where that does not look, the calls for proa."""
    calls, tensors, values = stored_calls.encoded(methods, keys), dict[str, Any](), dict[Tensor, Value]()

    def store(tensor: Any, name: str = "constant") -> str:
        name = next(n for n in (name, *(f"{name}_{i}" for i in range(len(tensors) + 1))) if n not in tensors)
        tensors[name] = tensor
        return name

    for entry, variable in zip(calls.graph["stored"], calls.variables):
        tensor = variable._stored(None)
        entry["tensor"] = store(tensor, variable.name)
        values[tensor] = Value(tensor.dtype, tuple(tensor.shape), entry["tensor"], stops=variable.stop_gradient)
    held = list(values.values())
    for index, array in enumerate(calls.arrays):
        with eagerly():
            tensor = from_array(array)
        held.append(Value(tensor.dtype, array.shape, store(tensor, f"array@{index}"), stops=True))
    if not held:  # Paddle's predictor needs a parameter.
        held.append(Value(dtypes.float32, (1,), store(np.zeros(1, np.float32), "unused"), stops=True))
    function = methods.get("forward", next(iter(methods.values()))).eval
    function = function._replace(results=flattened(function.results, Tensor))  # as Paddle orders them
    graph = lowered(function, lambda variable: values[variable._stored(None)])
    document = _operators_of(Graph(held, graph.body), store)
    document[OWN] = {"version": VERSION, "variables": sorted(tensors), "calls": calls.graph, "checksum": 0}
    document[OWN]["checksum"] = _checksum(document)
    text = stored_calls.as_text(document).encode()
    usual, other = GRAPHS if release.of("paddle") >= (3,) else GRAPHS[::-1]
    writers: dict[str, folders.Writer | None] = {
        usual: lambda file: file.write(text), PARAMETERS: lambda file: variables.write(file, tensors), SUFFIX: None,
    }  # fmt: skip
    if is_graph(prefix + other):  # It would be loaded with these parameters.
        writers[other] = None
    with eagerly():
        folders.write_under(prefix, writers)


def _operators_of(graph: Graph, store: Callable[[Any], str]) -> dict[str, Any]:
    gaps = [f"{each.origin} since {each.attrs['reason']}" for each in graph.body.walk() if each.kind == GAP]
    try:
        document = program_of(graph, lambda array: store(from_array(array)))
    except NotImplementedError as error:
        gaps, results = [f"the model, since {error}"], [value.another() for value in graph.body.results]
        whole = Block(graph.body.arguments, [Operator(GAP, [], {}, results)], results)
        document = program_of(Graph(graph.stored, whole), store)
    if gaps:
        warnings.warn(f"Only proa can run this model. Paddle has no operators for {gaps[0]}.", stacklevel=4)
    return document


def encode(methods: Mapping[str, Modes], keys: Keys) -> tuple[Callable[[Any], None], dict[str, Tensor]]:
    """What writes fluid's `__model__` to a binary file, and by name the variables that have files of their own."""
    calls, outside = stored_calls.encoded(methods, keys), dict[str, Tensor]()
    tensors: dict[str, Any] = {f"array@{index}": array for index, array in enumerate(calls.arrays)}
    for entry, variable in zip(calls.graph["stored"], calls.variables):
        tensor = variable._stored(None)
        if entry["keys"] and variable.name not in outside:
            outside[variable.name], entry["outside"] = tensor, {"shape": tensor.shape, "dtype": tensor.dtype.name}
        else:
            entry["tensor"] = f"constant@{entry['value']}"
            tensors[entry["tensor"]] = tensor
    text = stored_calls.as_text(calls.graph)

    def write_to(target: Any) -> None:
        with eagerly():
            safetensors.write(target, tensors, {_GRAPH: text})

    return write_to, outside


def load(prefix: str, model_filename: str | None = None, params_filename: str | None = None) -> Model:
    """The model under a prefix or in a folder, which proa or any release of Paddle wrote."""
    path, folder, _ = find(prefix, model_filename, params_filename)

    def outside(names: list[str]) -> Mapping[str, np.ndarray]:
        combined = find(prefix, model_filename, params_filename).combined
        is_guess = params_filename is None and combined == CUSTOMARY
        is_apart = is_guess and all(journal.is_file(folders.inside(folder, name)) for name in names)
        if combined is None and path.endswith(".json"):
            combined = os.path.basename(path).removesuffix(".json") + PARAMETERS
        return variables.load(folder, names, None if is_apart else combined)

    with no_collection():
        return folders.read(folder, [path], lambda: read_model(path, outside))  # Every save replaces the graph.


@contextlib.contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        with eagerly():
            yield
    except (FormatError, MissingFileError, NotImplementedError):
        raise  # of a parameter's file, or for operators
    except _BAD_GRAPH as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise FormatError(f"Cannot load {path}: its graph cannot be used: {cause:.300}.") from error


def read_model(source: Any, outside: Outside) -> Model:
    """From a path or a binary file."""
    path, document, description = name_of(source), None, None
    with reading(source) as file:
        start = file.read(pir_reading.START)
        file.seek(0)
        if path.endswith(".json") or pir_reading.begins(start):
            document = pir_reading.document_in(file)
        elif not (safetensors.begins(start) or path.endswith(SUFFIX)):
            pir_reading.check_size(bytes_left(file))
            description = program_desc.parse(file.read())
    with _blaming(path):
        if description is not None:
            return running.model_of(*legacy.graph_of(description), path, outside)
        if document is not None and OWN in document:
            return _own_model(document, outside)
        if document is not None:
            return running.model_of(pir_reading.graph_of(document), [], path, outside)
        contents = safetensors.read(source)
        if _GRAPH not in contents.metadata or not contents.is_verified:
            lack = "has no checksum" if _GRAPH in contents.metadata else "holds no graph"
            raise FormatError(f"Cannot load {path}: it {lack}, so it is damaged or not an exported model.")
        return stored_calls.decoded(json.loads(contents.metadata[_GRAPH]), contents.tensors, outside)


def _own_model(document: dict[str, Any], outside: Outside) -> Model:
    own = expect(dict, document[OWN])
    if expect(int, own["version"]) > VERSION:
        raise ValueError(f"it has format version {own['version']}, and this release reads up to {VERSION}. Upgrade")
    if own["checksum"] != _checksum(document):
        raise ValueError("its checksum does not hold, so it is damaged or was edited")
    arrays = outside([expect(str, name) for name in own["variables"]])
    declared = {value.name: value for value in pir_reading.parameters_in(document)}
    tensors = {
        name: declared_tensor(name, array, declared[name].shape, declared[name].dtype.name)
        for name, array in arrays.items()
    }
    return stored_calls.decoded(own["calls"], tensors, outside)
