"""The base of networks."""

from __future__ import annotations

import functools
import inspect
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, Self

from proa._engine import release
from proa._engine.core.autograd.tape import edge
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.recorder import take_back_step
from proa._engine.ir.dtypes import DType
from proa.compat.mindspore import context
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._autograd import SharedRun, local, with_bprop, with_gradient
from proa.compat.mindspore._gradients import GradOperation
from proa.compat.mindspore._jit import as_compiled
from proa.compat.mindspore._tensor import Tensor, flattened, mapped, shell
from proa.compat.mindspore.nn._members import Members
from proa.compat.mindspore.nn._operators import Held, is_beyond_reach, operator

__all__ = ["Cell"]

_FLOAT_FLAGS = {"fp16": mstype.float16, "bf16": mstype.bfloat16, "fp32": mstype.float32}
Hook = Callable[..., Any]


def cast_floats(tree: Any, dtype: DType) -> Any:
    """`tree` with its floating-point tensors in `dtype`."""

    def cast(x: Tensor) -> Tensor:
        core = x._stored()
        return shell(astype(core, dtype)) if core.dtype.is_float and x._tensor.dtype is not dtype else x

    return mapped(cast, tree)


class HookHandle:
    """Takes a hook off again."""

    def __init__(self, hooks: dict[Any, Hook]) -> None:
        self._hooks = hooks

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self, None)


