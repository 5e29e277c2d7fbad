"""Reads the JSON in which Paddle 3 keeps a program."""

from __future__ import annotations

import json
import math
from typing import IO, Any

from proa._engine.ir import dtypes
from proa._lib.files.errors import MAX_RANK, FormatError, bytes_left, expect
from proa._lib.interchange import table
from proa._lib.interchange.graph import BECOME, Block, Graph, Operator, Value

VERSION = 4
START = 96
MAX_BYTES = 1 << 28
MAX_NESTING = 16  # branches and loops inside each other
OWN = "proa"  # the member that Paddle ignores

TYPES = {
    "bool": "bool", "i8": "int8", "ui8": "uint8", "i16": "int16", "i32": "int32", "i64": "int64", "bf16": "bfloat16",
    "f16": "float16", "f32": "float32", "f64": "float64", "c64": "complex64", "c128": "complex128",
}  # fmt: skip
_NOT_FINITE = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan}
_SAME_AS = {"batch_norm_": "batch_norm", "sync_batch_norm_": "batch_norm", "share_data_": "assign", "rnn_": "rnn"}


def begins(start: bytes) -> bool:
    """Whether these may be the first `START` bytes of such a file, in any encoding of JSON."""
    return b'"base_code"' in start.replace(b"\0", b"")


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise FormatError(f"it has {size:,} bytes, and the limit for a graph is {MAX_BYTES:,}")


def document_in(file: IO[bytes]) -> dict[str, Any]:
    check_size(bytes_left(file))
    try:
        document = json.loads(file.read())
    except (ValueError, RecursionError) as error:
        raise FormatError(f"it is cut short, damaged or nested too deeply: {error}") from None
    code = document.get("base_code") if type(document) is dict else None
    if type(code) is not dict or code.get("magic") != "pir" or not document.keys() <= {"base_code", "program", OWN}:
        raise FormatError("it is damaged, or not a graph of Paddle's")
    if type(version := code.get("version")) is not int or not 0 <= version <= VERSION:
        raise FormatError(f"it has Paddle's format version {version!r:.20}, and this release reads up to {VERSION}")
    return document


def graph_of(document: dict[str, Any]) -> Graph:
    """Raises ValueError, TypeError or LookupError at whatever the format does not allow."""
    reader = _Reader()
    body = reader.block(document["program"]["regions"][0], 0)
    body.arguments = reader.fed
    fetched = sorted(reader.fetched, key=lambda entry: entry[0])
    body.results = [value for _, _, value in fetched]
    if len({value.name for value in reader.stored}) != len(reader.stored):
        raise ValueError("two of its parameters have one name")
    return Graph(reader.stored, body, [name for _, name, _ in fetched])


def parameters_in(document: dict[str, Any]) -> list[Value]:
    reader = _Reader()
    for entry in document["program"]["regions"][0]["blocks"][0]["ops"]:
        if entry["#"] == "p":
            reader.parameter(entry)
    return reader.stored


def _attribute(item: Any) -> Any:
    kind = expect(str, item["#"]).partition(".")[2]
    if "VD" in item:
        return _NOT_FINITE[item["VD"]]
    content = item.get("D")
    if kind == "a_array":
        return list(map(_attribute, expect(list, content)))
    if kind == "a_dtype":
        return None if content.startswith("Undefined") else dtypes.as_dtype(content)
    if kind == "a_scalar":
        return _NOT_FINITE.get(content[1], content[1])
    return content


def _typed(item: Any) -> Any:
    """A value, a list of them, or None for an output that has no type."""
    kind = expect(str, item["#"]).partition(".")[2]
    if kind == "t_vec":
        return [expect(Value, _typed(part)) for part in item["D"]]
    if kind not in ("t_dtensor", "t_dense_tensor_array"):
        return None
    element, shape, *_ = item["D"]
    if len(expect(list, shape)) > MAX_RANK:
        raise ValueError(f"a tensor has {len(shape)} axes, and the limit is {MAX_RANK}")
    name = TYPES.get(expect(str, element["#"]).removeprefix("0.t_"), "float32" if kind != "t_dtensor" else None)
    if name is None:
        raise ValueError(f"it has a tensor of the type {element['#']:.40}")
    sizes = tuple(max(expect(int, size), -1) for size in shape)
    return Value(dtypes.as_dtype(name), sizes, is_array=kind != "t_dtensor")


