"""Optimizer state under Paddle's keys, matched to parameters by structure when their names have changed."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine.core.primitives.elementwise import conform
from proa._engine.core.primitives.movement import broadcast, reshaped, take_slice
from proa._engine.core.tensor import Tensor, filled, from_array, spec_of, wrap
from proa._engine.ir import dtypes
from proa._lib.optimization.prepared import MASTER, Slot

Slots = dict[Tensor, dict[str, Tensor]]
Wanted = Mapping[Tensor, Sequence[Slot] | None]

_OTHER_KEYS = ("LR_Scheduler", "master_weights", "StructuredToParameterName@@", "global_step")
_GENERATED = re.compile(r"(.*?)_(\d+)(\..*)?")


def _labels(params: Iterable[Tensor]) -> dict[Tensor, str]:
    """The parameters' names, made distinct."""
    seen: Counter[str] = Counter()
    labels = {}
    for param in params:
        labels[param] = f"{param.name}@{seen[param.name]}" if seen[param.name] else param.name
        seen[param.name] += 1
    return labels


def exported(slots: Slots, wanted: Wanted) -> dict[str, Any]:
    state: dict[str, Any] = {}
    masters = {}
    for param, label in _labels(wanted).items():
        own = slots.get(param, {})
        wide = {slot.name for slot in wanted[param] or () if slot.is_saved_wide}
        prefix = f"{label}_{MASTER}_0" if MASTER in own else label
        for name, tensor in own.items():
            if name == MASTER:
                masters[label] = tensor
                continue
            if name in wide:
                tensor = broadcast(reshaped(tensor, ()), shape=spec_of(param).shape)
            key = tensor.name = f"{prefix}_{name}_0"
            state[key] = tensor
    return state | {"master_weights": masters} if masters else state


def imported(state: Mapping[str, Any], current: Slots, wanted: Wanted) -> Slots:
    """New slots from `state`. Of `current`, only the names and specs of a subclass's own slots are used."""
    if not isinstance(state, Mapping):
        raise TypeError(f"set_state_dict: expected a dict, got {type(state).__name__}.")
    expected = {}
    for param, known in wanted.items():
        own = {name: Slot(name, 0, spec_of(t).shape, t.dtype) for name, t in current.get(param, {}).items()}
        own.pop(MASTER, None)
        expected[param] = own | {slot.name: slot for slot in known or ()}
    saved = _by_owner(state, {name for slots in expected.values() for name in slots})
    loaded: Slots = {}
    for owner, param in _matched(list(saved), _labels(wanted)).items():
        slots = expected[param] | {MASTER: Slot(MASTER)} if MASTER in saved[owner] else expected[param]
        if set(saved[owner]) != set(slots):
            raise ValueError(
                f"set_state_dict: {owner} has the state {sorted(saved[owner])}, but needs {sorted(slots)}."
            )
        loaded[param] = {name: _fitted(owner, saved[owner][name], slot, param) for name, slot in slots.items()}
    fresh = [param.name for param in wanted if expected[param] and not (param.stop_gradient or param in loaded)]
    if saved and fresh:
        warnings.warn(f"set_state_dict: there is no state for {', '.join(fresh)}, which start afresh.", stacklevel=3)
    return loaded


def _by_owner(state: Mapping[str, Any], names: set[str]) -> dict[str, dict[str, Any]]:
    """The entries of `state` by the name of their parameter, and then of their slot."""
    pattern = re.compile(rf"(.+?)(?:_{MASTER}_\d+)?_({'|'.join(map(re.escape, names))})_\d+")
    saved: dict[str, dict[str, Any]] = {}
    for key, value in state.items():
        if key in _OTHER_KEYS:
            continue
        if not names or (match := pattern.fullmatch(str(key))) is None:
            keeps = ", ".join(sorted(names)) or "nothing"
            raise ValueError(f"set_state_dict: {key!r} is not state of this optimizer, which keeps {keeps}.")
        saved.setdefault(match[1], {})[match[2]] = value
    for owner, value in state.get("master_weights", {}).items():
        saved.setdefault(owner, {})[MASTER] = value
    return saved


def _matched(owners: list[str], labels: dict[Tensor, str]) -> dict[str, Tensor]:
    by_label = {label: param for param, label in labels.items()}
    if all(owner in by_label for owner in owners):
        return {owner: by_label[owner] for owner in owners}
    trainable = [label for param, label in labels.items() if not param.stop_gradient]
    halves = [label for label in trainable if by_label[label].dtype.is_half]  # all that SGD has state for
    for candidates in (trainable, list(by_label), halves):
        if len(candidates) == len(owners):
            # A rebuilt model numbers its layers of each kind in the same order, whatever order a file lists them in.
            old, new = sorted(owners, key=_creation), sorted(candidates, key=_creation)
            if [_creation(name)[::2] for name in old] != [_creation(name)[::2] for name in new]:
                old, new = owners, candidates
            return {owner: by_label[label] for owner, label in zip(old, new)}
    raise ValueError(
        f"set_state_dict: the state is for {len(owners)} parameters ({', '.join(owners):.200}), "
        f"but the optimizer trains {len(trainable)} ({', '.join(trainable):.200})."
    )


def _creation(name: str) -> tuple[str, int, str]:
    """A generated name such as "linear_3.w_0" as its kind, its number and the rest."""
    match = _GENERATED.fullmatch(name)
    return (match[1], int(match[2]), match[3] or "") if match else (name, 0, "")


def _fitted(owner: str, value: Any, slot: Slot, param: Tensor) -> Tensor:
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str):
        value = value[1]  # Paddle's files hold a nested tensor as its name and its elements.
    tensor = wrap(value._value) if isinstance(value, Tensor) else from_array(np.asarray(value))
    spec = slot.spec(param)
    if slot.is_saved_wide and tensor.shape == param.shape:
        flat = reshaped(tensor, [tensor.size])
        tensor = take_slice(flat, {0: range(1)}) if tensor.size else filled(spec, slot.fill)
    if spec_of(tensor).shape != spec.shape or tensor.dtype is dtypes.bool_:
        raise ValueError(
            f"set_state_dict: {slot.name} of {owner} is {spec_of(tensor)}, but the parameter {param.name} needs {spec}."
        )
    return conform(tensor, spec)