class Cell(Members):
    """A network, or a part of one. A subclass assigns parameters and cells in `__init__`, and defines `construct`.

    With `auto_prefix`, a child's parameters are named by their path. A `bprop(*inputs, out, dout)` method replaces
    the gradient. A new cell is not in training mode.
    """

    training = False
    requires_grad = False
    phase = "train"
    cast = operator("Cast")
    _is_plain = False  # whether a call is no more than `construct`, which the first call finds out
    _is_simple = False  # the same, but for keeping its run
    _runs_once = False  # whether it is known not to call a network besides taking its gradient
    _has_usual_call = True
    _was_called = False
    _keeps_precision = False  # whatever `to_float` says
    _float_type: DType | None = None
    _output_type: DType | None = None
    _hooks: Mapping[str, dict[Any, Hook]] = {}
    _flags: Mapping[str, Any] = {}
    _owns_gradient = False  # whether it has a GradOperation
    _shares_forward = False
    _shared_run: SharedRun | None = None
    _expects_gradient = True
    _holds_operators = False  # whether one of its operators has been read or set, and so may have been replaced
    _replaceable: tuple[str, ...] = ()  # of a built-in layer: the operators that its `construct` can call

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._runs_once = getattr(cls.construct, "__module__", "").startswith("proa.")
        if not cls._runs_once and inspect.isfunction(construct := vars(cls).get("construct")):
            cls.construct = functools.wraps(construct)(as_compiled(construct))  # type: ignore[method-assign]
        if any(name in vars(cls) and not isinstance(vars(cls)[name], Held) for name in cls._replaceable):
            cls._holds_operators = True

    def __init__(self, auto_prefix: bool = True, flags: Mapping[str, Any] | None = None) -> None:
        self._auto_prefix = auto_prefix
        self.add_flags(**(flags or {}))

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, GradOperation):
            self._change(_owns_gradient=True)
        elif type(value) is Tensor:
            value._is_attribute = True
        elif name == "bprop":
            self._change()
        elif name in self._replaceable:
            vars(self)["_holds_operators"] = True
        elif self._runs_once and callable(value) and is_beyond_reach(self, name, value):
            raise NotImplementedError(
                f"{self.cls_name}: its built-in construct cannot call the operator {name}. Override construct too."
            )
        super().__setattr__(name, value)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        """The computation."""
        raise NotImplementedError(f"{type(self).__name__} must define construct.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:  # free until it fails, which checking each input would not be
            if self._is_plain:
                return self.construct(*args, **kwargs)
            return self._call_with_extras(args, kwargs)
        except BaseException as error:
            take_back_step()
            if not isinstance(error, AttributeError) or error.name != "_tensor":
                raise
            raise TypeError(f"{self.cls_name}: expected a mindspore.Tensor, got {type(error.obj).__name__}.") from error

    def _call_with_extras(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._shares_forward and not local.depth:
            # Outside training, keeping a run changes no result, so it is kept only while gradients do follow.
            keeps, self._expects_gradient, self._shared_run = self.training or self._expects_gradient, False, None
            if keeps:
                shared = self._shared_run = SharedRun(self, args, kwargs, self._lists()[1])
                return shared.run.value()
        if self._is_simple:
            return self.construct(*args, **kwargs)
        if not self._was_called:
            self.check_names_and_refresh_name()
            self._was_called = True
        extras = self._hooks, self._float_type, self._output_type, self._owns_gradient and not self._runs_once
        if not any(extras) and not hasattr(self, "bprop"):
            self._has_usual_call = type(self).__call__ is _USUAL_CALL  # A tool may have wrapped even that of `Cell`.
            self._is_simple, self._is_plain = True, self._has_usual_call and not self._shares_forward
        return self._call(*args, **kwargs)

    def _take_shared_run(self) -> SharedRun | None:
        shared = self._shared_run
        vars(self).update(_shared_run=None, _expects_gradient=True)
        return shared

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        hooks = self._hooks
        for hook in list(hooks["forward_pre"].values()) if "forward_pre" in hooks else ():
            if (changed := hook(self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        douts: list[Any] = []
        unreached = None  # the inputs' gradients for the hooks, if none will arrive at them
        if hooks.get("backward"):
            if all(edge(x._tensor) is None for x in flattened(args)):
                unreached = (None,) * len(args)
            args = self._watched(args, "backward", douts)
        output = self._in_precision(args, kwargs) if self._float_type else self._differentiable(args, kwargs)
        if self._output_type:
            output = cast_floats(output, self._output_type)
        for hook in list(hooks["forward"].values()) if "forward" in hooks else ():
            if (changed := hook(self, args, output)) is not None:
                output = changed
        if hooks.get("backward") or hooks.get("backward_pre"):
            return self._watched(output, "backward_pre", douts, unreached)
        return output

    def _hooked(self, kind: str, grads: tuple[Any, ...], *douts: Any) -> tuple[Any, ...]:
        for hook in list(self._hooks.get(kind, {}).values()):
            if release.of("mindspore") < (2, 4):  # which passes a name, and the outputs' gradients first
                changed = hook(f"{self.cls_name}({id(self)})", *douts, grads)
            else:
                changed = hook(self, grads, *douts)
            grads = grads if changed is None else tuple(flattened(changed))
        return grads

    def _watched(self, tree: Any, kind: str, douts: list[Any], unreached: tuple[None, ...] | None = None) -> Any:
        def rule(given: Any) -> Any:
            if kind == "backward":
                return self._hooked(kind, tuple(flattened(given)), *douts[-1:])
            douts.append(grads := self._hooked(kind, tuple(flattened(given))))
            if unreached is not None:
                self._hooked("backward", unreached, grads)
            return grads

        return with_gradient(f"a hook of {self.cls_name}", tree, flattened(tree), rule)

    def _in_precision(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        dtype: Any = self._float_type
        before = [(each, each._tensor) for each in self._lists()[2] if each._leaf.dtype.is_float]
        try:
            for parameter, _ in before:
                parameter._tensor = astype(parameter._leaf, dtype)
            return self._differentiable(*cast_floats((args, kwargs), dtype))
        finally:
            for parameter, core in before:
                parameter._tensor = core

    def _differentiable(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if hasattr(self, "bprop"):
            if kwargs and local.depth:
                raise TypeError(f"{self.cls_name} has a bprop, so its inputs must be passed by position.")
            forward = functools.partial(self.construct, **kwargs)
            return with_bprop(self.cls_name, forward, self.bprop, args, getattr(self, "internal_params", ()))
        if not self._owns_gradient or context._state.mode != context.GRAPH_MODE or local.depth:
            return self.construct(*args, **kwargs)
        # In one graph, the original merges a call of a network with the one that its gradient makes.
        children = [cell for cell in self._cells.values() if cell is not None and cell._may_share()]
        try:
            for child in children:
                vars(child).update(_shares_forward=True, _is_plain=False)
            return self.construct(*args, **kwargs)
        finally:
            for child in children:
                vars(child).update(_shares_forward=False, _shared_run=None)

    def _may_share(self) -> bool:
        return not (self._shares_forward or self._owns_gradient)

    def _change(self, **settings: Any) -> Self:
        vars(self).update(settings, _is_plain=False, _is_simple=False)
        return self

    def set_train(self, mode: bool = True) -> Self:
        """Put this cell and all below it in training mode, or take them out of it."""
        for _, cell in self.cells_and_names():
            vars(cell).update(training=mode, phase="train" if mode else "predict")
        return self

    def set_grad(self, requires_grad: bool = True) -> Self:
        """Say that gradients follow calls of this cell, so that they use that call and do not make another."""
        # A cell that takes gradients itself, such as a training step, is not what is differentiated.
        shares = requires_grad and not self._owns_gradient
        return self._change(requires_grad=requires_grad, _shares_forward=shares, _shared_run=None)

    def to_float(self, dst_type: mstype.Type) -> Self:
        """Compute in `dst_type` here and below, by casting inputs and parameters. The latter stay as they are."""
        if dst_type not in _FLOAT_FLAGS.values():
            raise ValueError(f"to_float: dst_type must be float16, bfloat16 or float32, got {dst_type!r}.")
        return self.add_flags_recursive(**{flag: dtype is dst_type for flag, dtype in _FLOAT_FLAGS.items()})

    def add_flags(self, **flags: Any) -> Self:
        """Set flags, which become attributes. "fp16", "bf16" and "fp32" choose the precision."""
        if flags:
            self._change(**flags, _flags={**self._flags, **flags})
        if (chosen := flags.keys() & _FLOAT_FLAGS.keys()) and not self._keeps_precision:
            on = [flag for flag in _FLOAT_FLAGS if flags.get(flag) or (flag not in chosen and self._flags.get(flag))]
            on.sort(key=lambda flag: flag not in chosen)
            self._float_type = _FLOAT_FLAGS[on[0]]._core if on else None
        return self

    def add_flags_recursive(self, **flags: Any) -> Self:
        """`add_flags` here and below."""
        return self.apply(lambda cell: cell.add_flags(**flags))

    def get_flags(self) -> dict[str, Any]:
        """The flags that were set."""
        return dict(self._flags)

    def apply(self, fn: Callable[[Any], Any]) -> Self:
        """Call `fn` on every cell below this one, children first, and then on this one."""
        for child in self.cells():
            child.apply(fn)
        fn(self)
        return self

    def cast_inputs(self, inputs: Any, dst_type: mstype.Type) -> tuple[Any, ...]:
        """`inputs`, with the floating-point ones in `dst_type`."""
        return tuple(cast_floats(inputs, dst_type._core))

    def _register(self, kind: str, hook_fn: Hook) -> HookHandle:
        if not callable(hook_fn):
            raise TypeError(f"A hook must be callable, got {type(hook_fn).__name__}.")
        self._change(_hooks={kind: {}, **self._hooks})
        handle = HookHandle(self._hooks[kind])
        self._hooks[kind][handle] = hook_fn
        return handle

    def register_forward_pre_hook(self, hook_fn: Hook) -> HookHandle:
        """Call `hook_fn(cell, inputs)` before `construct`. It may return other inputs."""
        return self._register("forward_pre", hook_fn)

    def register_forward_hook(self, hook_fn: Hook) -> HookHandle:
        """Call `hook_fn(cell, inputs, output)` after `construct`. It may return another output."""
        return self._register("forward", hook_fn)

    def register_backward_pre_hook(self, hook_fn: Hook) -> HookHandle:
        """Call `hook_fn(cell, gradients of the outputs)` in backward passes. It may return others."""
        return self._register("backward_pre", hook_fn)

    def register_backward_hook(self, hook_fn: Hook) -> HookHandle:
        """Call `hook_fn(cell, gradients of the inputs, those of the outputs)`. It may return others for the inputs."""
        return self._register("backward", hook_fn)

    def state_dict(self, prefix: str = "") -> OrderedDict[str, Any]:
        """The parameters by path."""
        return OrderedDict((prefix + path, parameter) for path, parameter in self.parameters_and_names())

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> tuple[list[str], list[str]]:
        """Load parameters by path. Returns the missing and the unexpected keys, which with `strict` are an error."""
        own = self.state_dict()
        missing, unexpected = [key for key in own if key not in state_dict], [k for k in state_dict if k not in own]
        misfits = [key for key in own if key in state_dict and tuple(state_dict[key].shape) != own[key].shape]
        if misfits or (strict and (missing or unexpected)):
            raise RuntimeError(f"load_state_dict: missing {missing}, unexpected {unexpected}, wrong shape {misfits}.")
        for key in own.keys() & state_dict.keys():
            own[key].set_data(state_dict[key])
        return missing, unexpected

    def set_inputs(self, *inputs: Any) -> None:
        """Describe the inputs. Any shape runs here, so this is only kept for `get_inputs`."""
        self._described_inputs = inputs

    def get_inputs(self) -> Any:
        """What `set_inputs` was given."""
        return getattr(self, "_described_inputs", None)

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        """A call."""
        return self(*args, **kwargs)

    def _hint(self, *args: Any, **kwargs: Any) -> Self:
        """Advice on compiling, memory or communication, which changes no result and has no effect here."""
        return self

    recompute = compile = set_comm_fusion = set_jit_config = set_broadcast_flag = set_data_parallel = _hint
    set_auto_parallel = update_cell_prefix = update_cell_type = generate_scope = _hint

    @property
    def compile_cache(self) -> set[str]:
        """The names of its compiled graphs, of which there are none here."""
        return set()

    @property
    def cls_name(self) -> str:
        """The name of the class."""
        return type(self).__name__

    def extend_repr(self) -> str:
        """The settings to show when the cell is printed."""
        return ""

    def __repr__(self) -> str:
        children = [f"({name}): {cell!r}" for name, cell in self._cells.items()]
        if not children:
            return f"{self.cls_name}({self.extend_repr()})"
        lines = "\n".join(filter(None, [self.extend_repr(), *children]))
        return f"{self.cls_name}(\n{textwrap.indent(lines, '  ')}\n)"


_USUAL_CALL = Cell.__call__
