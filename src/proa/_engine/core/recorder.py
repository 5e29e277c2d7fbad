"""Records ops as Python calls them, and runs the recorded graph when it is cut."""

from __future__ import annotations

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from sys import getrefcount
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from proa._engine.backends.reference import uniform_array
from proa._engine.core.journal import Journal, Put
from proa._engine.core.recovery import Recovery
from proa._engine.core.replay import HOT, replay_of
from proa._engine.core.trie import MAX_OPS, Step, trie
from proa._engine.core.value import Value, new_value, user_site
from proa._engine.ir import dtypes, profile, settings
from proa._engine.ir.buffer import Buffer, memory_limit
from proa._engine.ir.graph import Op, Run, Site

if TYPE_CHECKING:
    from proa._engine.core.primitive import Primitive

Attrs = tuple[tuple[str, Any], ...]
Watcher = Callable[[Op, Sequence[Value], Sequence[Value]], None]

# One lock for all recorders: a plan takes every core anyway, and one lock cannot deadlock.
lock = threading.RLock()
_acquire, _release = lock.acquire, lock.release
immediate = settings.choice("PROA_MODE", "default", "immediate") == "immediate"
# Shown each op with its operands and results, as soon as it is recorded. Set it with `watch`.
_watcher: Watcher | None = None
_MAX_HOARDED = 64 << 20  # bytes of inputs that only a pending graph keeps alive


def _references_of_the_unheld() -> int:
    slots = {Value.__new__(Value): 0}
    return next(map(getrefcount, slots))


_UNHELD = _references_of_the_unheld()


def _held(references: tuple[int, ...]) -> tuple[bool, ...]:
    """Whether Python still holds each value. Reference counts tell that in one pass in C."""
    return tuple([count > _UNHELD for count in references])


class Recording:
    """Where a thread's ops go: to its `Recorder`, or to what stands in for that while a function is traced."""

    armed: bool  # an optimizer has stepped, so the next op begins another graph
    site: Site | None = None  # for a trace, of the op whose gradient it is at

    def record(self, primitive: Primitive, attrs: Attrs, values: Sequence[Value]) -> tuple[Op, list[Value]]:
        raise NotImplementedError

    def run(self, reason: str) -> None:
        raise RuntimeError(f"A traced function cannot run what it has recorded ({reason}).")


