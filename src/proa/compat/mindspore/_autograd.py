"""Runs a function on the core's tape, and takes its gradients. Outside such a run, no activation is kept."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any

from proa._engine.core.autograd.tape import Custom, TapeNode, edge, grad_mode, port
from proa._engine.core.autograd.vjp import Taping, vjp
from proa._engine.core.indexing import expanded
from proa._engine.core.primitive import composite
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import scalar, wrap, zeros_like
from proa._engine.core.value import Value
from proa._engine.core.views import alias
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec
from proa.compat.mindspore import context
from proa.compat.mindspore._jit import as_compiled
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor, as_core, flattened, mapped, shell


class _Local(threading.local):
    depth = 0  # of runs inside one another
    overflow: Core | None = None  # while float-status ops watch: whether a gradient was not finite


local = _Local()


@composite
def overflows(*tensors: Core) -> Core:
    """Whether any element is infinite or NaN."""
    total = scalar(0, dtypes.float32)
    for x in tensors:
        if x.dtype.is_float:  # x - x is 0 for finite numbers and NaN for the rest.
            total = total + reshaped(sum_(astype(x - x, dtypes.float32), axes=tuple(range(x.ndim))), ())
    return total != 0


def detached(tree: Any) -> Any:
    """The tensors of `tree`, as constants."""
    return mapped(lambda x: shell(wrap(x._tensor._value)), tree)


def _fitted(gradient: Any, spec: Spec) -> Core:
    core = as_core(gradient, spec.dtype)
    if core._value.spec.shape == spec.shape:
        return core
    if core.size != 1:
        raise ValueError(f"A gradient of shape {tuple(core.shape)} was given for a tensor of shape {spec.shape}.")
    return expanded(reshaped(core, ()), spec.shape)


def _follows_frozen(weight: Parameter) -> bool:
    """In graph mode, a weight that is asked for gets its gradient whatever `requires_grad` says."""
    return context._state.mode == context.GRAPH_MODE and weight._leaf.dtype.is_float


def _output(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], depth: int) -> Any:
    result = function(*args, **kwargs)
    if type(result) is not Tensor:  # A parameter that is returned as it is must keep its place.
        return mapped(lambda x: shell(alias(x._tensor)), result)
    return shell(alias(result._tensor)) if result._tensor._node is None or depth else result


class Run(Taping):
    """One call of a function, on the tape for `weights` and for the arguments at `positions`."""

    __slots__ = ("output", "inputs", "weights", "followed")

    def __init__(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], positions: Collection[int],
        weights: Sequence[Parameter],
    ) -> None:  # fmt: skip
        depth = local.depth
        Taping.__init__(self, depth > 0)
        self.weights = weights
        self.inputs: dict[int, Any] = {}
        if positions:
            args = list(args)
            for position in positions:
                args[position] = self.inputs[position] = mapped(self._tracked, args[position])
        self.followed = [w._leaf for w in weights if w.requires_grad or _follows_frozen(w)]
        try:
            local.depth = depth + 1
            self.output = self.call(self.followed, _output, function, args, kwargs, depth)
        finally:
            local.depth = depth

    def _tracked(self, x: Tensor) -> Tensor:
        return shell(self.tracked(x._tensor)) if x._tensor.dtype.is_float else x

    def value(self) -> Any:
        """What the function returned. It stays on the tape only for a run around this one."""
        if self.is_nested:
            return self.output if state.grad_enabled else detached(self.output)
        return shell(wrap(self.output._tensor._value)) if type(self.output) is Tensor else detached(self.output)

    def _seeds(self, output: Any, sens: Any) -> list[tuple[Any, Core]]:
        if isinstance(output, Tensor):
            core = output._tensor
            if core.stop_gradient or core._node is None:
                return []
            spec = core._value.spec
            if sens is None or type(sens) is float:
                return [(core._node, wrap(Value(spec, 1.0 if sens is None else sens)))]
            if isinstance(sens, tuple | list) and len(sens) == 1:
                sens = sens[0]
            return [(core._node, _fitted(sens, spec))]
        if isinstance(output, dict):
            output, sens = list(output.values()), list(sens.values()) if isinstance(sens, dict) else sens
        if not isinstance(output, tuple | list):
            return []
        if not isinstance(sens, tuple | list):
            if isinstance(sens, Tensor) and len(output) > 1 and sens.size > 1:
                raise TypeError(f"The function has {len(output)} outputs, so sens must be a tuple of as many.")
            sens = [sens] * len(output)
        if len(sens) != len(output):
            raise ValueError(f"The function has {len(output)} outputs, but sens has {len(sens)} items.")
        return [seed for pair in zip(output, sens) for seed in self._seeds(*pair)]

    def gradients(
        self, output: Any, sens: Any, weights: Sequence[Parameter], *, retain: bool = False
    ) -> tuple[dict[int, Any], list[Core]]:
        """The gradients of `output`, from `sens` or ones, for each input by position and for `weights`."""
        found = self.pulled(self._seeds(output, sens), [weight._leaf for weight in self.weights], retain)
        if local.overflow is not None and found:
            local.overflow = local.overflow | overflows(*[wrap(grad._value) for grad in found.values()])
        of_weights = [found[w._leaf] if w._leaf in found else zeros_like(w._leaf) for w in weights]
        if not self.inputs:
            return self.inputs, of_weights

        def of_input(x: Tensor) -> Tensor:
            return shell(found[x._tensor] if x._tensor in found else zeros_like(x._tensor))

        return {position: mapped(of_input, tree) for position, tree in self.inputs.items()}, of_weights


def loss_and_gradients(network: Any, inputs: Sequence[Any], weights: Sequence[Parameter], sens: Any) -> Any:
    """What a `Run` for `weights` alone gives, with the gradients as values. A small model's step shows each line."""
    is_direct = getattr(network, "_is_simple", False) and network._has_usual_call
    run = Run(network.construct if is_direct else network, inputs, {}, (), weights)
    output = run.output
    root = output._tensor._node if type(output) is Tensor and type(sens) is float else None
    if root is None or run.is_nested or local.overflow is not None or len(run.followed) != len(weights):
        grads = run.gradients(output, sens, weights)[1]
        return run.value(), [grad._value for grad in grads]
    loss = output._tensor._value
    values = vjp((root,), (Value(loss.spec, sens),), run.followed, False, run.start)
    for index, grad in enumerate(values):
        values[index] = (zeros_like(run.followed[index]) if grad is None else grad)._value
    return shell(wrap(loss)), values


