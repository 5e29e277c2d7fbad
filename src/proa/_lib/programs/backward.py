"""Gradients in a program: one call that runs the eager backward pass."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from proa._engine.core.autograd import leaves
from proa._engine.core.autograd.tape import edge
from proa._engine.core.autograd.vjp import vjp
from proa._engine.core.tensor import Tensor, spec_of, wrap, zeros_like
from proa._engine.core.value import Value
from proa._lib.gradients import grad as eager_grad
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.program import Operator, Program, default_main_program
from proa._lib.programs.record import check_static
from proa._lib.programs.variable import Variable
from proa._lib.trees import listed

Pairs = list[tuple[Variable, Variable]]


@dataclasses.dataclass(eq=False)
class Differentiate:
    """The gradients of `targets` for `sources`. A prepared run fills in all but `stops` on a copy."""

    stops: frozenset[Variable]  # where gradients ended when this was added
    retains: bool = False  # another pass follows
    is_differentiated: bool = False
    leaves_only: Sequence[Tensor] | None = None  # every leaf of the tape, if the sources are among them
    wanted: Sequence[int] | None = None  # if set, only these are returned, and all stay in `.grad` for the update

    @property
    def blocked(self) -> list[Variable]:
        """The stops that hold for this pass alone."""
        return [variable for variable in self.stops if not variable._is_stopped]

    def __call__(
        self, targets: list[Tensor], sources: list[Tensor], seeds: Any = None, blocked: Any = None
    ) -> list[Any]:
        if self.leaves_only is None:
            found = eager_grad(targets, sources, seeds, self.retains, self.is_differentiated, True, True, blocked)
            return [zeros_like(source) if grad is None else grad for source, grad in zip(sources, found)]
        for source in sources:
            leaves.clear_grad(source, False)
        roots, seeds = [root for root in [edge(targets[0])] if root is not None], [Value(spec_of(targets[0]), 1.0)]
        if self.wanted is None:
            found = vjp(roots, seeds, [*sources, *self.leaves_only], self.retains)
            return [zeros_like(source) if grad is None else grad for source, grad in zip(sources, found)]
        vjp(roots, seeds, self.leaves_only, self.retains)
        for source in sources:
            if source._grad is None:  # It is used only in a branch that was not taken.
                leaves.set_grad(source, Value(spec_of(source), leaves.CLEARED))
        grads: list[Any] = [None] * len(sources)
        for index in self.wanted:
            grads[index] = wrap(leaves.get_grad(sources[index])._value)  # type: ignore[union-attr]
        return grads


def gradients_now(targets: Any, sources: Any, seeds: Any, blocked: Any, is_differentiated: bool) -> list[Any]:
    """What a model file has for `gradients`, in either mode."""
    if in_dynamic_mode():
        return Differentiate(frozenset(), True, is_differentiated)(targets, sources, seeds, blocked)
    return gradients(targets, sources, seeds, blocked)


def program_of(name: str, target: Any) -> Program:
    """The program that `target` is differentiated in."""
    check_static(name)
    if not isinstance(target, Variable):
        raise TypeError(f"{name}: expected a variable of a program, got {type(target).__name__}.")
    program = default_main_program()
    program = program if target in program._variables else target.block.program
    if program.current_block().parent is not None:
        raise NotImplementedError(f"{name} cannot be called inside a branch or loop. Call it on their results.")
    return program


def variables_of(name: str, program: Program, items: Any) -> list[Variable]:
    """Variables that were given as themselves, as eager tensors or by name."""
    found = []
    for item in listed(items):
        if not isinstance(item, str | Tensor):
            raise TypeError(f"{name}: expected variables or their names, got {type(item).__name__}.")
        found.append(program.global_block().var(item) if isinstance(item, str) else program._adopted(item))
    return found


def _differentiated(
    name: str, program: Program, targets: list[Variable], sources: list[Variable], seeds: Any, no_grad_set: Any
) -> list[Variable | None]:
    """Add the call. A source that no gradient reaches gets None."""
    block = program.global_block()
    stops = {v for v in program._variables if v._is_stopped} | set(variables_of(name, program, no_grad_set))
    stops -= set(targets)
    stopped, reached = {v._key for v in stops}, {target._key for target in targets}
    for op in reversed(block.ops):
        if any(variable._key in reached for variable in op.flows):
            reached.update({v._key for v in op.inputs if v.dtype.is_float} - stopped)
    used = list({v._key: v for v in sources if v._key in reached and not v.stop_gradient}.values())
    grads = {}
    taken = block.vars
    for source in used:
        label = f"{source.name}@GRAD"
        label = program._name(label) if label in taken else label
        grads[source._key] = Variable(block, label, source._shape, source.dtype, name != "gradients")
    if used:
        is_forward = name == "gradients"  # These may be part of a loss, or of what a test measures.
        op = Operator(
            name, Differentiate(frozenset(stops)), (targets, used, seeds), result=list(grads.values()), policy=None,
            flows=frozenset(grads.values() if is_forward else ()), role="forward" if is_forward else "backward",
        )  # fmt: skip
        block._append(op)
    return [grads.get(source._key) for source in sources]


def append_backward(
    loss: Variable, parameter_list: Iterable[Any] | None = None, no_grad_set: Any = None, callbacks: None = None,
    checkpoints: Any = None,
) -> Pairs:  # fmt: skip
    """Add the backward pass of `loss`, and return (parameter, gradient) for each trainable parameter that it reaches.

    `parameter_list` limits it to some, and gradients end at `no_grad_set`. Both hold variables or names.
    """
    if callbacks is not None:
        raise NotImplementedError("append_backward: callbacks are not supported.")
    program = program_of("append_backward", loss)
    params: list[Any] = program.all_parameters()
    if parameter_list is not None:
        params = list({v._key: v for v in variables_of("append_backward", program, list(parameter_list))}.values())
    for param in params:
        if not param.persistable:
            raise ValueError(f"append_backward: {param.name} is not a parameter. Use static.gradients for it.")
    grads = _differentiated("backward", program, [loss], params, None, no_grad_set)
    return [(param, grad) for param, grad in zip(params, grads) if grad is not None]


def gradients(targets: Any, inputs: Any, target_gradients: Any = None, no_grad_set: Any = None) -> list[Any]:
    """The gradient of the sum of `targets` for each of `inputs`, which can be differentiated in turn.

    An input that has `stop_gradient` set, as data has at first, or that no target depends on, gets None.
    """
    program = program_of("gradients", next(iter(listed(targets)), None))
    targets, inputs = variables_of("gradients", program, targets), variables_of("gradients", program, inputs)
    seeds = [program._adopted(seed) for seed in listed(target_gradients)] or None
    if seeds and len(seeds) != len(targets):
        raise ValueError(f"gradients: got {len(seeds)} target_gradients for {len(targets)} targets.")
    return _differentiated("gradients", program, targets, inputs, seeds, no_grad_set)


def grad(
    outputs: Any, inputs: Any, grad_outputs: Any = None, retain_graph: bool | None = None, create_graph: bool = False,
    only_inputs: bool = True, allow_unused: bool = False, no_grad_vars: Any = None,
) -> list[Any]:  # fmt: skip
    """`proa.grad` in static mode."""
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported; use static.append_backward.")
    grads = gradients(outputs, inputs, grad_outputs, no_grad_vars)
    for index, result in enumerate(grads):
        if result is not None:
            result.stop_gradient = not create_graph
        elif not allow_unused:
            raise ValueError(f"grad: no gradient reaches input {index}. Pass allow_unused=True to get None for it.")
    return grads