class Recorder(Recording):
    """One thread's pending graph: a place in the trie, and the values that fill its slots.

    Ctrl-C, or a signal handler that uses tensors, may arrive between any two lines. So an op that is half
    recorded can be dropped and recorded again, and a run that has begun is finished by whoever comes next.
    """

    def __init__(self) -> None:
        self.step = trie.root
        self.slots: dict[Value, int] = {}
        self.check_sites: dict[int, Site | None] = {}  # by depth in the trie
        self.armed = False
        self.at_once = False  # compile this graph whole, even at first sight
        self.journal = Journal()
        self.thread = threading.current_thread()
        self._is_recording = False
        self._begun: tuple[Run, list[int], tuple[int, ...]] | None = None
        _recorders.add(self)

    def record(self, primitive: Primitive, attrs: Attrs, values: Sequence[Value]) -> tuple[Op, list[Value]]:
        try:
            _acquire()  # at a third of the cost of `with`
            if self.armed or self._is_recording:
                self._settle()
            self._is_recording = True
            slots = self.slots
            parent = self.step = self.step if slots else trie.root
            if parent.shortcut is not None:
                usual, usual_attrs, count, replay, step = parent.shortcut
                if usual is primitive and usual_attrs == attrs and count == len(values):
                    results = replay(self, slots, values)
                    if results is not None and self.slots is slots:
                        self.step, self._is_recording = step, False
                        return step.op, results
                    parent.shortcut, step.visits = None, 0
                    del slots, results  # A hold on values would make them outputs, if the graph is cut now.
                    return self.record(primitive, attrs, values)
            count = len(slots)
            key: list[Any] = [primitive, attrs]
            for value in values:
                if value in slots:
                    key.append(slots[value])
                    continue
                kind = type(value.data)
                key.append(value.spec if kind is Buffer else (value.spec,) if kind is float else _as_input(value))
                slots[value] = count
                count += 1
            usual, step = parent.successor  # Comparing with the last key is cheaper than hashing this one.
            if key != usual:
                step = parent.children.get(tuple(key))
                if step is None:
                    new = primitive.specialize(attrs, tuple([value.spec for value in values]))
                    if reason := _reason_to_run_alone(parent, primitive, new):
                        del slots  # The run replaces this dict, and its hold on every value would make each an output.
                        self.run(reason)
                        return self.record(primitive, attrs, values)
                    step = Step(parent, new, tuple(key[2:]), user_site() if profile.active else None, primitive)
                    trie.extend(parent, tuple(key), step)
                parent.successor = key, step
            op: Any = step.op
            results = []
            for spec in op.outputs:
                value = new_value(Value)
                value.spec, value.data = spec, self
                slots[value] = count
                count += 1
                results.append(value)
            if op.kind == "check":
                self.check_sites[step.depth] = user_site()
                unchecked.add(self)
            if self.slots is not slots:
                return self.record(primitive, attrs, values)
            self.step, self._is_recording = step, False
            if immediate or step.may_end or _watcher:
                if reason := self._reason_to_end(step):
                    self.run(reason)
                if _watcher:
                    _watcher(op, values, results)
            elif step.visits < HOT:
                step.visits += 1
                if step.visits == HOT and op.kind != "check":
                    parent.shortcut = primitive, attrs, len(values), replay_of(step, values), step
            return op, results
        finally:
            _release()

    def _reason_to_end(self, step: Step) -> str | None:
        if immediate:
            return "immediate mode"
        if step.depth >= MAX_OPS:
            return "size limit"
        if step.op is not None and step.op.may_raise:
            return "an op that may raise"
        references = tuple(map(getrefcount, self.slots))
        unheld = (value for value, count in zip(list(self.slots), references) if count <= _UNHELD)
        hoarded = sum(value.spec.nbytes for value in unheld if isinstance(value.data, Buffer))
        return "memory limit" if hoarded > min(_MAX_HOARDED, memory_limit() // 32) else None

    def remember(self, holder: Any, put: Put, old: Value, former: Any) -> None:
        """`holder` gets a value of this graph in place of `old`, which `former` holds. It may have to go back."""
        journal = self.journal
        journal.note(holder, put, (self.slots.get(old, old), journal.history_of(former) if old.data is self else None))

    def _settle(self) -> None:
        if self.armed:
            self.run("optimizer step")
        else:
            self._drop_half_recorded()

    def _drop_half_recorded(self) -> None:
        self.slots = dict(itertools.islice(self.slots.items(), self.step.slots)) if self.slots else {}
        self._is_recording = False

    def run(self, reason: str) -> None:
        """Cut the graph here and compute every value that Python still holds."""
        try:
            _acquire()
            if self._is_recording:
                self._drop_half_recorded()
            slots, step = self.slots, self.step
            if not slots:
                return self._report()
            self.armed = True
            if profile.active:
                profile.active.cuts[reason, user_site()] += 1
            references = self._begun[2] if self._begun else tuple(map(getrefcount, slots))
            values = list(slots)
            try:
                if self._begun is None:
                    step.last_run = trie.runs = trie.runs + 1
                    known, variant = step.latest
                    if references != known or variant is None:
                        variant = trie.variant(step, _held(references), at_once=self.at_once)
                        step.latest = references, variant if variant.is_final else None
                    inputs = []
                    for slot in variant.inputs:
                        inputs.append(values[slot].data)
                    run = variant.plan.prepare(inputs)
                    if self.slots is not slots:
                        return
                    self._begun = run, variant.outputs, references
                run, outputs, _ = self._begun
                run.run()
            except Exception as error:
                if self.slots is not slots or (self._begun is not None and self._begun[0].is_done):
                    raise  # It is a signal handler's, and whoever comes next finishes.
                self._begun = None
                recovery = Recovery(step, _held(references), values, self.check_sites, self.journal, error)
            else:
                if self.slots is slots:
                    for slot, result in zip(outputs, run.outputs):
                        values[slot].data = result
                if self.slots is slots:
                    self.start_afresh()
                return
            if self.slots is slots:
                self._fail(recovery, values)
        except KeyboardInterrupt:
            self.journal.take_back()
            raise
        finally:
            _release()

    def start_afresh(self) -> None:
        """Drop the pending graph."""
        journal = self.journal
        if journal.written:
            journal.written.clear()
        if self.check_sites:
            self.check_sites = {}
            unchecked.discard(self)
        self.slots, self._begun, journal.closed = {}, None, None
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


def _reason_to_run_alone(parent: Step, primitive: Primitive, op: Op) -> str | None:
    if primitive.is_update and trie.keeps_changing_shape(parent):
        return "changing shapes"  # The update is the same for every shape, so on its own it needs no new plan.
    if parent.depth and op.kind != "call" and op.may_raise:
        return "an op that may raise"  # If it does, nothing else has to be computed again.
    return None


def _as_input(value: Value) -> object:
    return value.spec if isinstance(computed(value), Buffer) else (value.spec,)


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


def watch(watcher: Watcher | None) -> None:
    global _watcher
    with lock:
        synchronize("a watcher")
        trie.clear()  # Its shortcuts would go past the watcher.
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
    if state.fork_cuts:
        try:
            synchronize("fork")
        except Exception as error:  # Python would only print it.
            unreported[cast(Recorder, state.recorder)], state.recorder.armed = error, True


def _in_child() -> None:
    lock._at_fork_reinit()  # type: ignore[attr-defined]
    unchecked.clear()  # The parent reports these.
    unreported.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=lock.release, after_in_child=_in_child)
