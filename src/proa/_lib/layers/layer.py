"""The base class of networks and their parts."""

from __future__ import annotations

import re
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Self

from proa._engine.core import views
from proa._engine.core.autograd.leaves import clear_grad
from proa._engine.core.recorder import take_back_step
from proa._engine.core.tensor import Tensor, explain_non_tensor
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError
from proa._lib import state_dicts
from proa._lib.initializers.base import Initializer
from proa._lib.layers.conveniences import Conveniences
from proa._lib.layers.members import TABLES, Hook, HookRemoveHelper, Members
from proa._lib.parameters import Parameter, make_parameter, unique_name
from proa._lib.places import is_device, resolve
from proa._lib.spellings import also

_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


# The layer whose `train` or `eval` was called last. It is asked each time, since an export puts its mode back.
switched: weakref.ref[Layer] | None = None


class Layer(Conveniences):
    """A function with state. Subclasses define `forward`; parameters, tensors and layers register on assignment."""

    _parameters: Members
    _buffers: Members
    _sub_layers: Members
    _helper = SimpleNamespace(get_default_dtype=lambda: dtypes.default_float().name)  # Programs reach for it.

    def __init__(self, name_scope: str | None = None, dtype: Any = None) -> None:
        vars(self).update({table: Members(self) for table in TABLES})
        self.training = True
        self._full_name = unique_name(name_scope or _WORD_START.sub("_", type(self).__name__).lower())
        self._dtype = (dtypes.default_float() if dtype is None else dtypes.as_dtype(dtype)).name
        self._non_persistable_buffer_names_set: set[str] = set()
        self._forward_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._forward_post_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._state_dict_hooks: OrderedDict[int, Hook] = OrderedDict()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """The computation. Call the layer itself, so that hooks run."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward.")

    def __call__(self, /, *inputs: Any, **kwargs: Any) -> Any:
        try:
            if self._forward_pre_hooks or self._forward_post_hooks:
                return self._call_with_hooks(inputs, kwargs)
            return self.forward(*inputs, **kwargs)
        except BaseException as error:
            take_back_step()
            if isinstance(error, AttributeError):
                explain_non_tensor(type(self).__name__, error)
            raise

    def _call_with_hooks(self, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        output, waiting = None, list(self._forward_post_hooks.values())
        try:
            for hook in list(self._forward_pre_hooks.values()):
                if hook.with_kwargs:
                    inputs, kwargs = hook.function(self, inputs, kwargs) or (inputs, kwargs)
                elif (changed := hook.function(self, inputs)) is not None:
                    inputs = changed if isinstance(changed, tuple) else (changed,)
            output = self.forward(*inputs, **kwargs)
            while waiting:
                output = self._run_post_hook(waiting.pop(0), inputs, kwargs, output)
        except Exception:
            for hook in waiting:
                if hook.always_call:
                    self._run_post_hook(hook, inputs, kwargs, output)
            raise
        return output

    def _run_post_hook(self, hook: Hook, inputs: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
        changed = hook.function(self, inputs, *([kwargs] if hook.with_kwargs else []), output)
        return output if changed is None else changed

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookRemoveHelper:
        """Call `hook(layer, inputs)` before `forward`. What it returns, unless None, replaces the inputs."""
        return HookRemoveHelper(self._forward_pre_hooks, Hook(hook, with_kwargs), prepend)

    def register_forward_post_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> HookRemoveHelper:
        """Call `hook(layer, inputs, output)` after `forward`. What it returns, unless None, replaces the output."""
        return HookRemoveHelper(self._forward_post_hooks, Hook(hook, with_kwargs, always_call), prepend)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(getattr(type(self), name, None), property):
            return object.__setattr__(self, name, value)
        if name in TABLES:
            if name in vars(self):
                value = OrderedDict(value)
                vars(self)[name].clear()
            return object.__setattr__(self, name, Members(self, value))
        table = next((table for table in TABLES if name in vars(self).get(table, ())), None)
        if isinstance(value, Parameter | Layer):
            self._register("_sub_layers" if isinstance(value, Layer) else "_parameters", name, value)
        elif table is not None:
            self._register(table, name, value)
        elif isinstance(value, Tensor) and "_buffers" in vars(self):
            self.register_buffer(name, value, persistable=False)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        for table in TABLES:
            if name in vars(self).get(table, ()):
                del vars(self)[table][name]
                self._non_persistable_buffer_names_set.discard(name)
                return
        object.__delattr__(self, name)

    def _register(self, table: str, name: str, member: Any) -> None:
        owner = type(self).__name__
        if table not in vars(self):
            raise ValueError(f"{owner}: call super().__init__() before assigning {name!r}.")
        if not isinstance(name, str):
            raise TypeError(f"{owner}: a member's name must be a string, got {name!r}.")
        kind = {"_parameters": Parameter, "_buffers": Tensor, "_sub_layers": Layer}[table]
        if member is not None and not isinstance(member, kind):
            raise TypeError(f"{owner}: {name!r} must be a {kind.__name__} or None, got {type(member).__name__}.")
        for other in TABLES:
            if other != table:
                vars(self)[other].pop(name, None)
        vars(self)[table][name] = member

    def add_sublayer(self, name: str, sublayer: Any) -> Any:
        """Register `sublayer` under `name`, and return it."""
        self._register("_sub_layers", name, sublayer)
        return sublayer

    def add_parameter(self, name: str, parameter: Any) -> Any:
        """Register `parameter` under `name`, and return it."""
        self._register("_parameters", name, parameter)
        return parameter

    @also(persistent="persistable")
    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Keep a tensor that is not trained. Only a `persistable` one is in `state_dict`."""
        self._register("_buffers", name, tensor)
        names = self._non_persistable_buffer_names_set
        (names.discard if persistable else names.add)(name)

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Any = None,
        dtype: Any = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        device: Any = None,
    ) -> Any:
        """A parameter named after this layer, or None if `attr` is False. Assigning it registers it."""
        self._check_device_request(device)
        return make_parameter(self._full_name, shape, dtype or self._dtype, attr, is_bias, default_initializer)

    def _check_device_request(self, device: Any) -> None:
        if device is not None:
            resolve(type(self).__name__, device)

    def full_name(self) -> str:
        """The generated name, such as `linear_0`."""
        return self._full_name

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        """The direct sublayers with their names, each once."""
        seen = set()
        for name, layer in self._sub_layers.items():
            if layer is not None and id(layer) not in seen:
                seen.add(id(layer))
                yield name, layer

    def children(self) -> Iterator[Layer]:
        """The direct sublayers, each once."""
        return (layer for _, layer in self.named_children())

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Layer] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Layer]]:
        """Sublayers at any depth with their paths, parents first. Those in `layers_set` are left out."""
        seen = set() if layers_set is None else layers_set
        if self in seen:
            return
        if remove_duplicate:
            seen.add(self)
        if include_self:
            yield prefix, self
        for name, layer in self._sub_layers.items():
            if layer is not None:
                yield from layer.named_sublayers(_joined(prefix, name), True, seen, remove_duplicate)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        """Sublayers at any depth, parents first."""
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def get_sublayer(self, target: str) -> Layer:
        """The sublayer at a dotted path."""
        layer = self
        for name in target.split(".") if target else ():
            if (layer := layer._sub_layers.get(name)) is None:  # type: ignore[assignment]
                raise AttributeError(f"get_sublayer: {type(self).__name__} has no sublayer {name!r} on {target!r}.")
        return layer

    def _named_tensors(self, table: str, prefix: str, deep: bool, once: bool) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, layer in self.named_sublayers(prefix, True, None, once) if deep else [(prefix, self)]:
            for name, tensor in getattr(layer, table).items():
                if tensor is not None and not (once and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _joined(path, name), tensor

    @also(recurse="include_sublayers")
    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Parameters with their paths."""
        return self._named_tensors("_parameters", prefix, include_sublayers, remove_duplicate)

    @also(recurse="include_sublayers")
    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """Each parameter once, frozen ones and running statistics included."""
        return [parameter for _, parameter in self.named_parameters(include_sublayers=include_sublayers)]

    @also(recurse="include_sublayers")
    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Buffers with their paths."""
        return self._named_tensors("_buffers", prefix, include_sublayers, remove_duplicate)

    @also(recurse="include_sublayers")
    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        """Each buffer once."""
        return [buffer for _, buffer in self.named_buffers(include_sublayers=include_sublayers)]

    def train(self, mode: bool = True) -> Self:
        """Put this layer and all below it in training mode, or with False in evaluation mode."""
        self._set_training(bool(mode))
        return self

    def eval(self) -> Self:
        """Put this layer and all below it in evaluation mode."""
        self._set_training(False)  # not through `train`, which subclasses override without its argument
        return self

    def _set_training(self, mode: bool) -> None:
        global switched
        switched = weakref.ref(self)
        for layer in self.sublayers(include_self=True):
            vars(layer)["training"] = mode

    def apply(self, fn: Callable[[Layer], Any]) -> Self:
        """Call `fn` on every sublayer, children first, and then on this layer."""
        for layer in list(self.children()):
            layer.apply(fn)
        fn(self)
        return self

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Zero the gradients of the trainable parameters, or with False drop them."""
        for parameter in self.parameters():
            if not parameter.stop_gradient:
                clear_grad(parameter, set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients of all parameters, or with False zero them."""
        for parameter in self.parameters():
            clear_grad(parameter, not set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreeze every parameter, or with False freeze it."""
        for parameter in self.parameters():
            parameter.stop_gradient = not requires_grad
        return self

    def register_state_dict_hook(self, hook: Callable[..., Any]) -> HookRemoveHelper:
        """Call `hook(state)` on what `state_dict` has gathered. What it returns, unless None, replaces that."""
        return HookRemoveHelper(self._state_dict_hooks, Hook(hook))

    @also(prefix="structured_name_prefix")
    def state_dict(
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Any]:
        """Parameters and persistable buffers by path: the tensors themselves, or without `keep_vars` detached."""
        state = OrderedDict() if destination is None else destination
        skipped = self._non_persistable_buffer_names_set
        kept = [(name, buffer) for name, buffer in self._buffers.items() if name not in skipped]
        for name, tensor in [*self._parameters.items(), *kept]:
            if tensor is not None:
                state[structured_name_prefix + name] = tensor if keep_vars else views.detach(tensor)
        for name, layer in self._sub_layers.items() if include_sublayers else ():
            if layer is not None:
                state.update(
                    Layer.state_dict(layer, None, True, f"{structured_name_prefix}{name}.", use_hook, keep_vars)
                )
        for hook in list(self._state_dict_hooks.values()) if use_hook else ():
            changed = hook.function(state)
            state = state if changed is None else changed
        return state

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copy in values keyed by path, or else by parameter name. Returns the missing and the unexpected keys.

        An entry that is absent or has another shape is skipped with a warning.
        """
        return state_dicts.load(Layer.state_dict(self, use_hook=False), state_dict, by_path=use_structured_name)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> state_dicts.Mismatch:
        """`set_state_dict` that, if `strict`, changes nothing and raises unless keys and shapes match exactly."""
        if assign:
            raise NotImplementedError("load_state_dict: assign=True is not supported; values are always copied.")
        return state_dicts.Mismatch(
            *state_dicts.load(Layer.state_dict(self, use_hook=False), state_dict, by_path=True, strict=strict)
        )

    def astype(self, dtype: Any = None) -> Self:
        """Convert the floating-point parameters, their gradients and buffers in place."""
        dtype = dtypes.as_dtype(dtype)
        if not dtype.is_float:
            raise DTypeError(f"{type(self).__name__}: parameters need a floating-point dtype, got {dtype.name}.")
        for tensor in [*self.parameters(), *self.buffers()]:
            state_dicts.convert(tensor, dtype)
        for layer in self.sublayers(include_self=True):
            layer._dtype = dtype.name
        return self

    def to(
        self, device: Any = None, dtype: Any = None, blocking: bool | None = None, non_blocking: bool | None = None
    ) -> Self:
        """Move to `device` and convert to `dtype`, in place."""
        if dtype is None and not is_device(device) and any(device in (known, known.name) for known in dtypes.ALL):
            device, dtype = None, device
        resolve(f"{type(self).__name__}.to", device)
        return self if dtype is None else self.astype(dtype)

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the parentheses."""
        return ""

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        if self._sub_layers or len(lines) > 1:
            lines += [f"({name}): {layer!r}" for name, layer in self._sub_layers.items()]
            lines = ["\n".join(["", *lines]).replace("\n", "\n  ") + "\n"]
        return f"{type(self).__name__}({''.join(lines)})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self).update({table: Members(self, state[table]) for table in TABLES})

    set_dict = load_dict = set_state_dict
    register_forward_hook = register_forward_post_hook
