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
from proa._core.trie import Step, trie
from proa._core.value import Value, user_site
from proa._ir import profile, settings
from proa._ir.buffer import Buffer
from proa._ir.graph import Op, Run, Site

if TYPE_CHECKING:
    from proa._core.primitive import Primitive

Attrs = tuple[tuple[str, Any], ...]

# One lock for all recorders: a plan takes every core anyway, and one lock cannot deadlock.
lock = threading.RLock()
immediate = settings.choice("PROA_MODE", "default", "immediate") == "immediate"


def _references_of_the_unheld() -> int:
    slots = {Value.__new__(Value): 0}
    return next(map(getrefcount, slots))


# Whether Python still holds a value is read from its reference count, in one pass in C.
_is_held = _references_of_the_unheld().__lt__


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
        self._begun: tuple[Run, list[int], tuple[bool, ...]] | None = None
        _recorders.add(self)

    def record(self, primitive: Primitive, attrs: Attrs, values: Sequence[Value]) -> tuple[Op, list[Value]]:
        with lock:
            if self.armed:
                self.run("optimizer step")
            if self._is_recording:
                self._drop_half_recorded()
            self._is_recording = True
            slots = self.slots
            parent = self.step = self.step if slots else trie.root
            key: list[Any] = [primitive, attrs]
            for value in values:
                if value in slots:
                    key.append(slots[value])
                else:
                    key.append(value.spec if type(value.data) is Buffer else _as_input(value))
                    slots[value] = len(slots)
            step = parent.children.get(tuple(key))
            if step is None:
                if primitive.commits and trie.keeps_changing_shape(parent):
                    # The update is the same for every shape, so on its own it needs no new plan.
                    self.run("changing shapes")
                    return self.record(primitive, attrs, values)
                step = _new_step(parent, primitive, attrs, values, key)
            op: Any = step.op
            results = []
            for spec in op.outputs:
                value = Value(spec, self)
                slots[value] = len(slots)
                results.append(value)
            if op.kind == "check":
                self.check_sites[step.depth] = user_site()
            if self.slots is not slots:
                return self.record(primitive, attrs, values)
            self.step, self._is_recording = step, False
            if immediate:
                self.run("immediate mode")
            elif step.is_full:
                self.run("size limit")
            return op, results

    def _drop_half_recorded(self) -> None:
        self.slots = dict(itertools.islice(self.slots.items(), self.step.slots)) if self.slots else {}
        self._is_recording = False

    def run(self, reason: str) -> None:
        """Cut the graph here and compute every value that Python still holds."""
        with lock:
            if self._is_recording:
                self._drop_half_recorded()
            slots, step = self.slots, self.step
            self.armed = bool(slots)
            if not slots:
                return
            if profile.active:
                profile.active.cuts[reason, user_site()] += 1
            held = self._begun[2] if self._begun else tuple(map(_is_held, map(getrefcount, slots)))
            values, cause = list(slots), None
            results: Sequence[object]
            try:
                if self._begun is None:
                    variant = step.variants.get(held)
                    if variant is None or not variant.is_final:
                        variant = trie.variant(step, held, at_once=self.at_once)
                    run = variant.plan.prepare([values[slot].data for slot in variant.inputs])
                    if self.slots is not slots:
                        return
                    self._begun = run, variant.outputs, held
                run, outputs, _ = self._begun
                run.run()
                results = run.outputs
            except Exception as error:
                if not is_failure_of_graph(error):
                    raise
                outputs, results, cause = recover(step, held, values, self.check_sites, error)
            if self.slots is slots:
                for slot, result in zip(outputs, results):
                    values[slot].data = result
            if self.slots is slots:
                self.slots, self.check_sites, self._begun = {}, {}, None
                self.armed = self.at_once = False
            if cause:
                raise cause


def _new_step(parent: Step, primitive: Primitive, attrs: Attrs, values: Sequence[Value], key: list[Any]) -> Step:
    op = primitive.specialize(attrs, tuple(value.spec for value in values))
    step = Step(parent, op, tuple(key[2:]), user_site() if profile.active else None)
    trie.extend(parent, tuple(key), step)
    return step


def _as_input(value: Value) -> object:
    return value.spec if type(computed(value)) is Buffer else (value.spec,)


def computed(value: Value) -> Any:
    """The buffer or number of `value`, running its graph if need be."""
    data = value.data
    if type(data) is Recorder:
        data.run("value read")
        data = value.data
    if isinstance(data, Buffer | int | float):
        return data
    if isinstance(data, Exception):
        raise RuntimeError(f"This tensor has no value, because computing it failed: {data}") from data
    raise RuntimeError("This tensor stands for an input of a traced function, and has no value to read.")


def peek(value: Value) -> np.ndarray:
    """A view of the elements. It must not be written to, or outlive the caller's hold on `value`."""
    data = computed(value)
    return data.array(value.spec) if type(data) is Buffer else uniform_array(data, value.spec)


def synchronize(reason: str = "synchronize") -> None:
    """Run what every thread has recorded."""
    with lock:
        for recorder in list(_recorders):
            recorder.run(reason)


class _State(threading.local):
    def __init__(self) -> None:
        self.recorder: Any = Recorder()  # a Tracer while a function is being traced
        self.grad_enabled = True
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
