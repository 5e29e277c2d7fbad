"""`jit.save`, `jit.load`, and the layer that a saved model becomes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._lib.files.errors import FormatError
from proa._lib.layers.layer import Layer
from proa._lib.parameters import Parameter, unique_name
from proa._lib.programs import hooks, model_file
from proa._lib.programs.files import check_options
from proa._lib.programs.finding import find
from proa._lib.programs.models import Method, Stored
from proa._lib.programs.signature import check
from proa._lib.programs.to_static import StaticFunction
from proa._lib.programs.tracing import Target, modes_of, target_of
from proa._lib.spellings import Function
from proa._lib.trees import flattened
from proa.tensor import to_tensor

_WITHOUT_EFFECT = ("combine_params", "clip_extra", "separate_parameters", "skip_prune_program")


def _or_the_betas(function: Function) -> Function:
    """The 2.0 beta's function of the same name takes a `model_path`, and a `SaveLoadConfig` as `configs`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        is_beta = kwargs.keys() & {"model_path", "configs"} or any(type(a).__name__ == "SaveLoadConfig" for a in args)
        return (getattr(hooks.borrowed("dygraph.jit"), function.__name__) if is_beta else function)(*args, **kwargs)

    return cast(Function, call)


@_or_the_betas
def save(layer: Any, path: Any, input_spec: Sequence[Any] | None = None, **configs: Any) -> None:
    """Write a layer or a function to `path`.json and `path`.pdiparams, which need none of its code.

    The inputs are those of `input_spec`, else those given to `to_static`, else those of the last call with any batch
    size. `output_spec` keeps only some outputs. Other `to_static` methods whose inputs are known are saved too.
    """
    check_options("jit.save", configs, ["output_spec", "with_hook", "skip_forward", *_WITHOUT_EFFECT])
    prefix, target, methods = model_file.prefix_of("jit.save", path), target_of("jit.save", layer), {}
    if isinstance(layer, Layer) and not configs.get("with_hook", True):
        target = target._replace(call=layer.forward)
    if not configs.get("skip_forward"):
        methods["forward"] = modes_of(target, input_spec, configs.get("output_spec"))
    for name, other in _other_methods(layer).items():
        methods[name] = modes_of(other, None, None)
    if not methods:
        raise ValueError("jit.save: with skip_forward there must be another to_static method whose inputs are known.")
    keys: dict[Tensor, list[str]] = {}
    for key, tensor in {} if target.layer is None else Layer.state_dict(target.layer, use_hook=False).items():
        keys.setdefault(tensor._stored(None) if hasattr(tensor, "_stored") else tensor, []).append(key)
    model_file.write(prefix, methods, keys)


def _other_methods(layer: Any) -> dict[str, Target]:
    if isinstance(layer, TranslatedLayer):
        names = [name for name in layer._saved_methods if name != "forward"]
        return {name: target_of("jit.save", layer, name) for name in names}
    if not isinstance(layer, Layer):
        return {}
    members = {name: item for owner in (*reversed(type(layer).__mro__), layer) for name, item in vars(owner).items()}
    names = [name for name, item in members.items() if isinstance(item, StaticFunction) and not hasattr(Layer, name)]
    targets = {name: target_of("jit.save", layer, name) for name in names}
    return {name: target for name, target in targets.items() if target.declared is not None or target.last}


class TranslatedLayer(Layer):
    """A model from `jit.load`. It starts in evaluation mode, and can be trained, saved again or put in another layer.

    It takes the saved tensor inputs in order or by name, and `state_dict` has the keys of the original.
    """

    def __init__(self, stored: dict[int, Stored], methods: dict[str, Method]) -> None:
        super().__init__()
        self._saved_methods, self._saved_keys, self.training = methods, dict[int, str](), False
        for number, (tensor, keys) in stored.items():
            tensor.name = unique_name(tensor.name)
            self._saved_keys[number] = keys[0] if keys else f"constant@{number}"
            for key in keys or [self._saved_keys[number]]:
                self._check_free(key in vars(self), key)
                if isinstance(tensor, Parameter):
                    self.add_parameter(key, tensor)
                else:
                    self.register_buffer(key, tensor, persistable=bool(keys))
        for name in methods.keys() - {"forward"}:
            self._check_free(hasattr(self, name), name)
            vars(self)[name] = functools.partial(self._call_saved, name)

    def _check_free(self, is_taken: bool, name: str) -> None:
        if is_taken:
            raise FormatError(f"the name {name!r:.80} is taken")

    def forward(self, *inputs: Any, **named: Any) -> Any:
        """What the saved `forward` gave in the mode that this layer is in."""
        return self._call_saved("forward", *inputs, **named)

    def _call_saved(self, name: str, /, *inputs: Any, **named: Any) -> Any:
        if (method := self._saved_methods.get(name)) is None:
            raise NotImplementedError(f"This model was saved without {name}; it has {list(self._saved_methods)}.")
        given, specs = flattened(inputs), method.inputs
        given += [named.pop(str(spec.name)) for spec in specs[len(given) :] if spec.name in named]
        if named or len(given) != len(specs) or any(item is None for item in given):
            raise TypeError(
                f"The saved {name} takes the tensors {[spec.name for spec in specs]}, but got {len(given)} arguments"
                f"{f' and {list(named)}' if named else ''}. Other arguments were fixed when it was saved."
            )
        for spec, item in zip(specs, given):
            check(spec, item, f"The saved {name}: input {spec.name}")
        tensors = [to_tensor(item) if isinstance(item, np.ndarray) else item for item in given]
        tables = self._parameters, self._buffers
        values = {number: tables[key not in tables[0]][key] for number, key in self._saved_keys.items()}
        result = method.run(values, tensors, self.training)
        is_single = type(result) in (list, tuple) and len(result) == 1 and isinstance(result[0], Tensor)
        return result[0] if is_single else result  # as Paddle gives it


@_or_the_betas
def load(path: Any, **configs: Any) -> TranslatedLayer:
    """A new layer from what `jit.save` or `static.save_inference_model` wrote. No code is run from the file."""
    check_options("jit.load", configs, [])
    prefix = model_file.prefix_of("jit.load", path)
    stored, methods = model_file.load(prefix)
    try:
        return TranslatedLayer(stored, methods)
    except FormatError as error:
        raise FormatError(f"Cannot load {find(prefix).graph}: {error}.") from None
