"""Static programs. What the user's calls made is fetched too, and the second side is fed the first's draws."""

from __future__ import annotations

import inspect
import re
from types import FrameType
from typing import Any, Callable, NamedTuple

import numpy as np

from .dialects import Paddle, found
from .feeders import Feeders
from .recording import array_of
from .session import Place, Session
from .sites import site_of
from .trees import leaves
from .weights import check_gradients, check_update


class _Noted(NamedTuple):
    key: str
    place: Place
    variable: Any
    program: Any
    is_random: bool
    stand_in: Any = None  # which the rest of the program reads, and is fed the other side's value


_LEAST_MOVE = 1e-4  # of a statistic. The mean of what is centred already moves only by rounding.
_STEADIED = re.compile(r"(?i)conv|fc$|linear|\w*norm(\dd)?$")


class Programs:
    def __init__(self, session: Session, dialect: Paddle) -> None:
        self._session, self._dialect = session, dialect
        self.feeders = Feeders(dialect)
        self._noted: dict[int, _Noted] = {}
        self._gradients: dict[tuple[int, str], tuple[Any, Any]] = {}  # by program and weight

    @property
    def _api(self) -> Any:
        return [*found(self._dialect.root, "static"), self._dialect.fluid][0]

    @property
    def is_inner(self) -> bool:
        """Whether calls go to a loop or a branch."""
        return bool(getattr(self._api.default_main_program(), "current_block_idx", 0))

    def note(self, key: str, place: Place, result: Any, is_random: bool) -> Any:
        program = self._api.default_main_program()
        kinds = tuple(found(self._api, "Variable") + found(self._dialect.root, "pir.Value"))
        is_inner = self.is_inner
        for index, variable in enumerate([] if is_inner else leaves(kinds, result)):
            if not variable.persistable and "ARRAY" not in str(getattr(variable, "type", "")):
                self._noted.setdefault(id(variable), _Noted(f"{key} {index}", place, variable, program, is_random))
        if self._session.is_second and not is_inner and _STEADIED.match(place.kind):
            result = self._steadied(result)
        if is_inner and is_random:
            self._session.refuse(f"the draws of {place.name} at {place.site.text}, in a loop, cannot be compared.")
        return result

    def _steadied(self, variable: Any) -> Any:
        """The value that is fed, with the gradient of `variable`. Otherwise rounding would grow from kink to kink."""
        noted = self._noted.get(id(variable))
        if noted is None or noted.stand_in is not None or variable.lod_level:
            return variable
        own, stand_in = variable * 1.0, variable * 1.0
        own.stop_gradient = stand_in.stop_gradient = True
        self._noted[id(variable)] = noted._replace(stand_in=stand_in)
        return (variable - own) + stand_in

    def keep_gradients(self, pairs: Any, *, copies: bool = False) -> None:
        """Fluid adds the decay to a gradient in place, so there they are copied first."""
        program = self._api.default_main_program()
        for weight, grad in pairs:
            is_dense = grad is not None and "ROWS" not in str(getattr(grad, "type", ""))
            if (id(program), weight.name) not in self._gradients:
                kept = None if not is_dense else self._copied(program, weight, grad) if copies else grad
                self._gradients[id(program), weight.name] = program, kept

    @staticmethod
    def _copied(program: Any, weight: Any, grad: Any) -> Any:
        if not hasattr(program, "_optimized_guard"):
            return grad * 1.0
        with program._optimized_guard([weight, grad]):  # so that a clone for testing leaves it out
            return grad * 1.0

    def applying(self, frame: FrameType, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if not self._dialect.is_eager():
            self.keep_gradients([*args[1:], *kwargs.values()][0], copies=not self._session.is_second)
        return real(*args, **kwargs)

    def _noted_in(self, program: Any) -> list[_Noted]:
        """In a clone, they are found by name."""
        own = [each for each in self._noted.values() if each.program is program]
        if own or not hasattr(program.global_block(), "has_var"):
            return own
        named = {each.variable.name: each for each in self._noted.values()}
        block = program.global_block()
        return [each._replace(variable=block.var(name)) for name, each in named.items() if block.has_var(name)]

    def _trained_by(self, program: Any) -> dict[str, Any]:
        """The gradient of each weight that it trains, or None if that is sparse. In a clone, they are found by name."""
        own = {name: grad for (_, name), (owner, grad) in self._gradients.items() if owner is program}
        block = program.global_block()
        if own or not hasattr(block, "has_var"):
            return own
        every = {name: grad for (_, name), (_, grad) in self._gradients.items() if block.has_var(name)}
        made = {name for op in block.ops for name in op.output_arg_names}
        dense = {name: block.var(grad.name) for name, grad in every.items() if grad is not None and grad.name in made}
        return dense and {**{name: None for name, grad in every.items() if grad is None}, **dense}

    def _fed(self, key: str, feed: Any) -> dict[str, Any]:
        if isinstance(feed, (list, tuple)) and len(feed) != 1:
            self._session.refuse("a program that runs on several places cannot be compared. Use one.")
        feed = dict(feed[0] if isinstance(feed, (list, tuple)) else feed)
        for name, value in feed.items():
            levels = value.recursive_sequence_lengths() if hasattr(value, "recursive_sequence_lengths") else []
            if levels and sum(levels[-1]) != value.shape()[0]:  # A data set counts the elements of a dense slot.
                levels, feed[name] = [], np.array(value)
            rows = self._session.meet(f"{key} feed {name}", array_of(value))
            met = [self._session.meet(f"{key} feed {name} {n}", array_of(level)) for n, level in enumerate(levels)]
            lengths = [level.elements.tolist() for level in met if level is not None]
            if rows is not None and lengths:
                feed[name] = self._dialect.fluid.create_lod_tensor(
                    rows.elements.copy(), lengths, self._dialect.root.CPUPlace()
                )
            elif rows is not None:
                feed[name] = rows.elements.copy()
        return feed

    def run(self, frame: FrameType, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        session, given = self._session, inspect.signature(real).bind(*args, **kwargs).arguments
        program = given.get("program")
        program = self._api.default_main_program() if program is None else program
        program = getattr(program, "_program", program) if "Compiled" in type(program).__name__ else program
        given["feed"] = given.get("feed") or self.feeders.next_feed(program)
        if not given["feed"] and not given.get("fetch_list"):  # It sets up the parameters.
            return real(*args, **kwargs)
        place, key = Place("Executor.run", "Executor.run", site_of(frame)), session.key("run")
        if not given.get("feed"):
            session.refuse(f"the program that is run at {place.site.text} has no feed, so its batches cannot be given.")
        scope, session.drifts = given.get("scope") or self._api.global_scope(), True
        names = sorted(weight.name for weight in program.global_block().all_parameters())
        session.agree_on(key, place, "the parameters", names)
        weights = {name: scope.find_var(name).get_tensor() for name in names}
        before = {name: array_of(tensor) for name, tensor in weights.items()}
        for name, tensor in weights.items():
            theirs = session.meet(f"{key} before {name}", before[name])
            if theirs is not None and theirs.shape != before[name].shape:
                session.compare(place, f"the parameter {name}", theirs, before[name])
            if theirs is not None:
                before[name] = theirs
                tensor.set(theirs.elements.copy(), self._dialect.root.CPUPlace())

        feed, noted = self._fed(key, given["feed"]), self._noted_in(program)
        for each in noted:
            fed = each.variable if each.is_random else each.stand_in
            theirs = None if fed is None else session.recorded(f"{key} {each.key}")
            if theirs is not None and theirs.is_whole:
                feed[fed.name] = theirs.elements.copy()
        trained = self._trained_by(program)
        gradients = {name: grad for name, grad in trained.items() if grad is not None}
        wanted = given.get("fetch_list")
        wanted = [] if wanted is None else list(wanted) if isinstance(wanted, (list, tuple)) else [wanted]
        as_numpy = given.get("return_numpy", True)
        fetches = [*wanted, *(each.variable for each in noted), *gradients.values()]
        given.update(program=program, feed=feed, fetch_list=fetches, return_numpy=False)
        results = real(given.pop(next(iter(given))), **given)
        arrays = iter([array_of(result) for result in results[len(wanted) :]])

        for each, ours in zip(noted, arrays):
            theirs = session.meet(f"{key} {each.key}", ours, each.is_random)
            if theirs is not None and not each.is_random:
                session.compare(each.place, "the output", theirs, ours, equal=["the feed", "the weights"])
                if ours.elements.size == 1 and ours.elements.dtype.kind == "f" and "accuracy" not in each.place.kind:
                    session.note_loss(theirs, ours)
        dense = {name: grad for name, grad in zip(gradients, arrays) if grad.shape == before[name].shape}
        met = check_gradients(session, key, dense, lambda name: place)
        for name in names:
            ours = array_of(scope.find_var(name).get_tensor())
            theirs = session.meet(f"{key} after {name}", ours)
            if theirs is not None and name not in trained:
                check_update(session, place, name, before[name], theirs, ours, least=_LEAST_MOVE)
            elif theirs is not None:
                # Adam makes a whole step of a gradient that is only rounding.
                counted = np.abs(met[name][0].elements) > met[name][1] if name in met else True
                check_update(session, place, name, before[name], theirs, ours, counted)
        if trained:
            session.end_step()
        return [np.array(result) if as_numpy else result for result in results[: len(wanted)]]
