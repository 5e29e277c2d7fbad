"""What happens at each watched layer and call: its tensors meet the other side's, and go on from those."""

from __future__ import annotations

import collections
import contextlib
import functools
import re
from typing import Any, Callable, Iterator

import numpy as np

from .dialects import Paddle
from .measures import GRADIENT, VALUE, size_of
from .programs import Programs
from .recording import Array, array_of
from .session import Place, Session
from .sites import Site
from .trees import leaves, replaced
from .weights import Weights, check_gradients

_RANDOM = re.compile(
    r"(rand\w*|\w*_random\w*|uniform|normal|standard_\w+|bernoulli|multinomial|poisson|binomial|exponential|log_normal"
    r"|gaussian|gamma|shuffle|sampling_id|empty\w*|gumbel_softmax|rrelu|RReLU|\w*[aA]lpha_?[dD]ropout)_?$"
)
_DROPOUT = re.compile(r"[dD]ropout(\d[dD])?$")
_FROM_ARRAYS = "to_tensor", "to_variable"
_CALLS_CELLS = "rnn", "birnn", "dynamic_decode"
_INNER_DROPOUT = "dropout", "dropout_p"
_DROPOUT_WAS_OFF = "Dropout inside attention and recurrent layers was off on both sides."
_CANCELLING = 0.01  # of its largest input, which is how small a result counts as at least


