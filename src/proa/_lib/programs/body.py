"""A model that was loaded, as calls that are made again: on tensors, or in static mode on variables."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core import old_rules
from proa._engine.core.autocast import Policy, casting
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.tensor import Tensor
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.control import cond, while_loop
from proa._lib.programs.custom import with_gradient
from proa._lib.programs.structured import carried
from proa._lib.trees import leaves, mapped

Values = dict[int, Tensor]


@dataclasses.dataclass(slots=True)
class Reference:
    number: int


def _filled(tree: Any, values: Values) -> Any:
    if type(tree) is Reference:
        return values[tree.number]
    return mapped(lambda leaf: values[leaf.number] if type(leaf) is Reference else leaf, tree)


def _numbers(tree: Any) -> list[int]:
    return [reference.number for reference in leaves(tree, Reference)]


@dataclasses.dataclass(eq=False)
class Call:
    function: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]
    results: list[int | None]
    blocks: Sequence[Body] = ()
    no_grad: bool = False
    policy: Policy | None = None
    name: str = ""  # of the public function or the operator

    @functools.cached_property
    def reads(self) -> list[int]:
        inner = [number for block in self.blocks for number in block.reads]
        return list(dict.fromkeys(_numbers((self.args, self.kwargs)) + inner))

    @functools.cached_property
    def _places(self) -> list[int]:
        return [place for place, item in enumerate(self.args) if _numbers(item)]

    def make(self, values: Values) -> list[Any]:
        args = list(self.args)
        for place in self._places:
            args[place] = _filled(args[place], values)
        args[:0] = [functools.partial(block.run, {n: values[n] for n in block.reads}) for block in self.blocks]
        kwargs = self.kwargs and _filled(self.kwargs, values)
        # The file has what fluid's operators stood for, and not the operators.
        rules = old_rules.CASTS if in_dynamic_mode() else old_rules.CASTS | old_rules.SHAPES
        if not self.no_grad and self.policy is None:
            result = old_rules.run(rules, self.function, *args, **kwargs)
        else:
            with (
                grad_mode(False) if self.no_grad else contextlib.nullcontext(),
                casting(self.policy) if self.policy else contextlib.nullcontext(),
            ):
                result = old_rules.run(rules, self.function, *args, **kwargs)
        results = [result] if isinstance(result, Tensor) else leaves(result)
        if len(results) != len(self.results):
            raise ValueError(f"A call of the model gave {len(results)} results, not {len(self.results)} as saved.")
        return results


@dataclasses.dataclass(eq=False)
class Body:
    """A function, a branch or the body of a loop."""

    arguments: list[int]
    calls: list[Call]
    results: Any
    stops: set[int] = dataclasses.field(default_factory=set)
    changed: set[int] = dataclasses.field(default_factory=set)  # in place, anywhere in the file
    sources: set[int] = dataclasses.field(default_factory=set)  # of gradients that it computes

    @functools.cached_property
    def reads(self) -> list[int]:
        """The values from around it."""
        own = {*self.arguments, *(number for call in self.calls for number in call.results)}
        read = [number for call in self.calls for number in call.reads] + _numbers(self.results)
        return [number for number in dict.fromkeys(read) if number not in own]

    @functools.cached_property
    def last_uses(self) -> list[list[int]]:
        """For each call, the values that nothing after it reads. One that stayed would be stored by its plan."""
        later, found = set(_numbers(self.results)), []
        for call in reversed(self.calls):
            found.append([n for n in (*call.reads, *call.results) if n is not None and n not in later])
            later.update(found[-1])
        return found[::-1]

    def run(self, outer: Values, *arguments: Tensor) -> Any:
        if self.sources and in_dynamic_mode():
            return self._run_on_tape(outer, arguments)
        return self._run(outer, arguments)

    def _run(self, outer: Values, arguments: Sequence[Tensor]) -> Any:
        values = {number: outer[number] for number in self.reads}
        for number, tensor in zip(self.arguments, arguments, strict=True):
            values[number] = self._own(number, tensor)
        for call, unused in zip(self.calls, self.last_uses):
            for target, tensor in zip(call.results, call.make(values)):
                if target is not None:
                    values[target] = self._own(target, tensor)
            for number in unused:
                del values[number]
        return _filled(self.results, values)

    def _run_on_tape(self, outer: Values, arguments: Sequence[Tensor]) -> Any:
        stopped = [
            tensor for number in self.sources if (tensor := outer.get(number)) is not None and tensor.stop_gradient
        ]
        try:
            for tensor in stopped:
                tensor.stop_gradient = False
            with grad_mode(True):
                return self._run(outer, arguments)
        finally:
            for tensor in stopped:
                tensor.stop_gradient = True

    def _own(self, number: int, tensor: Tensor) -> Tensor:
        """As in a program, a write to one value never reaches another."""
        if (self.changed or number in self.stops or number in self.sources) and in_dynamic_mode():
            tensor = carried(tensor)
        if number in self.stops or (number in self.sources and tensor.stop_gradient):
            tensor.stop_gradient = number not in self.sources
        return tensor


def _cond(if_true: Callable[[], Any], if_false: Callable[[], Any], pred: Tensor) -> Any:
    return cond(pred, if_true, if_false)


def _while_loop(goes_on: Callable[..., Any], body: Callable[..., Any], *first: Tensor) -> Any:
    return while_loop(lambda *carried: goes_on(*carried)[0], body, first)


CONTROL: dict[str, Callable[..., Any]] = {
    "static.nn.cond": _cond,
    "static.nn.while_loop": _while_loop,
    "with_gradient": with_gradient,
}