class _Reader:
    def __init__(self) -> None:
        self.values: dict[int, Any] = {0: None}
        self.stored: list[Value] = []
        self.fed: list[Value] = []
        self.fetched: list[tuple[int, str, Value]] = []

    def _new(self, number: Any, made: Any) -> Any:
        if expect(int, number) and number in self.values:
            raise ValueError(f"value {number} is made twice")
        if number:
            self.values[number] = made
        return made

    def _known(self, number: Any) -> Any:
        if expect(int, number) not in self.values:
            raise ValueError(f"value {number} is used before it is made")
        return self.values[number]

    def block(self, region: Any, depth: int) -> Block:
        if depth > MAX_NESTING:
            raise ValueError(f"its branches and loops are nested more than {MAX_NESTING} deep")
        block = Block()
        for given in expect(list, region["blocks"])[:1]:
            block.arguments = [self._new(item["#"], expect(Value, _typed(item["TT"]))) for item in given["args"]]
            for entry in expect(list, given["ops"]):
                self.parameter(entry) if entry["#"] == "p" else self._operator(entry, block, depth)
        return block

    def parameter(self, entry: Any) -> None:
        value = self._new(entry["O"]["%"], expect(Value, _typed(entry["O"]["TT"])))
        value.name, value.stops = expect(str, entry["A"][3]), bool(entry.get("OA", [0, 0])[1])
        if entry.get("OA", [1])[0]:  # Otherwise it has no elements, as the state of a recurrent layer's dropout.
            self.stored.append(value)
        else:
            self.values[entry["O"]["%"]] = None

    def _operator(self, entry: Any, block: Block, depth: int) -> None:
        dialect, _, kind = expect(str, entry["#"]).partition(".")
        attrs = {expect(str, item["N"]): _attribute(item["AT"]) for item in expect(list, entry["A"])}
        inputs = [self._known(item["%"]) for item in expect(list, entry["I"])]
        numbers, outputs = [item["%"] for item in entry["O"]], [_typed(item["TT"]) for item in entry["O"]]
        match dialect, kind:
            case "0", "combine":
                outputs = [[expect(Value, item) for item in inputs]]
            case "0", "split":
                outputs = expect(list, inputs[0])
            case "0", "slice":
                outputs = [expect(list, inputs[0])[expect(int, attrs["index"])]]
            case "0", "shadow_output":
                pass
            case "2", "yield":
                block.results = [expect(Value, item) for item in inputs]
            case "1", "data" | "feed" if not depth:
                expect(Value, outputs[0]).name = expect(str, attrs["name"])
                flags = {item["N"]: _attribute(item["AT"]) for item in entry.get("OA", [])}
                outputs[0].stops = flags.get("persistable") == [True]
                (self.stored if outputs[0].stops else self.fed).append(outputs[0])
            case "1", "fetch" if not depth:
                self.fetched.append((expect(int, attrs["col"]), expect(str, attrs["name"]), expect(Value, inputs[0])))
                outputs = inputs
            case "1", "if" | "while":
                blocks = [self.block(region, depth + 1) for region in entry["regions"]]
                block.operators.append(_control(kind, inputs, outputs, blocks))
            case "1", "pylayer":  # Its gradient is not in the file.
                inner = self.block(entry["regions"][0], depth + 1)
                block.operators += inner.operators
                outputs = inner.results
            case _:
                kind = _SAME_AS.get(kind, kind) if dialect == "1" else entry["#"]
                outputs = _append(block, Operator(kind, inputs, attrs, outputs))
        for number, output in zip(numbers, outputs, strict=True):
            self._new(number, output)


def _control(kind: str, inputs: list[Any], outputs: list[Any], blocks: list[Block]) -> Operator:
    count, first = len([expect(Value, item) for item in (*inputs, *outputs)]) - len(inputs), int(kind == "while")
    fits = len(blocks) == 2 - first and len(inputs) == 1 + count * first
    if not fits or any((len(each.arguments), len(each.results)) != (count * first, count + first) for each in blocks):
        raise ValueError(f"the blocks of a {kind!r} do not match its inputs and outputs")
    return Operator(kind, inputs, {}, outputs, blocks)


def _append(block: Block, operator: Operator) -> list[Any]:
    """Returns its outputs. One that works in place changes its first input, which is then its first output too."""
    kind, inputs, outputs = operator.kind, operator.inputs, operator.outputs
    if kind in ("assign_out_", "assign_array_"):
        operator.kind, operator.inputs, target = "assign", inputs[:1], inputs[-1]
    elif kind == "assign_value_":
        operator.kind, operator.inputs, target = "assign_value", [], inputs[0]
    elif kind in ("array_write_", "array_pop") or (kind.endswith("_") and kind[:-1] in table.rules()):
        operator.kind, target = kind if kind in table.rules() else kind[:-1], inputs[0]
    else:
        block.operators.append(operator)
        return outputs
    block.operators += [operator, Operator(BECOME, [expect(Value, outputs[0])], {}, [expect(Value, target)])]
    return [target, *outputs[1:]]
