"""The primitives of a function of tensors, traced once with symbols for the sizes that vary."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from proa._engine.core.random import default_stream
from proa._engine.core.recorder import peek, state
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.tracing import Tracer
from proa._engine.core.value import Value
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.graph import Graph, Node, Op, Var, prune
from proa._engine.ir.spec import Spec
from proa._engine.ir.symbols import NeedsValue, Scope, mode
from proa._lib.programs.probe import Numbers, Probe, apart

VARIES = "what it computes changes with the size of a dynamic axis. Fix that size in input_spec"


class Data(Var):
    """A constant with elements of its own."""

    def __init__(self, spec: Spec, array: np.ndarray) -> None:
        super().__init__(spec)
        self.array = array


class _Tracer(Tracer):
    def variable(self, value: Value) -> Var:
        if value not in self.variables and isinstance(value.data, Buffer):
            self.variables[value] = Data(value.spec, peek(value).copy())
        return super().variable(value)

    def record(self, primitive: Any, attrs: Any, values: Sequence[Value]) -> tuple[Op, list[Value]]:
        if primitive.kind != "check":
            return super().record(primitive, attrs, values)
        node = Node(primitive.specialize(attrs, (values[0].spec,)), [self.variable(values[0])])
        self.nodes.append(node)
        return node.op, [self.value(node.outputs[0])]


def traced(function: Callable[..., Sequence[Tensor]], specs: Sequence[Spec]) -> Graph:
    """Any other tensor that `function` uses becomes a constant."""
    tracer, inputs = _Tracer(), list(map(Var, specs))
    with apart(False):
        state.recorder, draws = tracer, default_stream.draws
        try:
            results = function(*[wrap(tracer.value(var)) for var in inputs])
        except RuntimeError as error:
            if "no value to read" not in str(error):
                raise
            raise NotImplementedError("it reads the value of a computed tensor") from error
        if default_stream.draws != draws:
            raise NotImplementedError("it draws random numbers, which no other runtime would repeat")
    outputs = [tracer.variable(result._value) for result in results]
    return Graph(inputs, prune(tracer.nodes, outputs), outputs)


def _samples(probe: Probe) -> list[Numbers]:
    """Sizes that the call accepts. Odd ones show what depends on a remainder, and small ones what is cut off."""
    try:
        first = probe.first().numbers
    except RuntimeError:
        raise NotImplementedError("it reads the value of a computed tensor") from None
    others = list(probe.variations(first))
    for group in [set(range(len(first))), *probe.groups()] if first else []:
        for more, small in (1, 2), (11, 3):
            others.append(tuple(number + more * (index in group) for index, number in enumerate(first)))
            others.append(tuple(small if index in group else number for index, number in enumerate(first)))
    accepted = [numbers for numbers in dict.fromkeys([first, *others]) if numbers == first or probe.accepts(numbers)]
    varied = [len(set(column) - {1}) > 1 for column in zip(*accepted)]
    usable = [numbers for numbers in accepted if all((n > 1) == varies or n > 1 for n, varies in zip(numbers, varied))]
    return [numbers for numbers in usable if all(a == b or v for a, b, v in zip(numbers, usable[0], varied))] or [first]


@contextlib.contextmanager
def on_symbols(probe: Probe) -> Iterator[list[Spec]]:
    """The specs of the call's variables. What the block makes of them must hold for every size that was tried."""
    scope, samples = Scope(), _samples(probe)
    sizes: Iterator[Any] = (scope.input(values) if len(set(values)) > 1 else values[0] for values in zip(*samples))
    outer, mode.is_strict = mode.is_strict, True
    try:
        yield [Spec([next(sizes) if size < 0 else size for size in v._shape], v.dtype) for v in probe.variables]
    except NeedsValue:
        raise NotImplementedError(VARIES) from None
    finally:
        mode.is_strict = outer
    # An axis of size 0 or 1 only lets steps be left out.
    counted = [all(values[index] > 1 for values in scope.extents) for index in range(len(samples))]
    if any(
        found != wanted and counts for s, wanted in scope.guards.values() for found, counts in zip(s.values, counted)
    ):
        raise NotImplementedError(VARIES)
