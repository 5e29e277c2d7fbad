"""Ops whose forward and backward passes are both the user's Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from proa._engine.core import views
from proa._engine.core.autograd.engine import FREED
from proa._engine.core.autograd.tape import Custom, TapeNode, edge, grad_mode, port
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, filled, wrap
from proa._engine.core.value import Value
from proa._engine.ir.spec import Spec
from proa._lib.gradients import as_gradient
from proa._lib.trees import leaves, tree_map
from proa.autograd._saving import packed


class PyLayerContext:
    """Carries state from `PyLayer.forward` to `PyLayer.backward`. Any attribute may be set on it."""

    _saved: tuple[Any, ...] = ()
    _constant: tuple[Tensor, ...] = ()
    _not_in_place: tuple[Tensor, ...] = ()
    _materialize = True

    def save_for_backward(self, *tensors: Any) -> None:
        """Keep tensors as they are when `forward` returns. Later in-place changes do not reach the copies."""
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return self._saved

    saved_tensors = property(saved_tensor)

    def set_grad_in_dtype_consistent(self, flag: bool) -> None:
        """Has no effect: each gradient always arrives in the dtype of its output."""

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare outputs that no gradient flows through."""
        self._constant = tensors

    def mark_not_inplace(self, *tensors: Tensor) -> None:
        """Declare inputs that come back as new tensors, even if `forward` changes and returns them."""
        self._not_in_place = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether an unused output's gradient arrives as zeros, which is the default, or as None."""
        self._materialize = value


class _Saved(NamedTuple):
    unpacked: Callable[[], Value]
    source: Any  # where its gradient goes: an edge, None, or the index of one of the step's own outputs


# As in Paddle, a dict is opaque: the tensors in it are neither inputs nor outputs.
_mapped = tree_map((list, tuple), leaf=(Tensor, Spec, _Saved), only_leaf=True)
_visited = tree_map((list, tuple), sequences="lists")


def _tensors(tree: Any) -> list[Tensor]:
    return leaves(tree, Tensor, _visited)


class _Step(Custom):
    """One application of a layer. It holds values and edges, never its own outputs, so the tape has no cycle."""

    def __init__(self, layer: type[PyLayer], context: PyLayerContext, inputs: list[Tensor]) -> None:
        self.name, self.layer = layer.__name__, layer
        self.context: PyLayerContext | None = context
        self.parents = [edge(tensor) for tensor in inputs]
        self.inputs = [tensor._value.spec for tensor in inputs]
        self.outputs: Any = ()  # specs, nested as `backward` takes its arguments
        self.saved: Any = ()

    def restored(self, saved: _Saved) -> Tensor:
        value, source = saved.unpacked(), saved.source
        if isinstance(source, Tensor):
            return source if source._value is value else wrap(value, TapeNode(None, (source,), ()))
        if isinstance(source, int):
            # Higher derivatives pass through this step again. A twin serves, since gradients add.
            twin = object.__new__(_Step)
            vars(twin).update(vars(self))
            source = port(TapeNode(twin, self.parents, ()), source) if state.grad_enabled else None
        return wrap(value, source)

    def backward(self, grads: list[Tensor | None]) -> Sequence[Tensor | None]:
        context, rest = self.context, iter(grads)
        if context is None:
            raise RuntimeError(FREED)

        def argument(spec: Spec) -> Tensor | None:
            grad = next(rest)
            return views.alias(grad) if grad is not None else filled(spec, 0) if context._materialize else None

        context._saved = _mapped(self.restored, self.saved)
        try:
            results = leaves(self.layer.backward(context, *_mapped(argument, self.outputs)), walk=_visited)
        finally:
            context._saved = ()
        name = f"{self.name}.backward"
        if len(results) != len(self.inputs):
            raise ValueError(f"{name}: returned {len(results)} gradients for {len(self.inputs)} input tensors.")
        return [
            None if result is None or parent is None else views.alias(as_gradient(name, result, spec))
            for result, spec, parent in zip(results, self.inputs, self.parents)
        ]

    def release(self) -> None:
        self.context, self.saved = None, ()


class PyLayer:
    """An op with a gradient of your own. Define the static methods `forward` and `backward`, and call `apply`."""

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs. Nothing here is put on the tape."""
        raise NotImplementedError("A PyLayer must define forward.")

    @staticmethod
    def backward(ctx: Any, *args: Any) -> Any:
        """From one gradient for each output tensor, return one gradient or None for each input tensor."""
        raise NotImplementedError("A PyLayer must define backward.")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and put `backward` on the tape."""
        context, inputs = PyLayerContext(), _tensors([args, list(kwargs.values())])
        step, before = _Step(cls, context, inputs), [tensor._value for tensor in inputs]
        with grad_mode(False):
            results = cls.forward(context, *args, **kwargs)
        if not state.grad_enabled or all(parent is None for parent in step.parents):
            return _mapped(lambda output: wrap(output._value), results)
        changed = {tensor for tensor, value in zip(inputs, before) if tensor._value is not value}
        outputs, constant = _tensors(results), set(context._constant)
        tracked = {out: index for index, out in enumerate(outputs) if out.dtype.is_float and out not in constant}

        def saved(tensor: Tensor) -> _Saved:
            is_result = tensor in tracked and (tensor.stop_gradient or tensor in changed)
            return _Saved(packed(tensor._value), tracked[tensor] if is_result else edge(tensor))

        groups = [group for group in (results if isinstance(results, list | tuple) else [results]) if _tensors(group)]
        step.outputs = _mapped(lambda x: x._value.spec, [g if isinstance(g, Tensor) else _tensors(g) for g in groups])
        step.count, step.saved = len(outputs), _mapped(saved, context._saved)
        in_place = changed - set(context._not_in_place)
        context._saved = context._constant = context._not_in_place = ()
        node, indices = TapeNode(step, step.parents, ()), iter(range(len(outputs)))

        def connected(output: Tensor) -> Tensor:
            index = next(indices)
            result = wrap(output._value, port(node, index) if output in tracked else None)
            return views.update(step.name, output, result) if output in in_place else result

        return _mapped(connected, results)
