"""The calls of a model as plain data, which give the same bits as the original in either mode."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from proa._engine.core.tensor import Tensor, read, spec_of
from proa._engine.ir import dtypes
from proa._lib.files.errors import MAX_DEPTH, MAX_RANK, expect
from proa._lib.parameters import Parameter
from proa._lib.programs.body import Body, Reference
from proa._lib.programs.decoding import Decoder
from proa._lib.programs.encoding import Encoder
from proa._lib.programs.input_spec import InputSpec
from proa._lib.programs.models import Method, Model, Modes, Outside, declared_tensor, stored_as
from proa._lib.programs.variable import Variable
from proa._lib.trees import flattened, leaves

VERSION = 1


def _input(variable: Any) -> dict[str, Any]:
    entry = {"name": variable.name, "shape": variable._declared[0], "dtype": variable._declared[1].name}
    if variable.lod_level:
        entry["lod_level"] = variable.lod_level
    return entry if variable._checks_shape else entry | {"any_shape": True}


class Encoded(NamedTuple):
    graph: dict[str, Any]  # Each entry of its "stored" has yet to be told where its tensor is.
    variables: list[Any]  # one for each of those entries
    arrays: list[np.ndarray]


def encoded(methods: Mapping[str, Modes], keys: Mapping[Tensor, list[str]] | None) -> Encoded:
    """`keys` gives those of eager tensors in `state_dict`. Without it, every variable goes by its name."""
    encoder, blocks, entries = Encoder(), {}, []
    for name, (evaluation, training) in methods.items():
        blocks[name] = method = {"inputs": list(map(_input, evaluation.inputs)), "eval": encoder.function(evaluation)}
        method["outputs"] = [
            {"shape": v._shape, "dtype": v.dtype.name} for v in flattened(evaluation.results, Variable)
        ]
        try:
            method["train"] = training if isinstance(training, str) else encoder.function(training)
        except NotImplementedError as error:
            method["train"] = str(error).partition(", called at")[0] + " cannot be exported."
    for number, variable in encoder.stored.items():
        tensor = variable._stored(None)
        own = [variable.name] if keys is None else keys.get(tensor, [])
        entries.append({"value": number, "name": variable.name, "keys": own, "order": spec_of(tensor).order})
        if isinstance(variable, Parameter):
            entries[-1]["parameter"] = {
                "trainable": not variable.stop_gradient, "need_clip": bool(variable.need_clip),
                "learning_rate": float(variable.optimize_attr["learning_rate"]),
            }  # fmt: skip
    graph = {
        "version": VERSION, "default_dtype": dtypes.default_float().name, "stored": entries,
        "arrays": len(encoder.arrays), "methods": blocks,
    }  # fmt: skip
    _check_depth(graph)
    return Encoded(graph, list(encoder.stored.values()), encoder.arrays)


def as_text(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"), allow_nan=False, default=lambda number: number.item())


def _check_depth(graph: Any) -> None:
    level = [graph]
    for _ in range(MAX_DEPTH):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [part for parts in inner for part in parts if isinstance(part, dict | list)]):
            return
    raise ValueError(f"the graph is nested more than {MAX_DEPTH} deep")


def decoded(graph: Any, tensors: dict[str, Any], outside: Outside) -> Model:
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
        undeclared = [{"shape": [-1], "dtype": "float32"}] * len(leaves(bodies[0].results, Reference))
        outputs = [
            InputSpec(given["shape"], expect(str, given["dtype"]), f"fetch_name_{place}")
            for place, given in enumerate(expect(list, method.get("outputs", undeclared)))
        ]
        methods[name] = Method(inputs, bodies[0], bodies[1], default_dtype, feeding, outputs)
    return stored, methods
