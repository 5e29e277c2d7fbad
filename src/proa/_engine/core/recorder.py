"""Records ops as Python calls them, and runs the recorded graph when it is cut."""

from __future__ import annotations

import itertools
import os
import threading
import weakref
from _thread import _count as _other_threads
from collections.abc import Callable, Sequence
from sys import getrefcount
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from proa._engine import backends
from proa._engine.backends.reference import uniform_array
from proa._engine.core import pieces
from proa._engine.core.families import Attrs, recorded_op
from proa._engine.core.journal import Journal, Put
from proa._engine.core.pieces import PIECE, Habit
from proa._engine.core.plans import Plans
from proa._engine.core.recovery import Recovery
from proa._engine.core.steps import BUFFER, MAX_OPS, NUMBER, Step
from proa._engine.core.trie import trie
from proa._engine.core.value import Value, new_object, user_site
from proa._engine.ir import dtypes, profile, settings
from proa._engine.ir.buffer import Buffer, land, memory_limit
from proa._engine.ir.graph import Op, Plan, Run, Site
from proa._engine.ir.hot import hot

if TYPE_CHECKING:
    from proa._engine.core.primitive import Primitive

Watcher = Callable[[Op, Sequence[Value], Sequence[Value]], None]

# One lock for all recorders and their caches, since one cannot deadlock. Plans run without it.
lock = threading.RLock()
immediate = settings.choice("PROA_MODE", "default", "immediate") == "immediate"
# Shown each op with its operands and results, as soon as it is recorded. Set it with `watch`.
_watcher: Watcher | None = None
_MAX_HOARDED = 64 << 20  # bytes of inputs that only a pending graph keeps alive
_CALM_VISITS = 16
_GOING_ON = frozenset([PIECE, "size limit"])  # reasons for a cut
_ALONE = 2  # runs of one thread in a row, after which it is taken to be the only one that computes
_runner: threading.Thread | None = None
_streak = 0


def _references_of_the_unheld() -> int:
    slots = {Value.__new__(Value): 0}
    return next(map(getrefcount, slots))


_UNHELD = _references_of_the_unheld()


@hot
def _held(references: tuple[int, ...]) -> tuple[bool, ...]:
    """Whether Python still holds each value. Reference counts tell that in one pass in C."""
    return tuple([count > _UNHELD for count in references])


class Recording:
    """Where a thread's ops go: to its `Recorder`, or to what stands in for that while a function is traced."""

    __slots__ = ("armed", "site")

    armed: bool  # an optimizer has stepped, so the next op begins another graph
    site: Site | None  # of the op whose gradient is being recorded, for a trace

    def record(self, primitive: Primitive, attrs: Attrs, values: Sequence[Value]) -> tuple[Op, list[Value]]:
        raise NotImplementedError

    def run(self, reason: str) -> None:
        raise RuntimeError(f"A traced function cannot run what it has recorded ({reason}).")


