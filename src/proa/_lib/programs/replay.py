"""Prepares a program for one choice of scope, feeds and fetches: a Python function that makes the eager calls."""

from __future__ import annotations

import dataclasses
import itertools
import traceback
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar

from proa._engine.core.random import default_stream
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir.spec import Spec
from proa._lib.programs.backward import Differentiate
from proa._lib.programs.optimize import Update, describe_to
from proa._lib.programs.program import Block, Operator, Program
from proa._lib.programs.scope import Scope
from proa._lib.programs.structured import carried, kept
from proa._lib.programs.text import Source
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves, mapped

_FILE = f"{__file__}:program"


def _needed(ops: Sequence[Operator], fetches: Sequence[Any], fed: set[object], keeps_state: bool) -> set[Operator]:
    """The calls that the fetches depend on, and with `keeps_state` those whose effect outlasts the run."""
    needed = {fetch for fetch in fetches if isinstance(fetch, Operator)}
    live = {fetch._key for fetch in fetches if isinstance(fetch, Variable)}
    for op in reversed(ops):
        changed = [*(variable for variable in op.outputs if variable._key not in fed), *op.writes]
        lasts = op.has_effect or any(variable.persistable for variable in changed)
        is_read = any(variable._key in live for variable in changed) and op.role != "optimize"
        if op in needed or is_read or (keeps_state and lasts):
            needed.add(op)
            live.update(variable._key for variable in op.inputs)
    return needed