class SharedRun:
    """A plain call of a cell, kept so that a gradient which follows need not run it again."""

    def __init__(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], state: Sequence[Parameter]) -> None:
        self.state, self.positions = state, [i for i, arg in enumerate(args) if type(arg) is Tensor]
        self.given = self._identity(args, kwargs)
        self.run = Run(function, args, kwargs, self.positions, state)
        self.values = [each._leaf._value for each in state]

    @staticmethod
    def _identity(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return mapped(lambda x: x._tensor._value, [*args, kwargs])

    def serves(self, args: Sequence[Any], kwargs: Any, positions: Collection[int], weights: Sequence[Any]) -> bool:
        """Whether the inputs and parameters are still those of the run, and it followed all that is wanted."""
        try:
            is_same = self._identity(args, kwargs) == self.given
        except ValueError:  # Arrays have no one answer.
            return False
        return (
            is_same
            and self.values == [each._leaf._value for each in self.state]
            and all(i in self.positions or not flattened(args[i]) for i in positions)
            and {id(each) for each in self.run.weights}.issuperset(map(id, weights))
        )


def taped(
    function: Any, args: Sequence[Any], kwargs: dict[str, Any], positions: Collection[int], weights: Sequence[Parameter]
) -> Run:
    """A run of `function`: the one that it has just made, if it is a cell that keeps them."""
    if getattr(function, "_shares_forward", False):
        shared = function._take_shared_run()
        if shared is not None and not local.depth and shared.serves(args, kwargs, positions, weights):
            return shared.run
    return Run(as_compiled(function), args, kwargs, positions, weights)


class _UserGradient(Custom):
    def __init__(self, name: str, rule: Callable[[Any], Sequence[Any]], output: Any, specs: list[Spec]) -> None:
        self.name, self.rule, self.output, self.specs = name, rule, output, specs
        self.count = len(flattened(output))

    def backward(self, grads: list[Core | None]) -> list[Core | None]:
        rest = iter(grads)
        given = mapped(lambda x: shell(zeros_like(x._tensor) if (g := next(rest)) is None else g), self.output)
        shares = self.rule(given)
        return [None if share is None else _fitted(share, spec) for share, spec in zip(shares, self.specs)]


def with_gradient(name: str, output: Any, sources: Sequence[Tensor], rule: Callable[[Any], Sequence[Any]]) -> Any:
    """`output`, whose gradient goes through `rule`, which returns one tensor or None for each of `sources`."""
    parents = [edge(x._tensor) for x in sources]
    if not state.grad_enabled or all(parent is None for parent in parents):
        return output
    step = _UserGradient(name, rule, detached(output), [x._tensor._value.spec for x in sources])
    node, indices = TapeNode(step, parents, ()), iter(range(step.count))

    def result(x: Tensor) -> Tensor:
        index = next(indices)
        return shell(wrap(x._tensor._value, port(node, index) if x._tensor.dtype.is_float else None))

    return mapped(result, output)


def with_bprop(
    name: str, forward: Callable[..., Any], bprop: Callable[..., Any], args: Sequence[Any],
    weights: Sequence[Parameter] = (),
) -> Any:  # fmt: skip
    """`forward(*args)`, differentiated by `bprop(*args, out, dout)`."""
    if not local.depth:
        return forward(*args)
    with grad_mode(False):
        plain = detached(forward(*args))
    inputs = mapped(lambda x: shell(alias(x._tensor)), args)  # as they are now, whatever is written to them later

    def rule(dout: Any) -> list[Any]:
        shares = bprop(*inputs, output if state.grad_enabled else plain, dout)
        of_weights: dict[Parameter, Any] = {}
        if isinstance(shares, tuple) and len(shares) == 2 and isinstance(shares[1], dict):
            shares, of_weights = shares
        shares = shares if isinstance(shares, tuple | list) else (shares,)
        if len(shares) != len(args):
            raise ValueError(f"{name}.bprop must return {len(args)} gradients, one for each input, got {len(shares)}.")
        flat: list[Any] = []
        for arg, share in zip(args, shares):
            count = len(flattened(arg))
            flat += [share] if isinstance(arg, Tensor) else flattened(share) if count and share else [None] * count
        return flat + [of_weights.get(weight) for weight in weights]

    output = with_gradient(name, plain, [*flattened(args), *weights], rule)
    return output
