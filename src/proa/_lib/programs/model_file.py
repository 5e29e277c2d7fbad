"""A model as one safetensors file with its graph in the header, so that the two are replaced and checked together."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from proa._engine.core.primitives.elementwise import conform
from proa._engine.core.recorder import set_default_float
from proa._engine.core.tensor import Tensor, read, spec_of
from proa._engine.core.value import new_object
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError
from proa._engine.ir.spec import Spec
from proa._lib.files import arrays as file_arrays
from proa._lib.files import folders, journal, program_desc, safetensors, variables
from proa._lib.files.errors import MAX_DEPTH, MAX_RANK, FormatError, MissingFileError, is_path, name_of, reading
from proa._lib.mode import eagerly, in_dynamic_mode
from proa._lib.parameters import ParamAttr, Parameter
from proa._lib.programs import hooks
from proa._lib.programs.decoding import Body, Decoder, Values, expect
from proa._lib.programs.encoding import Encoder, Function
from proa._lib.programs.finding import CUSTOMARY, SUFFIX, find
from proa._lib.programs.input_spec import InputSpec

VERSION = 1
_GRAPH = "proa.graph"


class Modes(NamedTuple):
    """One method of a model. Where there is no graph for training, `train` says why."""

    eval: Function
    train: Function | str


class Stored(NamedTuple):
    tensor: Tensor
    keys: list[str]  # in `state_dict`; none for a constant


@dataclasses.dataclass
class Method:
    inputs: list[InputSpec]
    eval: Body
    train: Body | str
    default_dtype: dtypes.DType
    feeding: list[tuple[int, bool]]  # for each input of a program, its levels of LoD and whether its shape is checked

    def __deepcopy__(self, memo: dict[int, Any]) -> Method:
        return self  # It never changes.

    def run(self, values: Values, inputs: Sequence[Tensor], training: bool) -> Any:
        body, outer = self.train if training else self.eval, dtypes.default_float()
        if isinstance(body, str):
            raise RuntimeError(f"This model was saved for evaluation only. Call eval(). In training mode: {body}")
        if outer is self.default_dtype:
            return body.run(values, *inputs)
        if not in_dynamic_mode():
            name = self.default_dtype.name
            raise DTypeError(f"This model was saved with the default dtype {name}. Call set_default_dtype({name!r}).")
        try:
            set_default_float(self.default_dtype)
            return body.run(values, *inputs)
        finally:
            set_default_float(outer)


Model = tuple[dict[int, Stored], dict[str, Method]]  # new tensors by their numbers, and the methods
Outside = Callable[[list[str]], Mapping[str, np.ndarray]]  # reads the variables that are in files of their own


def prefix_of(caller: str, path: Any) -> str:
    if not is_path(path):
        raise TypeError(f"{caller}: the path must be a string, got {type(path).__name__}.")
    prefix = os.fsdecode(path).removesuffix(SUFFIX)
    if not os.path.basename(prefix):
        raise ValueError(f"{caller}: the path must end in a file prefix, as in 'folder/net', got {prefix!r}.")
    return prefix


def write(prefix: str, methods: Mapping[str, Modes], keys: Mapping[Tensor, list[str]] | None = None) -> None:
    """`keys` gives those of eager tensors in `state_dict`. Without it, every variable goes by its name."""
    encode(methods, keys)[0](prefix + SUFFIX)


def _input(variable: Any) -> dict[str, Any]:
    entry = {"name": variable.name, "shape": variable._declared[0], "dtype": variable._declared[1].name}
    if variable.lod_level:
        entry["lod_level"] = variable.lod_level
    return entry if variable._checks_shape else entry | {"any_shape": True}


def encode(
    methods: Mapping[str, Modes], keys: Mapping[Tensor, list[str]] | None = None, *, apart: bool = False
) -> tuple[Callable[[Any], None], dict[str, Tensor]]:
    """What writes the model to a path or a binary file, and by name the variables that it leaves out if `apart`."""
    encoder, encoded = Encoder(), {}
    for name, (evaluation, training) in methods.items():
        inputs = list(map(_input, evaluation.inputs))
        encoded[name] = method = {"inputs": inputs, "eval": encoder.function(evaluation)}
        try:
            method["train"] = training if isinstance(training, str) else encoder.function(training)
        except NotImplementedError as error:
            method["train"] = str(error).partition(", called at")[0] + " cannot be exported."
    tensors: dict[str, Any] = {f"array@{index}": array for index, array in enumerate(encoder.arrays)}
    entries, outside = [], dict[str, Tensor]()
    for number, variable in encoder.stored.items():
        tensor = variable._stored(None)
        own = [variable.name] if keys is None else keys.get(tensor, [])
        key = own[0] if own and own[0] not in tensors else f"constant@{number}"
        entry = {"value": number, "name": variable.name, "keys": own, "order": spec_of(tensor).order}
        if apart and own and variable.name not in outside:
            outside[variable.name], entry["outside"] = tensor, {"shape": tensor.shape, "dtype": tensor.dtype.name}
        else:
            tensors[key], entry["tensor"] = tensor, key
        if isinstance(variable, Parameter):
            entry["parameter"] = {
                "trainable": not variable.stop_gradient, "need_clip": bool(variable.need_clip),
                "learning_rate": float(variable.optimize_attr["learning_rate"]),
            }  # fmt: skip
        entries.append(entry)
    graph = {
        "version": VERSION, "default_dtype": dtypes.default_float().name, "stored": entries,
        "arrays": len(encoder.arrays), "methods": encoded,
    }  # fmt: skip
    text = json.dumps(graph, separators=(",", ":"), allow_nan=False, default=lambda number: number.item())
    _check_depth(graph)

    def write_to(target: Any) -> None:
        with eagerly():
            safetensors.write(target, tensors, {_GRAPH: text})

    return write_to, outside


def _check_depth(graph: Any) -> None:
    level = [graph]
    for _ in range(MAX_DEPTH):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [part for parts in inner for part in parts if isinstance(part, dict | list)]):
            return
    raise ValueError(f"the graph is nested more than {MAX_DEPTH} deep")


def load(prefix: str, model_filename: str | None = None, params_filename: str | None = None) -> Model:
    """The model under a prefix or in a folder, which proa or Paddle 1.x or 2.x wrote."""
    path, folder, _ = find(prefix, model_filename, params_filename)

    def outside(names: list[str]) -> Mapping[str, np.ndarray]:
        combined = find(prefix, model_filename, params_filename).combined
        is_guess = params_filename is None and combined == CUSTOMARY
        is_apart = is_guess and all(journal.is_file(folders.inside(folder, name)) for name in names)
        return variables.load(folder, names, None if is_apart else combined)

    return folders.read(folder, [path], lambda: read_model(path, outside))  # Every save replaces the graph.


def read_model(source: Any, outside: Outside) -> Model:
    """From a path or a binary file."""
    path = name_of(source)
    with reading(source) as file:
        start = file.read(32)
        file.seek(0)
        is_paddles = not (safetensors.begins(start) or path.endswith(SUFFIX))
        description = program_desc.parse(file.read()) if is_paddles else None
    if description is not None:
        model: Model = hooks.borrowed("_operators._graph").model_of(description, path, outside)
        return model
    with eagerly():
        contents = safetensors.read(source)
        if _GRAPH not in contents.metadata or not contents.is_verified:
            lack = "has no checksum" if _GRAPH in contents.metadata else "holds no graph"
            raise FormatError(f"Cannot load {path}: it {lack}, so it is damaged or not an exported model.")
        try:
            return _parsed(json.loads(contents.metadata[_GRAPH]), contents.tensors, outside)
        except (FormatError, MissingFileError):
            raise  # of a parameter's file
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            ArithmeticError,
            MemoryError,
            RuntimeError,
        ) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise FormatError(f"Cannot load {path}: its graph cannot be used: {cause}.") from error


def declared_tensor(name: str, array: np.ndarray, shape: Sequence[int], dtype: str) -> Tensor:
    """The array of a parameter's file, which must be what the graph declares."""
    fits = array.ndim == len(shape) and all(size in (-1, found) for size, found in zip(shape, array.shape))
    if not (fits or (array.size == 1 and not shape)) or file_arrays.dtype_name(array) != dtype:
        raise FormatError(
            f"Cannot load {name!r:.200}: the model needs {dtype}{list(shape)}, and the file of its parameters has "
            f"{file_arrays.dtype_name(array)}{list(array.shape)}."
        )
    return file_arrays.tensor_of(array)


