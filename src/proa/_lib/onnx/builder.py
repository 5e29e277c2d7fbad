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

Typed = tuple[str, DType]  # a value's name and type


def code_of(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype.numpy))


class Builder:
    """Each method adds to the innermost graph, and returns the name of what it made."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self._serial = itertools.count()
        self._small: dict[object, str] = {}

    def name(self, stem: str) -> str:
        return f"{stem}@{next(self._serial)}"

    def many(self, kind: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [self.name(kind) for _ in range(count)]
        self.nodes.append(helper.make_node(kind, inputs, outputs, outputs[0], **attributes))
        return outputs

    def __call__(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.many(kind, 1, *inputs, **attributes)[0]

    def constant(self, array: np.ndarray, stem: str = "constant") -> str:
        key = (array.dtype, array.shape, array.tobytes()) if stem == "constant" and array.size <= 64 else object()
        if key not in self._small:
            self._small[key] = self.name(stem)
            self.initializers.append(numpy_helper.from_array(np.array(array, order="C"), self._small[key]))
        return self._small[key]

    def number(self, number: float, dtype: DType = dtypes.int64) -> str:
        return self.constant(uniform_array(number, Spec((), dtype)))

    def ints(self, items: Sequence[int | str]) -> str:
        """An int64 vector of numbers and of values with one element."""
        if not any(isinstance(item, str) for item in items):
            return self.constant(np.array(items, np.int64))
        parts = [self("Reshape", i, self.ints([1])) if isinstance(i, str) else self.ints([i]) for i in items]
        return self("Concat", *parts, axis=0)

    def size(self, value: str, axis: int) -> str:
        return self("Gather", self("Shape", value), self.number(axis))

    def cast(self, value: str, dtype: DType) -> str:
        return self("Cast", value, to=code_of(dtype))

    def reduce(self, kind: str, value: str, axes: Sequence[int], keepdims: int = 1) -> str:
        if not axes:
            return value
        if kind == "ReduceSum" or self.opset >= 18:
            return self(kind, value, self.ints(axes), keepdims=keepdims)
        return self(kind, value, axes=list(axes), keepdims=keepdims)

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
        outputs = [(self("Identity", name), dtype) for name, dtype in outputs]
        infos = [
            helper.make_tensor_value_info(name, code_of(dtype), [] if index < scalars else None)
            for index, (name, dtype) in enumerate((*inputs, *outputs))
        ]
        return helper.make_graph(self.nodes, self.name("graph"), infos[: len(inputs)], infos[len(inputs) :])
