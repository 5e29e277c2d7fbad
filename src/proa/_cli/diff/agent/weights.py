"""The parameters that a run has met: their first values, their gradients and their updates."""

from __future__ import annotations

import collections
from typing import Any, Callable, Mapping

import numpy as np

from .dialects import Paddle
from .measures import GRADIENT, VALUE, size_of
from .recording import Array, array_of
from .session import Place, Session

_NOISE = 0.05  # of the largest gradient in a layer. A bias before a norm has only rounding for a gradient.
_ROUNDING = 1e-6 / 2e-4  # so that a weight's own last bits are within the tolerance of its update


def _layer_of(name: str) -> str:
    return name.rpartition(".")[0]


def check_gradients(
    session: Session, key: str, ours: Mapping[str, Array], place_of: Callable[[str], Place]
) -> dict[str, tuple[Array, float]]:
    """On the second side, gives those of the first, each with the size below which it is noise."""
    met = {name: session.meet(f"{key} gradient {name}", array) for name, array in ours.items()}
    theirs = {name: array for name, array in met.items() if array is not None}
    sizes: dict[str, float] = collections.defaultdict(float)
    for name, array in theirs.items():
        sizes[_layer_of(name)] = max(sizes[_layer_of(name)], size_of(array.elements, GRADIENT))
    least = _NOISE**2 * float(np.median([*sizes.values(), 0]))
    floors = {name: max(_NOISE * sizes[_layer_of(name)], least) for name in theirs}
    for name in reversed(list(theirs)):  # as the backward pass comes to them
        what = f"the gradient of {name}"
        session.compare(place_of(name), what, theirs[name], ours[name], GRADIENT, floor=floors[name], group="gradients")
    return {name: (array, floors[name]) for name, array in theirs.items()}


def check_update(
    session: Session, place: Place, name: str, before: Array, theirs: Array, ours: Array, counted: Any = None,
    least: float = 0.0,
) -> None:  # fmt: skip
    """Where the gradients were not made equal, only the elements that are `counted` are compared: True if sparse."""
    if before.elements.dtype.kind != "f" or theirs.shape != ours.shape:
        session.compare(place, f"the new value of {name}", theirs, ours, group="updates")
        return
    steps = [(array.elements - before.elements) * (True if counted is None else counted) for array in (theirs, ours)]
    kind = VALUE if counted is None else GRADIENT
    more: dict[str, Any] = {"floor": max(_ROUNDING * size_of(before.elements, kind), least)}
    more["is_sparse"] = counted is True
    more["equal"] = ["the weights"] + ["the gradients"] * (counted is not True)
    changes = [array_of(step, before.dtype) for step in steps]
    session.compare(place, f"the update of {name}", changes[0], changes[1], kind, group="updates", **more)


class Weights:
    def __init__(self, session: Session, dialect: Paddle) -> None:
        self._session, self._dialect = session, dialect
        self.tensors: dict[str, Any] = {}
        self.places: dict[str, Place] = {}  # of the layer or call that used each last
        self.names: dict[int, str] = {}

    def add(self, name: str, tensor: Any, place: Place) -> None:
        """The second side takes the value of the first."""
        if id(tensor) not in self.names:
            self.names[id(tensor)], self.tensors[name], self.places[name] = name, tensor, place
            ours = self._dialect.array(tensor)
            theirs = self._session.meet(f"first {name}", ours)
            if theirs is not None and (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):
                self._session.compare(place, f"the parameter {name}", theirs, ours)
            if theirs is not None:
                self._dialect.assign(tensor, theirs)

    def check_statistic(self, key: str, name: str, place: Place) -> None:
        ours = self._dialect.array(self.tensors[name])
        theirs = self._session.meet(f"{key} {name}", ours)
        if theirs is not None:
            self._session.compare(place, f"the new value of {name}", theirs, ours, floor=1e-3)
            self._dialect.assign(self.tensors[name], theirs)

    def step(
        self, place: Place, rate: float | None, gradients: Mapping[str, Array], run: Callable[[dict[str, Array]], Any]
    ) -> Any:
        """`run` takes the gradients that are to stand for its own, and updates the weights."""
        session, dialect, key = self._session, self._dialect, self._session.key("update")
        given = check_gradients(session, key, gradients, self.places.__getitem__)
        if rate is not None:
            theirs = session.meet(f"{key} rate", array_of(rate, "float32"))
            if theirs is not None:
                session.compare(place, "the learning rate", theirs, array_of(rate, "float32"), group="rates")
        trained = {name: tensor for name, tensor in self.tensors.items() if dialect.needs_gradient(tensor)}
        before = {name: dialect.array(tensor) for name, tensor in trained.items()}
        result = run({name: array for name, (array, _) in given.items()})
        for name, tensor in trained.items():
            ours = dialect.array(tensor)
            theirs = session.meet(f"{key} {name}", ours)
            if theirs is not None:
                check_update(session, place, name, before[name], theirs, ours, None if name in given else True)
                dialect.assign(tensor, theirs)
        session.end_step()
        return result
