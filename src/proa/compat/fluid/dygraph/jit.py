"""From dygraph to saved models. The Python always runs, so `declarative` is a hint and never rewrites code."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from proa import nn
from proa._engine.core.autograd.leaves import mark_as_fluids
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.tensor import Tensor, from_array
from proa._lib.layers import layer as _layer
from proa._lib.mode import eagerly
from proa._lib.programs import model_file, to_static, tracing
from proa._lib.programs.encoding import Function, extracted
from proa._lib.programs.models import Modes
from proa._lib.programs.variable import Variable, unconverted
from proa._lib.trees import leaves, listed, mapped
from proa.compat.fluid._inference_model import write_model
from proa.jit import TranslatedLayer
from proa.static import InputSpec, Program

__all__ = [
    "declarative", "dygraph_to_static_func", "ProgramTranslator", "TracedLayer", "SaveLoadConfig", "TranslatedLayer",
    "save", "load",
]  # fmt: skip


def _as_tensor(item: Any) -> Any:
    return from_array(np.atleast_1d(item)) if isinstance(item, np.ndarray) else item


class _Declarative(to_static.StaticFunction):
    """Takes arrays for tensors, and is remembered for `ProgramTranslator.save_inference_model`."""

    latest: ClassVar[Any] = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if Variable._size_of is None:
            _Declarative.latest = self.__get__(args[0]) if self._first and args else self
        return super().__call__(*map(_as_tensor, args), **{key: _as_tensor(item) for key, item in kwargs.items()})


def declarative(function: Any = None, input_spec: Sequence[Any] | None = None) -> Any:
    """`jit.to_static`, for a function that may be given arrays."""
    if function is None:
        return functools.partial(declarative, input_spec=input_spec)
    return (
        _Declarative(function, input_spec)
        if inspect.isfunction(function)
        else to_static.to_static(function, input_spec)
    )


def dygraph_to_static_func(dygraph_func: Callable[..., Any]) -> Callable[..., Any]:
    """The function itself. In a program it must branch and loop on variables with `layers.cond` and `while_loop`."""
    return unconverted(dygraph_func)


def _keys(layer: nn.Layer | None) -> dict[Tensor, list[str]]:
    keys: dict[Tensor, list[str]] = {}
    for key, tensor in {} if layer is None else nn.Layer.state_dict(layer, use_hook=False).items():
        keys.setdefault(tensor._stored(None) if isinstance(tensor, Variable) else tensor, []).append(key)
    return keys


def _modes(target: tracing.Target, inputs: Any, output_spec: Any = None) -> Modes:
    """The graphs, in which example tensors have any batch size unless the model needs the one that they have."""

    def spec(leaf: Any) -> Any:
        return InputSpec([None, *leaf.shape[1:]], leaf.dtype) if isinstance(leaf, Tensor) and leaf.ndim else leaf

    switched = _layer.switched
    try:
        if inputs is None or not leaves(inputs, Tensor):
            return tracing.modes_of(target, inputs, output_spec)
        try:
            return tracing.modes_of(target, mapped(spec, inputs), output_spec)
        except Exception:
            return tracing.modes_of(target, inputs, output_spec)
    finally:
        _layer.switched = switched


def _program_of(function: Function) -> Program:
    return leaves(function.results, Variable)[0].block.program


def _save_part(dirname: Any, target: tracing.Target, inputs: Any, feed: Any, fetch: Any) -> None:
    """Save the graph from the inputs at the places `feed` to the outputs at `fetch`."""
    whole = _modes(target, inputs).eval
    given, results = (
        [items[place] for place in places] if places else items
        for items, places in ((whole.inputs, feed), (leaves(whole.results, Variable), fetch))
    )
    part = extracted(_program_of(whole), given, results)
    write_model(dirname, Modes(part, part), _keys(target.layer))


class ProgramTranslator:
    """The one switch of `declarative`, and the programs of dygraph functions."""

    _instance: ClassVar[Any] = None

    def __new__(cls) -> Self:
        cls._instance = cls._instance or super().__new__(cls)
        return cls._instance

    @classmethod
    def get_instance(cls) -> Self:
        """The one instance."""
        return cls()

    @classmethod
    def reset(cls) -> None:
        """Turn `declarative` on, and forget its last call."""
        _Declarative.latest = None
        to_static.enable_to_static(True)

    enable_declarative = property(lambda self: to_static._enabled, doc="Whether `declarative` is on.")

    def enable(self, enable_declarative: bool) -> None:
        """Turn `declarative` on or off, which changes no result."""
        if not isinstance(enable_declarative, bool):
            raise TypeError(f"ProgramTranslator.enable: expected a bool, got {enable_declarative!r}.")
        to_static.enable_to_static(enable_declarative)

    def get_output(self, dygraph_func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """What the function returns as a `declarative` one."""
        with eagerly():
            return declarative(dygraph_func)(*args, **kwargs)

    def get_func(self, dygraph_func: Callable[..., Any]) -> Callable[..., Any]:
        """`dygraph_to_static_func`."""
        return dygraph_to_static_func(dygraph_func)

    def get_code(self, dygraph_func: Callable[..., Any]) -> str:
        """The function's own source, which is what runs."""
        return textwrap.dedent(inspect.getsource(dygraph_func))

    def get_program(self, dygraph_func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """The main and the startup program of the function for such arguments, and its input and output variables."""

        def spec(leaf: Any) -> Any:
            return InputSpec(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor | np.ndarray) else leaf

        target = tracing.target_of("get_program", dygraph_func)
        request = tracing.Request(mapped(spec, list(args)), mapped(spec, kwargs), set())
        function = tracing.traced(target, request, target.layer is None or target.layer.training)
        return _program_of(function), Program(), function.inputs, leaves(function.results, Variable)

    def save_inference_model(self, dirname: Any, feed: Any = None, fetch: Any = None) -> None:
        """Save the `declarative` function that was called last, or the inputs and outputs at these places."""
        if _Declarative.latest is None:
            raise RuntimeError("ProgramTranslator.save_inference_model: call a declarative function first.")
        _save_part(dirname, tracing.target_of("save_inference_model", _Declarative.latest), None, feed, fetch)


class TracedLayer:
    """A layer with example inputs. Calling it gives arrays, as in the mode that the layer was traced in."""

    def __init__(self, layer: nn.Layer, inputs: list[Tensor]) -> None:
        self._layer, self._inputs, self._training = layer, inputs, layer.training

    @staticmethod
    def trace(layer: nn.Layer, inputs: Any) -> tuple[Any, TracedLayer]:
        """What `layer` returns for `inputs`, and the traced layer."""
        if not isinstance(layer, nn.Layer):
            raise TypeError(f"TracedLayer.trace: layer must be an instance of Layer, got {type(layer).__name__}.")
        return layer(*listed(inputs)), TracedLayer(layer, [tensor.detach() for tensor in listed(inputs)])

    @functools.cached_property
    def program(self) -> Program:
        """The calls of the layer."""
        modes = _modes(tracing.target_of("TracedLayer", self._layer), self._inputs)
        return _program_of(modes.train if self._training and isinstance(modes.train, Function) else modes.eval)

    def set_strategy(self, build_strategy: Any = None, exec_strategy: Any = None) -> None:
        """Has no effect: there is one compiler."""

    def __call__(self, inputs: Any) -> list[np.ndarray]:
        switched = _layer.switched
        modes = [(layer, layer.training) for layer in self._layer.sublayers(include_self=True)]
        try:
            self._layer._set_training(self._training)
            with eagerly(), grad_mode(self._training):
                return [tensor.numpy() for tensor in leaves(self._layer(*map(_as_tensor, listed(inputs))), Tensor)]
        finally:
            _layer.switched = switched
            for layer, mode in modes:
                layer.training = mode

    def save_inference_model(self, dirname: Any, feed: Any = None, fetch: Any = None) -> None:
        """Save the layer for `io.load_inference_model`, or only the inputs and outputs at these places."""
        _save_part(dirname, tracing.target_of("save_inference_model", self._layer), self._inputs, feed, fetch)


@dataclasses.dataclass(slots=True)
class SaveLoadConfig:
    """The options of the beta's `save` and `load`. `output_spec` lists the outputs to keep."""

    output_spec: Any = None
    model_filename: str | None = None
    params_filename: str | None = None
    separate_params: bool = False
    keep_name_table: bool = False


def save(layer: nn.Layer, model_path: Any, input_spec: Any = None, configs: SaveLoadConfig | None = None) -> None:
    """Write a layer to the folder `model_path`, as `io.save_inference_model` does a program."""
    configs, target = configs or SaveLoadConfig(), tracing.target_of("jit.save", layer)
    combined = None if configs.separate_params else configs.params_filename or "__variables__"
    modes = _modes(target, input_spec, configs.output_spec)
    write_model(model_path, modes, _keys(target.layer), configs.model_filename, combined)


def load(model_path: Any, configs: SaveLoadConfig | None = None) -> TranslatedLayer:
    """A new layer from a model that proa, or Paddle 1.x or 2.x, has saved."""
    configs = configs or SaveLoadConfig()
    layer = TranslatedLayer(
        *model_file.load(os.path.normpath(model_path), configs.model_filename, configs.params_filename)
    )
    mark_as_fluids(layer.parameters())
    return layer