class Replay:
    """`run(*fed tensors)` records the calls that are needed, and returns the fetched values."""

    _configured: ClassVar[list[Any]] = []  # the leaves that were last told what they are, see `configure`

    def __init__(
        self, program: Program, scope: Scope, feeds: Sequence[Variable], fetches: Sequence[Any], keeps_state: bool
    ) -> None:
        self._scope, self._fed = scope, {variable._key for variable in feeds}
        self._globals: dict[str, Any] = {
            "alias": carried, "kept": kept, "Tensor": Tensor, "state": state,
            "stream": default_stream, "store": scope._store,
        }  # fmt: skip
        self._locals: dict[object, str] = {}
        self._stored: dict[Variable, Tensor] = {}
        self._lines: list[tuple[str, Operator | None]] = []
        self._serial = itertools.count()

        ops = program.global_block().ops
        needed = _needed(ops, fetches, self._fed, keeps_state)
        self._ops = [op for op in ops if op in needed]
        self._fetched = {fetch._key for fetch in fetches if isinstance(fetch, Variable)}
        passes = [op for op in self._ops if isinstance(op.function, Differentiate)]
        self._passes, self.is_differentiated = passes, bool(passes)
        self._sources = {variable._key for op in passes for variable in op.args[1]}
        stops = [op.function.stops for op in passes]  # type: ignore[attr-defined]
        inner = {variable for own in stops for variable in own if variable.block.parent is not None}
        self._stops = inner.union(frozenset.intersection(*stops) if stops else ())
        self._with_gradients: set[Operator] = set()
        self._load(fetches)

        self._emit(0, f"def run({', '.join(map(self._local, feeds))}):")
        for variable, tensor in self._stored.items():
            self._emit(1, f"{self._local(variable)} = {self._constant(tensor)}")
        for variable in feeds:
            self._mark(variable, 1)
        self._emit_ops(ops, needed, 1)
        made = [*feeds, *(variable for op in self._ops for variable in op.outputs)]
        for variable in made:
            if variable.persistable:
                self._emit(1, f"store({variable.name!r}, {self._local(variable)})")
        names = [self._local(fetch) for fetch in fetches if isinstance(fetch, Variable)]
        results = [f"{name}._value if type({name}) is Tensor else kept({name})" for name in names]
        self._emit(1, f"return [{', '.join(results)}]")
        exec(compile("\n".join(line for line, _ in self._lines), _FILE, "exec"), self._globals)
        self.run: Callable[..., list[Any]] = self._globals.pop("run")
        self._leaves = [(v, tensor) for v, tensor in self._stored.items() if v._tensor is None] if passes else []
        Replay._configured = []

    def _load(self, fetches: Sequence[Any]) -> None:
        """Find what the run reads before it has made it."""
        have = set(self._fed)
        missing: dict[Variable, None] = {}
        steps = [(op.inputs, op.outputs, op.writes if op.overwrites else ()) for op in self._ops]
        for reads, made, overwritten in [*steps, (leaves(fetches, Variable), [], ())]:
            for variable in reads:
                if variable._key in have:
                    continue
                have.add(variable._key)
                if variable.persistable:
                    is_new = variable._tensor is None and not self._scope._has(variable.name)
                    if is_new and any(variable is other for other in overwritten):
                        self._scope._store(variable.name, filled(Spec((0,), variable.dtype), 0))
                    self._stored[variable] = variable._stored(self._scope)
                else:
                    missing[variable] = None
            have.update(variable._key for variable in made)
        if missing:
            names = ", ".join(variable._text() for variable in missing)
            if all(variable.is_data for variable in missing):
                raise ValueError(f"Executor.run: the feed lacks {names}.")
            raise ValueError(f"Executor.run: no call in the outermost block of this program makes {names}.")

    def configure(self) -> None:
        """Tell the tensors of the scope whether and how this program trains them, as another may differ."""
        if Replay._configured is not self._leaves:
            for variable, tensor in self._leaves:
                describe_to(tensor, variable).stop_gradient = variable._key not in self._sources
            Replay._configured = self._leaves

    def explain(self, error: BaseException) -> None:
        """Note on `error` where the call that raised it was added to the program."""
        lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_globals is self._globals]
        if lines and (op := self._lines[lines[-1] - 1][1]) is not None:
            error.add_note(f"In the program's call {str(op).splitlines()[0]}, added at {op.site}.")

    def _emit(self, depth: int, line: str, op: Operator | None = None) -> None:
        self._lines.append(("    " * depth + line, op))

    def _local(self, variable: Variable) -> str:
        return self._locals.setdefault(variable._key, f"v{len(self._locals)}")

    def _constant(self, item: Any) -> str:
        name = f"c{next(self._serial)}"
        self._globals[name] = item
        return name

    def _expression(self, tree: Any, depth: int) -> str:
        if isinstance(tree, Variable):
            return self._local(tree)
        if isinstance(tree, Block):
            return self._emit_block(tree, depth)
        if not leaves(tree, Variable | Block):
            return self._constant(tree)
        if isinstance(tree, dict):
            items = [f"{self._constant(key)}: {self._expression(item, depth)}" for key, item in tree.items()]
            return f"{{{', '.join(items)}}}"
        parts = (tree.start, tree.stop, tree.step) if isinstance(tree, slice) else tree
        text = "".join(f"{self._expression(part, depth)}, " for part in parts)
        if isinstance(tree, slice) or hasattr(tree, "_fields"):
            return f"{self._constant(type(tree))}({text})"
        return f"[{text}]" if isinstance(tree, list) else f"({text})"

    def _emit_block(self, block: Block, depth: int) -> str:
        name = f"block{next(self._serial)}"
        self._emit(depth, f"def {name}({', '.join(map(self._local, block.arguments))}):")
        for variable in block.arguments:
            self._mark(variable, depth + 1)
        self._emit_ops(block.ops, block.ops, depth + 1)
        self._emit(depth + 1, f"return [{', '.join(f'alias({self._local(v)})' for v in block.results)}]")
        return name

    def _emit_ops(self, ops: Sequence[Operator], needed: Collection[Operator], depth: int) -> None:
        policy = None
        for op in ops:
            if op not in needed:
                if op.draws:  # What is fetched must not change the random numbers of the other calls.
                    self._emit(depth, f"stream.draws += {op.draws}")
                continue
            wanted = None if op.blocks else op.policy
            if wanted is not policy:
                self._emit(depth, f"state.policy = {self._constant(policy := wanted)}")
            self._emit_call(op, depth)
        if policy is not None:
            self._emit(depth, "state.policy = None")

    def _emit_call(self, op: Operator, depth: int) -> None:
        function, kwargs = op.function, op.kwargs
        if isinstance(function, Differentiate):
            function, kwargs = self._prepared_pass(op, function)
        elif isinstance(function, Update):
            function = function.bound(self._scope, op in self._with_gradients)
        arguments = [self._expression(item, depth) for item in op.args]
        arguments += [f"{key}={self._expression(item, depth)}" for key, item in kwargs.items()]
        call = f"{self._constant(function)}({', '.join(arguments)})"
        pauses = op.no_grad and self.is_differentiated
        if pauses:
            self._emit(depth, "state.grad_enabled = False")
        outputs = [variable for variable in op.outputs if variable._key not in self._fed]
        self._emit(depth, f"{self._pattern(op.result)} = {call}" if outputs else call, op)
        for variable in outputs if op.shares else ():  # A write to one variable never reaches another.
            self._emit(depth, f"{self._local(variable)} = alias({self._local(variable)})")
        if pauses:
            self._emit(depth, "state.grad_enabled = True")
        for variable in (*outputs, *(variable for variable in op.writes if not variable.persistable)):
            self._mark(variable, depth)

    def _pattern(self, result: Any) -> str:
        """The target of an assignment that takes `result` apart."""

        def target(leaf: Any) -> Source:
            return Source("_" if leaf is None or leaf._key in self._fed else self._local(leaf))

        def plain(tree: Any) -> Any:
            if isinstance(tree, dict):
                raise NotImplementedError("A call in a static program cannot return a dict of tensors.")
            return list(map(plain, tree)) if isinstance(tree, list | tuple) else tree

        return repr(mapped(target, plain(result)))

    def _mark(self, variable: Variable, depth: int) -> None:
        if variable in self._stops or variable._key in self._sources:
            self._emit(depth, f"{self._local(variable)}.stop_gradient = {variable in self._stops}")

    def _prepared_pass(self, op: Operator, function: Differentiate) -> tuple[Differentiate, dict[str, Any]]:
        later = self._ops[self._ops.index(op) + 1 :]
        retains = op is not self._passes[-1]
        function = dataclasses.replace(function, retains=retains, is_differentiated=retains and op.type == "gradients")
        # Where only some of the passes stop, the tape cannot simply be cut.
        blocked = [variable for variable in function.stops - self._stops if variable._key in self._locals]
        made = {variable for other in self._ops[: -len(later) - 1] for variable in other.outputs}
        blocked = [variable for variable in blocked if variable in made]
        stored = {variable._key: tensor for variable, tensor in self._stored.items()}
        sources = {variable._key for variable in op.args[1]}
        if blocked or op.type == "gradients" or not sources <= stored.keys():
            return function, {"blocked": blocked}
        function.leaves_only = list(stored.values())
        taker = next((other for other in later if isinstance(other.function, Differentiate | Update)), None)
        grads = set(op.outputs)
        if (
            taker is not None
            and isinstance(taker.function, Update)
            and [list(map(id, items)) for items in taker.args[:2]]
            == [list(map(id, op.args[1])), list(map(id, op.outputs))]
            and all(grads.isdisjoint(other.writes) for other in later)
            and self._fed.isdisjoint(variable._key for variable in grads)
        ):
            # The update takes them as an eager one does, so row-sparse gradients stay so.
            self._with_gradients.add(taker)
            read = self._fetched | {v._key for other in later if other is not taker for v in other.inputs}
            function.wanted = [index for index, v in enumerate(op.outputs) if v._key in read or v.persistable]
            function.leaves_only = [tensor for key, tensor in stored.items() if key not in sources]
        return function, {}