def _parsed(graph: Any, tensors: dict[str, Any], outside: Outside) -> Model:
    if not 1 <= expect(int, graph["version"]) <= VERSION:
        raise ValueError(f"it has format version {graph['version']}, and this release reads up to {VERSION}. Upgrade")
    _check_depth(graph)
    arrays = {index: read(tensors[f"array@{index}"]) for index in range(expect(int, graph["arrays"]))}
    apart = {expect(str, entry["name"]): entry["outside"] for entry in graph["stored"] if "outside" in entry}
    found = {name: declared_tensor(name, array, **apart[name]) for name, array in outside(list(apart)).items()}
    stored = {
        expect(int, entry["value"]): stored_as(
            entry, found[entry["name"]] if "outside" in entry else tensors.pop(entry["tensor"])
        )
        for entry in expect(list, graph["stored"])
    }
    default_dtype, methods = dtypes.as_dtype(expect(str, graph["default_dtype"])), {}
    for name, method in expect(dict, graph["methods"]).items():
        inputs = [
            InputSpec(given["shape"], expect(str, given["dtype"]), expect(str, given["name"]))
            for given in expect(list, method["inputs"])
        ]
        if any(len(spec.shape) > MAX_RANK for spec in inputs):
            raise ValueError(f"an input has more than {MAX_RANK} axes")
        bodies: list[Any] = [
            block if mode == "train" and isinstance(block, str) else Decoder(arrays).body(block, set(stored))
            for mode, block in (("eval", method["eval"]), ("train", method["train"]))
        ]
        if any(isinstance(body, Body) and len(body.arguments) != len(inputs) for body in bodies):
            raise ValueError(f"the inputs of {name!r:.60} do not match its arguments")
        feeding = [(expect(int, given.get("lod_level", 0)), not given.get("any_shape")) for given in method["inputs"]]
        methods[name] = Method(inputs, bodies[0], bodies[1], default_dtype, feeding)
    return stored, methods


def stored_as(entry: Any, tensor: Tensor) -> Stored:
    """`tensor` with the name, the layout and the part in training that `entry` gives it."""
    tensor, order = expect(Tensor, tensor), entry["order"]
    if sorted(expect(int, axis) for axis in order) != list(range(tensor.ndim)):
        raise ValueError(f"{order!r:.60} is not an order of the axes of {entry['name']!r:.60}")
    tensor, name = conform(tensor, Spec(tensor.shape, tensor.dtype, order)), expect(str, entry["name"])
    if (given := entry.get("parameter")) is not None:
        attr = ParamAttr(
            learning_rate=given["learning_rate"], trainable=bool(given["trainable"]), need_clip=bool(given["need_clip"])
        )
        value, tensor = tensor._value, new_object(Parameter)
        tensor._describe(value, name, attr)
    tensor.name = name
    return Stored(tensor, [expect(str, key) for key in expect(list, entry["keys"])])
