"""MindIR's protobuf messages, as plain records and back."""

from __future__ import annotations

import dataclasses
import math
import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from proa._engine.ir import dtypes
from proa._lib.files.errors import MAX_DEPTH, MAX_RANK, FormatError, bytes_left, reading
from proa._lib.files.folders import inside
from proa._lib.files.wire import FIXED32, Message, delimited, integer_fields, varint

MAX_BYTES = 2**31 - 1  # of a protobuf message
_TYPES = (
    "- float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64 complex64 complex128 bfloat16"
)
_FLOAT, _INT64, _STRING, _BOOL, _DOUBLE, _TENSOR, _TENSORS, _TUPLE, _LIST = 1, 7, 8, 9, 11, 17, 19, 20, 21
_NOTHING = 23, 24, 25  # two kinds of token that only order effects, and None
_LATEST = 3


class Described(NamedTuple):
    """The type of a tensor."""

    dtype: str
    shape: tuple[int, ...]


@dataclasses.dataclass
class Node:
    """`kind` is an operator, or with `is_call` the name of a function or of a value that is one."""

    name: str
    kind: str
    inputs: list[str]
    attrs: dict[str, Any]
    is_call: bool = False
    gives: Any = None  # what is written as its type


@dataclasses.dataclass
class Function:
    name: str
    inputs: dict[str, Described | None]
    constants: dict[str, Any]
    nodes: list[Node]
    output: str


@dataclasses.dataclass
class Model:
    """What `mindspore.load` gives, for `nn.GraphCell`."""

    main: Function
    functions: dict[str, Function]
    parameters: dict[str, tuple[str, np.ndarray]]  # by their names in the graph, with those in a checkpoint


def _described(tensor: Message) -> Described:
    code, shape = tensor.integer(2), tuple(tensor.integers(1))
    if (name := dict(enumerate([*_TYPES.split(), "float64"])).get(code, "-")) == "-" or len(shape) > MAX_RANK:
        raise FormatError(f"a tensor has the type {code} and {len(shape)} axes, which is not supported")
    return Described(name, shape)


def _array(tensor: Message, folder: str) -> np.ndarray:
    (name, shape), data = _described(tensor), b"".join(tensor.blocks(9))
    if tensor.integer(16):
        raise FormatError("its weights are compressed, which is not supported")
    if (outside := tensor.message(12)).text(1):
        with reading(inside(folder, outside.text(1))) as file:
            file.seek(min(max(outside.integer(2), 0), bytes_left(file)))
            data = file.read(min(max(outside.integer(3), 0), bytes_left(file)))
    dtype = dtypes.bfloat16.numpy if name == "bfloat16" else np.dtype(name)
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != len(data) or max(shape, default=0) > MAX_BYTES:
        raise FormatError(f"it is damaged: {len(data):,} bytes are no {name}{list(shape)}")
    array = np.frombuffer(data, dtype).reshape(shape)
    return array.view(np.uint8).astype(bool) if name == "bool" else array


def _number(attribute: Message, fields: tuple[int, int], code: str) -> float:
    blocks: Any = [block for field in fields for block in attribute.blocks(field)] or [bytes(struct.calcsize(code))]
    if len(blocks[0]) != struct.calcsize(code):
        raise FormatError("it is damaged: a number has the wrong size")
    return float(struct.unpack(code, blocks[0])[0])


def _value(attribute: Message, folder: str, depth: int = 0) -> Any:
    kind = attribute.integer(16)
    if kind in (_TUPLE, _LIST) and depth < MAX_DEPTH:
        return tuple(_value(each, folder, depth + 1) for each in attribute.messages(17))
    if kind in (_TENSOR, _TENSORS) and (tensors := attribute.messages(12)):
        is_type = attribute.text(15).startswith("type") or 9 not in tensors[0]
        return (
            np.dtype(_described(tensors[0]).dtype.replace("bfloat", "float")) if is_type else _array(tensors[0], folder)
        )
    if kind in (_FLOAT, _DOUBLE):
        return _number(attribute, (2, 8), "<f") if kind == _FLOAT else _number(attribute, (4, 9), "<d")
    if kind == _STRING:
        return "".join(attribute.texts(5) + attribute.texts(11))
    if 2 <= kind <= 13 and kind != 10:
        number = attribute.integer(3, attribute.integer(10))
        return bool(number) if kind == _BOOL else number
    if kind in _NOTHING:
        return None
    raise FormatError(f"it has a value of the kind {kind}, or one nested too deeply, which is not supported")


def _attributes(attributes: list[Message], folder: str) -> Iterator[tuple[str, Any]]:
    for each in attributes:
        if each.text(1) != "shape" or (each.integer(16) in (_TUPLE, _LIST) and 18 not in each):
            yield each.text(1), _value(each, folder)


