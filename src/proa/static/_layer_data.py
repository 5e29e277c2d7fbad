"""Built-in layers that record as one call, as a class name and the arguments of its constructor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa import nn
from proa._engine.core.tensor import Tensor
from proa._lib.initializers.base import global_initializers
from proa._lib.mode import eagerly
from proa._lib.programs.layer_call import LayerCall, state_of
from proa.utils import unique_name

_SIZES = ("input_size", "hidden_size")
_STACK = (*_SIZES, "num_layers", "direction", "time_major", "dropout")
OPTIONS = {
    "MultiHeadAttention": ("embed_dim", "num_heads", "dropout", "kdim", "vdim", "need_weights", "bias_attr"),
    "SimpleRNNCell": (*_SIZES, "activation"),
    "LSTMCell": (*_SIZES, "proj_size"),
    "GRUCell": _SIZES,
    "RNN": ("cell", "is_reverse", "time_major"),
    "BiRNN": ("cell_fw", "cell_bw", "time_major"),
    "SimpleRNN": (*_STACK, "activation"),
    "LSTM": (*_STACK, "proj_size"),
    "GRU": _STACK,
}
METHODS = ("forward", "compute_kv", "gen_cache", "get_initial_states")
_DERIVED = {
    "direction": lambda layer: "forward" if layer.num_directions == 1 else "bidirect",
    "bias_attr": lambda layer: False if getattr(layer.q_proj, "bias", None) is None else None,
}
_MAX_LAYERS = 256


def _kind(layer: nn.Layer, is_outermost: bool) -> str:
    """A subclass counts if all that it changes has been recorded around the call."""
    changed: set[str] = set()
    for kind in type(layer).__mro__:
        if kind.__name__ in OPTIONS and kind is getattr(nn, kind.__name__):
            changed -= {"__init__", "extra_repr", *(["forward"] if is_outermost else [])}
            if not any(callable(getattr(kind, name, None)) for name in changed):
                return kind.__name__
            break
        changed.update(vars(kind))
    raise NotImplementedError(
        f"{type(layer).__name__} is Python of your own inside a recurrent or attention layer. "
        "Use the built-in layers, or give a cell of your own to nn.RNN"
    )


def described(layer: nn.Layer, is_outermost: bool = True) -> dict[str, Any]:
    kind = _kind(layer, is_outermost)
    options = {name: _DERIVED[name](layer) if name in _DERIVED else getattr(layer, name) for name in OPTIONS[kind]}
    options = {name: described(item, False) if isinstance(item, nn.Layer) else item for name, item in options.items()}
    return {"class": kind, "options": options}


def is_described(layer: nn.Layer) -> bool:
    try:
        described(layer)
    except NotImplementedError:
        return False
    return True


def _built(description: dict[str, Any]) -> nn.Layer:
    kind, options = description["class"], description["options"]
    if kind not in OPTIONS or not set(options) <= set(OPTIONS[kind]):
        raise ValueError(f"the layer {kind!r:.60} with {list(options)!r:.200} is not one that a model file may use")
    if options.get("num_layers", 1) > _MAX_LAYERS:
        raise ValueError(f"{kind} claims {options['num_layers']} layers, and the limit is {_MAX_LAYERS}")
    given = {name: _built(item) if name.startswith("cell") else item for name, item in options.items()}
    layer: nn.Layer = getattr(nn, kind)(**given)
    return layer


def rebuilt(description: dict[str, Any], method: str, training: bool) -> LayerCall:
    """The call on a new layer. Its own parameters are placeholders that take no memory and no random numbers."""
    if method not in METHODS:
        raise ValueError(f"the method {method!r:.60} is not one that a model file may call")
    outer = dict(global_initializers)
    try:
        global_initializers.update(weight=nn.initializer.Constant(), bias=nn.initializer.Constant())
        with eagerly(), unique_name.guard():
            layer = _built(description).train(training)
    finally:
        global_initializers.update(outer)
    return LayerCall(layer, getattr(type(layer), method))


def state_paths(layer: nn.Layer) -> list[str]:
    """The key in `state_dict` of each tensor that a `LayerCall` takes."""
    return [
        f"{path}.{name}".lstrip(".")
        for path, part in layer.named_sublayers(include_self=True)
        for name, tensor in (*part._parameters.items(), *part._buffers.items())
        if tensor is not None
    ]


def checked_state(call: LayerCall, twin: LayerCall, state: Sequence[Tensor]) -> dict[str, Tensor]:
    """`state` by key, once it is known that `twin`, rebuilt from the description, computes what `call` does."""
    parts, name = dict(call.layer.named_sublayers()), type(call.layer).__name__
    for path, usual in twin.layer.named_sublayers():
        part = parts.get(path)
        if part is None or type(part) is not type(usual) or state_paths(part) != state_paths(usual):
            raise NotImplementedError(f"{name}.{path} has been replaced or changed")
        if part._forward_pre_hooks or part._forward_post_hooks or "forward" in vars(part):
            raise NotImplementedError(f"{name}.{path} has a hook or a forward of its own. Remove it")
    given = dict(zip(state_paths(call.layer), state))
    wanted = dict(zip(state_paths(twin.layer), state_of(twin.layer)))
    if bad := [key for key, usual in wanted.items() if key not in given or given[key].shape != usual.shape]:
        raise NotImplementedError(f"{name}.{bad[0]} is missing, or has another shape than its constructor gives it")
    return {key: given[key] for key in wanted}
