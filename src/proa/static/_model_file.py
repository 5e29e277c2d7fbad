"""A model as one safetensors file with its graph in the header, so that the two are replaced and checked together."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from proa._core.primitives.elementwise import conform
from proa._core.tensor import Tensor, new_object, read, spec_of
from proa._files import safetensors
from proa._files.errors import MAX_DEPTH, MAX_RANK, FormatError, MissingFileError, is_path
from proa._ir import dtypes
from proa._ir.errors import DTypeError
from proa._ir.spec import Spec
from proa.device._mode import eagerly, in_dynamic_mode
from proa.nn._parameter import ParamAttr, Parameter
from proa.static._decoding import Body, Decoder, Values, expect
from proa.static._encoding import Encoder, Function
from proa.static._input_spec import InputSpec

SUFFIX = ".model.safetensors"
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
            dtypes.set_default_float(self.default_dtype)
            return body.run(values, *inputs)
        finally:
            dtypes.set_default_float(outer)


def prefix_of(caller: str, path: Any) -> str:
    if not is_path(path):
        raise TypeError(f"{caller}: the path must be a string, got {type(path).__name__}.")
    prefix = os.fsdecode(path).removesuffix(SUFFIX)
    if not os.path.basename(prefix):
        raise ValueError(f"{caller}: the path must end in a file prefix, as in 'folder/net', got {prefix!r}.")
    return prefix


def write(prefix: str, methods: Mapping[str, Modes], keys: Mapping[Tensor, list[str]] | None = None) -> None:
    """`keys` gives those of eager tensors in `state_dict`. Without it, every variable goes by its name."""
    encoder, encoded = Encoder(), {}
    for name, (evaluation, training) in methods.items():
        inputs = [{"name": v.name, "shape": v._declared[0], "dtype": v._declared[1].name} for v in evaluation.inputs]
        encoded[name] = method = {"inputs": inputs, "eval": encoder.function(evaluation)}
        try:
            method["train"] = training if isinstance(training, str) else encoder.function(training)
        except NotImplementedError as error:
            method["train"] = str(error).partition(", called at")[0] + " cannot be exported."
    tensors: dict[str, Any] = {f"array@{index}": array for index, array in enumerate(encoder.arrays)}
    entries = []
    for number, variable in encoder.stored.items():
        tensor = variable._stored(None)
        own = [variable.name] if keys is None else keys.get(tensor, [])
        key = own[0] if own and own[0] not in tensors else f"constant@{number}"
        tensors[key] = tensor
        entry = {"value": number, "tensor": key, "name": variable.name, "keys": own, "order": spec_of(tensor).order}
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
    with eagerly():
        safetensors.write(prefix + SUFFIX, tensors, {_GRAPH: text})


def _check_depth(graph: Any) -> None:
    level = [graph]
    for _ in range(MAX_DEPTH):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [part for parts in inner for part in parts if isinstance(part, dict | list)]):
            return
    raise ValueError(f"the graph is nested more than {MAX_DEPTH} deep")


def _missing(prefix: str) -> Exception:
    for path in (f"{prefix}.pdmodel", f"{prefix}.json", os.path.join(prefix, "__model__"), prefix):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                start = file.read(4096)
            is_protobuf = start[:1] == b"\n" and path.endswith((".pdmodel", "__model__"))
            if is_protobuf or (start.lstrip()[:1] == b"{" and b'"pir"' in start):
                return FormatError(
                    f"Cannot load {path}: it is a graph written by PaddlePaddle, whose operators proa does not run. "
                    "Build the model from its Python class, load its .pdparams with paddle.load, and save it again."
                )
    if os.path.isfile(prefix):
        return FormatError(f"Cannot load {prefix}: it is not an exported model, whose name ends in {SUFFIX}.")
    return MissingFileError(f"Cannot load {prefix}{SUFFIX}: there is no such file.")


def load(prefix: str) -> tuple[dict[int, Stored], dict[str, Method]]:
    """New tensors by their numbers, and the methods."""
    path = prefix + SUFFIX
    if not os.path.exists(path):
        raise _missing(prefix)
    with eagerly():
        contents = safetensors.read(path)
        if _GRAPH not in contents.metadata or not contents.is_verified:
            lack = "has no checksum" if _GRAPH in contents.metadata else "holds no graph"
            raise FormatError(f"Cannot load {path}: it {lack}, so it is damaged or not an exported model.")
        try:
            return _parsed(json.loads(contents.metadata[_GRAPH]), contents.tensors)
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


def _parsed(graph: Any, tensors: dict[str, Any]) -> tuple[dict[int, Stored], dict[str, Method]]:
    if not 1 <= expect(int, graph["version"]) <= VERSION:
        raise ValueError(f"it has format version {graph['version']}, and this release reads up to {VERSION}. Upgrade")
    _check_depth(graph)
    arrays = {index: read(tensors[f"array@{index}"]) for index in range(expect(int, graph["arrays"]))}
    stored = {expect(int, entry["value"]): _stored(entry, tensors) for entry in expect(list, graph["stored"])}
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
        methods[name] = Method(inputs, bodies[0], bodies[1], default_dtype)
    return stored, methods


def _stored(entry: Any, tensors: dict[str, Any]) -> Stored:
    tensor, order = expect(Tensor, tensors.pop(entry["tensor"])), entry["order"]
    if sorted(expect(int, axis) for axis in order) != list(range(tensor.ndim)):
        raise ValueError(f"{order!r:.60} is not an order of the axes of {entry['tensor']!r:.60}")
    tensor, name = conform(tensor, Spec(tensor.shape, tensor.dtype, order)), expect(str, entry["name"])
    if (given := entry.get("parameter")) is not None:
        attr = ParamAttr(
            learning_rate=given["learning_rate"], trainable=bool(given["trainable"]), need_clip=bool(given["need_clip"])
        )
        value, tensor = tensor._value, new_object(Parameter)
        tensor._describe(value, name, attr)
    tensor.name = name
    return Stored(tensor, [expect(str, key) for key in expect(list, entry["keys"])])
