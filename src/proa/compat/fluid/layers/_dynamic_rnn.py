"""Blocks that run on some of a batch's sequences: at each step those that last, or those that meet a condition."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.primitives.lookup import take
from proa._engine.core.primitives.movement import concat, span, split, take_slice
from proa._engine.core.tensor import Tensor, filled, from_array
from proa._engine.ir.dtypes import as_dtype
from proa._engine.ir.spec import Spec
from proa._lib.ops.recurrent import chooser
from proa._lib.programs.program import Operator
from proa._lib.programs.ragged import LoD, Ragged, sequences, with_lod
from proa._lib.programs.record import check_static, declared
from proa._lib.programs.results import Result, level_of
from proa._lib.programs.sequence import gathered, spans
from proa._lib.programs.structured import carried
from proa._lib.programs.variable import Variable
from proa._lib.programs.writes import append_call, inside, new_block, variable_like
from proa._lib.trees import leaves

__all__ = ["DynamicRNN", "IfElse"]

Body = Callable[..., list[Tensor]]


def _entries(x: Any, chosen: np.ndarray) -> Tensor:
    """The `chosen` outermost sequences of `x`, or rows if it has no LoD."""
    if not level_of(x):
        return take(x, from_array(chosen), axis=0)
    lengths = []
    for offsets in x.lod.levels:
        lengths.append(np.diff(offsets)[chosen])
        chosen = spans(offsets[chosen], lengths[-1])
    return gathered(x, chosen, LoD.of_lengths(lengths))


def _count(x: Any) -> int:
    return len(x.lod.levels[0]) - 1 if level_of(x) else x.shape[0]


def _part_of(whole: Variable, name: str, lod_level: int | None = None) -> Variable:
    part = variable_like(whole, whole.block.program._name(name), [-1, *whole.shape[1:]])
    part.lod_level = whole.lod_level if lod_level is None else lod_level
    return part


def _mixes_rows(op: Operator) -> bool:
    """Whether a sequence's results might depend on which others are in the batch."""
    if op.blocks or op.writes or op.has_effect or op.type in ("batch_norm", "data_norm", "shuffle_batch"):
        return True
    if all(-1 not in x.shape for x in op.inputs):
        return False
    if any(result.shape[:1] != [-1] or -1 in result.shape[1:] for result in op.outputs):
        return True
    if op.type.startswith("elementwise") or not inspect.isfunction(op.function):
        return False
    given = inspect.signature(op.function).bind(*op.args, **op.kwargs).arguments
    return bool({0, -op.inputs[0].ndim} & set(leaves([given.get(name) for name in ("axis", "axes", "dim")], int)))


