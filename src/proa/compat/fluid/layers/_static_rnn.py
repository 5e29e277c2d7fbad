"""A recurrence over the first axis, written as one step."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._lib.programs.program import Block
from proa._lib.programs.record import check_static
from proa._lib.programs.structured import carried
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import append_call, inside, new_block, variable_like
from proa.compat.fluid.layers._creation import fill_constant_batch_size_like
from proa.compat.fluid.layers._support import at_least_1d

__all__ = ["StaticRNN"]


def _recur(step: Callable[..., list[Tensor]], inputs: list[Tensor], memories: list[Tensor]) -> list[Tensor]:
    if len({x.shape[0] for x in inputs}) > 1:
        raise ValueError(f"StaticRNN: the inputs must have as many steps, got {[x.shape for x in inputs]}.")
    outputs, memories = [], list(map(carried, memories))
    for now in zip(*(tensor.unstack(x, 0) for x in inputs)):
        results = step(*map(at_least_1d, now), *memories)
        memories = results[: len(memories)]
        outputs.append(results[len(memories) :])
    return [tensor.stack(list(steps)) for steps in zip(*outputs)]


class StaticRNN:
    """The calls made in `step()` run once for each entry of the inputs' first axis. Calling it gives the outputs."""

    def __init__(self, name: str | None = None) -> None:
        check_static("StaticRNN")
        self._block: Block | None = None
        self._inputs: dict[Variable, Variable] = {}  # each step's part, and the whole
        self._first: dict[Variable, Variable] = {}
        self._next: dict[Variable, Variable] = {}
        self._emitted: list[Variable] = []
        self.outputs: list[Variable] = []

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """The calls of one step."""
        with inside(new_block()) as block:
            self._block = block
            yield
        self._block = None
        if not self._inputs or self._first.keys() != self._next.keys():
            raise ValueError("StaticRNN: a step needs a step_input, and an update_memory for each memory.")
        block.arguments = [*self._inputs, *self._first]
        block.results = [*(self._next[memory] for memory in self._first), *self._emitted]
        steps, stem = max(x.shape[0] for x in self._inputs.values()), block.program._name("static_rnn")
        self.outputs = [variable_like(v, f"{stem}.tmp_{i}", [steps, *v.shape]) for i, v in enumerate(self._emitted)]
        append_call("recurrent", _recur, (block, list(self._inputs.values()), list(self._first.values())), self.outputs)

    def _open(self, name: str) -> Block:
        if self._block is None:
            raise ValueError(f"StaticRNN.{name} must be called inside `with rnn.step()`.")
        return self._block

    def step_input(self, x: Variable) -> Variable:
        """This step's entry of `x`."""
        part = variable_like(x, self._open("step_input").program._name("step_input"), x.shape[1:] or [1])
        self._inputs[part] = x
        return part

    def memory(
        self, init: Variable | None = None, shape: Sequence[int] | None = None, batch_ref: Variable | None = None,
        init_value: float = 0.0, init_batch_dim_idx: int = 0, ref_batch_dim_idx: int = 1,
    ) -> Variable:  # fmt: skip
        """What the step before left: at first `init`, or `init_value` in a `shape` with the batch of `batch_ref`."""
        block = self._open("memory")
        if init is None:
            if shape is None or batch_ref is None:
                raise ValueError("StaticRNN.memory: give init, or shape and batch_ref.")
            whole = self._inputs.get(batch_ref, batch_ref)
            with inside(block.parent or block):
                init = fill_constant_batch_size_like(
                    whole, shape, whole.dtype, init_value, ref_batch_dim_idx, init_batch_dim_idx
                )
        memory = variable_like(init, block.program._name("memory"))
        memory._stop_gradient = False
        self._first[memory] = init
        return memory

    def update_memory(self, mem: Variable, var: Variable) -> None:
        """Have the next step find `var` in `mem`."""
        if mem not in self._first:
            raise ValueError("StaticRNN.update_memory: the first argument must come from memory().")
        self._next[mem] = var

    def step_output(self, o: Variable) -> None:
        """Gather `o` of every step along a new first axis."""
        self._open("step_output")
        self._emitted.append(o)

    def output(self, *outputs: Variable) -> None:
        """`step_output` of each."""
        for each in outputs:
            self.step_output(each)

    def __call__(self) -> Any:
        if not self.outputs:
            raise ValueError("StaticRNN: there are outputs only after a step that calls step_output.")
        return self.outputs[0] if len(self.outputs) == 1 else self.outputs
