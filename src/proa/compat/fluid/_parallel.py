"""A run on several places: the forward and backward calls once for each, then the update once, all in one plan."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor
from proa._lib.mode import eagerly
from proa._lib.programs.executor import Executor, _tensor, fetched
from proa._lib.programs.program import Operator, Program
from proa._lib.programs.scope import Scope
from proa._lib.programs.variable import Variable
from proa.compat.fluid._lod_tensor import LoDTensor, holding

Feed = Mapping[str, Any]


def _part(given: LoDTensor, start: int, end: int) -> LoDTensor:
    levels = []
    for level in given.lod():
        levels.append([offset - level[start] for offset in level[start : end + 1]])
        start, end = level[start], level[end]
    return holding(np.asarray(given)[start:end], levels)


def divided(program: Program, feed: Feed, count: int) -> list[Feed]:
    """One batch as up to `count`. What is fed to a persistable variable goes to every place."""
    known = program.global_block().vars
    shared = {name: given for name, given in feed.items() if name in known and known[name].persistable}
    batches = {
        name: given if isinstance(given, LoDTensor) else holding(np.asarray(given))
        for name, given in feed.items()
        if name not in shared
    }
    sizes = {name: len(given.lod()[0]) - 1 if given.lod() else given.shape()[0] for name, given in batches.items()}
    if min(sizes.values(), default=count) < count and any(op.role == "optimize" for op in program.global_block().ops):
        raise ValueError(f"Executor.run: the feeds have {sizes} samples, too few to train on {count} places.")
    parts: list[dict[str, Any]] = [dict(shared) for _ in range(count)]
    for name, given in batches.items():
        width = -(-sizes[name] // count)
        for part, start in zip(parts, range(0, sizes[name], width)):
            part[name] = _part(given, start, min(start + width, sizes[name]))
    return [part for part in parts if len(part) == len(feed)]


def _with_ops(program: Program, ops: list[Operator]) -> Program:
    part = program.clone()
    part.global_block().ops = ops
    return part


class Replicated:
    """`program` as the calls that each place makes, and those that are made once after them."""

    def __init__(self, program: Program) -> None:
        ops = program.global_block().ops
        end = max((index + 1 for index, op in enumerate(ops) if op.role == "backward"), default=len(ops))
        each = [op for op in ops[:end] if op.role != "optimize"]
        once = [op for op in ops[:end] if op.role == "optimize"] + ops[end:]
        self.program, self.version = program, program._version
        self.each, self.once = _with_ops(program, each), _with_ops(program, once)
        self.late = {variable for op in once for variable in (*op.outputs, *op.writes)}
        made = {variable for op in once for variable in op.outputs}
        self.passed = list({v: None for op in once for v in op.inputs if not v.persistable and v not in made})
        self.state = list({v: None for op in each for v in op.writes if v.persistable})

    def run(
        self, executor: Executor, feeds: list[Feed], fetch_list: list[Any], scope: Scope, averages: bool
    ) -> list[list[Tensor]]:
        """For each fetch, its value on each place."""
        wanted = [item for item in (fetched(self.program, item) for item in fetch_list) if isinstance(item, Variable)]
        early, late = [v for v in wanted if v not in self.late], [v for v in wanted if v in self.late]
        found: dict[Variable, list[Tensor]] = {variable: [] for variable in (*early, *self.passed)}
        stored = [v._stored(scope) for v in self.state if v._tensor is not None or scope._has(v.name)]
        before = [tensor._value for tensor in stored]
        for feed in reversed(feeds):  # Running statistics and counts are those of the first place.
            for tensor, value in zip(stored, before):
                tensor._value = value
            for own, value in zip(found.values(), executor._run(self.each, feed, list(found), scope, False, False)):
                own.insert(0, _tensor(value))
        with eagerly():
            passed = {v.name: self._joined(v, found[v], averages) for v in self.passed}
        del before
        for variable in self.passed:
            if variable not in set(early):
                del found[variable]
            elif variable.op is not None and variable.op.role == "backward":
                found[variable] = [passed[variable.name]] * len(feeds)
        for variable, value in zip(late, executor._run(self.once, passed, late, scope, False, False)):
            found[variable] = [_tensor(value)] * len(feeds)
        del passed
        state.recorder.run("program run")
        return [found[variable] for variable in wanted]

    @staticmethod
    def _joined(variable: Variable, values: list[Tensor], averages: bool) -> Tensor:
        if variable.op is None or variable.op.role != "backward":
            return values[0]
        total: Tensor = functools.reduce(operator.add, values)
        return total / len(values) if averages else total
