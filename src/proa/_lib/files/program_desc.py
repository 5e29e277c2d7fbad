"""The protocol buffer in which Paddle 1.x and 2.x keep a program: `__model__` and `.pdmodel`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from proa._lib.files.errors import MAX_RANK, FormatError
from proa._lib.files.variables import DTYPES
from proa._lib.files.wire import Data, Message

_TENSOR, _ARRAY = 7, 13  # among the kinds of variable
_VARIABLE, _VARIABLES = 13, 14  # among the kinds of attribute


class Declared(NamedTuple):
    """A tensor, as far as it was known when the program was built."""

    shape: tuple[int, ...]
    dtype: str
    lod_level: int = 0
    persistable: bool = False
    checks_feed: bool = False
    stop_gradient: bool = False
    is_array: bool = False
    block: int = 0


class Operator(NamedTuple):
    type: str
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attrs: dict[str, Any]


class Description(NamedTuple):
    version: int  # 1008005 for 1.8.5, or 0
    tensors: dict[str, Declared]
    blocks: list[list[Operator]]  # the outermost first


def _floats(message: Message, field: int, dtype: str) -> list[float]:
    data = b"".join(message.blocks(field))
    if len(data) % np.dtype(dtype).itemsize:
        raise FormatError("it is damaged: a number is cut short")
    # The shortest decimal of a float32 is what the script said, as 0.1 and not 0.10000000149.
    return [float(str(number)) for number in np.frombuffer(data, dtype)]


def _texts(message: Message, field: int) -> list[str]:
    return [bytes(text).decode(errors="replace") for text in message.blocks(field)]


def _scalar(message: Message) -> Any:
    kind = message.integer(1)
    return bool(message.integer(2)) if kind == 1 else message.integer(3) if kind == 2 else _floats(message, 4, "<f8")[0]


_ATTRIBUTES = {
    0: lambda m: m.integer(3), 1: lambda m: _floats(m, 4, "<f4")[0], 2: lambda m: _texts(m, 5)[0],
    3: lambda m: m.integers(6), 4: lambda m: _floats(m, 7, "<f4"),
    5: lambda m: _texts(m, 8), 6: lambda m: bool(m.integer(10)),
    7: lambda m: list(map(bool, m.integers(11))), 8: lambda m: m.integer(12), 9: lambda m: m.integer(13),
    10: lambda m: m.integers(14), 11: lambda m: m.integers(15), 12: lambda m: _floats(m, 16, "<f8"),
    15: lambda m: _floats(m, 19, "<f8")[0], 16: lambda m: _scalar(m.message(20)),
    17: lambda m: list(map(_scalar, m.messages(21))),
}  # fmt: skip


def _attribute(data: bytes) -> tuple[str, bool, Any]:
    """Its name, whether it names variables, and its value."""
    attribute = Message(data)
    name, kind = attribute.text(1), attribute.integer(2)
    if kind in (_VARIABLE, _VARIABLES):
        return name, True, attribute.texts(17) + attribute.texts(18)
    try:
        return name, False, _ATTRIBUTES[kind](attribute)
    except LookupError:
        raise FormatError(f"it is damaged: the attribute {name!r:.60} has no value of kind {kind}") from None


def _operator(message: Message, attribute: Callable[[bytes], tuple[str, bool, Any]]) -> Operator:
    inputs, outputs = ({s.text(1): s.texts(2) for s in message.messages(field) if 2 in s} for field in (1, 2))
    attrs: dict[str, Any] = {}
    for name, is_input, value in map(attribute, map(bytes, message.blocks(4))):
        (inputs if is_input else attrs)[name] = value[:] if type(value) is list else value
    return Operator(message.text(3), inputs, outputs, attrs)


def _declared(message: Message, kind: Message, block: int) -> Declared:
    is_array = kind.integer(1) == _ARRAY
    tensor = (holder := kind.message(4 if is_array else 3)).message(1)
    number, shape = tensor.integer(1, 5), tensor.integers(2)
    if number not in DTYPES or len(shape) > MAX_RANK:
        raise FormatError(f"its variable {message.text(1)!r:.60} has the type {number} and {len(shape)} axes")
    rest: Any = (*(bool(message.integer(field)) for field in (3, 4, 6)), is_array, block)
    return Declared(tuple(max(size, -1) for size in shape), DTYPES[number], holder.integer(2), *rest)


def parse(data: Data) -> Description:
    program = Message(data)
    if not (blocks := program.messages(1)):
        raise FormatError("it is empty, or not a program of Paddle's")
    tensors = {
        variable.text(1): _declared(variable, kind, number)
        for number, block in reversed(list(enumerate(blocks)))
        for variable in block.messages(3)
        if (kind := variable.message(2)).integer(1) in (_TENSOR, _ARRAY)
    }
    attribute = functools.cache(_attribute)  # Most come many times.
    operators = [[_operator(message, attribute) for message in each.messages(4)] for each in blocks]
    return Description(program.message(4).integer(1), tensors, operators)