def _unrolled(longest: int) -> int:
    """16, 32, 48, 64, 96 or so on steps. Their number is no size but structure, so each needs its own plan."""
    grain = max(1 << longest.bit_length() >> 2, 16)
    return max(-(-longest // grain), 1) * grain


def _dynamic_rnn(
    step: Body, inputs: list[Tensor], statics: list[Tensor], firsts: list[tuple[Any, ...]], shrinks: bool
) -> list[Tensor]:
    """The sequences go longest first. Unless the batch `shrinks`, those that have ended run on, and are left out."""
    lod = sequences("DynamicRNN.step_input", inputs[0]).lod
    if len(lod.levels) > 1:
        raise NotImplementedError("DynamicRNN.step_input: nested sequences are not supported.")
    if any(x.shape[0] != lod.rows for x in inputs) or any(_count(x) != lod.count for x in statics):
        raise ValueError(f"DynamicRNN: every input must fit the first, which has sequences of {lod.lengths.tolist()}.")
    order = np.argsort(-lod.lengths, kind="stable")
    steps = np.ascontiguousarray(lod.steps(None if shrinks else _unrolled(lod.longest))[order].T)
    lasts = steps >= 0
    counts = lasts.sum(1) if shrinks else np.full(len(steps), lod.count)
    rows = from_array(steps[lasts] if shrinks else np.where(lasts, steps, np.maximum(steps[0], 0)).ravel())
    pieces = [split.many(take(x, rows, axis=0), axis=0, sizes=tuple(counts.tolist())) for x in inputs]
    masks = tensor.unstack(from_array(lasts), 0)
    memories = [
        filled(Spec((lod.count, *shape), dtype), value) if init is None
        else _entries(init, order) if reorders else carried(with_lod(init, None))
        for init, reorders, shape, dtype, value in firsts
    ]  # fmt: skip
    whole, outputs = [_entries(x, order) for x in statics], []
    for turn, count in enumerate(counts.tolist()):
        whole = [x if _count(x) == count else _entries(x, np.arange(count)) for x in whole]
        memories = [x if x.shape[0] == count else take_slice(x, {0: span(0, count)}) for x in memories]
        results = [with_lod(x, None) for x in step(*(piece[turn] for piece in pieces), *map(carried, whole), *memories)]
        keep = chooser(masks[turn])
        memories = [new if shrinks else keep(new, old) for new, old in zip(results, memories)]
        outputs.append(results[len(memories) :])
    cells = (np.cumsum(counts) - counts)[lod.places] + np.repeat(np.argsort(order), lod.lengths)
    return [gathered(concat(*parts, axis=0), cells, lod) for parts in zip(*outputs)]


class DynamicRNN:
    """The calls made in `block()` run for each step of sequences with a LoD. Calling it gives the outputs."""

    def __init__(self, name: str | None = None) -> None:
        check_static("DynamicRNN")
        self._is_open = False
        self._inputs: dict[Variable, Variable] = {}  # each step's part, and the whole
        self._statics: dict[Variable, Variable] = {}
        self._first: dict[Variable, tuple[Any, ...]] = {}
        self._next: dict[Variable, Variable] = {}
        self._emitted: list[Variable] = []
        self.outputs: list[Variable] = []

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """The calls of one step."""
        with inside(new_block()) as block:
            self._is_open = True
            yield
            self._check("block")
        self._is_open = False
        block.arguments = [*self._inputs, *self._statics, *self._first]
        block.results = [*(self._next.get(memory, memory) for memory in self._first), *self._emitted]
        self.outputs = [_part_of(variable, "dynamic_rnn", 1) for variable in self._emitted]
        given = [list(each.values()) for each in (self._inputs, self._statics, self._first)]
        shrinks = any(map(_mixes_rows, block.ops)) or any(-1 in variable.shape for variable in block._outer_reads())
        append_call("dynamic_rnn", _dynamic_rnn, (block, *given, shrinks), self.outputs)

    def _check(self, name: str) -> None:
        if not self._is_open or not (self._inputs or name == "step_input"):
            raise ValueError(f"DynamicRNN.{name}: call step_input first, inside `with rnn.block()`.")

    def step_input(self, x: Variable, level: int = 0) -> Variable:
        """This step's row of each sequence that has one, the longest sequence first."""
        self._check("step_input")
        if level:
            raise NotImplementedError("DynamicRNN.step_input: level must be 0; nested sequences are not supported.")
        self._inputs[part := _part_of(x, "step_input", 0)] = x
        return part

    def static_input(self, x: Variable) -> Variable:
        """The whole sequences or the rows of `x` that belong to this step's batch."""
        self._check("static_input")
        self._statics[part := _part_of(x, "static_input")] = x
        return part

    def memory(
        self, init: Variable | None = None, shape: Sequence[int] | None = None, value: float = 0.0,
        need_reorder: bool = False, dtype: Any = "float32",
    ) -> Variable:  # fmt: skip
        """What the step before left: at first `init`, or rows of `shape` that hold `value`.

        Row i of `init` goes to sequence i with `need_reorder`, and otherwise to the i-th longest.
        """
        self._check("memory")
        if init is None and shape is None:
            raise ValueError("DynamicRNN.memory: give init or shape.")
        memory = _part_of(next(iter(self._inputs)) if init is None else init, "memory", 0)
        if init is None:
            memory._shape, memory._dtype = (-1, *leaves(shape)), as_dtype(dtype)
        memory._stop_gradient = False
        self._first[memory] = init, need_reorder, memory.shape[1:], memory.dtype, value
        return memory

    def update_memory(self, ex_mem: Variable, new_mem: Variable) -> None:
        """Have the next step find `new_mem` in `ex_mem`."""
        if ex_mem not in self._first:
            raise ValueError("DynamicRNN.update_memory: the first argument must come from memory().")
        self._next[ex_mem] = new_mem

    def output(self, *outputs: Variable) -> None:
        """Gather each of these from every step, into sequences like those of the input."""
        self._check("output")
        self._emitted += outputs

    def __call__(self) -> Any:
        if not self.outputs:
            raise ValueError("DynamicRNN: there are outputs only after a block that calls output.")
        return self.outputs[0] if len(self.outputs) == 1 else self.outputs


def _branch(body: Body, cond: Tensor, side: bool, inputs: list[Tensor], empty: list[Any]) -> list[Tensor]:
    flags = cond.numpy().ravel()
    if wrong := {_count(x) for x in inputs} - {len(flags)}:
        raise ValueError(f"IfElse: the condition has {len(flags)} entries, but an input has {wrong.pop()}.")
    chosen = np.flatnonzero(flags == side)
    return body(*(_entries(x, chosen) for x in inputs)) if len(chosen) else [filled(Spec(*each), 0) for each in empty]


def _merge_rows(cond: Tensor, *sides: Any) -> Tensor:
    parts = [x for x in sides if x.shape[0]] or [sides[0]]
    whole, order = concat(*parts, axis=0), np.argsort(np.argsort(cond.numpy().ravel(), kind="stable"))
    if all(map(level_of, parts)):
        levels = zip(*(x.lod.levels for x in parts))
        whole = Ragged(LoD.of_lengths([np.concatenate(list(map(np.diff, each))) for each in levels]), whole)
    if _count(whole) != len(order):
        raise ValueError(f"IfElse: the condition has {len(order)} entries, but the outputs have {_count(whole)}.")
    return _entries(whole, order)


class IfElse:
    """Sends each row or sequence through one of two blocks, by its entry of `cond`. Calling it merges the outputs."""

    def __init__(self, cond: Variable, name: str | None = None) -> None:
        check_static("IfElse")
        self.cond = cond
        self._open: tuple[dict[Variable, Variable], list[Variable]] | None = None
        self._outputs: list[list[Variable]] = [[], []]

    @contextlib.contextmanager
    def _block(self, side: bool) -> Iterator[None]:
        inputs, emitted = self._open = {}, []
        with inside(new_block()) as block:
            yield
        self._open, block.arguments, block.results = None, list(inputs), emitted
        self._outputs[side] = [variable_like(variable, block.program._name("if_else")) for variable in emitted]
        empty = [([0, *(max(size, 0) for size in v.shape[1:])], v.dtype) for v in emitted]
        args = block, self.cond, side, list(inputs.values()), empty
        append_call("conditional_block", _branch, args, self._outputs[side])

    def true_block(self) -> contextlib.AbstractContextManager[None]:
        """The calls for the rows where the condition holds."""
        return self._block(True)

    def false_block(self) -> contextlib.AbstractContextManager[None]:
        """The calls for the other rows."""
        return self._block(False)

    def _current(self, name: str) -> tuple[dict[Variable, Variable], list[Variable]]:
        if self._open is None:
            raise ValueError(f"IfElse.{name} must be called inside true_block() or false_block().")
        return self._open

    def input(self, x: Variable) -> Variable:
        """This block's share of `x`."""
        self._current("input")[0][part := variable_like(x, x.block.program._name("if_else_input"))] = x
        return part

    def output(self, *outs: Variable) -> None:
        """This block's share of each result."""
        self._current("output")[1].extend(outs)

    def __call__(self) -> list[Variable]:
        if_false, if_true = self._outputs
        if not (if_false or if_true) or (if_false and if_true and len(if_false) != len(if_true)):
            raise ValueError(f"IfElse: the blocks must have as many outputs, got {len(if_true)} and {len(if_false)}.")
        merged = [
            declared(_merge_rows, (self.cond, x, y), Result([self.cond.shape[0], *x.shape[1:]], x.dtype, x.lod_level))
            for x, y in zip(if_false, if_true)
        ]
        return merged or if_false or if_true