class _Made:
    """A tensor that a watched layer or call gave. It is held, so that its id stays its own."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.users: list[Place] = []


class Events:
    def __init__(self, session: Session, dialect: Paddle) -> None:
        self._session, self._dialect, self._weights = session, dialect, Weights(session, dialect)
        self._tensor, self.programs = dialect.tensor_class(), Programs(session, dialect)
        self._made: dict[int, _Made] = {}
        self._layers: dict[int, tuple[Any, str]] = {}
        self._own_state: dict[str, list[str]] = collections.defaultdict(list)
        self._roots: dict[str, int] = collections.Counter()
        self._open: list[tuple[Any, Place]] = []
        self.is_busy = self._is_differentiating = False

    def watched(self, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self.is_busy = False
        try:
            return real(*args, **kwargs)
        finally:
            self.is_busy = True

    def is_entering(self, layer: Any) -> bool:
        """Whether a subclass's `__call__` has begun it already."""
        return bool(self._open) and self._open[-1][0] is layer

    def is_built_in(self, layer: Any) -> bool:
        return type(layer).__module__.partition(".")[0] in ("paddle", "mindspore", "proa")

    def _name_of(self, layer: Any, site: Site) -> str:
        """Its path in the outermost layer that was called. That one's weights are then given to the second side."""
        if id(layer) not in self._layers:
            kind = type(layer).__name__
            self._roots[kind] += 1
            root = kind if self._roots[kind] == 1 else f"{kind}#{self._roots[kind]}"
            for path, part in [("", layer), *self._dialect.parts(layer)]:
                self._layers.setdefault(id(part), (part, f"{root}.{path}" if path else root))
            state = self._dialect.state(layer) if self._dialect.is_eager() else {}
            place = Place(root, kind, site)
            self._session.agree_on(f"parameters {root}", place, "the parameters", list(state))
            for path, tensor in sorted(state.items(), key=lambda item: item[0]):
                name = f"{root}.{path}"
                self._weights.add(name, tensor, place)
                self._own_state[name.rpartition(".")[0]].append(self._weights.names[id(tensor)])
        return self._layers[id(layer)][1]

    def layer(self, site: Site, is_direct: bool, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        layer, session = args[0], self._session
        if not self._dialect.is_eager() and self.programs.is_inner and not _DROPOUT.match(type(layer).__name__):
            return self.watched(real, args, kwargs)
        place = Place(self._name_of(layer, site), type(layer).__name__, site)
        session.watched.add(place.kind)
        if is_direct and self._dialect.is_eager():
            session.visit(place)
        for name in self._own_state[place.name]:
            self._weights.places[name] = place

        def run(*given: Any, **named: Any) -> Any:
            self._open.append((layer, place))
            try:
                with self._without_inner_dropout(layer):
                    return self.watched(real, (layer, *given), named)
            finally:
                self._open.pop()

        key = session.key(place.name)
        result = self._event(key, place, run, args[1:], kwargs, self.is_built_in(layer))
        if self._dialect.is_eager() and not any(map(self._is_trained, leaves(self._tensor, result))):
            session.note_prediction()
        for name in self._own_state[place.name]:
            if not self._dialect.needs_gradient(self._weights.tensors[name]):
                self._weights.check_statistic(key, name, place)
        return result

    @contextlib.contextmanager
    def _without_inner_dropout(self, layer: Any) -> Iterator[None]:
        """Attention and recurrent layers draw where nobody can see or replace the mask."""
        draws = self.is_built_in(layer) and re.search("Attention|RNN|LSTM|GRU", type(layer).__name__)
        rate = getattr(layer, "dropout", None) if draws and layer.training else None
        if not isinstance(rate, float) or not rate:
            yield
            return
        self._session.notes.add(_DROPOUT_WAS_OFF)
        if hasattr(layer, "dropout_op"):
            layer.dropout_op.set_train(False)
        layer.dropout = 0.0
        try:
            yield
        finally:
            layer.dropout = rate

    def call(self, place: Place, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if self._open and self.is_built_in(self._open[-1][0]) and not self._dialect.parts(self._open[-1][0]):
            return real(*args, **kwargs)  # through a function that a toolkit has replaced, which only one side may call
        for name in _INNER_DROPOUT if "attention" in place.name else ():
            if kwargs.get(name):
                self._session.notes.add(_DROPOUT_WAS_OFF)
                kwargs[name] = 0.0
        if place.name == "reshape" and kwargs.get("inplace"):  # What it overwrites could not be fetched.
            kwargs["inplace"] = False
        plain = re.sub(r"^__i(?=\w{2})(?!nv)", "__", place.name)  # Python falls back on that where there is no other.
        key = self._session.key(f"{place.site.key} {plain}")
        result = self._event(key, place, real, args, kwargs, True)
        if self._dialect.is_eager() and (leaves(self._tensor, result) or place.name == "__setitem__"):
            self._session.visit(place)
        return result

    def _event(self, key: str, place: Place, run: Callable[..., Any], args: Any, kwargs: Any, is_built_in: bool) -> Any:
        is_random, is_dropout = (is_built_in and bool(kind.match(place.kind)) for kind in (_RANDOM, _DROPOUT))
        if not self._dialect.is_eager():
            if is_dropout and self.programs.is_inner:
                self._session.notes.add(_DROPOUT_WAS_OFF)
                return [*args, *(kwargs[name] for name in ("x", "input") if name in kwargs)][0]
            if place.kind in _CALLS_CELLS:
                return self.programs.note(key, place, self.watched(run, args, kwargs), False)
            if is_dropout:
                return self._dropout(lambda mask: self.programs.note(key, place, mask, True), run, args, kwargs)
            return self.programs.note(key, place, run(*args, **kwargs), is_random)
        writes = place.kind == "__setitem__" or re.match(r"__i(?!nv)|[a-z]\w*[^_]_$", place.kind) is not None
        tensors, equal, floor = self._inputs(key, place, leaves(self._tensor, [args, kwargs]), writes)
        args, kwargs = replaced(self._tensor, [args, kwargs], tensors)
        if is_dropout:
            result = self._dropout(functools.partial(self._mask, key, place), run, args, kwargs)
        else:
            result = run(*args, **kwargs)
        outputs = tensors[:1] if place.kind == "__setitem__" else leaves(self._tensor, result)
        first = {id(tensor): index for index, tensor in reversed(list(enumerate(outputs)))}
        for index, tensor in enumerate(list(outputs)):
            if first[id(tensor)] != index:  # A cell gives its output as its state too.
                outputs[index] = outputs[first[id(tensor)]]
                continue
            if self._dialect.is_parameter(tensor) and not writes:
                continue
            own_key, what = f"{key} out{index}", f"output {index}" if len(outputs) > 1 else "the output"
            is_given, ours = is_random or place.kind in _FROM_ARRAYS, self._dialect.array(tensor)
            theirs = self._session.meet(own_key, ours, is_given)
            if theirs is not None and is_given:
                self._check_form(place, what, theirs, ours)
                outputs[index] = self._given(tensor, theirs, ours, writes)
            elif theirs is not None:
                self._session.compare(place, what, theirs, ours, floor=floor, equal=equal)
                if ours.elements.size == 1 and ours.elements.dtype.kind == "f" and self._is_trained(tensor):
                    self._session.note_loss(theirs, ours)
                outputs[index] = tensor if writes else self._moved(tensor, theirs, ours)
            # Where a layer makes one of its outputs from another, their gradients depend on how it is written.
            if len(first) > 1 and place.kind[0].isupper():
                self._made.setdefault(id(outputs[index]), _Made(outputs[index]))
            self._follow(own_key, place, outputs[index], writes)
        return result if place.kind == "__setitem__" else replaced(self._tensor, result, outputs)

    def _is_trained(self, tensor: Any) -> bool:
        return not self._dialect.has_tape or self._dialect.needs_gradient(tensor)

    def _check_form(self, place: Place, what: str, theirs: Array, ours: Array) -> None:
        """A batch may have another shape on each side, and a random draw may not."""
        if theirs.dtype != ours.dtype or (theirs.shape != ours.shape and place.kind not in _FROM_ARRAYS):
            self._session.compare(place, what, theirs, ours)

    def _inputs(self, key: str, place: Place, tensors: list[Any], writes: bool) -> tuple[list[Any], list[str], float]:
        """The tensors to call it with, which of them agree, and the size below which its result is noise."""
        equal, floor, around = [], 0.0, [place for _, place in self._open]
        for index, tensor in enumerate(list(tensors)):
            if self._dialect.is_parameter(tensor):
                self._weights.add(f"{place.site.key}.{place.name}.{key.rpartition(' ')[2]}_{index}", tensor, place)
                self._weights.places[self._weights.names[id(tensor)]] = place
                continue
            made, ours = self._made.get(id(tensor)), self._dialect.array(tensor)
            theirs = self._session.meet(f"{key} in{index}", ours, made is None)
            if made is None and around and self._dialect.needs_gradient(tensor):  # A built-in layer has computed it.
                self._follow(f"{key} in{index}", place, tensor, False).append(place)
            elif made is not None:
                made.users[:] = [user for user in made.users if user not in around] + [place]
            if theirs is None:
                continue
            is_float = ours.elements.dtype.kind in "fc"
            is_inside = bool(around) or self._is_differentiating
            is_computed = self._dialect.needs_gradient(tensor) or (is_float and is_inside and self._is_trained(tensor))
            if made is None and not is_computed and theirs.is_whole:  # a batch, or a constant
                tensors[index] = self._given(tensor, theirs, ours, writes and not index)
            else:
                blamed = around[-1] if around and made is None else place
                what = f"input {index}" + f" of {place.name}" * (blamed is not place)
                if not self._session.compare(blamed, what, theirs, ours, group="inputs", floor=floor):
                    continue
            equal.append(f"input {index}")
            floor = max(floor, _CANCELLING * size_of(theirs.elements, VALUE) if is_float else 0)
        weights = ["the weights"] * bool(self._own_state[place.name])
        return tensors, equal + weights, floor if re.search("sum|mean|sub|add|dot|matmul", place.kind) else 0.0

    def _given(self, tensor: Any, theirs: Array, ours: Array, in_place: bool = False) -> Any:
        if theirs.shape == ours.shape and np.array_equal(theirs.elements, ours.elements):
            return tensor
        if in_place and self._dialect.has_tape:
            self._dialect.assign(tensor, theirs)
            return tensor
        if theirs.shape == ours.shape and self._dialect.needs_gradient(tensor) and not tensor.is_leaf:
            self._session.drifts = True  # Its gradient follows this side's own draw.
            return self._moved(tensor, theirs, ours)
        given = self._dialect.tensor(theirs)
        if self._dialect.needs_gradient(tensor):
            given.stop_gradient = False
        return given

    def _moved(self, tensor: Any, theirs: Array, ours: Array) -> Any:
        """The other side's value, with this side's gradient. An equal tensor stays itself, as it may be a view."""
        if not theirs.is_whole or np.array_equal(theirs.elements, ours.elements):
            return tensor
        if ours.elements.dtype.kind != "f":
            return self._dialect.tensor(theirs) if ours.elements.dtype.kind != "c" else tensor
        with np.errstate(all="ignore"):
            gap = np.asarray(theirs.elements - ours.elements)
        return tensor + self._dialect.tensor(ours._replace(elements=np.nan_to_num(gap, posinf=0, neginf=0)))

    def _dropout(self, shared: Callable[[Any], Any], run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """The factors are drawn for a tensor of ones, so that they can be read and given."""
        name = None if args else next(name for name in kwargs if name in ("x", "input"))
        x = kwargs[name] if name else args[0]
        ones = self._dialect.ones_like(x)
        factors = run(**{**kwargs, name: ones}) if name else run(ones, *args[1:], **kwargs)
        return x if factors is ones else x * shared(factors)

    def _mask(self, key: str, place: Place, factors: Any) -> Any:
        ours = self._dialect.array(factors)
        theirs = self._session.meet(f"{key} mask", ours)
        if theirs is None:
            return factors
        self._check_form(place, "the mask", theirs, ours)
        if theirs.elements.any() and ours.elements.any():
            largest = [array_of(array.elements.max(), array.dtype) for array in (theirs, ours)]
            self._session.compare(place, "the factor of what it keeps", largest[0], largest[1])
        return self._dialect.tensor(theirs)

    def _follow(self, key: str, place: Place, tensor: Any, is_changed: bool) -> list[Place]:
        """Have its gradient meet the other side's too. Gives the list of its users."""
        if id(tensor) not in self._made or is_changed:
            made = self._made[id(tensor)] = _Made(tensor)
            can_hook = self._dialect.has_tape and hasattr(tensor, "register_hook")
            if can_hook and self._dialect.needs_gradient(tensor) and not is_changed and not tensor.is_leaf:
                around = self._open[-1][1] if self._open else place
                tensor.register_hook(functools.partial(self._gradient, key, place, around, made.users))
        return self._made[id(tensor)].users

    def _gradient(self, key: str, maker: Place, around: Place, users: list[Place], gradient: Any) -> Any:
        if gradient is None or not gradient._is_initialized() or 0 in gradient.shape:
            return None
        was_busy, self.is_busy = self.is_busy, True
        try:
            ours = self._dialect.array(gradient)
            theirs = self._session.meet(self._session.key(f"{key} gradient"), ours, False)
            if theirs is None:
                return gradient
            *others, place = users or [around]
            more: dict[str, Any] = {"equal": ["its inputs", "the gradient of its output"], "group": "gradients"}
            more["others"] = [f"{user.name} at {user.site.text}" for user in others[:4]]
            what = "the gradient of its input" if users else f"the gradient of the output of {maker.name}"
            self._session.compare(place, what, theirs, ours, GRADIENT, **more)
            return self._moved(gradient, theirs, ours)
        finally:
            self.is_busy = was_busy

    def batch(self, batch: Any) -> Any:
        key, tensors = self._session.key("batch"), leaves(self._tensor, batch)
        for index, tensor in enumerate(list(tensors)):
            ours = self._dialect.array(tensor)
            theirs = self._session.meet(f"{key} {index}", ours)
            tensors[index] = tensor if theirs is None else self._given(tensor, theirs, ours)
        return replaced(self._tensor, batch, tensors)

    def step(self, place: Place, optimizer: Any, run: Callable[[], Any]) -> Any:
        tensors, dialect = self._weights.tensors, self._dialect
        found = {name: dialect.gradient(tensor) for name, tensor in tensors.items() if dialect.needs_gradient(tensor)}

        def update(given: dict[str, Array]) -> Any:
            for name, array in given.items():
                if tensors[name]._grad_ivar() is not None:
                    tensors[name]._set_grad_ivar(dialect.tensor(array))
            return run()

        self._made.clear()
        return self._weights.step(place, dialect.rate(optimizer), {n: a for n, a in found.items() if a}, update)

    def differentiate(self, weights: list[Any], function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """The last results of `function` are the gradients of `weights`."""
        args = args if self._open or self._is_differentiating else self.batch(args)
        outer, self._is_differentiating = self._is_differentiating, True
        try:
            result = self.watched(function, args, kwargs)
        finally:
            self._is_differentiating = outer
        tensors, names = leaves(self._tensor, result), self._weights.names
        places = {names[id(x)]: place for place, x in enumerate(weights, -len(weights)) if id(x) in names}
        if len(tensors) < len(weights):  # Some are sparse.
            return result
        ours = {name: self._dialect.array(tensors[place]) for name, place in places.items()}
        key = self._session.key("differentiate")
        for name, (theirs, _) in check_gradients(self._session, key, ours, self._weights.places.__getitem__).items():
            tensors[places[name]] = self._dialect.tensor(theirs)
        return replaced(self._tensor, result, tensors)

    def apply_gradients(self, place: Place, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        optimizer, gradients, *rest = args
        names = [self._weights.names.get(id(parameter)) for parameter in optimizer.parameters]
        found = {
            name: self._dialect.array(x) for name, x in zip(names, gradients) if name and isinstance(x, self._tensor)
        }

        def update(given: dict[str, Array]) -> Any:
            pairs = zip(names, gradients)
            return real(
                optimizer, tuple(self._dialect.tensor(given[n]) if n in given else x for n, x in pairs), *rest, **kwargs
            )

        self._made.clear()
        return self._weights.step(place, None, found, update)
