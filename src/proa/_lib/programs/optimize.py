"""Optimizers in a program: one call that steps a copy of the eager optimizer, whose state lives in the scope."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, filled, wrap
from proa._engine.ir.spec import Spec
from proa._lib.mode import eagerly
from proa._lib.optimization.prepared import Prepared
from proa._lib.parameters import unique_name
from proa._lib.programs.backward import Pairs, append_backward, program_of
from proa._lib.programs.parameters import _store, start_with
from proa._lib.programs.program import Operator, default_startup_program, program_guard
from proa._lib.programs.scope import Scope, global_scope
from proa._lib.programs.variable import TRAINING_ATTRIBUTES, Variable

Optimizer = Any  # of the public API, whose methods this stands in for
Slots = dict[Variable, dict[str, Variable]]


def _variables_of(optimizer: Optimizer) -> Slots:
    """The variables that hold the state of `optimizer`. There are none if it is in no program."""
    slots: Slots = optimizer.__dict__.setdefault("_slot_variables", {})
    return slots


def describe_to(tensor: Tensor, param: Variable) -> Tensor:
    """Give `tensor` what an optimizer reads from the parameter that it holds."""
    vars(tensor).update({key: getattr(param, key) for key in ("name", *TRAINING_ATTRIBUTES) if hasattr(param, key)})
    tensor.stop_gradient = False
    return tensor


def _twin(optimizer: Optimizer, tensors: dict[Variable, Tensor]) -> Optimizer:
    """`optimizer` with no state, for the tensors that hold these parameters."""
    given: dict[Any, Tensor] = {v if v._tensor is None else v._tensor: tensor for v, tensor in tensors.items()}
    groups: list[Any] = [
        group | {"params": [given[p] for p in group["params"]]} for group in optimizer._regrouped(given)
    ]
    twin = copy.copy(optimizer)
    is_grouped = any(len(group) > 1 for group in groups) or len(groups) > 2
    twin._param_groups = twin._parameter_list = groups if is_grouped else [p for g in groups for p in g["params"]]
    twin._group_rates = {p: float(group.get("learning_rate", 1.0)) for group in groups for p in group["params"]}
    twin._slots, twin._signature, twin._prepared = {}, None, Prepared()
    return twin


def _first_state(optimizer: Optimizer, param: Variable, tensor: Tensor) -> dict[str, Tensor]:
    tensor = describe_to(wrap(tensor._value), param)
    twin = _twin(optimizer, {param: tensor})
    twin._make_slots([tensor], twin._wanted_slots())
    return twin._slots.get(tensor, {})


def _first_slots(optimizer: Optimizer, param: Variable, tensor: Tensor) -> list[Tensor]:
    return list(_first_state(optimizer, param, tensor).values())


def _adopt_eager_state(optimizer: Optimizer, slots: Slots) -> None:
    """What eager steps have made is the state in programs too, so that a parameter never has two."""
    for param, own in slots.items():
        for name, tensor in optimizer._slots.get(param._tensor, {}).items() if param._tensor is not None else ():
            if name in own and own[name]._tensor is not tensor:
                own[name]._tensor = tensor
                Scope._changes += 1


def _bound(optimizer: Optimizer, slots: Slots, scope: Scope) -> Optimizer:
    """A twin that works on the parameters and the state in `scope`."""
    _adopt_eager_state(optimizer, slots)
    tensors = {param: describe_to(param._stored(scope), param) for param in slots}
    twin = _twin(optimizer, tensors)
    wanted = twin._wanted_slots()
    for param, tensor in tensors.items():
        stored = {name: slot._stored(scope) for name, slot in slots[param].items()}
        twin._slots[tensor] = dict(stored)
        if (known := wanted[tensor]) is not None:  # Loaded state may lie in another layout than its parameter.
            for name, fitted in twin._slots_of(tensor, known).items():
                stored[name]._value = fitted._value
            twin._slots[tensor] = stored
        if param._tensor is not None and stored:
            optimizer._slots.setdefault(tensor, stored)
    return twin


@dataclasses.dataclass(eq=False)
class Update:
    """One step of `optimizer`. A prepared run works on the result of `bound`."""

    optimizer: Optimizer
    slots: Slots
    has_gradients: bool = False  # The backward pass has left them in `.grad`.
    twin: Any = None
    is_fixed: bool = False  # no Python of the user's can change the step
    settled: list[Any] | None = None  # the parameters in the order of a prepared step that holds for good

    def bound(self, scope: Scope, has_gradients: bool) -> Update:
        twin = _bound(self.optimizer, self.slots, scope)
        asks = any(group.get(name[1:], getattr(twin, name)) for name in twin._callbacks for group in twin._groups())
        is_fixed = has_gradients and not asks and all(param._tensor is None for param in self.slots)
        return dataclasses.replace(self, has_gradients=has_gradients, twin=twin, is_fixed=is_fixed)

    def __call__(self, params: list[Tensor], grads: list[Tensor], *more: Any, rate: Tensor | None = None) -> None:
        if rate is not None:  # for an optimizer whose rate is a variable
            self.twin._rate_tensor = self.twin._rate_source = rate
        if not self.has_gradients:
            for param, grad in zip(params, grads):
                param.grad = grad
        self.twin._learning_rate = self.optimizer._learning_rate
        self._step(*more)
        state.recorder.armed = False  # The run goes on in the same plan.
        for param in params:
            param._grad = param._grad_rows = None

    def _step(self, *more: Any) -> None:
        twin = self.twin
        if self.settled is not None:
            grads = [param._grad._value for param in self.settled if param._grad_rows is None]
            if len(grads) == len(self.settled):
                rate = twin._rate_tensor
                return twin._prepared.run(grads, float(twin.get_lr()) if rate is None else rate, None)
            self.settled = None  # Another branch has given a row-sparse gradient.
        twin.step()
        # Nothing in a program changes from step to step, so the optimizer need not look for changes again.
        if twin._signature is not None and twin._is_predicable() and self.is_fixed:
            self.is_fixed = not any(recipe.is_sparse for recipe in twin._prepared.recipes)
            self.settled = twin._parameters() if self.is_fixed else None


def construct(real: Callable[..., None], optimizer: Optimizer, parameters: Any, *args: Any, **kwargs: Any) -> None:
    """In static mode an optimizer needs no parameters: it finds them in the program."""
    real(optimizer, [] if parameters is None else parameters, *args, **kwargs)


def backward(
    optimizer: Optimizer, loss: Variable, startup_program: Any = None, parameters: Iterable[Any] | None = None,
    no_grad_set: Any = None, callbacks: None = None,
) -> Pairs:  # fmt: skip
    return append_backward(loss, parameters or optimizer._parameters() or None, no_grad_set, callbacks)


def update_op(optimizer: Optimizer, params_grads: Iterable[tuple[Any, Any]]) -> Operator | None:
    """The call that updates these parameters. Their state is added to the program, but the call is not yet."""
    pairs = [(param, grad) for param, grad in params_grads if grad is not None and not param.stop_gradient]
    if not pairs:
        return None
    program = program_of("apply_gradients", pairs[0][1])
    params, grads = ([program._adopted(item) for item in items] for items in zip(*pairs))
    known = _variables_of(optimizer)
    for param in params:
        if not param.persistable:
            raise ValueError(f"apply_gradients: {param.name} is not a parameter.")
        if param not in known:
            with eagerly():
                first = _first_state(optimizer, param, filled(Spec(param.shape, param.dtype), 0))
            block = program.global_block()
            known[param] = {
                n: Variable(block, unique_name(f"{param.name}_{n}"), t.shape, t.dtype) for n, t in first.items()
            }
            for slot in known[param].values():
                slot.persistable = True
            if first:
                make = functools.partial(_first_slots, optimizer, param)
                start_with("optimizer_state", make, param, result=list(known[param].values()))
    slots = {param: known[param] for param in params}
    kept = [program._adopted(slot) for own in slots.values() for slot in own.values()]
    if hasattr(optimizer._learning_rate, "last_epoch"):
        program.lr_scheduler = optimizer._learning_rate
    rate = optimizer._rate_variable(program) if hasattr(optimizer, "_rate_variable") else None
    return Operator(
        type(optimizer).__name__.lower(), Update(optimizer, slots), (params, grads),
        {} if rate is None else {"rate": program._adopted(rate)}, writes=(*params, *kept),
        role="optimize", policy=None,
    )  # fmt: skip


def apply_gradients(optimizer: Optimizer, params_grads: Iterable[tuple[Any, Any]]) -> list[Operator]:
    op = update_op(optimizer, params_grads)
    return [] if op is None else [program_of("apply_gradients", op.args[1][0]).global_block()._append(op)]


def minimize(
    optimizer: Any, loss: Variable, startup_program: Any = None, parameters: Iterable[Any] | None = None,
    no_grad_set: Any = None,
) -> tuple[list[Operator], Pairs]:  # fmt: skip
    with program_guard(program_of("minimize", loss), startup_program or default_startup_program()):
        pairs = optimizer.backward(loss, startup_program, parameters, no_grad_set)
        if not pairs:
            raise ValueError(f"minimize: {loss.name} depends on no trainable parameter.")
        return optimizer.apply_gradients(pairs), pairs


def _holder(optimizer: Optimizer, slots: Slots, scope: Scope) -> Optimizer:
    """The optimizer that has all the state: itself if it can step eagerly, and otherwise its twin."""
    if not slots:
        return optimizer
    params = optimizer._parameters()
    if not params or any(isinstance(param, Variable) for param in params):
        return _bound(optimizer, slots, scope)
    if all(scope.find_var(slot.name) for own in slots.values() for slot in own.values()):
        _bound(optimizer, slots, scope)  # which hands it the state that runs have made
    return optimizer


def state_dict(optimizer: Optimizer) -> dict[str, Any]:
    with eagerly():
        return _holder(optimizer, _variables_of(optimizer), global_scope()).state_dict()


def set_state_dict(optimizer: Optimizer, state_dict: Mapping[str, Any]) -> None:
    slots, scope = _variables_of(optimizer), global_scope()
    with eagerly():
        holder = _holder(optimizer, slots, scope)
        holder.set_state_dict(state_dict)
        if holder is optimizer:
            return _adopt_eager_state(optimizer, slots)
        for param, own in slots.items():
            for name, tensor in holder._slots.get(param._stored(scope), {}).items():
                _store(own[name], tensor, scope)
