"""One file with all that the rest of a training run depends on."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

from proa._engine.core import views
from proa._engine.core.autograd import leaves
from proa._engine.core.primitives.elementwise import conform
from proa._engine.core.tensor import Tensor, spec_of, wrap
from proa._lib.communication.communicator import world
from proa._lib.files.api import load, save
from proa._lib.files.errors import FormatError
from proa._lib.files.pickles import is_plain
from proa._lib.workers import generators
from proa._lib.workers.arguments import count

_VERSION = 1


@dataclasses.dataclass
class Position:
    """How far a run has come."""

    epoch: int = 0
    step: int = 0  # batches done in this epoch
    iteration: int = 0  # batches done in all epochs
    updated: int = 0  # `iteration` at the latest update of the parameters
    is_in_epoch: bool = False
    is_evaluation_due: bool = False  # of the epoch before `epoch`
    logs: dict[str, Any] = dataclasses.field(default_factory=dict)  # of the latest batch


class Counting:
    """A callback whose attributes `_COUNTERS` go in the checkpoint."""

    _COUNTERS: tuple[str, ...] = ()

    def state_dict(self) -> dict[str, Any]:
        """What the callback has counted so far."""
        return {name: getattr(self, name) for name in self._COUNTERS}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` gave."""
        vars(self).update({name: state_dict[name] for name in self._COUNTERS})


class Checkpoint:
    """Has the position, tensors, callbacks and generators. A dialect's subclass adds to `state` and `restore`."""

    caller: str
    format: str
    alike: tuple[
        str, ...
    ] = ()  # the parts that all ranks share. The file has the others, and untrained tensors, for each

    def __init__(self, path: Any, freq: int | None, callbacks: Iterable[Any], settings: dict[str, Any]) -> None:
        self.path, self.peers = os.fsdecode(path), world()
        self.freq = None if freq is None else count(self.caller, "checkpoint_freq", freq)
        self.callbacks = [each for each in callbacks if hasattr(each, "state_dict")]
        self.settings = settings | {"callbacks": [type(each).__name__ for each in self.callbacks]}

    def tensors(self) -> dict[str, Tensor]:
        """All that training changes, by path."""
        raise NotImplementedError

    def state(self, position: Position) -> dict[str, Any]:
        return {"callbacks": [each.state_dict() for each in self.callbacks]}

    def restore(self, saved: Mapping[str, Any]) -> None:
        for each, state in zip(self.callbacks, copy.deepcopy(saved["callbacks"])):  # They go on to change it.
            each.set_state_dict(state)

    def is_due(self, position: Position) -> bool:
        return self.freq is not None and position.iteration % self.freq == 0

    def write(self, position: Position) -> None:
        tensors, parts = self.tensors(), self.state(position)
        if wrong := [part for part, value in parts.items() if not is_plain(value)]:
            raise TypeError(
                f"{self.caller}: the state of the {wrong[0]} cannot go in a checkpoint. A state_dict must hold only "
                "tensors, arrays, numbers and strings, in dicts, lists and tuples."
            )
        parts |= {
            "settings": self.settings,
            "position": vars(position) | {"logs": plain_entries(position.logs)},
            "gradients": {key: _gradient(tensor) for key, tensor in tensors.items() if tensor._grad is not None},
            "generators": generators.get_states(),
        }
        if self.peers.size > 1:
            own = {part: value for part, value in parts.items() if part not in self.alike}
            own["model"] = {key: wrap(tensor._value) for key, tensor in tensors.items() if tensor.stop_gradient}
            parts["ranks"] = self.peers.deal([own] + [None] * (self.peers.size - 1), f"{self.caller}: checkpoint")
        if self.peers.rank == 0:
            save({"format": self.format, "version": _VERSION, "model": tensors} | parts, self.path)

    def read(self) -> Mapping[str, Any] | None:
        """This rank's part of the file, if there is one. It must be of a run like this."""
        found = self.peers.gather_objects(os.path.exists(self.path), f"{self.caller}: checkpoint")
        if not any(found):
            return None
        cannot = f"Cannot resume from {self.path}:"
        if not all(found):
            raise FileNotFoundError(f"{cannot} rank {found.index(False)} does not see the file.")
        saved = load(self.path)
        if not isinstance(saved, dict) or str(saved.get("format")) != self.format:
            raise FormatError(f"{cannot} it is not a checkpoint of {self.caller}.")
        if (version := saved.get("version")) != _VERSION:
            raise FormatError(
                f"{cannot} it has version {version} and this proa reads version {_VERSION}. Upgrade proa."
            )
        if len(ranks := saved.get("ranks", [{"model": {}}])) != self.peers.size:
            raise ValueError(f"{cannot} it is for {len(ranks)} ranks, not {self.peers.size}.")
        saved |= ranks[self.peers.rank] | {"model": saved["model"] | ranks[self.peers.rank]["model"]}
        then, now = (
            settings | {key: repr(spec_of(tensor)) for key, tensor in tensors.items()}
            for settings, tensors in ((saved["settings"], saved["model"]), (self.settings, self.tensors()))
        )
        for key in now | then:
            if then.get(key) != now.get(key):
                raise ValueError(
                    f"{cannot} {key} was {then.get(key)} and is now {now.get(key)}. "
                    "To start afresh, delete the file or name another."
                )
        return saved

    def resume(self, saved: Mapping[str, Any], position: Position) -> None:
        for key, tensor in self.tensors().items():
            views.write(tensor, conform(saved["model"][key], spec_of(tensor))._value)
            _set_gradient(tensor, saved["gradients"].get(key))
        self.restore(saved)
        generators.set_states(saved["generators"])
        vars(position).update(copy.deepcopy(saved["position"]))


def plain_entries(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if is_plain(value)}


def _gradient(tensor: Tensor) -> list[Tensor]:
    """Nothing for a cleared gradient (which, unlike none, lets momentum act), ids and rows, or the dense sum."""
    if (sparse := leaves.sparse_grad(tensor)) is not None:
        return [wrap(sparse.ids), wrap(sparse.rows)]
    value = leaves.grad_so_far(tensor)
    return [] if value is None else [wrap(value)]


def _set_gradient(tensor: Tensor, parts: list[Tensor] | None) -> None:
    leaves.clear_grad(tensor, set_to_zero=False)
    if parts is None:
        return
    if len(parts) == 2:
        leaves.set_sparse_grad(tensor, parts[0]._value, parts[1]._value)
    elif parts:
        leaves.set_grad(tensor, conform(parts[0], spec_of(tensor).with_dtype(parts[0].dtype))._value)
    else:
        leaves.set_grad(tensor, tensor._value)
        leaves.clear_grad(tensor)
