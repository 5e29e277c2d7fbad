"""Finds what a call makes and changes, by running it on stand-ins for its variables.

Each call is probed on its own. The sizes that vary are given numbers, first until the call accepts them and then
others, and a size of a result that does not stay the same is -1. So no number outlives the probe. Where stand-ins
would mislead, as when rows are chosen by their values, a function says what it makes with `declares`.
"""

from __future__ import annotations

import contextlib
import copy
import inspect
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from proa._engine import release
from proa._engine.core import old_rules
from proa._engine.core.autocast import current_policy
from proa._engine.core.autograd.tape import TapeNode, grad_mode
from proa._engine.core.random import default_stream
from proa._engine.core.recorder import Recorder, Recording, state
from proa._engine.core.tensor import Tensor, filled, from_array, read, wrap
from proa._engine.core.value import Value
from proa._engine.ir.dtypes import DType, default_float
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.graph import Op
from proa._engine.ir.spec import Spec
from proa._lib.generators import Generator
from proa._lib.mode import eagerly
from proa._lib.programs import hooks, ragged
from proa._lib.programs.results import Outcome, Result, level_of
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves, mapped

_USUAL = 24
_FINAL = TypeError | AttributeError | NotImplementedError
_FEW = 8  # elements, in a tensor that may serve as a shape
_UNKNOWN = LookupError("a probe does not know it")
# Calls through which it is safe to follow the integers that shapes are made of.
_SIZES = {"shape", "numel", "rank"}
_EXACT = {"to_tensor", "full", "assign", "getitem", "slice", "concat", "stack", "cast", "astype", "add", "sub", "mul"}
_EXACT |= {"rmul", "radd", "floordiv"}
# Functions of the API, which cannot use `declares`. These keep as many rows as the values of their inputs decide:
_CHOOSING = {"nms", "matrix_nms", "multiclass_nms3", "generate_proposals", "distribute_fpn_proposals"}
# And these read counts that must add up, and so cannot be varied, but that never become a size:
_COUNTING = {"roi_align", "roi_pool", "psroi_pool"}

Numbers = tuple[int, ...]
_outcomes: dict[Any, Outcome] = {}
_MOST_KEPT = 10_000


class _Trial(NamedTuple):
    numbers: Numbers
    result: Any
    inputs: dict[Variable, Tensor]
    writes: list[Variable]
    tensors: list[Tensor]  # the results, then the changed arguments
    elements: list[Any]
    draws: int

    def outline(self) -> Any:
        return repr(mapped(lambda leaf: Tensor if isinstance(leaf, Tensor) else leaf, self.result)), [
            tensor.ndim for tensor in self.tensors
        ]


class _SpecsOnly(Recording):
    """Stands in for the recorder, and computes nothing."""

    armed = False

    def record(self, primitive: Any, attrs: Any, values: Sequence[Value]) -> tuple[Op, list[Value]]:
        op = primitive.specialize(attrs, tuple(value.spec for value in values))
        return op, [Value(spec, _UNKNOWN) for spec in op.outputs]


def _is_few(tensor: Tensor) -> bool:
    return tensor.ndim < 2 and 0 <= tensor.size <= _FEW and tensor.dtype.is_integer


