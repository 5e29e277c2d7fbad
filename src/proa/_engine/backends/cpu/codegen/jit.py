"""Kernels come from the disk cache, or are compiled on the other cores while lowering goes on."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import marshal
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from proa._engine.backends.cpu import cache, host
from proa._engine.backends.cpu.codegen import machine
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.ir import profile
from proa._engine.ir.dtypes import DType

_MAX_COMPILERS = 8  # threads, beyond which lowering cannot keep them busy
_PLAIN = frozenset([bool, int, float, str, DType])

_waiting: deque[Kernel] = deque()
_compilers: list[threading.Thread] = []
unfilled: deque[tuple[np.ndarray, Sequence[Kernel | int]]] = deque()


def _digest_of_generators() -> str:
    """Of all the source that decides what a generator writes. Empty where proa is installed without it."""
    cpu = Path(__file__).parents[1]
    folders = cpu, cpu / "codegen", cpu / "kernels", cpu.parents[1] / "ir"
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"\0".join(sources)).hexdigest() if sources else ""


_GENERATORS = _digest_of_generators()  # now, since the files may be replaced while this process runs


def _key_of(*parts: Any) -> str:
    return hashlib.sha256(repr((*parts, *machine.settings())).encode()).hexdigest()


def _is_plain(option: Any) -> bool:
    """Whether its `repr` says all there is to it."""
    return type(option) in _PLAIN or (isinstance(option, tuple) and all(map(_is_plain, option)))


class Kernel:
    """Its object code is cached by its source. Writing that takes milliseconds, so a `recipe` leads there as well."""

    def __init__(self, name: str, write: Callable[[], Builder], recipe: str | None) -> None:
        self._name, self._compiling, self._address = name, threading.RLock(), 0
        self._source, self._imports, self._image = "", dict[str, int](), None
        self.arguments: tuple[str, ...]  # names of the words that it reads, in order
        if recipe and (known := cache.load(recipe)):
            self._key, self.arguments = marshal.loads(known)
            self._image = cache.load(self._key)
        if self._image is not None:
            return
        code = write()
        self.arguments, self._target = tuple(code.arguments), code.target
        self._source, self._imports = code.source(name), code.imports
        self._key = _key_of(self._source)
        if recipe and not code.imports:
            cache.store(recipe, marshal.dumps((self._key, self.arguments)))
        self._image = cache.load(self._key)
        if self._image is None:
            _waiting.append(self)
            _start_compiler()

    def _compiled(self) -> bytes:
        with self._compiling:
            if self._image is None:
                self._image = machine.compiled(self._source, self._target)
                cache.store(self._key, self._image)
            return self._image

    @property
    def address(self) -> int:
        """Asking for it waits for the compiler, so lowering passes the kernel itself on."""
        if not self._address:
            if self._image is None:
                _help_compilers()
            self._address = machine.link([self._compiled()], [self._name], self._imports)[self._name]
            self._source = ""
        return self._address


def generated(generator: Callable[..., Builder]) -> Callable[..., Kernel]:
    """Decorate a function that builds code from hashable options. It then gives the kernel."""

    @functools.cache
    def for_target(target: host.Target, *options: Any) -> Kernel:
        is_described = _GENERATORS and generator.__module__.startswith("proa.") and _is_plain(options)
        recipe = _key_of(_GENERATORS, generator.__module__, generator.__name__, options) if is_described else None
        return Kernel(generator.__name__.strip("_"), functools.partial(generator, *options), recipe)

    return functools.wraps(generator)(lambda *options: for_target(host.target(), *options))


def _compile_waiting() -> None:
    # An error is met again by whoever asks for the address.
    with contextlib.suppress(IndexError, RuntimeError):
        while True:
            _waiting.popleft()._compiled()


def _start_compiler() -> None:
    _compilers[:] = filter(threading.Thread.is_alive, _compilers)
    if len(_compilers) < min(host.thread_count() - 1, _MAX_COMPILERS):
        with contextlib.suppress(RuntimeError):  # At exit no thread can start.
            (thread := threading.Thread(target=_compile_waiting, name="proa compiler")).start()
            _compilers.append(thread)


def _help_compilers() -> None:
    start = time.perf_counter_ns()
    _compile_waiting()
    _join_compilers()
    if profile.active:
        profile.active.add("compiling", start, time.perf_counter_ns())


def _join_compilers() -> None:
    for thread in list(_compilers):
        thread.join()


@functools.cache
def table_of(kernels: tuple[Kernel | int, ...]) -> np.ndarray:
    """An array that has their addresses after `fill_tables`. It lasts, since plans hold its own."""
    unfilled.append((table := np.zeros(len(kernels), np.int64), kernels))
    return table


def fill_tables() -> None:
    while unfilled:
        table, kernels = entry = unfilled[0]
        table[:] = [kernel if isinstance(kernel, int) else kernel.address for kernel in kernels]
        if unfilled and unfilled[0] is entry:  # unless a signal handler has done it
            unfilled.popleft()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_join_compilers)