def _function(graph: Message, primitives: dict[str, Any], folder: str) -> Function:
    inputs = {each.text(1): next(map(_described, each.messages(2)), None) for each in graph.messages(5)}
    made = Function(graph.text(2), inputs, {}, [], graph.message(6).text(1))
    for node in graph.messages(1):
        name, kind = node.text(2), node.text(4)
        if kind == "Constant":
            made.constants[name] = _value(node.message(5), folder)
        elif kind.startswith("REF::") and kind[5:] not in primitives:
            made.nodes.append(Node(name, kind[5:], node.texts(1), {}, is_call=True))
        else:  # Before 1.6 a node had its operator's name and attributes itself.
            own = [each for each in node.messages(5) if not each.text(1).startswith("shape")]
            kind, attrs = primitives.get(kind[5:]) or (kind, dict(_attributes(own, folder)))
            made.nodes.append(Node(name, kind, node.texts(1), attrs))
    return made


def read(file: Any, folder: str) -> Model:
    if bytes_left(file) > MAX_BYTES:
        raise FormatError(f"it has more than the {MAX_BYTES:,} bytes of the largest MindIR file")
    model = Message(file.read())
    if 7 not in model or model.integer(13) > _LATEST:
        raise FormatError("it is not MindIR, or is encrypted, or is of a later version")
    primitives = {own.text(1): (own.text(2), dict(_attributes(own.messages(3), folder))) for own in model.messages(12)}
    graphs = [model.message(7), *model.messages(8)]
    main, *others = (_function(graph, primitives, folder) for graph in graphs)
    stored = [(own, own.text(7)) for graph in graphs for own in graph.messages(3)]
    parameters = {name: (own.text(13) or name.rpartition(":")[2], _array(own, folder)) for own, name in stored}
    return Model(main, {each.name: each for each in (main, *others)}, parameters)


def load(path: Any) -> Model:
    with reading(path) as file:
        return read(file, os.path.dirname(os.path.abspath(os.fsdecode(path))))


def _tensor(item: Described | np.ndarray) -> bytes:
    name = item.dtype if isinstance(item, Described) else item.dtype.name
    head = integer_fields(1, item.shape) + integer_fields(2, [_TYPES.split().index(name)])
    return head if isinstance(item, Described) else head + delimited(9, item.tobytes())


def _written(item: Any, is_member: bool = False) -> bytes:
    """The members of a tuple use the repeated fields."""
    if isinstance(item, Described | np.ndarray):
        kind, body = _TENSORS, delimited(12, _tensor(item))
    elif isinstance(item, tuple | list):
        kind, body = _TUPLE, b"".join(delimited(17, _written(each, True)) for each in item)
    elif isinstance(item, str):
        kind, body = _STRING, delimited(11 if is_member else 5, item)
    elif isinstance(item, float):
        kind, body = _FLOAT, varint((8 if is_member else 2) << 3 | FIXED32) + struct.pack("<f", item)
    elif item is None:
        kind, body = _NOTHING[-1], b""
    else:
        kind, body = _BOOL if isinstance(item, bool) else _INT64, integer_fields(10 if is_member else 3, [int(item)])
    return body + integer_fields(16, [kind])


def _node(name: str, kind: str, inputs: list[str], key: str, item: Any) -> bytes:
    names = b"".join(delimited(1, each) for each in inputs) + delimited(2, name) + delimited(3, name)
    return delimited(1, names + delimited(4, kind) + delimited(5, delimited(1, key) + _written(item)))


def written(model: Model, plain: set[str]) -> list[bytes]:
    """The parts of the file. The `plain` operators keep their settings as attributes, and the others as inputs."""
    main, primitives = model.main, dict[bytes, str]()
    graph = [_node(name, "Constant", [], "value", item) for name, item in main.constants.items()]
    for node in main.nodes:
        attrs = b"".join(delimited(3, delimited(1, key) + _written(item)) for key, item in node.attrs.items())
        body = delimited(2, node.kind) + attrs + delimited(4, "") + integer_fields(5, [2 - (node.kind in plain)])
        primitive = primitives.setdefault(body, f"{node.kind}:{len(primitives)}")
        graph.append(_node(node.name, f"REF::{primitive}", node.inputs, "shape", node.gives))
    graph += [delimited(2, main.name), delimited(6, delimited(1, main.output))]
    for name, (key, array) in model.parameters.items():
        graph.append(delimited(3, _tensor(array) + delimited(7, name) + delimited(13, key)))
    graph += [delimited(5, delimited(1, name) + delimited(2, _tensor(own))) for name, own in main.inputs.items() if own]
    head = delimited(1, "1.1") + delimited(2, "proa") + delimited(5, "2.10.0") + integer_fields(10, [1])
    tail = [delimited(12, delimited(1, name) + body) for body, name in primitives.items()]
    return [head, varint(7 << 3 | 2) + varint(sum(map(len, graph))), *graph, *tail, integer_fields(13, [_LATEST])]
