"""Records ops as Python calls them, and runs the recorded graph when it is cut."""

from __future__ import annotations

import atexit
import itertools
import os
import threading
import weakref
from collections.abc import Sequence
from sys import getrefcount
from typing import TYPE_CHECKING, Any

import numpy as np

from proa._backends.reference import uniform_array
from proa._core.recovery import is_failure_of_graph, recover
from proa._core.replay import HOT, replay_of
from proa._core.trie import Step, trie
from proa._core.value import Value, new_value, user_site
from proa._ir import profile, settings
from proa._ir.buffer import Buffer
from proa._ir.graph import Op, Run, Site

if TYPE_CHECKING:
    from proa._core.primitive import Primitive

Attrs = tuple[tuple[str, Any], ...]

# One lock for all recorders: a plan takes every core anyway, and one lock cannot deadlock.
lock = threading.RLock()
_acquire, _release = lock.acquire, lock.release
immediate = settings.choice("PROA_MODE", "default", "immediate") == "immediate"


def _references_of_the_unheld() -> int:
    slots = {Value.__new__(Value): 0}
    return next(map(getrefcount, slots))


_UNHELD = _references_of_the_unheld()


def _held(references: tuple[int, ...]) -> tuple[bool, ...]:
    """Whether Python still holds each value. Reference counts tell that in one pass in C."""
    return tuple([count > _UNHELD for count in references])


class Recorder:
    """One thread's pending graph: a place in the trie, and the values that fill its slots.

    Ctrl-C, or a signal handler that uses tensors, may arrive between any two lines. So an op that is half
    recorded can be dropped and recorded again, and a run that has begun is finished by whoever comes next.
    """

    def __init__(self) -> None:
        self.step = trie.root
        self.slots: dict[Value, int] = {}
        self.check_sites: dict[int, Site | None] = {}  # by depth in the trie
        self.armed = False  # an optimizer has stepped, so the next op begins another graph
        self.at_once = False  # compile this graph whole, even at first sight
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
                if step is None and primitive.commits and trie.keeps_changing_shape(parent):
                    # The update is the same for every shape, so on its own it needs no new plan.
                    del slots  # The run replaces this dict, and its hold on every value would make each an output.
                    self.run("changing shapes")
                    return self.record(primitive, attrs, values)
                step = step or _new_step(parent, primitive, attrs, values, key)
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
            if self.slots is not slots:
                return self.record(primitive, attrs, values)
            self.step, self._is_recording = step, False
            if immediate or step.is_full:
                self.run("immediate mode" if immediate else "size limit")
            elif step.visits < HOT:
                step.visits += 1
                if step.visits == HOT and op.kind != "check":
                    parent.shortcut = primitive, attrs, len(values), replay_of(step, values), step
            return op, results
        finally:
            _release()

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
                self.armed = False
                return
            self.armed = True
            if profile.active:
                profile.active.cuts[reason, user_site()] += 1
            references = self._begun[2] if self._begun else tuple(map(getrefcount, slots))
            values, cause = list(slots), None
            results: Sequence[object]
            try:
                if self._begun is None:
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
                results = run.outputs
            except Exception as error:
                if not is_failure_of_graph(error):
                    raise
                outputs, results, cause = recover(step, _held(references), values, self.check_sites, error)
            if self.slots is slots:
                for slot, result in zip(outputs, results):
                    values[slot].data = result
            if self.slots is slots:
                self.slots, self.check_sites, self._begun = {}, {}, None
                self.armed = self.at_once = False
            if cause:
                raise cause
        finally:
            _release()


def _new_step(parent: Step, primitive: Primitive, attrs: Attrs, values: Sequence[Value], key: list[Any]) -> Step:
    op = primitive.specialize(attrs, tuple(value.spec for value in values))
    step = Step(parent, op, tuple(key[2:]), user_site() if profile.active else None)
    trie.extend(parent, tuple(key), step)
    return step


def _as_input(value: Value) -> object:
    return value.spec if isinstance(computed(value), Buffer) else (value.spec,)


def computed(value: Value) -> Any:
    """The buffer or number of `value`, running its graph if need be."""
    data = value.data
    if type(data) is Recorder:
        data.run("value read")
        data = value.data
    if isinstance(data, (Buffer, int, float)):
        return data
    if isinstance(data, Exception):
        raise RuntimeError(f"This tensor has no value, because computing it failed: {data}") from data
    raise RuntimeError("This tensor stands for an input of a traced function, and has no value to read.")


def peek(value: Value) -> np.ndarray:
    """A view of the elements. It must not be written to, or outlive the caller's hold on `value`."""
    data = computed(value)
    return data.array(value.spec) if isinstance(data, Buffer) else uniform_array(data, value.spec)


def synchronize(reason: str = "synchronize") -> None:
    """Run what every thread has recorded."""
    with lock:
        for recorder in list(_recorders):
            recorder.run(reason)


class _State(threading.local):
    def __init__(self) -> None:
        self.recorder: Any = Recorder()  # a Tracer while a function is being traced
        self.grad_enabled = True
        self.is_in_pass = False  # see autograd.backward.around_pass
        self.fork_cuts = True  # False where the child sets the pending graph aside, as a loader's worker does
        self.policy: Any = None  # of mixed precision, see autocast


_recorders: weakref.WeakSet[Recorder] = weakref.WeakSet()
state = _State()


def run_pending_checks() -> None:
    """A bad label must be reported even if nothing that depends on it is ever read."""
    with lock:
        for recorder in list(_recorders):
            if recorder.check_sites:
                recorder.run("exit")


def _before_fork() -> None:
    lock.acquire()
    if state.fork_cuts:
        synchronize("fork")


atexit.register(run_pending_checks)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]
