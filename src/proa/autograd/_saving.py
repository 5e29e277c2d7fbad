"""Hooks that change how the tape holds what its gradients will need."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.autograd import engine
from proa._engine.core.autograd.tape import Custom, TapeNode, grad_mode
from proa._engine.core.primitives.elementwise import conform
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import Value
from proa._lib.gradients import as_gradient


class _Thread(threading.local):
    hooks: saved_tensors_hooks | None = None


_thread, _lock, _users = _Thread(), threading.Lock(), 0
_plain_init = TapeNode.__init__


class saved_tensors_hooks:
    """A context in which the tape keeps `pack_hook(tensor)` for each tensor, and `unpack_hook` gives it back."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._outer: list[saved_tensors_hooks | None] = []

    def __enter__(self) -> None:
        self._outer.append(_thread.hooks)
        _thread.hooks = self
        _count_user(1)

    def __exit__(self, *error: object) -> None:
        _thread.hooks = self._outer.pop()
        _count_user(-1)


def _count_user(change: int) -> None:
    """The tape's constructor is exchanged while hooks are in use, so that other programs pay nothing for them."""
    global _users
    with _lock:
        _users += change
        TapeNode.__init__ = _packing_init if _users else _plain_init  # type: ignore[method-assign, assignment]


def packed(value: Value) -> Callable[[], Value]:
    """Put `value` through this thread's hooks, if it has any, and return what brings it back."""
    hooks, spec = _thread.hooks, value.spec
    if hooks is None or value.data is None or (not spec.ndim and isinstance(value.data, int | float)):
        return lambda: value
    with grad_mode(False):
        kept = hooks.pack_hook(wrap(value))

    def unpacked() -> Value:
        with grad_mode(False):
            return conform(as_gradient("unpack_hook", hooks.unpack_hook(kept), spec, "result"), spec)._value

    return unpacked


class _Packed(Custom):
    def __init__(self, op: Any, parents: Sequence[Any], saved: Sequence[Value]) -> None:
        self.name, self.count, self.op, self.parents = op.name, len(op.outputs), op, parents
        self.saved = [packed(value) for value in saved]

    def backward(self, grads: list[Tensor | None]) -> Any:
        node = object.__new__(TapeNode)
        _plain_init(node, self.op, self.parents, [unpacked() for unpacked in self.saved])
        return engine.gradients_of(node, dict(enumerate(grads)) if self.op.primitive.has_many_outputs else grads[0])

    def release(self) -> None:
        self.saved = []


def _packing_init(node: TapeNode, op: Any, parents: Sequence[Any], saved: Sequence[Value]) -> None:
    if _thread.hooks is None or not saved or any(value.data is None for value in saved):
        _plain_init(node, op, parents, saved)
    elif op.primitive.has_many_outputs:
        _plain_init(node, _Packed(op, parents, saved), parents, ())
    else:
        _plain_init(node, 0, (TapeNode(_Packed(op, parents, saved), parents, ()),), ())
