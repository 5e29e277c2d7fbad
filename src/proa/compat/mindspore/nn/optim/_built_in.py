"""The base of the built-in optimizers, which bind their state and settings to the core's step."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from proa._engine import release
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import scalar, wrap
from proa._engine.core.value import Value
from proa._engine.ir import dtypes
from proa._lib.optimization.prepared import Given, Method, Prepared, Slot
from proa.compat.mindspore._parameter import Parameter, ParameterTuple
from proa.compat.mindspore._tensor import Tensor, as_core, shell
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn.optim._optimizer import Optimizer, centralized

Rule = Callable[..., Sequence[Core]]

_value_of = operator.attrgetter("_tensor._value")
_DERIVED = ("_prepared", "_sources", "_seen")
_READ_ONCE = ("learning_rate", "weight_decay")
_SUCCESS = scalar(True, dtypes.bool_)


class BuiltIn(Optimizer):
    """A subclass makes its state in `__init__`, and then says with `_use` how one parameter is updated.

    Its `opt` is for programs that override `construct`; the built-in step does not call it.
    """

    _adds_decay = True  # to the gradient; otherwise the rule is given `decay`
    _counts_steps = False  # whether the rule is given `step`, from 1
    _renamed: ClassVar[dict[str, str]] = {}  # the rule's names for numbers, where they differ from the attributes'
    _prepared: Prepared | None = None

    def _use(
        self, rule: Rule, slots: Sequence[ParameterTuple], numbers: Mapping[str, Any], attrs: Mapping[str, Any] = {},
        tallies: Mapping[str, tuple[Parameter, str | None]] = {},
    ) -> None:  # fmt: skip
        """`numbers` are floats or parameters. Before a step, a tally is multiplied by the one it names, or counts."""
        self._plan = rule, list(slots), dict(numbers), dict(attrs), dict(tallies)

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
        if name in ("opt", "fused_opt") and old is not None and type(self).construct is BuiltIn.construct:
            raise NotImplementedError(
                f"{self.cls_name}: its built-in construct cannot call the operator {name}. Override construct too."
            )
        super().__setattr__(name, value)
        new: Any = vars(self).get(name)
        if new is old or "_plan" not in vars(self):
            return
        # The program has replaced a setting, or a part of the state.
        rule, slots, numbers, attrs, tallies = self._plan
        is_attr = name in attrs and old is not None
        if is_attr or name in numbers or name in _READ_ONCE or isinstance(old, Parameter | ParameterTuple):
            slots = [new if each is old else each for each in slots]
            tallies = {key: (new if tally is old else tally, factor) for key, (tally, factor) in tallies.items()}
            numbers = numbers | {name: new} if name in numbers else numbers
            attrs = attrs | {name: new} if is_attr else attrs
            vars(self).update(_plan=(rule, slots, numbers, attrs, tallies), _prepared=None)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key not in _DERIVED}

    def _prepare(self) -> Prepared:
        """The step for the present settings. Those that are tensors or schedules are given to it at each run."""
        rule, slots, numbers, attrs, tallies = self._plan
        rates = self.learning_rate if self.is_group_lr else [self.learning_rate] * len(self.parameters)
        decays = [decay if is_decayed else None for decay, is_decayed in zip(self._decays, self.decay_flags)]
        shared = {self._renamed.get(name, name): number for name, number in numbers.items()}
        shared |= {"rescale": 1 / self.loss_scale} if self.need_scale else {}
        shared |= {name: tally for name, (tally, _) in tallies.items()}
        shared |= {"step": self.global_step} if self._counts_steps else {}
        settings = [*shared.values(), *rates, *decays]
        has_schedule = any(isinstance(each, Cell) for each in settings)
        advanced = [(tally, numbers[factor] if factor else None) for tally, factor in tallies.values()]
        if has_schedule or self._counts_steps or release.of("mindspore") >= (2, 1):
            advanced.append((self.global_step, None))
        sources = {id(each): each for each in [self.global_step, *settings] if isinstance(each, Tensor | Cell)}
        given = {key: Given(place) for place, key in enumerate(sources)}
        prepared = Prepared(len(given), [each.name for each in self.parameters])
        for param, rate, decay, centralizes, *own in zip(
            self.parameters, rates, decays, self.grad_centralization_flags, *slots
        ):
            mine = {"lr": rate, **shared, "penalty" if self._adds_decay else "decay": decay}
            mine = {name: given.get(id(each), each) for name, each in mine.items() if each is not None}
            method = Method(rule, [Slot(each.name) for each in own], mine, attrs)
            if centralizes:
                method = method._replace(rule=_centralizing, attrs=attrs | {"rule": rule})
            prepared.add(param._leaf, [each._leaf for each in own], method, penalty=None, is_sparse=False)
        for tally, factor in advanced:
            prepared.tally(tally._leaf, given[id(tally)], given.get(id(factor), factor))
        vars(self).update(_prepared=prepared, _sources=(list(sources.values()), has_schedule))
        return prepared

    def _step(self, values: list[Value], skip: Core | None = None) -> None:
        """Record a step from the gradients' `values`, which are used up. It changes nothing if `skip` is true."""
        prepared = self._prepared or self._prepare()
        if len(values) != len(prepared.params):
            raise ValueError(f"{self.cls_name}: got {len(values)} gradients for {len(prepared.params)} parameters.")
        sources, has_schedule = self._sources
        prepared.run(values, 1.0, skip, map(_value_of, self._now(sources) if has_schedule else sources))

    def construct(self, gradients: Sequence[Tensor]) -> Tensor:
        if not isinstance(gradients, tuple | list):
            raise TypeError(f"{self.cls_name}: expected a tuple of gradients, got {type(gradients).__name__}.")
        self._step([as_core(grad)._value for grad in gradients])
        return shell(_SUCCESS)


def _centralizing(param: Core, grad: Core, *slots: Core, rule: Rule, **settings: Any) -> Sequence[Core]:
    return rule(param, centralized(grad), *slots, **settings)


_USUAL_CALL = BuiltIn.__call__


def apply_gradients(optimizer: Any, grads: list[Value], skip: Core | None = None) -> None:
    """Step any optimizer, unless `skip` is true. That is read only if the user's own Python takes part in a step."""
    kind = type(optimizer)
    if kind.construct is BuiltIn.construct and kind.__call__ is _USUAL_CALL and not optimizer._hooks:
        optimizer._step(grads, skip)
    elif skip is None or not skip:
        optimizer(tuple([shell(wrap(value)) for value in grads]))
