"""Checks the graph of a model file, and makes its calls: on tensors, or in static mode on variables."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import keyword
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine.core import old_rules
from proa._engine.core.autocast import Policy, casting
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.tensor import Tensor
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs import hooks
from proa._lib.programs.control import cond, while_loop
from proa._lib.programs.layer_call import LayerCall, state_of
from proa._lib.programs.record import record
from proa._lib.trees import leaves, mapped

Values = dict[int, Tensor]


@dataclasses.dataclass(slots=True)
class Reference:
    number: int


def _filled(tree: Any, values: Values) -> Any:
    kind = type(tree)
    if kind is Reference:
        return values[tree.number]
    if kind in (list, tuple, dict, slice) or kind in hooks.api().caches.values():
        return mapped(lambda leaf: values[leaf.number] if type(leaf) is Reference else leaf, tree)
    return tree


@dataclasses.dataclass
class Call:
    function: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]
    results: list[int | None]
    blocks: list[Body]
    no_grad: bool
    policy: Policy | None

    def make(self, values: Values) -> Any:
        args = [functools.partial(block.run, values) for block in self.blocks]
        args += [_filled(item, values) for item in self.args]
        kwargs = {key: _filled(item, values) for key, item in self.kwargs.items()}
        # The file has what fluid's operators stood for, and not the operators.
        rules = old_rules.CASTS if in_dynamic_mode() else old_rules.CASTS | old_rules.SHAPES
        if not self.no_grad and self.policy is None:
            return old_rules.run(rules, self.function, *args, **kwargs)
        with (
            grad_mode(False) if self.no_grad else contextlib.nullcontext(),
            casting(self.policy) if self.policy else contextlib.nullcontext(),
        ):
            return old_rules.run(rules, self.function, *args, **kwargs)


@dataclasses.dataclass
class Body:
    """A function, a branch or the body of a loop."""

    arguments: list[int]
    calls: list[Call]
    results: Any
    stops: set[int]
    changed: set[int]  # in place, anywhere in the file

    def run(self, outer: Values, *arguments: Tensor) -> Any:
        values = dict(outer)
        for number, tensor in zip(self.arguments, arguments, strict=True):
            values[number] = self._own(number, tensor)
        for call in self.calls:
            result = call.make(values)
            results = [result] if isinstance(result, Tensor) else leaves(result)
            if len(results) != len(call.results):
                raise ValueError(f"A call of the model gave {len(results)} results, not {len(call.results)} as saved.")
            for target, tensor in zip(call.results, results):
                if target is not None:
                    values[target] = self._own(target, tensor)
        return _filled(self.results, values)

    def _own(self, number: int, tensor: Tensor) -> Tensor:
        """As in a program, a write to one value never reaches another."""
        if (self.changed or number in self.stops) and in_dynamic_mode():
            tensor = alias(tensor)
        if number in self.stops:
            tensor.stop_gradient = True
        return tensor


def _cond(if_true: Callable[[], Any], if_false: Callable[[], Any], pred: Tensor) -> Any:
    return cond(pred, if_true, if_false)


def _while_loop(goes_on: Callable[..., Any], body: Callable[..., Any], *first: Tensor) -> Any:
    return while_loop(lambda *carried: goes_on(*carried)[0], body, first)


def _call_layer(call: LayerCall, shapes: list[list[int]], state: list[Tensor], *args: Any, **kwargs: Any) -> Any:
    if (given := [tensor.shape for tensor in state]) != shapes:
        raise ValueError(f"{type(call.layer).__name__}: expected parameters of the shapes {shapes}, got {given}.")
    if in_dynamic_mode():
        return call(state, *args, **kwargs)
    return record(type(call.layer).__name__, call, (state, *args), kwargs)


_CONTROL: dict[str, Callable[..., Any]] = {"static.nn.cond": _cond, "static.nn.while_loop": _while_loop}


def expect(kind: Any, item: Any) -> Any:
    if type(item) is not kind:
        raise ValueError(f"expected {kind.__name__}, found {item!r:.60}")
    return item


class Decoder:
    """Raises ValueError, TypeError or LookupError at whatever the format does not allow."""

    def __init__(self, arrays: Mapping[int, np.ndarray]) -> None:
        self._arrays = arrays
        self._changed: set[int] = set()

    def body(self, block: Any, outer: set[int]) -> Body:
        known = set(outer)
        arguments = [self._new(number, known) for number in expect(list, block["arguments"])]
        calls = [self._call(expect(dict, call), known) for call in expect(list, block["calls"])]
        stops = {self._reference(number, known).number for number in expect(list, block["stop_gradient"])}
        return Body(arguments, calls, self._data(block["results"], known), stops, self._changed)

    def _new(self, number: Any, known: set[int]) -> int:
        if expect(int, number) in known:
            raise ValueError(f"value {number} is made twice")
        known.add(number)
        return number

    def _reference(self, number: Any, known: set[int]) -> Reference:
        if expect(int, number) not in known:
            raise ValueError(f"value {number} is used before it is made")
        return Reference(number)

    def _call(self, call: dict[str, Any], known: set[int]) -> Call:
        name, blocks = expect(str, call["call"]), []
        args = self._data(expect(list, call["args"]), known)
        kwargs = {key: self._data(item, known) for key, item in expect(dict, call["kwargs"]).items()}
        if bad := [key for key in kwargs if not key.isidentifier() or keyword.iskeyword(key)]:
            raise ValueError(f"{bad[0]!r:.60} is not the name of an argument")
        function: Callable[..., Any]
        if "layer" in call:
            layer_call = hooks.api().layers.rebuilt(call["layer"], name, expect(bool, call["training"]))
            shapes = [tensor.shape for tensor in state_of(layer_call.layer)]
            state = [
                self._reference(call["state"][key], known) for key in hooks.api().layers.state_paths(layer_call.layer)
            ]
            function, args = functools.partial(_call_layer, layer_call, shapes), [state, *args]
        elif name in _CONTROL:
            first, second = call["blocks"]
            function, blocks = _CONTROL[name], [self.body(first, known), self.body(second, known)]
        elif (found := hooks.api().named(name)) is not None:
            function = found
        else:
            raise ValueError(f"it calls {name!r:.80}, which is not among the functions that this release allows")
        self._changed.update(self._reference(number, known).number for number in call.get("changes", []))
        results = [None if number is None else self._new(number, known) for number in expect(list, call["results"])]
        policy = hooks.api().auto_cast(**call["auto_cast"])._policy if "auto_cast" in call else None
        return Call(function, args, kwargs, results, blocks, expect(bool, call.get("no_grad", False)), policy)

    def _data(self, item: Any, known: set[int]) -> Any:
        if isinstance(item, list):
            return [self._data(part, known) for part in item]
        if not isinstance(item, dict):
            return item
        ((tag, content),) = item.items()
        parts: Sequence[Any] = self._data(content, known) if isinstance(content, list) else ()
        match tag, content:
            case "value", int():
                return self._reference(content, known)
            case "array" | "scalar", int():
                return self._arrays[content] if tag == "array" else self._arrays[content].reshape(())[()]
            case "float", "inf" | "-inf" | "nan":
                return float(content)
            case "dtype", str() if content in [dtype.name for dtype in dtypes.ALL]:
                return dtypes.as_dtype(content)
            case "tuple", list():
                return tuple(parts)
            case "slice", [_, _, _]:
                return slice(*parts)
            case "dict", list():
                return dict(parts)
            case "ellipsis", None:
                return ...
            case "cache", [str(name), _]:
                return hooks.api().caches[name] if parts[1] is None else hooks.api().caches[name](*parts[1])
        raise ValueError(f"{item!r:.60} is not an argument of a known kind")
