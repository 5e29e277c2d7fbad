"""Gathers the nodes and constants of an ONNX graph."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from proa._engine.backends.reference import uniform_array
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.spec import Spec
from proa._lib.interchange.graph import Value

Typed = tuple[str, DType | Value]  # a name, and its type or a value of that type


def code_of(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype.numpy))


def _info(name: str, kind: DType | Value, shape: list[int] | None) -> Any:
    is_array = isinstance(kind, Value) and kind.is_array
    make = helper.make_tensor_sequence_value_info if is_array else helper.make_tensor_value_info
    return make(name, code_of(kind.dtype if isinstance(kind, Value) else kind), shape)


class Builder:
    """Each method adds to the innermost graph, and returns the name of what it made."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self._serial = itertools.count()
        self._small: dict[object, str] = {}
        self.names: dict[Value, str] = {}

    def name(self, stem: str) -> str:
        return f"{stem}@{next(self._serial)}"

    def of(self, item: Any) -> str:
        """The name of a value of the graph that is being written. A name is itself, and None an absent input."""
        if not isinstance(item, Value):
            return item or ""
        if item not in self.names:
            self.names[item] = self.constant(item.constant, item.name or "constant")  # type: ignore[arg-type]
        return self.names[item]

    def many(self, kind: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        outputs = [self.name(kind) for _ in range(count)]
        self.nodes.append(helper.make_node(kind, list(map(self.of, inputs)), outputs, outputs[0], **attributes))
        return outputs

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.many(kind, 1, *inputs, **attributes)[0]

    def constant(self, array: np.ndarray, stem: str = "constant") -> str:
        key = (array.dtype, array.shape, array.tobytes()) if stem == "constant" and array.size <= 64 else object()
        if key not in self._small:
            self._small[key] = self.name(stem)
            self.initializers.append(numpy_helper.from_array(np.array(array, order="C"), self._small[key]))
        return self._small[key]

    def number(self, number: Any, dtype: DType = dtypes.int64) -> str:
        """A tensor without axes, from a number or a value of one element."""
        if isinstance(number, Value):
            lone = self("Reshape", number, self.ints([])) if number.ndim else self.of(number)
            return lone if number.dtype is dtype else self.cast(lone, dtype)
        return number if isinstance(number, str) else self.constant(uniform_array(number, Spec((), dtype)))

    def ints(self, items: Any) -> str:
        """An int64 vector: of a value, or of numbers and of values with one element."""
        if isinstance(items, Value):
            return self.cast(self("Reshape", items, self.ints([-1])), dtypes.int64)
        if not any(isinstance(item, str | Value) for item in items):
            return self.constant(np.array(items, np.int64))
        parts = [
            self.ints([i]) if isinstance(i, int) else self("Reshape", self.number(i), self.ints([1])) for i in items
        ]
        return self("Concat", *parts, axis=0)

    def size(self, value: Any, axis: int) -> str:
        return self("Gather", self("Shape", value), self.number(axis))

    def cast(self, value: Any, dtype: DType) -> str:
        return self("Cast", value, to=code_of(dtype))

    def count(self, length: Any) -> str:
        return self("Range", self.number(0), self.number(length), self.number(1))

    def unsqueeze(self, value: Any, *axes: int) -> str:
        return self("Unsqueeze", value, self.ints(axes)) if axes else self.of(value)

    def reduce(self, kind: str, value: Any, axes: Sequence[int], keepdims: int = 1) -> str:
        if not axes:
            return self.of(value)
        if kind == "ReduceSum" or self.opset >= 18:
            return self(kind, value, self.ints(axes), keepdims=int(keepdims))
        return self(kind, value, axes=list(axes), keepdims=int(keepdims))

    @contextlib.contextmanager
    def inner(self) -> Iterator[None]:
        """Nodes go to a graph of their own, which `graph` must take before the block ends."""
        outer, self.nodes = self.nodes, []
        try:
            yield
        finally:
            self.nodes = outer

    def graph(self, inputs: Sequence[Typed], outputs: Sequence[Typed], scalars: int = 0) -> Any:
        """An inner graph, whose first `scalars` inputs have no axes."""
        infos = [_info(name, kind, [] if index < scalars else None) for index, (name, kind) in enumerate(inputs)]
        results = [_info(self._copy(name, kind), kind, None) for name, kind in outputs]
        return helper.make_graph(self.nodes, self.name("graph"), infos, results)

    def _copy(self, name: str, kind: DType | Value) -> str:
        if isinstance(kind, Value) and kind.is_array and self.opset < 14:
            raise NotImplementedError("a list that grows needs opset 14")
        return self("Identity", name)
