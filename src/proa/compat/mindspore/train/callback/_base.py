"""The base of callbacks, and what they are told."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from proa.compat.mindspore._tensor import Tensor

__all__ = ["Callback", "RunContext", "LambdaCallback"]

_EVENTS = ("begin", "epoch_begin", "step_begin", "step_end", "epoch_end", "end")


class _InternalCallbackParam(dict[str, Any]):
    """A dict whose keys are attributes too."""

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise _NoSuchField(f"The callback's parameters have no {key!r}; they have {list(self)}.") from None

    def __setattr__(self, key: str, value: Any) -> None:
        self[key] = value


class _NoSuchField(AttributeError, KeyError):
    """The original raises KeyError, and `hasattr` needs AttributeError."""


class RunContext:
    """The state of a run, and a way to stop it."""

    def __init__(self, original_args: dict[str, Any]) -> None:
        if not isinstance(original_args, dict):
            raise TypeError(f"RunContext: original_args must be a dict, got {type(original_args).__name__}.")
        self._original_args, self._stop_requested = original_args, False

    def original_args(self) -> Any:
        """The fields, such as `cur_epoch_num`, `cur_step_num`, `net_outputs` and `train_network`."""
        return self._original_args

    def request_stop(self) -> None:
        """End the run after this step."""
        self._stop_requested = True

    def get_stop_requested(self) -> bool:
        """Whether `request_stop` was called."""
        return self._stop_requested


class Callback:
    """Has `begin`, `epoch_begin`, `step_begin`, `step_end`, `epoch_end` and `end`, each given the `RunContext`.

    `on_train_<event>` and `on_eval_<event>` call those, unless a subclass defines them itself.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        return None


def _ignore(self: Callback, run_context: RunContext) -> None:
    """Does nothing, unless a subclass defines it."""


def _forwarding(event: str) -> Callable[..., None]:
    def forward(self: Callback, run_context: RunContext) -> None:
        """Calls the method of the older name."""
        getattr(self, event)(run_context)

    return forward


for _event in _EVENTS:
    setattr(Callback, _event, _ignore)
    setattr(Callback, f"on_train_{_event}", _forwarding(_event))
    setattr(Callback, f"on_eval_{_event}", _forwarding(_event))


class _CallbackManager(Callback):
    """Passes each event on to several callbacks."""

    def __init__(self, callbacks: Any) -> None:
        self._callbacks = (
            list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks] * (callbacks is not None)
        )

    def __getattribute__(self, name: str) -> Any:
        if not name.endswith(("begin", "end")):
            return super().__getattribute__(name)
        return lambda run_context: [getattr(each, name)(run_context) for each in self._callbacks]


def _set_cur_net(net: Any) -> None:
    """Nothing: a checkpoint is taken from the network itself."""


class LambdaCallback(Callback):
    """A callback of functions, each under the name of its method, such as `on_train_epoch_end`."""

    def __init__(self, **functions: Callable[[RunContext], Any] | None) -> None:
        if unknown := [name for name in functions if not hasattr(Callback, name)]:
            raise TypeError(f"LambdaCallback: a callback has no methods {unknown}.")
        vars(self).update({name: function for name, function in functions.items() if function is not None})


@contextlib.contextmanager
def entered(callbacks: list[Callback]) -> Iterator[list[Callback]]:
    if wrong := [each for each in callbacks if not isinstance(each, Callback)]:
        raise TypeError(f"callbacks must be Callback objects, got {wrong[0]!r:.80}.")
    with contextlib.ExitStack() as stack:
        given = [stack.enter_context(each) for each in callbacks]
        yield [new if isinstance(new, Callback) else old for new, old in zip(given, callbacks)]


def notifier(callbacks: list[Any], mode: str, run: RunContext, *, skips_old: bool = False) -> Callable[..., None]:
    """A function that tells all of an event. With `skips_old`, methods of the older names are not called."""
    methods = {event: [getattr(each, f"on_{mode}_{event}") for each in callbacks] for event in _EVENTS}
    if skips_old:
        for event, found in methods.items():
            inherited = getattr(Callback, f"on_{mode}_{event}")
            found[:] = [method for method in found if getattr(method, "__func__", None) is not inherited]

    def notify(event: str) -> None:
        for method in methods[event]:
            method(run)

    return notify


def mean_loss(outputs: Any) -> Any:
    """The mean of a step's first output."""
    loss = outputs[0] if isinstance(outputs, tuple | list) and outputs else outputs
    return float(np.mean(np.array(loss))) if isinstance(loss, Tensor) else loss


def _handle_loss(outputs: Any) -> Any:
    """For programs' own callbacks: of several outputs, the first stays a tensor."""
    return outputs[0] if isinstance(outputs, tuple | list) and isinstance(outputs[0], Tensor) else mean_loss(outputs)


def step_in_epoch(state: Any) -> int:
    return (state.cur_step_num - 1) % state.batch_num + 1
