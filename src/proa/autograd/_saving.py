"""Hooks that change how the tape holds what its gradients will need."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.autograd import engine
from proa._engine.core.autograd.tape import Custom, TapeNode, grad_mode, next_number, watchers
from proa._engine.core.primitives.elementwise import conform
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import Value
from proa._lib.gradients import as_gradient


class _Thread(threading.local):
    hooks: saved_tensors_hooks | None = None


_thread = _Thread()


class saved_tensors_hooks:
    """A context in which the tape keeps `pack_hook(tensor)` for each tensor, and `unpack_hook` gives it back."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._outer: list[saved_tensors_hooks | None] = []

    def __enter__(self) -> None:
        self._outer.append(_thread.hooks)
        _thread.hooks = self
        watchers.append(_pack)

    def __exit__(self, *error: object) -> None:
        _thread.hooks = self._outer.pop()
        watchers.remove(_pack)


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
        node = TapeNode(self.op, self.parents, ())
        node.saved = [unpacked() for unpacked in self.saved]
        return engine.gradients_of(node, dict(enumerate(grads)) if self.op.primitive.has_many_outputs else grads[0])

    def release(self) -> None:
        self.saved = []


def _pack(node: TapeNode) -> None:
    if _thread.hooks is None or not node.saved or any(value.data is None for value in node.saved):
        return
    step, node.saved = _Packed(node.op, node.parents, node.saved), ()
    if step.op.primitive.has_many_outputs:
        node.op = step
    else:  # The node becomes the port of its one result.
        node.op, node.parents, node.number = 0, (TapeNode(step, node.parents, ()),), next_number()
