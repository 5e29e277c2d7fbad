"""Which device graphs run on. There is one for the whole process, and values move to it when they are needed."""

from __future__ import annotations

import os

from proa import _backends
from proa._backends.xla import devices as xla
from proa._core import recorder
from proa._core.trie import trie

_inherited: list[object] = []


def current() -> str:
    """One of "cpu", "xla:cpu" and "gpu:N"."""
    return _backends.current if _backends.is_xla() else "cpu"


def use(device: str) -> None:
    """Run what is pending where it was recorded, and all that follows on `device`."""
    with recorder.lock:
        if device != current():
            recorder.synchronize("another device")
            _backends.current = _backends.on_host if device == "cpu" else device
            trie.clear()


def wait() -> None:
    """Return when every op called so far has run."""
    recorder.synchronize()
    if _backends.is_xla():
        xla.wait(current())


def _after_fork() -> None:
    """XLA's threads are gone in a child, so it computes on the host, and must not even free XLA's plans."""
    if _backends.is_xla():
        _inherited.append(trie.forget())
        _backends.current = _backends.on_host


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
