"""Switches that decide whether ops are put on the tape. Each thread has its own setting."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any

from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.recorder import state


class _Mode:
    enabled: bool
    _outer: dict[int, list[bool]]  # the settings to return to, by thread, so that one object can be shared and nested

    def __new__(cls, func: Any = None) -> Any:
        self = super().__new__(cls)
        self._outer = {}
        return self(func) if callable(func) else self

    def __enter__(self) -> None:
        self._outer.setdefault(threading.get_ident(), []).append(state.grad_enabled)
        state.grad_enabled = self.enabled

    def __exit__(self, *error: object) -> None:
        state.grad_enabled = self._outer[threading.get_ident()].pop()

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with grad_mode(self.enabled):
                return func(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The mode holds while the generator runs, and not while its consumer does.
            generator = func(*args, **kwargs)
            resume, message = generator.send, None
            while True:
                try:
                    with grad_mode(self.enabled):
                        item = resume(message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = generator.send, (yield item)
                except BaseException as error:
                    resume, message = generator.throw, error

        return functools.wraps(func)(generate if inspect.isgeneratorfunction(func) else call)


class no_grad(_Mode):
    """A context, or a decorator, in which results need no gradient."""

    enabled = False


class enable_grad(_Mode):
    """A context, or a decorator, that undoes an enclosing `no_grad`."""

    enabled = True


class set_grad_enabled(_Mode):
    """Turn gradients on or off at once. As a context or a decorator, the change is limited to its body."""

    def __new__(cls, mode: bool) -> Any:
        return super().__new__(cls)

    def __init__(self, mode: bool) -> None:
        self.enabled = bool(mode)
        self._before: bool | None = state.grad_enabled
        state.grad_enabled = self.enabled

    def _undo(self) -> None:
        if self._before is not None:
            state.grad_enabled, self._before = self._before, None

    def __enter__(self) -> None:
        self._undo()
        super().__enter__()

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        self._undo()
        return super().__call__(func)


def is_grad_enabled() -> bool:
    """Whether this thread's ops are being put on the tape."""
    return state.grad_enabled