class Recorder(Recording):
    """One thread's pending graph: a place in the trie, the ops that led there, and the values that fill its slots.

    Ctrl-C, or a signal handler that uses tensors, may arrive between any two lines. So an op that is half
    recorded can be dropped and recorded again, and a run that has begun is finished by whoever comes next.
    """

    __slots__ = (
        "step", "slots", "ops", "trail", "bounds", "check_sites", "at_once", "journal", "thread",
        "_is_recording", "_begun", "__weakref__",
    )  # fmt: skip

    def __init__(self) -> None:
        self.step = trie.root
        self.slots: dict[Value, int] = {}
        self.ops: list[Op] = []
        self.trail: tuple[Habit, int] | None = (
            None  # while a graph runs in pieces, its habit and a hash of those so far
        )
        self.bounds: dict[int, tuple[int, int] | None] = {}  # by slot, see `bounds`
        self.check_sites: dict[int, Site | None] = {}  # by depth in the trie
        self.armed = False
        self.at_once = False  # compile this graph whole, even at first sight
        self.journal = Journal()
        self.thread = threading.current_thread()
        self._is_recording = False
        self._begun: tuple[Run, list[int], tuple[int, ...]] | None = None
        _recorders.add(self)

    @hot
    def record(self, primitive: Primitive, attrs: Attrs, values: Sequence[Value]) -> tuple[Op, list[Value]]:
        results: list[Value] = []
        while True:
            with lock:
                op, reason = (None, "optimizer step") if self.armed else self._extend(primitive, attrs, values, results)
            if reason is not None:
                self.run(reason)
            if op is not None:
                if _watcher is not None:
                    with lock:
                        _watcher(op, values, results)
                return op, results

    @hot
    def _extend(
        self, primitive: Primitive, attrs: Attrs, values: Sequence[Value], results: list[Value]
    ) -> tuple[Op | None, str | None]:
        """Add an op to the graph. Gives that op, or None to try again, and any reason to run the graph now."""
        if self._is_recording:
            self._drop_half_recorded()
        self._is_recording = True
        slots, ops = self.slots, self.ops
        parent = self.step = self.step if slots else trie.root if self.trail is None else trie.pieces
        count = len(slots)
        key: list[Any] = [primitive, attrs]
        for value in values:
            if value in slots:
                key.append(slots[value])
            else:
                kind = type(value.data)
                key.append(BUFFER if kind is Buffer else NUMBER if kind is float else _as_input(value))
                slots[value] = count
                count += 1
            key.append(value.spec)
        usual, step, op = parent.successor  # Comparing with the last key is cheaper than hashing this one.
        if key != usual:
            op = recorded_op(primitive, attrs, tuple(key[3::2]))
            if type(step := self._step_after(parent, op, key)) is str:
                return None, step
        for spec in op.outputs:
            value = new_object(Value)
            value.spec, value.data = spec, self
            slots[value] = count
            count += 1
            results.append(value)
        ops.append(op)
        if op.kind == "check":
            self.check_sites[step.depth] = user_site()
            unchecked.add(self)
        if self.slots is not slots:  # A signal handler has run the graph.
            results.clear()
            return None, None
        self.step, self._is_recording = step, False
        return op, self._reason_to_end(step) if step.may_end or immediate else None

    def _reason_to_cut_before(self, parent: Step, op: Op) -> str | None:
        if not parent.depth:
            return None
        if op.kind != "call" and op.may_raise:
            return "an op that may raise"  # If it does, nothing else has to be computed again.
        if parent.stops is None:
            return PIECE if parent.is_followed_by_others_like(op) else None
        if op.family not in parent.stops:
            ops = [*self.ops[: parent.depth], op]
            traits = [(op.is_costly, op.kind == "call" or len(op.inputs) > pieces.WIDE) for op in ops]
            parent.stops[op.family] = parent.depth in pieces.starts([op.family for op in ops], traits)
        return PIECE if parent.stops[op.family] else None

    @hot
    def _step_after(self, parent: Step, op: Op, key: list[Any]) -> Any:
        """The step, which becomes the `successor` of its parent. Or else the reason to cut the graph first."""
        operands = tuple(key[2::2])
        if (step := parent.children.get((op.family, operands))) is None:
            if reason := self._reason_to_cut_before(parent, op):
                return reason
            step = trie.child(parent, op, operands)
        if parent is trie.root and step.habit.is_restless:
            self.trail, parent = (step.habit, 0), trie.pieces
            step = trie.child(parent, op, operands)
        step.weigh(op)
        parent.successor = key, step, op
        return step

    def _reason_to_end(self, step: Step) -> str | None:
        if immediate:
            return "immediate mode"
        if step.depth >= MAX_OPS:
            return "size limit"
        if self.ops and self.ops[-1].may_raise:
            return "an op that may raise"
        if step.is_last:
            return PIECE
        step.calm -= 1
        if step.calm > 0:
            return None
        references = tuple(map(getrefcount, self.slots))
        unheld = (value for value, count in zip(list(self.slots), references) if count <= _UNHELD)
        hoarded = sum(value.spec.nbytes for value in unheld if isinstance(value.data, Buffer))
        limit = min(_MAX_HOARDED, memory_limit() // 32)
        step.calm = _CALM_VISITS if 8 * hoarded < limit else 0  # as with weights, which the program holds
        return "memory limit" if hoarded > limit else None

    def remember(self, holder: Any, put: Put, old: Value, former: Any) -> None:
        """`holder` gets a value of this graph in place of `old`, which `former` holds. It may have to go back."""
        journal = self.journal
        journal.note(holder, put, (self.slots.get(old, old), journal.history_of(former) if old.data is self else None))

    def _drop_half_recorded(self) -> None:
        step = self.step if self.slots else trie.root
        self.slots, self.ops = dict(itertools.islice(self.slots.items(), step.slots)), self.ops[: step.depth]
        self._is_recording = False

    @hot
    def run(self, reason: str) -> None:
        """Cut the graph here and compute every value that Python still holds."""
        global _runner, _streak
        _runner, _streak = self.thread, _streak + 1 if _runner is self.thread else 0
        try:
            # Where the program goes on without the results, and no other thread wants the cores, it need not wait.
            if (self.armed or reason in _GOING_ON) and _streak > _ALONE:
                self._run(reason, "start")
                return
            if _other_threads() and (begun := self._run(reason, "prepare")) is not None:
                begun.run_beside_others()
            self._run(reason, "run")
        except KeyboardInterrupt:
            self.journal.take_back()
            raise

    @hot
    def _run(self, reason: str, how_far: Literal["prepare", "start", "run"]) -> Run | None:
        with lock:
            if self._is_recording:
                self._drop_half_recorded()
            slots, step, ops = self.slots, self.step, self.ops
            if not slots:
                self._report()
                return None
            self.armed = True
            references = self._begun[2] if self._begun else tuple(map(getrefcount, slots))
            values = list(slots)
            try:
                if self._begun is None:
                    plans, plan = self._plan(step, ops, references, reason)
                    run = plan.prepare([values[slot].data for slot in plans.inputs])
                    if self.slots is not slots:
                        return None
                    self._begun = run, plans.outputs, references
                run, outputs, _ = self._begun
                if how_far == "prepare":
                    return run
                if how_far == "start":
                    run.start()
                else:
                    run.run()
            except Exception as error:
                if self.slots is not slots or (self._begun is not None and self._begun[0].is_done):
                    raise  # It is a signal handler's, and whoever comes next finishes.
                self._begun = None
                recovery = Recovery(step, ops, _held(references), values, self.check_sites, self.journal, error)
            else:
                if self.slots is slots:
                    for slot, result in zip(outputs, run.outputs):
                        values[slot].data = result
                if self.slots is slots:
                    self.start_afresh()
                return None
            if self.slots is slots:
                self._fail(recovery, values)
            return None

    @hot
    def _plan(self, step: Step, ops: list[Op], references: tuple[int, ...], reason: str) -> tuple[Plans, Plan]:
        if profile.active:
            profile.active.cuts[reason, user_site()] += 1
        step.last_run = trie.runs = trie.runs + 1
        known, plans, usual, plan = step.latest
        if references != known or ops != usual:
            if references != known:
                plans = trie.plans_of(step, _held(references))
            plan, is_final = plans.find(ops)
            if plan is None:
                plan, is_final = trie.plan(plans, ops, at_once=self.at_once)
            step.latest = (references, plans, ops, plan) if is_final else (references, plans, None, None)
        if self.trail is not None:
            self._follow(step, reason)
        backends.warm_up(len(ops))
        return plans, plan

    @hot
    def _follow(self, step: Step, reason: str) -> None:
        """Note a piece, which is the last of its graph unless it was cut only to be one."""
        if (trail := self.trail) is not None:
            habit, so_far = trail[0], hash((trail[1], step.skeleton))
            self.trail = (habit, so_far) if reason is PIECE else None
            if reason is not PIECE:
                habit.see_pieces(so_far)

    def end_piece(self, *, is_restless: bool) -> None:
        """Run what is pending, as more of the same step follows. It `is_restless` if its structure keeps changing."""
        if is_restless and self.slots and self.step.stops is None and self.step.depth >= pieces.LONG:
            trie.unsettle(self.step.habit)
        self.at_once = self.at_once or is_restless
        self.run(PIECE)

    @hot
    def start_afresh(self) -> None:
        """Drop the pending graph."""
        journal = self.journal
        if journal.written:
            journal.written.clear()
        if self.check_sites:
            self.check_sites = {}
            unchecked.discard(self)
        self.slots, self.ops, self.bounds, self._begun, journal.closed = {}, [], {}, None, None
        self.armed = self.at_once = False

    def _fail(self, recovery: Recovery, values: list[Value]) -> None:
        closed = self.journal.closed

        def finish() -> None:
            for slot, result in recovery.results.items():
                values[slot].data = result
            self.start_afresh()
            for holder, put, value in recovery.restored:
                put(holder, value)
            self.journal.closed = closed
            self.journal.fail_from(recovery.first_failed + 1)
            self.journal.closed, unreported[self], self.armed = None, recovery.cause, True

        wholly(finish)
        self._report()

    def _report(self) -> None:
        """Raise what the last graph failed with, but only in the thread that recorded it."""
        if self not in unreported:
            self.armed = False
        elif self.thread is threading.current_thread():
            self.armed = False
            raise unreported.pop(self)


def wholly(action: Callable[..., None], *arguments: Any) -> None:
    """Do what may be done twice, but must not be left half done by Ctrl-C."""
    try:
        action(*arguments)
    except BaseException:
        action(*arguments)
        raise


@hot
def _as_input(value: Value) -> int:
    return BUFFER if isinstance(computed(value), Buffer) else NUMBER


@hot
def computed(value: Value) -> Any:
    """The buffer or number of `value`, running its graph if need be."""
    data = value.data
    if type(data) is Recorder:
        data.run("value read")
        if isinstance(value.data, Exception) and not data.thread.is_alive():
            unreported.pop(data, None)  # Nobody is left to tell but this reader.
        data = value.data
    if isinstance(data, (Buffer, int, float)):
        return data
    if isinstance(data, Exception):
        raise RuntimeError(*data.args) from data
    raise RuntimeError("This tensor stands for an input of a traced function, and has no value to read.")


class _Holding(np.ndarray):
    __slots__ = ("value",)


def peek(value: Value) -> np.ndarray:
    """A view of the elements, which must not be written to. It holds `value`, so that no plan overwrites them."""
    data = computed(value)
    if not isinstance(data, Buffer):
        return uniform_array(data, value.spec)
    holding: Any = data.array(value.spec, _Holding)
    holding.value = value
    return holding.view().view(np.ndarray)  # With one view alone, NumPy would skip `holding` as its base.


def synchronize(reason: str = "synchronize") -> None:
    """Run what every thread has recorded."""
    with lock:
        for recorder in list(_recorders):
            recorder.run(reason)
        land()


def watch(watcher: Watcher | None) -> None:
    global _watcher
    with lock:
        synchronize("a watcher")
        _watcher = watcher


def set_default_float(dtype: dtypes.DType) -> None:
    """Run what was recorded under the old default, and keep the ops that are known under each apart."""
    with lock:
        if dtype is not (old := dtypes.default_float()):
            synchronize("default dtype")
            dtypes.set_default_float(dtype)
            trie.switch(old, dtype)


class _State(threading.local):
    def __init__(self) -> None:
        self.recorder: Recording = Recorder()
        self.grad_enabled = True
        self.is_in_pass = False  # see autograd.backward.around_pass
        self.fork_cuts = True  # False where the child sets the pending graph aside, as a loader's worker does
        self.policy: Any = None  # of mixed precision, see autocast


_recorders: weakref.WeakSet[Recorder] = weakref.WeakSet()
unchecked: set[Recorder] = set()  # those with a pending check, which must outlive their threads
unreported: dict[Recorder, Exception] = {}  # failures that came about in another thread than their own
state = _State()


def run_checks() -> None:
    """Run this thread's graph if a check waits in it."""
    recorder = state.recorder
    if type(recorder) is Recorder and recorder.check_sites:
        recorder.run("a check")


def take_back_step() -> None:
    """An exception is on its way to the program, and may end the step that is under way."""
    if type(state.recorder) is Recorder:
        state.recorder.journal.take_back()


def _before_fork() -> None:
    lock.acquire()
    try:
        for recorder in list(_recorders):
            if state.fork_cuts or recorder._begun is not None:  # The child would wait for a run that never ends.
                recorder.run("fork")
    except Exception as error:  # Python would only print it.
        unreported[cast(Recorder, state.recorder)], state.recorder.armed = error, True
    land()


def _in_child() -> None:
    lock._at_fork_reinit()  # type: ignore[attr-defined]
    unchecked.clear()  # The parent reports these.
    unreported.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=lock.release, after_in_child=_in_child)
