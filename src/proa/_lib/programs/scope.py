"""Where the values of persistable variables live between runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from proa._engine.core import views
from proa._engine.core.random import Stream
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import Value
from proa._lib.arguments import converted
from proa._lib.places import resolve


class Entry:
    """One name in a scope. It is its own `get_tensor()`, and converts to an array."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._tensor: Tensor | None = None

    def get_tensor(self) -> Entry:
        """The handle that reads and replaces the value."""
        return self

    def set(self, array: Any, place: Any = None) -> None:
        """Replace the value with a copy of `array`."""
        resolve("set", place)
        self._store(converted(array if isinstance(array, Tensor) else np.asarray(array), None)._value)

    def shape(self) -> list[int]:
        """The sizes of the axes."""
        return self._read().shape

    _get_dims = shape

    def _is_initialized(self) -> bool:
        return self._tensor is not None

    def _store(self, value: Value) -> None:
        # Prepared runs hold the tensor, so it stays the same object.
        if self._tensor is None:
            self._tensor = wrap(value)
            self._tensor.name = self._name
            return
        spec = self._tensor._value.spec
        views.write(self._tensor, value)
        Scope._changes += self._tensor._value.spec is not spec

    def _read(self) -> Tensor:
        if self._tensor is None:
            raise RuntimeError(f"{self._name} has no value in this scope. Run the startup program first.")
        return self._tensor

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._read().__array__(dtype, copy)


class Scope:
    """Values by name: parameters, optimizer state and other persistable variables."""

    _changes = 0  # to what a prepared run may rely on, in any scope

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._parent: Scope | None = None
        self._streams: dict[object, Stream] = {}  # of the programs that have a seed of their own

    def var(self, name: str) -> Entry:
        """The entry `name` of this scope, made empty if there is none."""
        if name not in self._entries:
            Scope._changes += self.find_var(name) is not None
            self._entries[name] = Entry(name)
        return self._entries[name]

    def find_var(self, name: str) -> Entry | None:
        """The entry `name` of this scope or one around it, or None."""
        return self._entries.get(name) or (self._parent.find_var(name) if self._parent else None)

    def local_var_names(self) -> list[str]:
        """The names in this scope itself."""
        return list(self._entries)

    def new_scope(self) -> Scope:
        """A scope that also sees the entries of this one."""
        inner = Scope()
        inner._parent = self
        return inner

    def _has(self, name: str) -> bool:
        return (entry := self.find_var(name)) is not None and entry._is_initialized()

    def _read(self, name: str) -> Tensor:
        return (self.find_var(name) or Entry(name))._read()

    def _store(self, name: str, tensor: Tensor) -> None:
        (self.find_var(name) or self.var(name))._store(tensor._value)

    def _share(self, name: str, tensor: Tensor) -> None:
        """Make `tensor` itself the value, so that a write to either is seen in both."""
        self.var(name)._tensor = tensor
        Scope._changes += 1


_current = [Scope()]


def global_scope() -> Scope:
    """The scope that runs use unless they are given another."""
    return _current[-1]


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Make `scope` the global scope for the length of a block."""
    if not isinstance(scope, Scope):
        raise TypeError(f"scope_guard: expected a Scope, got {type(scope).__name__}.")
    _current.append(scope)
    try:
        yield
    finally:
        _current.pop()
