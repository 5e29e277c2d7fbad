"""Checks the calls in a model file, and makes a body of them."""

from __future__ import annotations

import functools
import keyword
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._engine.ir import dtypes
from proa._lib.files.errors import expect
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs import hooks
from proa._lib.programs.body import CONTROL, Body, Call, Reference
from proa._lib.programs.layer_call import LayerCall, state_of
from proa._lib.programs.record import record


def _call_layer(call: LayerCall, shapes: list[list[int]], state: list[Tensor], *args: Any, **kwargs: Any) -> Any:
    if (given := [tensor.shape for tensor in state]) != shapes:
        raise ValueError(f"{type(call.layer).__name__}: expected parameters of the shapes {shapes}, got {given}.")
    if in_dynamic_mode():
        return call(state, *args, **kwargs)
    return record(type(call.layer).__name__, call, (state, *args), kwargs)


_BLOCKS = {"static.nn.cond": 2, "static.nn.while_loop": 2, "with_gradient": 1}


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
        sources = {self._reference(number, known).number for number in expect(list, block.get("sources", []))}
        return Body(arguments, calls, self._data(block["results"], known), stops, self._changed, sources)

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
        elif name in _BLOCKS:
            if len(expect(list, call["blocks"])) != _BLOCKS[name]:
                raise ValueError(f"{name} needs {_BLOCKS[name]} blocks")
            function, blocks = CONTROL[name], [self.body(block, known) for block in call["blocks"]]
        elif (found := hooks.api().named(name)) is not None:
            function = found
            if getattr(found, "takes_blocks", False):
                blocks = [self.body(block, known) for block in expect(list, call["blocks"])]
        else:
            raise ValueError(f"it calls {name!r:.80}, which is not among the functions that this release allows")
        self._changed.update(self._reference(number, known).number for number in call.get("changes", []))
        results = [None if number is None else self._new(number, known) for number in expect(list, call["results"])]
        policy = hooks.api().auto_cast(**call["auto_cast"])._policy if "auto_cast" in call else None
        no_grad = expect(bool, call.get("no_grad", False))
        return Call(function, args, kwargs, results, blocks, no_grad, policy, "" if "layer" in call else name)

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
