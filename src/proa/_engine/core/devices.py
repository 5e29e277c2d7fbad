"""Which device graphs run on. There is one for the whole process, and values move to it when they are needed."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from proa._engine import backends
from proa._engine.backends.xla import devices as xla
from proa._engine.core import recorder
from proa._engine.core.tensor import Tensor, filled, wrap
from proa._engine.core.trie import trie
from proa._engine.core.value import Value
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.spec import Spec

_inherited: list[object] = []


def current() -> str:
    """One of "cpu", "xla:cpu" and "gpu:N"."""
    return backends.current if backends.is_xla() else "cpu"


def use(device: str) -> None:
    """Run what is pending where it was recorded, and all that follows on `device`."""
    with recorder.lock:
        if device != current():
            recorder.synchronize("another device")
            backends.switch(backends.on_host if device == "cpu" else device)
            trie.clear()


def wait() -> None:
    """Return when every op called so far has run."""
    recorder.synchronize()
    if backends.is_xla():
        xla.wait(current())


def _is_compiling() -> bool:
    return backends.is_xla() and type(recorder.state.recorder) is recorder.Recorder


@contextlib.contextmanager
def setting_up() -> Iterator[None]:
    """Run the ops of this block on the host, for work that is done once: XLA would compile each shape of it."""
    if not _is_compiling():
        yield
        return
    with recorder.lock:
        recorder.synchronize("setting up")
        device, before = backends.current, (trie.root, trie.pieces, trie.nbytes)
        try:
            trie.forget()
            backends.switch(backends.on_host)
            try:
                yield
            finally:
                recorder.synchronize("setting up")
        finally:
            trie.root, trie.pieces, trie.nbytes = before
            backends.switch(device)


def starting_state(value: Value, spec: Spec | None = None) -> Value:
    """`value`, as the first that some training state holds. On XLA it gets a buffer, and `spec` if that is given.

    The first step is then the same graph as later ones, and is not compiled apart.
    """
    spec = spec or value.spec
    if not _is_compiling() or (isinstance(value.data, Buffer) and spec is value.spec):
        return value
    return Value(spec, Buffer.holding(recorder.peek(value), spec))


def filled_state(spec: Spec, number: float) -> Tensor:
    """Training state that starts with `number` in every element."""
    return wrap(starting_state(filled(spec, number)._value))


def _after_fork() -> None:
    """XLA's threads are gone in a child, so it computes on the host, and must not even free XLA's plans."""
    if backends.is_xla():
        _inherited.append(trie.forget())
        backends.current = backends.on_host


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
