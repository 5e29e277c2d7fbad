"""Loaders and data sets that feed a program by themselves, made to go through `feed`, where batches can be given."""

from __future__ import annotations

import inspect
from types import FrameType
from typing import Any, Callable, Iterator

from .dialects import Paddle


class _Started:
    """An iterable loader, in the place of one that is started and reset."""

    def __init__(self, loader: Any, variables: list[Any], place: Any, running: list[_Started]) -> None:
        self._loader, self._place, self._running = loader, place, running
        self.variables, self.iterable = variables, False
        self.batches: Iterator[Any] = iter(())

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._loader, name)
        if not name.startswith(("set_", "decorate_")):
            return method

        def set_source(*args: Any, **kwargs: Any) -> _Started:
            method(**{**inspect.signature(method).bind(*args, **kwargs).arguments, "places": self._place})
            return self

        return set_source

    def start(self) -> None:
        self.reset()
        self.batches = iter(self._loader())
        self._running.append(self)

    def reset(self) -> None:
        self._running[:] = [other for other in self._running if other is not self]


class Feeders:
    def __init__(self, dialect: Paddle) -> None:
        self._dialect, self._is_attached = dialect, False
        self._running: list[_Started] = []

    def attach(self) -> None:
        io: Any = getattr(self._dialect.fluid, "io", None)
        if self._is_attached or not hasattr(io, "PyReader"):
            return
        self._is_attached = True
        io.DataLoader.from_generator = staticmethod(self._iterable(io.DataLoader.from_generator))
        io.PyReader = self._dialect.fluid.reader.PyReader = self._iterable(io.PyReader)

    def _iterable(self, make: Callable[..., Any]) -> Callable[..., Any]:
        def made(*args: Any, **kwargs: Any) -> Any:
            given = inspect.signature(make).bind(*args, **kwargs).arguments
            if given.get("iterable", True) or self._dialect.is_eager():
                return make(*args, **kwargs)
            loader = make(**{**given, "iterable": True, "return_list": False})
            return _Started(loader, given["feed_list"], self._dialect.fluid.CPUPlace(), self._running)

        return made

    def next_feed(self, program: Any) -> Any:
        """From the loader of `program`, or for a clone the last that was started. None if there is none."""
        block = program.global_block()
        fitting = [each for each in self._running if all(block.has_var(v.name) for v in each.variables)]
        own = [each for each in fitting if each.variables[0].block.program is program] or fitting
        if not own:
            return None
        batch = next(own[-1].batches, None)
        if batch is None:
            raise self._dialect.fluid.core.EOFException("There is no next data.")
        return batch

    def train(
        self, run: Callable[..., Any], frame: FrameType, real: Callable[..., Any], args: Any, kwargs: Any
    ) -> None:
        """`train_from_dataset`, as a `run` for each batch."""
        given, fluid = inspect.signature(real).bind(*args, **kwargs).arguments, self._dialect.fluid
        executor = args[0]
        for feed in fluid.io.DataLoader.from_dataset(given["dataset"], [fluid.CPUPlace()], drop_last=False):
            options = {"program": given.get("program"), "feed": feed, "scope": given.get("scope")}
            run(frame, inspect.unwrap(type(executor).run), (executor,), options)
