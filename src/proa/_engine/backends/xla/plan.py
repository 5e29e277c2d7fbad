"""A graph as XLA executables: one, unless the host must check a value or run an op in between."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from proa._engine import backends
from proa._engine.backends.reference import evaluate_op
from proa._engine.backends.xla import buffers, devices, room
from proa._engine.backends.xla.interpreter import Interpreter, has_rule, in_rules
from proa._engine.ir import dtypes
from proa._engine.ir.graph import CheckFailed, Graph, Node, Var
from proa._engine.ir.spec import Shape

# Without this XLA may skip a rounding to 16 bits, and with it the overflow that a loss scaler looks for.
_OPTIONS = {"xla_allow_excess_precision": False}
_BYTES_PER_NODE = 1000  # of a plan, roughly


def make_plan(graph: Graph, spare: frozenset[Var], *, whole: bool) -> XlaPlan:
    simple = in_rules(graph)
    spare = frozenset(new for old, new in zip(graph.inputs, simple.inputs) if old in spare)
    return XlaPlan(simple, spare, devices.find(backends.current))


def _logical(array: Any, var: Var) -> Any:
    spec = var.spec
    return array.reshape(_stored_shape(var)).transpose(sorted(range(spec.ndim), key=spec.order.__getitem__))


def _stored_shape(var: Var) -> Shape:
    return tuple(var.spec.shape[axis] for axis in var.spec.order)


class _Stage:
    """Nodes that run as one executable, and then perhaps one that runs on the host."""

    def __init__(self, nodes: Sequence[Node], on_host: Node | None) -> None:
        self.nodes, self.on_host = nodes, on_host
        self.results: list[Var] = []
        self.kept: list[Var] = []
        self.donated: list[Var] = []
        self.executable: Any = None
        self.need = 0  # bytes of the device, beyond those of its inputs

    def connect(
        self, results: list[Var], numbers: Sequence[Sequence[Var]], spare: Collection[Var], device: Any
    ) -> None:
        own = {var for node in self.nodes for var in node.outputs}.union(*numbers)
        used = dict.fromkeys([*(var for node in self.nodes for var in node.inputs), *results])
        self.results, self.numbers = results, numbers
        # XLA warns of a donation that no result can take.
        takers = Counter((_stored_shape(var), var.spec.dtype) for var in results)
        for var in used:
            if var.constant is None and var not in own:
                kind = _stored_shape(var), var.spec.dtype
                is_donated = var in spare and takers[kind] > 0
                takers[kind] -= is_donated
                (self.donated if is_donated else self.kept).append(var)
        self.spare = set(self.donated)
        self.function = jax.jit(
            self._traced,
            donate_argnums=0,
            out_shardings=jax.sharding.SingleDeviceSharding(device),
            compiler_options=_OPTIONS,
        )

    def compile(self, *arguments: Any) -> None:
        executable = self.function.lower(*arguments).compile()
        sizes: Any = executable.memory_analysis()
        self.need = sizes.temp_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
        self.executable = executable

    def _traced(self, donated: list[Array], kept: list[Array], words: list[Array]) -> tuple[list[Array], list[Array]]:
        variables = self.donated + self.kept
        interpreter = Interpreter(zip(variables, map(_logical, donated + kept, variables)))
        for group, numbers in zip(self.numbers, words):
            for index, var in enumerate(group):
                number = numbers[index].astype(dtypes.accumulator(var.spec.dtype).numpy).astype(var.spec.dtype.numpy)
                interpreter.known[var] = jnp.broadcast_to(number, var.spec.shape)
        interpreter.run(self.nodes)
        # A result must be an array of its own, since a later plan may donate it.
        results = [jnp.copy(interpreter.read(var).transpose(var.spec.order)) for var in self.results]
        return results, interpreter.failures


def _stages(nodes: Sequence[Node]) -> list[_Stage]:
    """Only the last stage overwrites inputs, so the last check ends a stage too."""
    last_check = next((node for node in reversed(nodes) if node.op.kind == "check"), None)
    stages, start = [], 0
    for end, node in enumerate(nodes, 1):
        if node is last_check:
            stages.append(_Stage(nodes[start:end], None))
        elif not has_rule(node.op):
            stages.append(_Stage(nodes[start : end - 1], node))
        else:
            continue
        start = end
    return [*stages, _Stage(nodes[start:], None)]


class XlaPlan:
    def __init__(self, graph: Graph, spare: frozenset[Var], device: Any) -> None:
        self.device, self.nbytes = device, 50_000 + _BYTES_PER_NODE * len(graph.nodes)
        places = {var: index for index, var in enumerate(graph.inputs)}
        self.stored = [(index, var) for var, index in places.items() if var not in graph.uniform]
        # All numbers travel in two arrays, of floats and of integers.
        uniform = [var for var in graph.inputs if var in graph.uniform]
        numbers = [[var for var in uniform if _is_whole(var) is wanted] for wanted in (False, True)]
        self.numbers = [([places[var] for var in group], dtype) for group, dtype in zip(numbers, "dq")]
        self.stages, self.has_succeeded = _stages(graph.nodes), False
        *earlier, last = self.stages
        between = {var for stage in earlier for node in stage.nodes for var in node.outputs}
        last.connect(graph.outputs, numbers, spare | between, device)
        needed = {*last.kept, *last.donated}
        for stage in reversed(earlier):
            results = [var for node in stage.nodes for var in node.outputs if var in needed]
            stage.connect([*(stage.on_host.inputs if stage.on_host else ()), *results], numbers, (), device)
            needed.update(stage.kept)

    def prepare(self, inputs: list[Any]) -> _Run:
        return _Run(self, inputs)


def _is_whole(var: Var) -> bool:
    return var.spec.dtype.is_integer or var.spec.dtype is dtypes.bool_


class _Run:
    def __init__(self, plan: XlaPlan, inputs: list[Any]) -> None:
        self.plan, self.inputs = plan, inputs
        self.outputs: list[Any] = [buffers.DeviceBuffer(plan.device) for _ in plan.stages[-1].results]
        self.finished: list[tuple[list[Array], list[Array]]] = []
        self.is_doubtful = False  # The device may lack the memory, so the host has the inputs and waits for the end.

    @property
    def is_done(self) -> bool:
        return bool(self.finished) and not self.is_doubtful

    def run_beside_others(self) -> None:
        pass

    def start(self) -> None:
        self.run()

    def run(self) -> None:
        if not self.finished:
            with jax.enable_x64(True):
                self._launch()
        if self.is_doubtful:
            jax.block_until_ready(self.finished[0][0])
            self.is_doubtful, self.plan.has_succeeded = False, True
        for buffer, array in zip(self.outputs, self.finished[0][0]):
            buffer.on_device = array

    def _launch(self) -> None:
        plan, inputs = self.plan, self.inputs
        known = {var: buffers.on_device(inputs[index], var.spec, plan.device) for index, var in plan.stored}
        words = [np.array([inputs[index] for index in places], dtype) for places, dtype in plan.numbers]
        *earlier, last = plan.stages
        checks = 0
        for stage in earlier:
            results, failures = stage.function([], [known[var] for var in stage.kept], words)
            for has_failed, value in jax.device_get(failures):
                if has_failed:
                    raise CheckFailed(checks, int(value))
                checks += 1
            count = len(stage.on_host.inputs) if stage.on_host else 0
            known.update(zip(stage.results[count:], results[count:]))
            if node := stage.on_host:
                arrays = evaluate_op(node.op, list(map(_logical, jax.device_get(results[:count]), node.inputs)))
                for var, array in zip(node.outputs, arrays):
                    known[var] = jax.device_put(array.transpose(var.spec.order).copy(), plan.device)
        donated, kept = [known[var] for var in last.donated], [known[var] for var in last.kept]
        if last.executable is None:
            last.compile(donated, kept, words)
        # XLA finds that it is out of memory only after it has used up the donated inputs.
        self.is_doubtful = not plan.has_succeeded or not room.has(plan.device, last.need)
        for index, var in plan.stored if self.is_doubtful else ():
            if var in last.spare:
                buffers.keep_on_host(inputs[index])
        launch = functools.partial(last.executable, donated, kept)
        # No Python runs between the launch, which uses up the donated inputs, and the record of it.
        self.finished.extend(map(launch, [words]))
