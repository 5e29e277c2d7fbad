"""Prepares a program for one choice of scope, feeds and fetches: a routine that makes the eager calls."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar

from proa._engine.core.random import default_stream
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir.spec import Spec
from proa._lib.programs.backward import Differentiate
from proa._lib.programs.optimize import Update, describe_to
from proa._lib.programs.program import Block, Operator, Program
from proa._lib.programs.routine import Routine
from proa._lib.programs.scope import Scope
from proa._lib.programs.structured import Unset, carried, kept
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves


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


def _list(*items: Any) -> list[Any]:
    return list(items)


def _tuple(*items: Any) -> tuple[Any, ...]:
    return items


def _aliases(*tensors: Tensor) -> list[Tensor]:
    return list(map(carried, tensors))


def _fetched(*tensors: Tensor) -> list[Any]:
    return list(map(kept, tensors))


def _parts(result: Any, count: int) -> list[Any]:
    if len(parts := list(result)) != count:
        raise ValueError(f"The call gave {len(parts)} results, and {count} when the program was built.")
    return parts


def _with_keywords(function: Callable[..., Any], keywords: dict[str, Any], *args: Any) -> Any:
    return function(*args, **keywords)


def _skip_draws(count: int) -> None:
    default_stream.draws += count


def _set(routine: Routine, name: str, setting: Any) -> None:
    routine.call(functools.partial(setattr, state, name, setting))


class Replay:
    """`run(*fed tensors)` records the calls that are needed, and returns the fetched values."""

    _configured: ClassVar[list[Any]] = []  # the leaves that were last told what they are, see `configure`

    def __init__(
        self, program: Program, scope: Scope, feeds: Sequence[Variable], fetches: Sequence[Any], keeps_state: bool
    ) -> None:
        self._scope, self._fed = scope, {variable._key for variable in feeds}
        self._stored: dict[Variable, Tensor] = {}
        self._unfed: list[Variable] = []  # inputs that the program itself fills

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

        main = Routine(feeds)
        for variable, tensor in self._stored.items():
            main.target(variable, tensor)
        for variable in self._unfed:
            main.call(Unset, main.constant(variable.name), to=main.target(variable))
        self._mark(main, feeds)
        self._add_ops(main, ops, needed)
        for variable in [*feeds, *(variable for op in self._ops for variable in op.outputs)]:
            if variable.persistable:
                main.call(scope._store, main.constant(variable.name), main.source(variable))
        main.result = main.call(_fetched, *map(main.source, leaves(fetches, Variable)))
        self.run: Callable[..., list[Any]] = main.run
        # An update may take its gradients from elsewhere, as that of a master copy does, and skips what is stopped.
        updated = {v._key for op in self._ops if isinstance(op.function, Update) for v in op.args[0]}
        self.trained = self._sources | updated
        self._leaves = [(v, tensor) for v, tensor in self._stored.items() if v._tensor is None and self.trained]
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
                elif any(variable is other for other in overwritten):
                    self._unfed.append(variable)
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
                describe_to(tensor, variable).stop_gradient = variable._key not in self.trained
            Replay._configured = self._leaves

    def _slot(self, routine: Routine, tree: Any) -> int:
        """Where a run has this argument, with tensors for its variables and functions for its blocks."""
        if isinstance(tree, Variable):
            return routine.source(tree)
        if isinstance(tree, Block):
            inner = self._block(tree)
            return routine.call(functools.partial, routine.constant(inner.run), *map(routine.source, inner.captured))
        if not leaves(tree, Variable | Block):
            return routine.constant(tree)
        if isinstance(tree, dict):
            return routine.call(dict, self._slot(routine, list(tree.items())))
        parts = (tree.start, tree.stop, tree.step) if isinstance(tree, slice) else tree
        is_spread = isinstance(tree, slice) or hasattr(tree, "_fields")
        make = type(tree) if is_spread else _list if isinstance(tree, list) else _tuple
        return routine.call(make, *[self._slot(routine, part) for part in parts])

    def _block(self, block: Block) -> Routine:
        routine = Routine(block.arguments)
        self._mark(routine, block.arguments)
        self._add_ops(routine, block.ops, set(block.ops))
        routine.result = routine.call(_aliases, *map(routine.source, block.results))
        return routine

    def _add_ops(self, routine: Routine, ops: Sequence[Operator], needed: Collection[Operator]) -> None:
        policy = None
        for op in ops:
            if op not in needed:
                if op.draws:  # What is fetched must not change the random numbers of the other calls.
                    routine.call(_skip_draws, routine.constant(op.draws))
                continue
            if (wanted := None if op.blocks else op.policy) is not policy:
                _set(routine, "policy", policy := wanted)
            self._add_call(routine, op)
        if policy is not None:
            _set(routine, "policy", None)

    def _add_call(self, routine: Routine, op: Operator) -> None:
        function, kwargs = op.function, op.kwargs
        if isinstance(function, Differentiate):
            function, kwargs = self._prepared_pass(routine, op, function)
        elif isinstance(function, Update):
            function = function.bound(self._scope, op in self._with_gradients)
        slots = [self._slot(routine, item) for item in op.args]
        if leaves(kwargs, Variable | Block):
            function, slots = _with_keywords, [routine.constant(function), self._slot(routine, kwargs), *slots]
        elif kwargs:
            function = functools.partial(function, **kwargs)
        if pauses := op.no_grad and self.is_differentiated:
            _set(routine, "grad_enabled", False)
        self._assign(routine, op.result, function, slots, op)
        outputs = [variable for variable in op.outputs if variable._key not in self._fed]
        for variable in outputs if op.shares else ():  # A write to one variable never reaches another.
            routine.call(carried, routine.source(variable), to=routine.target(variable))
        if pauses:
            _set(routine, "grad_enabled", True)
        self._mark(routine, [*outputs, *(variable for variable in op.writes if not variable.persistable)])

    def _assign(self, routine: Routine, result: Any, function: Any, slots: Sequence[int], op: Operator) -> None:
        """Add a call, and take what it returns apart into the variables of `result`."""
        if isinstance(result, dict):
            raise NotImplementedError("A call in a static program cannot return a dict of tensors.")
        is_kept = isinstance(result, Variable) and result._key not in self._fed
        whole = routine.call(function, *slots, to=routine.target(result) if is_kept else None, op=op)
        if isinstance(result, list | tuple) and leaves(result, Variable):
            routine.call(_parts, whole, routine.constant(len(result)), to=whole, op=op)
            for index, part in enumerate(result):
                if leaves(part, Variable):
                    self._assign(routine, part, operator.itemgetter(index), [whole], op)
        elif is_kept:
            return
        routine.call(_list, to=whole)  # What Python still holds would have to be computed.

    def _mark(self, routine: Routine, variables: Sequence[Variable]) -> None:
        for variable in variables:
            if (stops := variable in self._stops) or variable._key in self._sources:
                routine.call(setattr, routine.source(variable), *map(routine.constant, ("stop_gradient", stops)))

    def _prepared_pass(
        self, routine: Routine, op: Operator, function: Differentiate
    ) -> tuple[Differentiate, dict[str, Any]]:
        later = self._ops[self._ops.index(op) + 1 :]
        retains = op is not self._passes[-1]
        function = dataclasses.replace(function, retains=retains, is_differentiated=retains and op.type == "gradients")
        # Where only some of the passes stop, the tape cannot simply be cut.
        blocked = [variable for variable in function.stops - self._stops if routine.has(variable)]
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
