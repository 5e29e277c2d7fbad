"""The primitives of one call, traced at several sizes of its dynamic axes.

What is the same at every size is a constant. A number that differs is written as a product of those sizes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from proa._engine.core import old_rules
from proa._engine.core.autocast import casting
from proa._engine.core.random import default_stream
from proa._engine.core.recorder import peek, state, synchronize
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.tracing import Tracer
from proa._engine.core.value import Value
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.graph import Graph, Op, Var, prune
from proa._engine.ir.spec import Spec
from proa._lib.programs.probe import Numbers, Probe, _apart
from proa._lib.programs.program import Operator
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves, mapped


class Data(Var):
    """A constant with elements of its own."""

    def __init__(self, spec: Spec, array: np.ndarray) -> None:
        super().__init__(spec)
        self.array = array


class _Tracer(Tracer):
    armed = False

    def variable(self, value: Value) -> Var:
        if value not in self.variables and isinstance(value.data, Buffer):
            self.variables[value] = Data(value.spec, peek(value).copy())
        return super().variable(value)

    def record(self, primitive: Any, attrs: Any, values: Sequence[Value]) -> tuple[Op, list[Value]]:
        if primitive.kind == "check":  # ONNX has no assertions.
            return primitive.specialize(attrs, (values[0].spec,)), [self.value(self.variable(values[0]))]
        return super().record(primitive, attrs, values)


class Trials(NamedTuple):
    """Each graph maps the call's variables to its results, and then to the variables that it changes."""

    variables: list[Variable]
    axes: list[tuple[Variable, int]]  # the dynamic ones
    numbers: list[Numbers]
    graphs: list[Graph]


@old_rules.current
def _traced(op: Operator, variables: list[Variable], numbers: Numbers) -> Graph:
    tracer, sizes = _Tracer(), iter(numbers)
    inputs = [Var(Spec([next(sizes) if size < 0 else size for size in v.shape], v.dtype)) for v in variables]
    tensors = {variable: wrap(tracer.value(var)) for variable, var in zip(variables, inputs)}
    args, kwargs = mapped(lambda leaf: tensors[leaf] if isinstance(leaf, Variable) else leaf, (op.args, op.kwargs))
    with _apart(False), casting(op.policy):
        state.recorder = tracer
        results = op.function(*args, **kwargs)
    made = [tensor for tensor, variable in zip(leaves(results), leaves(op.result)) if variable is not None]
    changed: list[Tensor] = [tensors[variable] for variable in op.writes]
    outputs = [tracer.variable(tensor._value) for tensor in made + changed]
    return Graph(inputs, prune(tracer.nodes, outputs), outputs)


def whole_graph(caller: str, function: Callable[..., Sequence[Tensor]], examples: Sequence[Tensor]) -> Graph:
    """The primitives of `function` at the shapes of `examples`. Any other tensor that it uses becomes a constant."""
    synchronize()
    tracer, inputs = _Tracer(), [Var(Spec(tuple(x.shape), x.dtype)) for x in examples]
    with _apart(False):
        state.recorder, draws = tracer, default_stream.draws
        try:
            results = function(*[wrap(tracer.value(var)) for var in inputs])
        except RuntimeError as error:
            if "no value to read" not in str(error):
                raise
            raise NotImplementedError(
                f"{caller}: the model reads a computed tensor's value, as `if`, `item()` and ops whose shape depends "
                "on values do, and a graph cannot hold that. The traceback above names the line."
            ) from error
        if default_stream.draws != draws:
            raise NotImplementedError(f"{caller}: the model draws random numbers, which no ONNX runtime would repeat.")
    if not results:
        raise ValueError(f"{caller}: the model returns no tensor.")
    outputs = [tracer.variable(result._value) for result in results]
    return Graph(inputs, prune(tracer.nodes, outputs), outputs)


def _variations(probe: Probe, first: Numbers) -> Iterator[Numbers]:
    yield from (numbers for numbers in probe._variations(first) if min(numbers) > 1)
    # Odd sizes show what depends on a remainder, and small ones what is cut off at the end of an axis.
    for group in [set(range(len(first))), *probe._groups()] if first else []:
        for more, small in (1, 2), (11, 3):
            yield tuple(number + more * (index in group) for index, number in enumerate(first))
            yield tuple(small if index in group else number for index, number in enumerate(first))


def trials_of(op: Operator) -> Trials:
    probe = Probe(op.type, op.function, op.args, op.kwargs)
    try:
        first = probe._first().numbers
    except RuntimeError:
        raise NotImplementedError("its form depends on the values of a tensor") from None
    graphs = {first: _traced(op, probe.variables, first)}
    for numbers in dict.fromkeys(_variations(probe, first)):
        try:
            graphs[numbers] = _traced(op, probe.variables, numbers)
        except (ValueError, IndexError, MemoryError):  # The call does not take these sizes.
            continue
    axes = [(variable, axis) for variable in probe.variables for axis, size in enumerate(variable.shape) if size < 0]
    return Trials(probe.variables, axes, list(graphs), list(graphs.values()))


def fitted(numbers: Sequence[Numbers], values: Sequence[int]) -> tuple[tuple[int, ...], int, int] | None:
    """(axes, factor, offset) such that each value is factor * (the product of its sizes of those axes) + offset."""
    for count in range(1, 5):
        for axes in itertools.combinations_with_replacement(range(len(numbers[0])), count):
            points = sorted({(math.prod(sizes[axis] for axis in axes), value) for sizes, value in zip(numbers, values)})
            (low, at_low), (high, at_high) = points[0], points[-1]
            if len(points) < 3 or low == high:
                continue
            factor = (at_high - at_low) // (high - low)
            offset = at_low - factor * low
            if all(factor * product + offset == value for product, value in points):
                return axes, factor, offset
    return None