class Probe:
    """One call under examination. Its free numbers are the sizes that vary, then any elements that the call reads."""

    def __init__(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.name, self.function, self.arguments = name, function, (args, kwargs)
        self.variables: list[Variable] = list(dict.fromkeys(leaves(self.arguments, Variable)))
        # Each axis that varies, counted from the front and from the back.
        self.axes = [(axis, axis - v.ndim) for v in self.variables for axis, size in enumerate(v._shape) if size < 0]
        self.sizes = self.count = len(self.axes)
        self.has_elements = False
        self.follows = name in _SIZES or (name in _EXACT and all(v._known is not None for v in self.variables))

    def outcome(self) -> Outcome:
        """Raises what the call raises if no numbers suit it."""
        if (stated := getattr(self.function, "_outcome", None)) is not None:
            return stated(*self.arguments[0], **self.arguments[1])
        if self.name == "split" and (parts := _parts(self.function, *self.arguments)) is not None:
            return parts
        if (key := self._key()) is None:
            return self._probed()
        if (known := _outcomes.get(key)) is None:
            if len(_outcomes) > _MOST_KEPT:
                _outcomes.clear()
            known = self._probed()
            if not known.writes:
                _outcomes[key] = known
        return known

    def _key(self) -> Any:
        """A network makes the same calls many times, and an export traces it more than once."""

        def described(leaf: Any) -> Any:
            if isinstance(leaf, Variable):
                return places[leaf], leaf._shape, leaf.dtype, leaf._known
            return leaf if isinstance(leaf, int | float | str | DType | None) else plain.clear()

        places, plain = {variable: place for place, variable in enumerate(self.variables)}, [True]
        text = repr(mapped(described, self.arguments))
        if not plain or Variable._size_of is None or hooks.api().public_name(self.function) is None:
            return None
        settings = release.of("paddle"), old_rules.thread.rules, default_float(), current_policy()
        return hooks.api().public_name(self.function), text, settings

    def _probed(self) -> Outcome:
        try:
            first = self.first()
            needs_elements = self.follows and any(map(_is_few, first.tensors))
        except RuntimeError as error:
            if error.__cause__ is not _UNKNOWN:
                raise
            needs_elements = True
        if needs_elements:
            self.has_elements = True
            self.count += sum(self._elements(variable).count(None) for variable in self.variables)
            first = self.first()
        trials = [first]
        for numbers in dict.fromkeys(self.variations(first.numbers)):
            try:
                trial = first if numbers == first.numbers else self._try(numbers)
            except Exception:
                continue
            if trial.outline() == first.outline():
                trials.append(trial)
            elif min(numbers) > 1 or not first.tensors:  # An axis of size 1 may be squeezed away.
                raise ShapeError(
                    f"{self.name}: the form of the result depends on what is known only when the program runs "
                    f"({self._described()}). Give that axis a fixed size, or use static.nn.while_loop."
                )
        return self._merged(trials)

    def _described(self) -> str:
        return ", ".join(variable._text() for variable in self.variables)

    def _elements(self, variable: Variable) -> list[int | None]:
        return variable._known or [None] * (variable.size if _is_few(variable) else 1)

    def _stand_ins(self, numbers: Numbers) -> dict[Variable, Tensor]:
        sizes, elements, tensors = iter(numbers), iter(numbers[self.sizes :]), {}
        for variable in self.variables:
            spec = Spec([next(sizes) if size < 0 else size for size in variable._shape], variable.dtype)
            value = Value(spec, _UNKNOWN)
            if self.has_elements:
                given = [next(elements) if known is None else known for known in self._elements(variable)]
                if _is_few(variable):
                    array = np.array(given)
                elif self.name.startswith("unique"):  # the only calls that tell varied elements from equal ones
                    array = np.arange(spec.size) % max(given[0], 1)
                else:
                    array = None
                tensor = filled(spec, given[0]) if array is None else from_array(array.astype(spec.dtype.numpy))
                value = Value(spec, tensor._value.data)
            tensor = wrap(value, TapeNode(None, (None,), ()) if spec.dtype.is_float else None)
            tensors[variable] = ragged.stand_in(tensor, variable.lod_level)
        return tensors

    def _try(self, numbers: Numbers) -> _Trial:
        with apart(self.has_elements):
            inputs, draws = self._stand_ins(numbers), default_stream.draws
            before = {variable: tensor._value for variable, tensor in inputs.items()}

            def stand_in(item: Any) -> Any:
                if isinstance(item, Generator):
                    return copy.deepcopy(item)
                return inputs[item] if isinstance(item, Variable) else item

            args, kwargs = mapped(stand_in, self.arguments)
            result = self.function(*args, **kwargs)
            writes = [variable for variable, tensor in inputs.items() if tensor._value is not before[variable]]
            tensors = leaves(result, Tensor) + [inputs[variable] for variable in writes]
            follows = self.follows and self.has_elements
            elements = [read(tensor).ravel().tolist() if follows and _is_few(tensor) else None for tensor in tensors]
            return _Trial(numbers, result, inputs, writes, tensors, elements, default_stream.draws - draws)

    def accepts(self, numbers: Numbers) -> bool:
        try:
            self._try(numbers)
        except Exception:
            return False
        return True

    def first(self) -> _Trial:
        failures: list[Exception] = []
        for numbers in _distinct(self._candidates()):
            try:
                return self._try(numbers)
            except Exception as error:
                # A tensor of any length may serve as one size.
                is_final = isinstance(error, AttributeError | NotImplementedError if self.has_elements else _FINAL)
                if is_final or error.__cause__ is _UNKNOWN or not self.count:
                    raise
                failures.append(error)
        failure = failures[0]
        if _USUAL not in self._hints() and len(failure.args) == 1 and isinstance(failure.args[0], str):
            failure.args = (re.sub(rf"\b{_USUAL}\b", "-1", failure.args[0]),)
        failure.add_note(f"{self.name} accepts none of the sizes that were tried for {self._described()}.")
        raise failure

    def _integers(self) -> list[int]:
        """The integers among the arguments, with the sums and products of their lists."""
        args, kwargs = self.arguments
        groups = [leaves(argument, int | np.integer) for argument in (*args, *kwargs.values())]
        groups += [[known for known in variable._known or () if known] for variable in self.variables]
        groups = [[abs(int(number)) for number in group if number] for group in groups if len(group) <= _FEW]
        return [number for group in groups if group for number in (*group, math.prod(group), sum(group))]

    def _hints(self) -> list[int]:
        """Numbers that the call may insist on."""
        shapes = [[size for size in item.shape if size > 0] for item in leaves(self.arguments, Variable | np.ndarray)]
        integers, totals = self._integers(), [math.prod(shape) for shape in shapes]
        quotients = [a // b for a in integers + totals for b in integers + totals if a % b == 0]
        hints = [*itertools.chain(*shapes), *integers, *quotients, *(number + 1 for number in integers)]
        return list(dict.fromkeys(hints))[:60]

    def groups(self) -> list[set[int]]:
        """Free numbers that may have to be equal: each alone, and those of one axis from the front or the back."""
        groups = [{index} for index in range(self.count)]
        return groups + [
            {i for i, own in enumerate(self.axes) if axis in own} for axis in set(itertools.chain(*self.axes))
        ]

    def _aligned(self) -> Iterator[Numbers]:
        """The sizes that vary, taken from a shape that another argument has or gives, from the front or the back."""
        args, kwargs = self.arguments
        shapes = [list(item.shape) for item in leaves(self.arguments, Variable | np.ndarray)]
        shapes += [leaves(item, int) for item in (*args, *kwargs.values()) if isinstance(item, list | tuple)]
        for shape, side in itertools.product(shapes, (0, 1)):
            given = [shape[own[side]] if -len(shape) <= own[side] < len(shape) else -1 for own in self.axes]
            for rest in (_USUAL, *self._hints()[:12]):
                yield tuple(size if size > 0 else rest for size in given) + (rest,) * (self.count - self.sizes)

    def _candidates(self) -> Iterator[Numbers]:
        yield (_USUAL,) * self.count
        hints = self._hints()
        yield from ((number,) * self.count for number in hints)
        yield from ((_USUAL,) * self.sizes + (number,) * (self.count - self.sizes) for number in (1, 0))
        yield from self._aligned()
        for rest, group, number in itertools.product((_USUAL, 1, 224), self.groups(), [*hints, 1, 2 * _USUAL]):
            yield tuple(number if index in group else rest for index in range(self.count))
        yield from ((number,) * self.count for number in (*range(1, 65), 224, 840, 4096))
        yield from itertools.islice(itertools.product(hints[:12], repeat=self.count), 1000)

    def variations(self, first: Numbers) -> Iterator[Numbers]:
        if not first:
            return
        # Beyond any stride or bound among the arguments, unless that could exhaust memory.
        large = 3 if self.has_elements else min(max(10, 2 * max(self._integers(), default=0) // _USUAL + 1), 500)
        yield from (tuple(number * factor for number in first) for factor in (2, large))
        yield (1,) * self.count
        for group in self.groups():
            yield tuple(number * large if index in group else number for index, number in enumerate(first))
        for index, other in itertools.product(range(self.sizes, self.count), (1, 0)):
            yield (*first[:index], other, *first[index + 1 :])
        yield first[: self.sizes] + (0,) * (self.count - self.sizes)

    def _merged(self, trials: list[_Trial]) -> Outcome:
        first = trials[0]
        # A number that could not be varied is still unknown, unless it is a size that the arguments dictate.
        # An element of 0 has not varied it, as that may mean "keep this size".
        columns = zip(*(trial.numbers for trial in trials))
        stuck = [_common([number for number in column if number] or column) for column in columns]
        stuck = stuck[: self.sizes] if self.name in _COUNTING else stuck
        dictated = self._hints() if any(stuck[: self.sizes]) else ()
        doubtful = {number for index, number in enumerate(stuck) if index >= self.sizes or number not in dictated}
        if any(stuck[self.sizes :]):  # Whatever the arguments do not account for may have come from such an element.
            doubtful |= {size for tensor in first.tensors for size in tensor.shape} - {1, *self._hints()}
        found = []
        for index, tensor in enumerate(first.tensors):
            sizes = map(_common, zip(*(trial.tensors[index].shape for trial in trials)))
            shape = tuple(-1 if size is None or size in doubtful else size for size in sizes)
            if self.name in _CHOOSING:
                shape = (-1, *shape[1:])
            known = None
            if first.elements[index] is not None and -1 not in shape:
                known = list(map(_common, zip(*(trial.elements[index] for trial in trials))))
            flows = not tensor.stop_gradient
            found.append(Result(shape, tensor.dtype, level_of(tensor), passes_gradient=flows, known=known))
        changed = {id(first.inputs[variable]): variable for variable in first.writes}
        given, rest = set(first.inputs.values()), iter(found)

        def described(leaf: Any) -> Any:
            return changed.get(id(leaf), next(rest)) if isinstance(leaf, Tensor) else leaf

        result = mapped(described, first.result)
        shares = any(
            (tensor._link is not None or tensor in given) and id(tensor) not in changed
            for tensor in leaves(first.result, Tensor)
        )
        return Outcome(result, dict(zip(first.writes, rest)), shares, first.draws)


def _parts(split: Callable[..., Any], args: Any, kwargs: Any) -> Outcome | None:
    """Of a split by sizes that are computed, which no stand-ins would add up to."""
    given = inspect.signature(split).bind(*args, **kwargs)
    given.apply_defaults()  # The dialects differ in the names, and in the axis that they take by default.
    x, num_or_sections, axis = list(given.arguments.values())[:3]
    if not isinstance(num_or_sections, list | tuple) or not leaves(num_or_sections, Variable) or type(axis) is not int:
        return None
    sizes, before, after = [], x._shape[: axis % x.ndim], x._shape[axis % x.ndim + 1 :]
    for item in num_or_sections:
        known = (item._known or [None])[0] if isinstance(item, Variable) else int(item)
        sizes.append(-1 if known is None else known)
    return Outcome([Result((*before, size, *after), x.dtype) for size in sizes], {}, shares=True)


def _common(numbers: Sequence[int]) -> int | None:
    return numbers[0] if len(set(numbers)) == 1 else None


def _distinct(items: Iterator[Numbers]) -> Iterator[Numbers]:
    seen = set()
    for item in items:
        if item not in seen:
            seen.add(item)
            yield item


@contextlib.contextmanager
def apart(computes: bool) -> Iterator[None]:
    """Eager calls that leave no trace, in the pending graph or in the generator."""
    outer, draws = state.recorder, default_stream.draws
    recorder = state.recorder = Recorder() if computes else _SpecsOnly()
    try:
        with eagerly(), grad_mode(True):
            yield
    finally:
        state.recorder, default_stream.draws = outer, draws
        if isinstance(recorder, Recorder):
            recorder.start_afresh()


def unknown_like(tensor: Tensor) -> Tensor:
    """A stand-in with no value, for calls under `apart(computes=False)`."""
    return wrap(Value(tensor._value.spec, _UNKNOWN))
