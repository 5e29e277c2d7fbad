"""Writes a graph as the JSON that Paddle 3 reads."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from proa._engine.ir import dtypes
from proa._lib.interchange import table
from proa._lib.interchange.builder import Builder
from proa._lib.interchange.graph import Block, Graph, Operator, Value
from proa._lib.interchange.lowering import GAP
from proa._lib.interchange.pir_reading import TYPES, VERSION
from proa._lib.trees import leaves

_ELEMENTS = {name: f"0.t_{short}" for short, name in TYPES.items()}
_FEW = 64  # elements of a constant that stand in the graph
_ANYWHERE, _HOST = [0, 0, ""], [1, 0, ""]
# How many outputs Paddle expects, where that is more than are computed.
_OUTPUTS = {
    "batch_norm": 6,
    "layer_norm": 3,
    "group_norm": 3,
    "instance_norm": 3,
    "dropout": 2,
    "rnn": 4,
    "roi_pool": 2,
}
_OUTPUTS |= {"quantize_linear": 4, "dequantize_linear": 4}
# Of the attributes that have no effect, and so may have been left out.
_DEFAULTS: dict[str, Any] = {
    "place": _ANYWHERE, "is_test": True, "seed": 0, "fix_seed": False, "stable": True, "output_size": -1,
    "im2col_step": 1,
    "lambda": 20.0, "epsilon": 1e-12, "infer_flags": [], "round_type": 0, "qmin": -128, "qmax": 127, "num": 0,
}  # fmt: skip


def program_of(graph: Graph, store: Callable[[np.ndarray], str]) -> dict[str, Any]:
    """`store` puts a large constant among the parameters, and gives its name."""
    writer = _Writer(store)
    for value in graph.stored:
        writer.parameter(value, value.name)
    for value in graph.body.arguments:
        attrs = {"name": value.name, "shape": list(value.shape), "dtype": value.dtype, "place": _ANYWHERE}
        writer.emit("1.data", [], attrs, [value])
    writer.operators(graph.body)
    for column, value in enumerate(graph.body.results):
        fetch = writer.emit("1.fetch", [value], {"name": f"fetch_name_{column}", "col": column}, [value.another()])
        fetch["OA"].insert(0, {"AT": _attribute([True]), "N": "persistable"})
    block = {"#": "block_0", "args": [], "ops": writer.parameters + writer.ops}
    return {
        "base_code": {"magic": "pir", "trainable": True, "version": VERSION},
        "program": {"regions": [{"#": "region_0", "blocks": [block]}]},
    }


def _type(item: Any) -> dict[str, Any]:
    if type(item) is list:
        return {"#": "0.t_vec", "D": list(map(_type, item))}
    common = [{"#": _ELEMENTS[item.dtype.name]}, list(item.shape), "NCHW"]
    return (
        {"#": "1.t_dense_tensor_array", "D": common} if item.is_array else {"#": "0.t_dtensor", "D": [*common, [], 0]}
    )


def _attribute(item: Any, is_wide: bool = False) -> dict[str, Any]:
    item = item.item() if isinstance(item, np.generic) else item
    if isinstance(item, list | tuple):
        return {"#": "0.a_array", "D": [_attribute(part, is_wide) for part in item]}
    if item is None or isinstance(item, dtypes.DType):
        return {"#": "1.a_dtype", "D": "Undefined(ALL_DTYPE)" if item is None else item.name}
    if isinstance(item, bool | str):
        return {"#": "0.a_bool" if isinstance(item, bool) else "0.a_str", "D": item}
    kind = f"0.a_{'f' if isinstance(item, float) else 'i'}{64 if is_wide else 32}"
    if isinstance(item, float) and not math.isfinite(item):
        return {"#": kind, "VD": "NaN" if math.isnan(item) else "INF" if item > 0 else "-INF"}
    return {"#": kind, "D": item}


class _Writer:
    def __init__(self, store: Callable[[np.ndarray], str]) -> None:
        self.parameters: list[Any] = []
        self.ops: list[Any] = []
        self._store, self._serial, self._blocks, self._arguments = (
            store,
            itertools.count(1),
            itertools.count(1),
            itertools.count(1),
        )
        self._ids: dict[Value, int] = {}
        self._latest: dict[int, Value] = {}  # Paddle changes an array in place, so only this version of it can be read.

    def parameter(self, value: Value, name: str) -> int:
        self._ids[value] = number = next(self._serial)
        trains = int(not value.stops)
        self.parameters.append(
            {
                "#": "p",
                "A": [0, 1, 1, name],
                "DA": [],
                "O": {"%": number, "TT": _type(value)},
                "OA": [1, 1 - trains, trains],
                "QA": [],
            }
        )
        return number

    def _id(self, item: Any) -> int:
        if item is None:
            return 0
        if type(item) is list:
            return int(self.emit("0.combine", item, {}, [item], names=False)["O"][0]["%"])
        if item.is_array and self._latest.get(self._ids[item], item) is not item:
            raise NotImplementedError("a list that grows is used after a copy of it has grown")
        return self._ids[item] if item in self._ids else self._constant(item)

    def _constant(self, value: Value, place: list[Any] = _ANYWHERE) -> int:
        """A small one is made where it is used, since that may be in a block."""
        array: Any = value.constant
        numbers = array.astype(np.float64).ravel().tolist()
        if array.size > _FEW or (value.dtype.is_integer and numbers != array.ravel().tolist()):
            return (
                self.parameter(dataclasses.replace(value, stops=True), self._store(array))
                if value not in self._ids
                else self._ids[value]
            )
        shape, made = list(value.shape), value.another()
        if len(set(map(repr, numbers))) < 2:
            self.emit(
                "1.full",
                [],
                {"shape": shape, "value": (numbers or [0.0])[0], "dtype": value.dtype, "place": place},
                [made],
            )
        else:
            self.emit(
                "1.assign_value", [], {"shape": shape, "dtype": value.dtype, "values": numbers, "place": place}, [made]
            )
        return self._ids[made]

    def _on_host(self, item: Any, dtype: dtypes.DType, shape: tuple[int, ...]) -> Value:
        if isinstance(item, Value):
            return item
        value = Value(dtype, shape, constant=np.full(shape, item, dtype.numpy))
        self._ids[value] = self._constant(value, _HOST)
        return value

    def _input(self, item: Any, mark: str) -> Any:
        """Files have tensors for numbers too."""
        if item is None or isinstance(item, Value) or mark in (table.TENSOR, table.TENSORS):
            return item
        if mark in (table.NUMBER, table.EITHER):
            is_narrow = float(np.float32(item)) == item or abs(item) < 3e38
            dtype = (dtypes.float32 if is_narrow else dtypes.float64) if isinstance(item, float) else dtypes.int64
            return self._on_host(item, dtypes.int32 if dtype is dtypes.int64 and abs(item) < 2**31 else dtype, (1,))
        made = Value(dtypes.int64, (len(item),))
        if mark == table.INTEGERS and not leaves(item, Value):
            self.emit("1.full_int_array", [], {"value": list(item), "dtype": dtypes.int64, "place": _HOST}, [made])
            return made
        like = next(iter(leaves(item, Value)), Value(dtypes.int64, ()))
        parts = [self._on_host(part, like.dtype, like.shape) for part in item]
        if mark == table.SIZES:
            return parts
        self.emit("1.stack", [parts], {"axis": 0}, [made := Value(like.dtype, (len(parts), *like.shape))])
        return made

    def emit(self, kind: str, inputs: list[Any], attrs: dict[str, Any], outputs: list[Any], names: bool = True) -> Any:
        rule, listed = table.rules().get(kind[2:]), []
        for name, item in attrs.items():
            if name == "place" or (name == "shape" and kind in ("1.full", "1.data")):
                listed.append(
                    {"AT": {"#": "1.a_place" if name == "place" else "1.a_intarray", "D": list(item)}, "N": name}
                )
            else:
                listed.append({"AT": _attribute(item, rule is not None and name in rule.wide), "N": name})
        entry = {"#": kind, "A": listed, "I": [{"%": self._id(item)} for item in inputs]}
        numbers = [next(self._serial) for _ in outputs]
        entry["O"] = [{"%": number, "TT": _type(item)} for number, item in zip(numbers, outputs)]
        stops = [not any(value.dtype.is_float for value in leaves(item)) for item in outputs]
        entry["OA"] = [{"AT": _attribute(stops), "N": "stop_gradient"}] if outputs else []
        self.ops.append(entry)
        for number, item in zip(numbers, outputs) if names else ():
            if type(item) is list:
                self._ids[whole := Value(dtypes.bool_, ())] = number
                self.emit("0.split", [whole], {}, item)
            else:
                self._ids[item] = number
        return entry

    def operators(self, block: Block) -> None:
        for each in block.operators:
            if each.kind == GAP:
                self.emit(f"1.{GAP}", [], {"call": each.origin.partition(",")[0]}, each.outputs)
            elif each.kind == "where":  # which in Paddle does not broadcast
                b = Builder()
                b.add("where", b.alike(*each.inputs), each.outputs)
                for step in b.block.operators:
                    self._operator(step)
            elif each.blocks:
                self._control(each)
            else:
                self._operator(each)

    def _operator(self, operator: Operator) -> None:
        rule, kind = table.rules()[operator.kind], operator.kind
        parameters = inspect.signature(rule.function).parameters
        usual = {name: parameters[key].default for name, key in rule.attrs.items() if key and key in parameters}
        usual = _DEFAULTS | {name: item for name, item in usual.items() if item is not inspect.Parameter.empty}
        attrs = {name: operator.attrs.get(name, usual.get(name)) for name in rule.attrs}
        if missing := [name for name, item in attrs.items() if item is None and "dtype" not in name]:
            raise NotImplementedError(f"{kind} lacks the attribute {missing[0]}")
        inputs = [self._input(item, mark) for item, mark in zip(operator.inputs, rule.inputs, strict=True)]
        spare = (Value(operator.outputs[0].dtype, (-1,)) for _ in itertools.count())
        outputs = [next(spare) if item is None else item for item in operator.outputs]
        outputs += [next(spare) for _ in range(len(outputs), _OUTPUTS.get(kind, 0))]
        self.emit(f"1.{kind}", inputs, attrs, outputs)
        if kind in ("array_write_", "array_pop"):
            self._is_now(inputs[0], outputs[0])

    def _is_now(self, array: Value, version: Value) -> None:
        self._ids[version] = self._ids[array]
        self._latest[self._ids[array]] = version

    def _control(self, operator: Operator) -> None:
        """An array that a block only changes is not among its results, as in Paddle's own files."""
        first, before, regions = int(operator.kind == "while"), dict(self._latest), list[Any]()
        given = [{"%": self._id(value)} for value in operator.inputs]
        outer, ends, results = self.ops, [], []
        for block in operator.blocks:
            self.ops, self._latest, arguments = [], dict(before), []
            for value, start in zip(block.arguments, operator.inputs[1:]):
                if value.is_array:
                    self._is_now(start, value)
                else:
                    self._ids[value] = -next(self._arguments)
                    arguments.append({"#": self._ids[value], "TT": _type(value)})
            self.operators(block)
            results.append(list(map(self._id, block.results)))
            number = next(self._blocks)
            regions.append(
                {"#": f"region_{number}", "blocks": [{"#": f"block_{number}", "args": arguments, "ops": self.ops}]}
            )
            ends.append(self._latest)
        self.ops, self._latest = (
            outer,
            before | {key: v for end in ends for key, v in end.items() if v is not before.get(key)},
        )
        shared = set()
        for place, output in enumerate(operator.outputs, first):
            sources = {each[place] for each in results} | ({given[place]["%"]} if first else set())
            if output.is_array and len(sources) == 1:
                self._ids[output] = sources.pop()
                self._latest[self._ids[output]] = output
                shared.add(place)
            elif output.is_array and first:
                raise NotImplementedError("a loop replaces a list that grows with another")
        for region, numbers in zip(regions, results):
            yielded = [{"%": number} for place, number in enumerate(numbers) if place not in shared]
            region["blocks"][0]["ops"].append({"#": "2.yield", "A": [], "I": yielded, "O": [], "OA": []})
        outputs = [output for place, output in enumerate(operator.outputs, first) if place not in shared]
        entry = self.emit(f"1.{operator.kind}", [], {}, outputs)
        entry["I"], entry["regions"] = (
            [item for place, item in enumerate(given) if not place or place not in shared],
            regions,
        )
