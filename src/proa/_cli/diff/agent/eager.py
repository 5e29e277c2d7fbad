"""Puts a watch on a framework's layers, functions, loaders and optimizers."""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
import threading
from types import FrameType, FunctionType
from typing import Any, Callable

from .dialects import Paddle
from .events import Events
from .session import Place, Session
from .sites import is_users, site_of
from .trees import leaves

_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor"
_SPECIAL = [f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r", "i")]
_SPECIAL += ["__neg__", "__lt__", "__le__", "__gt__", "__ge__", "__getitem__", "__setitem__"]
_COMPUTES_NOTHING = re.compile(
    r"(is|in|set|get|enable|disable|save|load|create|register|check)(_|$)|.*(grad|guard|_to_static|declarative|jit)$"
    r"|(summary|flops|seed|batch|data|Print|print_|tolist|numel|shape|rank|size|dtype|depend|vmap|while_loop|cond)$"
)
_LIKE_NO_LAYER = re.compile(r"_?(Train|With|DataWrapper|DataParallel|.*GradReducer|Identity$|.*LossScale)")

Watch = Callable[[FrameType, Callable[..., Any], Any, Any], Any]


def _subclasses(kind: type) -> list[type]:
    children: list[type] = type.__subclasses__(kind)
    return [kind, *(each for child in children for each in _subclasses(child))]


def _place_of(optimizer: Any, frame: FrameType) -> Place:
    return Place(type(optimizer).__name__, type(optimizer).__name__, site_of(frame))


class _Batches:
    def __init__(self, iterator: Any, given: Callable[..., Any]) -> None:
        self._iterator, self._given = iterator, given

    def __iter__(self) -> _Batches:
        return self

    def __len__(self) -> int:
        return len(self._iterator)

    def __next__(self) -> Any:
        return self._given(self._iterator)

    next = __next__


class Watcher:
    def __init__(self, session: Session, dialect: Paddle) -> None:
        self._session, self._dialect, self._events = session, dialect, Events(session, dialect)
        self._programs = self._events.programs
        self._done: set[tuple[int, str]] = set()
        self._thread = threading.get_ident()
        session.release = f"{dialect.name}=={dialect.root.__version__}"
        session.framework = "proa" if "proa" in sys.modules else f"{dialect.title} {dialect.root.__version__}"

    def _watching(self, real: Callable[..., Any], watch: Watch, is_for_users: bool) -> Callable[..., Any]:
        events, session = self._events, self._session

        @functools.wraps(real)
        def call(*args: Any, **kwargs: Any) -> Any:
            if events.is_busy or threading.get_ident() != self._thread or os.getpid() != session.process:
                return real(*args, **kwargs)
            frame = sys._getframe().f_back
            if frame is None or (is_for_users and not is_users(frame)):
                return real(*args, **kwargs)
            events.is_busy = True
            try:
                return watch(frame, real, args, kwargs)
            finally:
                events.is_busy = False

        return call

    def _watch(self, owner: Any, name: str, watch: Watch, is_for_users: bool = False) -> None:
        real = inspect.getattr_static(owner, name, None)
        is_function = callable(real) and not isinstance(real, (type, staticmethod, classmethod))
        if is_function and (id(owner), name) not in self._done and (inspect.isroutine(real) or inspect.isclass(owner)):
            self._done.add((id(owner), name))
            setattr(owner, name, self._watching(real, watch, is_for_users))

    def attach(self) -> None:
        """Again after each import, which may have brought more of the framework."""
        dialect = self._dialect
        dialect.run_eagerly()
        for module in dialect.savers():
            for name in (name for name in dir(module) if name.startswith("save")):
                self._watch(module, name, self._save)
        functions = [(module, name) for module in dialect.modules() for name in dir(module)]
        functions += [(dialect.tensor_class(), name) for name in dialect.method_names()]
        functions = [pair for pair in functions if pair[1][0] != "_" and not _COMPUTES_NOTHING.match(pair[1])]
        for owner, name in functions + [(dialect.tensor_class(), name) for name in _SPECIAL]:
            self._watch(owner, name, functools.partial(self._call, name), True)
            self._session.watched.update([name] * ((id(owner), name) in self._done))
        for kind in (each for base in dialect.layer_classes() for each in _subclasses(base)):
            if "__call__" in vars(kind) or kind in dialect.layer_classes():
                self._watch(kind, "__call__", self._layer)
        for kind in (each for base in dialect.optimizer_classes() for each in _subclasses(base)):
            for name in {"step", "minimize"} & vars(kind).keys():
                self._watch(kind, name, self._step)
            if "apply_gradients" in vars(kind) and dialect.fluid is not None:
                self._watch(kind, "apply_gradients", self._programs.applying)
        for owner, name in dialect.differentiators():
            self._watch(owner, name, self._differentiator, True)
        for kind in dialect.random_operators():
            self._watch(kind, "__call__", functools.partial(self._call, f"random_{kind.__name__}"), True)
        for kind in dialect.loader_classes():
            self._watch(kind, "__iter__", self._loader)
        for kind in dialect.executor_classes():
            self._watch(kind, "run", self._programs.run)
            if dialect.fluid is not None:
                self._watch(
                    kind, "train_from_dataset", functools.partial(self._programs.feeders.train, self._programs.run)
                )
        self._programs.feeders.attach()

    def _save(self, frame: FrameType, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        moved, args = self._session.overlay.for_native_code, list(args)
        names = [name for name in ("dirname", "path", "path_prefix", "model_path") if name in kwargs]
        places = [place for place, item in enumerate(args) if isinstance(item, (str, os.PathLike))]
        if names:
            kwargs[names[0]] = moved(kwargs[names[0]])
        elif places:
            args[places[0]] = moved(args[places[0]])
        self._dialect.run_eagerly(False)  # Paddle exports nothing otherwise.
        try:
            return real(*args, **kwargs)
        finally:
            self._dialect.run_eagerly()

    def _call(self, name: str, frame: FrameType, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if leaves(FunctionType, [args, kwargs]):  # It will call the user's code.
            return self._events.watched(real, args, kwargs)
        return self._events.call(Place(name, name, site_of(frame)), real, args, kwargs)

    def _layer(self, frame: FrameType, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        layer, events = args[0], self._events
        if not self._dialect.has_tape and isinstance(layer, tuple(self._dialect.optimizer_classes())):
            return events.apply_gradients(_place_of(layer, frame), real, args, kwargs)
        if events.is_entering(layer) or (_LIKE_NO_LAYER.match(type(layer).__name__) and events.is_built_in(layer)):
            return events.watched(real, args, kwargs)
        return events.layer(site_of(frame), is_users(frame), real, args, kwargs)

    def _step(self, frame: FrameType, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        is_scaler = hasattr(args[0], "scale")
        optimizer = [*args[1:], *kwargs.values()][0] if is_scaler else args[0]
        if not self._dialect.is_eager():
            result = self._events.watched(real, args, kwargs)
            self._programs.keep_gradients(result[1])
            return result
        if leaves(FunctionType, [args, kwargs]):
            self._session.refuse(f"{type(optimizer).__name__} calls a closure, and such steps cannot be compared.")
        place = _place_of(optimizer, frame)
        return self._events.step(place, optimizer, functools.partial(real, *args, **kwargs))

    def _differentiator(self, frame: FrameType, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        weights = [x for x in leaves(self._dialect.tensor_class(), [args, kwargs]) if self._dialect.is_parameter(x)]

        def differentiate(frame: FrameType, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
            return self._events.differentiate(weights, function, args, kwargs)

        return self._watching(real(*args, **kwargs), differentiate, False)

    def _loader(self, frame: FrameType, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        def given(frame: FrameType, fetch: Callable[..., Any], args: Any, kwargs: Any) -> Any:
            return self._events.batch(fetch(*args)) if self._dialect.is_eager() else fetch(*args)

        return _Batches(real(*args, **kwargs), self._watching(next, given, False))
