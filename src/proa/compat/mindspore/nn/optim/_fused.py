"""The base of the built-in optimizers, whose whole step is one op made of the core's updates."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from proa._engine import release
from proa._engine.core.primitive import Call
from proa._engine.core.primitives.elementwise import astype, commit, where
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import scalar, wrap
from proa._engine.core.value import Value
from proa._engine.ir import dtypes
from proa._lib.optimization.prepared import Prepared
from proa._lib.optimization.step import Formula, _updated
from proa.compat.mindspore._parameter import Parameter, ParameterTuple
from proa.compat.mindspore._tensor import Tensor, as_core, shell
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn.optim._optimizer import Optimizer, centralized

Rule = Callable[..., Sequence[Core]]

_spec_of = operator.attrgetter("spec")
_DERIVED = ("_prepared", "_bound", "_seen")
_READ_ONCE = ("learning_rate", "weight_decay")
_SUCCESS = scalar(True, dtypes.bool_)


class Fused(Optimizer):
    """A subclass makes its state in `__init__`, and then says with `_use` how one parameter is updated."""

    _adds_decay = True  # to the gradient; otherwise the rule is given `decay`
    _counts_steps = False  # whether the rule is given `step`, from 1
    _prepared: Prepared | None = None

    def _use(
        self, rule: Rule, slots: Sequence[ParameterTuple], numbers: Mapping[str, Any], attrs: Mapping[str, Any] = {},
        powers: Mapping[str, tuple[Parameter, str]] = {},
    ) -> None:  # fmt: skip
        """`numbers` are floats or parameters. Each of `powers` is multiplied by the number it names before a step."""
        self._plan = rule, list(slots), dict(numbers), tuple(attrs.items()), dict(powers)

    def _slot(self, prefix: str, fill: float = 0) -> ParameterTuple:
        slots = self.parameters.clone(prefix, fill)
        for slot in slots:
            if slot._leaf.dtype.is_half:  # Squares and small steps vanish in 16 bits.
                slot.set_dtype(dtypes.float32)
        return slots

    def _require(self, holds: Callable[[float], bool], wording: str, **numbers: Any) -> None:
        for name, number in numbers.items():
            if isinstance(number, bool) or not hasattr(number, "__float__"):
                raise TypeError(f"{self.cls_name}: {name} must be a number, got {number!r:.80}.")
            if not holds(float(number)):
                raise ValueError(f"{self.cls_name}: {name} must be {wording}, got {number}.")

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        super().__setattr__(name, value)
        new: Any = vars(self).get(name)
        if new is old or "_plan" not in vars(self):
            return
        # The program has replaced a setting, or a part of the state.
        rule, slots, numbers, attrs, powers = self._plan
        key = "decay_rate" if name == "decay" else name
        if key in numbers or name in _READ_ONCE or isinstance(old, Parameter | ParameterTuple):
            slots = [new if each is old else each for each in slots]
            powers = {key: (new if power is old else power, factor) for key, (power, factor) in powers.items()}
            numbers = numbers | {key: new} if key in numbers else numbers
            vars(self).update(_plan=(rule, slots, numbers, attrs, powers), _prepared=None)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key not in _DERIVED}

    def _prepare(self) -> Prepared:
        """List the step's operands: the state that it writes, and the settings that it only reads."""
        _, slots, numbers, _, powers = self._plan
        count = len(self.parameters)
        rates = self.learning_rate if self.is_group_lr else [self.learning_rate] * count
        constants: dict[tuple[str, float], Tensor] = {}
        sources: dict[int, Any] = {}
        precision = functools.reduce(dtypes.promote, [each._leaf.dtype for each in self.parameters], dtypes.float32)

        def place(name: str, source: Any) -> int:
            if not isinstance(source, Tensor | Cell):
                source = constants.setdefault((name, source), shell(scalar(source, precision)))
            sources.setdefault(id(source), source)
            return list(sources).index(id(source))

        shared = {name: place(name, number) for name, number in numbers.items()}
        if self.need_scale:
            shared["rescale"] = place("rescale", 1 / self.loss_scale)
        places = []
        for rate, decay, is_decayed in zip(rates, self._decays, self.decay_flags):
            own = {"penalty" if self._adds_decay else "decay": place("decay", decay)} if is_decayed else {}
            places.append({"lr": place("lr", rate), **shared, **own})
        has_schedule = any(isinstance(source, Cell) for source in sources.values())
        counts = has_schedule or self._counts_steps or release.of("mindspore") >= (2, 1)
        written = [each for row in zip(self.parameters, *slots) for each in row]
        written += [power for power, _ in powers.values()] + [self.global_step] * counts
        prepared = Prepared()
        prepared.state = [each._leaf for each in written]
        vars(self).update(_prepared=prepared, _bound=(list(sources.values()), has_schedule, places, {}))
        return prepared

    def _traced(self, places: list[dict[str, int]], values: list[Value], is_guarded: bool) -> Call:
        (_, slots, _, _, powers), count = self._plan, len(places)
        width, written = 1 + len(slots), len(self._prepared.state)  # type: ignore[union-attr]

        def step(*inputs: Core) -> list[Core]:
            grads, old, settings = inputs[:count], inputs[count : count + written], inputs[count + written :]
            shared = old[count * width :]
            advanced = [
                power * astype(settings[places[0][factor]], power.dtype)
                for power, (_, factor) in zip(shared, powers.values())
            ]
            advanced += [counter + 1 for counter in shared[len(powers) :]]
            common = dict(zip([*powers, "step"] if self._counts_steps else powers, advanced))
            new: list[Core] = []
            for index, grad in enumerate(grads):
                own = old[index * width : (index + 1) * width]
                new += self._updated(index, own, grad, {k: settings[at] for k, at in places[index].items()} | common)
            new += advanced
            return [commit(a, where(settings[-1], a, b) if is_guarded else b) for a, b in zip(old, new, strict=True)]

        return Call("optimizer step", step, values)

    def _updated(self, index: int, old: Sequence[Core], grad: Core, numbers: dict[str, Core]) -> list[Core]:
        param, (rule, _, _, attrs, _) = old[0], self._plan
        if grad.shape != param.shape or not param.dtype.is_float:
            raise ValueError(
                f"{self.cls_name}: {self.parameters[index].name} is {param._value.spec}; it must be floating-point and "
                f"fit its gradient, which is {grad._value.spec}."
            )
        numbers = {name: astype(reshaped(x, ()), dtypes.accumulator(param.dtype)) for name, x in numbers.items()}
        slope: Any = _same if "penalty" in numbers else None
        if self.grad_centralization_flags[index]:  # which comes after decay, and is linear
            grad, slope = centralized(grad), slope and centralized
        formula = Formula(rule, attrs, tuple(numbers), slope, (True,) * (len(old) - 1), False)
        return _updated.many(param, grad, *old[1:], *numbers.values(), formula=formula)

    def _step(self, values: list[Value], skip: Core | None = None) -> None:
        """Record a step from the gradients' `values`, which are used up. It changes nothing if `skip` is true."""
        prepared = self._prepared or self._prepare()
        sources, has_schedule, places, calls = self._bound
        if len(values) != len(places):
            raise ValueError(f"{self.cls_name}: got {len(values)} gradients for {len(places)} parameters.")
        for core in prepared.state:
            values.append(core._value)
        for each in self._now(sources) if has_schedule else sources:
            values.append(each._tensor._value)
        if skip is not None:
            values.append(skip._value)
        specs = tuple(map(_spec_of, values))
        if (call := calls.get(specs)) is None:
            call = calls[specs] = self._traced(places, values, skip is not None)
        prepared.assign(state.recorder.record(call, (), values)[1])
        values.clear()

    def construct(self, gradients: Sequence[Tensor]) -> Tensor:
        if not isinstance(gradients, tuple | list):
            raise TypeError(f"{self.cls_name}: expected a tuple of gradients, got {type(gradients).__name__}.")
        self._step([as_core(grad)._value for grad in gradients])
        return shell(_SUCCESS)


def _same(weight: Core) -> Core:
    return weight


def apply_gradients(optimizer: Any, grads: list[Value], skip: Core | None = None) -> None:
    """Step any optimizer, unless `skip` is true. That is read only if the user's own Python takes part in a step."""
    if type(optimizer).construct is Fused.construct and not optimizer._hooks:
        optimizer._step(grads, skip)
    elif skip is None or not skip:
        optimizer(tuple([shell(wrap(value)) for value in grads]))
