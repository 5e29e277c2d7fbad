"""The checkpoint of `fit`: one file with all that the rest of the run depends on."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from proa._engine.core import views
from proa._engine.core.autograd import leaves
from proa._engine.core.primitives.elementwise import conform
from proa._engine.core.tensor import Tensor, spec_of, wrap
from proa._lib.communication.communicator import world
from proa._lib.files.api import load, save
from proa._lib.files.errors import FormatError
from proa._lib.files.pickles import is_plain
from proa._lib.layers.layer import Layer
from proa._lib.workers import generators
from proa._lib.workers.fetching import WorkerDied
from proa.hapi._callback import CallbackList
from proa.hapi._loop import Keeper, Position
from proa.hapi._signals import HeldSignals
from proa.io import DataLoader

_FORMAT, _VERSION = "proa.fit", 1
# With several ranks, the file has these for each, and of "model" what is not trained.
_OWN = ("settings", "position", "gradients", "metrics", "callbacks", "loaders", "generators")


class Checkpoints(Keeper):
    """Writes `path` after each epoch, every `freq` batches and on a signal, and goes on from it if it exists."""

    def __init__(
        self,
        path: Any,
        freq: int | None,
        model: Any,
        data: tuple[Iterable[Any], Iterable[Any] | None],
        listeners: CallbackList,
        position: Position,
        settings: dict[str, Any],
    ) -> None:
        if not isinstance(data[0], DataLoader | Sequence):
            raise TypeError(
                "Model.fit: checkpoint needs data that can be entered in the middle: a Dataset, a DataLoader or a "
                f"list of batches, got {type(data[0]).__name__}."
            )
        self.path, self.freq, self.model, self.position = os.fsdecode(path), freq, model, position
        self.loaders = [part if isinstance(part, DataLoader) else None for part in data]
        self.listeners, self.signals = listeners, HeldSignals()
        self.settings = settings | {
            "optimizer": type(model._optimizer).__name__,
            "precision": (model._steps.precision.level, str(model._steps.precision.dtype)),
            "metrics": model._metrics_name(),
            "callbacks": [type(member).__name__ for member in self._stateful_callbacks()],
            "loaders": [None if loader is None else loader._layout() for loader in self.loaders],
        }
        self.peers = world()
        found = self.peers.gather_objects(os.path.exists(self.path), "Model.fit: checkpoint")
        if len(set(found)) > 1:
            raise FileNotFoundError(f"Cannot resume from {self.path}: rank {found.index(False)} does not see the file.")
        self._saved = self._read() if found[0] else None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with self.signals:
            yield

    def train_begun(self) -> None:
        if self._saved is None:
            self._write()  # so that a path or a state that cannot be written is found before any training
            return
        self._restore(self._saved)
        if self.listeners.params["verbose"]:
            print(f"Resuming from {self.path} after {self.position.iteration} batches.", flush=True)
        if not self.position.is_in_epoch:
            self._saved = None

    def epoch_begun(self) -> None:
        # The callbacks have now heard of this epoch twice, and what they did the second time must not count.
        saved, self._saved = self._saved, None
        if saved is not None:
            self._restore(saved)

    def batch_trained(self) -> None:
        if self._signal() or (self.freq and self.position.iteration % self.freq == 0):
            self.keep()

    def _signal(self) -> int | None:
        """One that any rank has had, since all must stop after the same batch."""
        if self.peers.size == 1:
            return self.signals.pending
        number = next(filter(None, self.peers.gather_objects(self.signals.pending, "Model.fit: signals")), None)
        if number:
            self.signals.pending = number
        return number

    def batch_evaluated(self) -> None:
        self.signals.deliver()  # The file is from just before this evaluation.

    def keep(self) -> None:
        self._write()
        if self._signal():  # No rank gets past this before the first has written.
            self.signals.deliver()

    def loading_failed(self, error: Exception) -> None:
        # A signal to the whole job may reach a worker first. Unlike a dataset's error, a death draws no numbers here.
        if isinstance(error, WorkerDied) and self.peers.size == 1:
            self._write()

    def _stateful_callbacks(self) -> list[Any]:
        return [member for member in self.listeners.members if hasattr(member, "state_dict")]

    def _tensors(self) -> dict[str, Tensor]:
        """The network's state, and whatever else is trained."""
        model = self.model
        loss = model._loss.state_dict() if isinstance(model._loss, Layer) else {}
        named = dict(model.network.state_dict()) | {f"loss/{key}": tensor for key, tensor in loss.items()}
        known = set(map(id, named.values()))
        trained = model._optimizer._parameters() if hasattr(model._optimizer, "_parameters") else ()
        return named | {f"optimizer/{n}": tensor for n, tensor in enumerate(trained) if id(tensor) not in known}

    def _write(self) -> None:
        model, tensors = self.model, self._tensors()
        rate = getattr(model._optimizer, "_learning_rate", None)
        loaders = [None if loader is None else loader.state_dict() for loader in self.loaders]
        for state, is_current in zip(loaders, (self.position.is_in_epoch, False)):
            if state is not None and not is_current:
                state["epoch"] = None
        logs = {key: value for key, value in self.position.logs.items() if is_plain(value)}
        state = {
            "format": _FORMAT,
            "version": _VERSION,
            "settings": self.settings,
            "position": vars(dataclasses.replace(self.position, logs=logs)),
            "stop_training": bool(model.stop_training),
            "model": tensors,
            "gradients": {key: _gradient(tensor) for key, tensor in tensors.items() if tensor._grad is not None},
            "optimizer": model._optimizer.state_dict(),
            "learning_rate": rate if isinstance(rate, float) else None,
            "scaler": None if model._scaler is None else model._scaler.state_dict(),
            "metrics": [_metric_state(metric) for metric in model._metrics],
            "callbacks": [member.state_dict() for member in self._stateful_callbacks()],
            "loaders": loaders,
            "generators": generators.get_states(),
        }
        for part in "optimizer", "metrics", "callbacks":
            if not is_plain(state[part]):
                raise TypeError(
                    f"Model.fit: the state of the {part} cannot go in a checkpoint. A state_dict must hold only "
                    "tensors, arrays, numbers and strings, in dicts, lists and tuples."
                )
        if self.peers.size > 1:
            own = {part: state[part] for part in _OWN}
            own["model"] = {key: wrap(tensor._value) for key, tensor in tensors.items() if tensor.stop_gradient}
            state["ranks"] = self.peers.deal([own] + [None] * (self.peers.size - 1), "Model.fit: checkpoint")
        if self.peers.rank == 0:
            save(state, self.path)

    def _read(self) -> Mapping[str, Any]:
        saved = load(self.path)
        if not isinstance(saved, dict) or str(saved.get("format")) != _FORMAT:
            raise FormatError(f"Cannot resume from {self.path}: it is not a checkpoint of Model.fit.")
        if saved.get("version") != _VERSION:
            raise FormatError(
                f"Cannot resume from {self.path}: it has version {saved.get('version')} and this proa reads version "
                f"{_VERSION}. Upgrade proa."
            )
        if len(ranks := saved.get("ranks", [{"model": {}}])) != self.peers.size:
            raise ValueError(f"Cannot resume from {self.path}: it is for {len(ranks)} ranks, not {self.peers.size}.")
        saved |= ranks[self.peers.rank] | {"model": saved["model"] | ranks[self.peers.rank]["model"]}
        then, now = (
            settings | {key: repr(spec_of(tensor)) for key, tensor in tensors.items()}
            for settings, tensors in ((saved["settings"], saved["model"]), (self.settings, self._tensors()))
        )
        for key in now | then:
            if then.get(key) != now.get(key):
                raise ValueError(
                    f"Cannot resume from {self.path}: {key} was {then.get(key)} and is now {now.get(key)}. "
                    "To start afresh, delete the file or name another."
                )
        return saved

    def _restore(self, saved: Mapping[str, Any]) -> None:
        model, saved = self.model, dict(saved)
        for part in "position", "metrics", "callbacks":  # Their owners go on to change them.
            saved[part] = copy.deepcopy(saved[part])
        for key, tensor in self._tensors().items():
            views.write(tensor, conform(saved["model"][key], spec_of(tensor))._value)
            _set_gradient(tensor, saved["gradients"].get(key))
        model._optimizer.set_state_dict(saved["optimizer"])
        if saved["learning_rate"] is not None:
            model._optimizer.set_lr(saved["learning_rate"])
        if model._scaler is not None:
            model._scaler.load_state_dict(saved["scaler"])
        for metric, state in zip(model._metrics, saved["metrics"]):
            metric.set_state_dict(state) if hasattr(metric, "state_dict") else vars(metric).update(state)
        for member, state in zip(self._stateful_callbacks(), saved["callbacks"]):
            member.set_state_dict(state)
        for loader, state in zip(self.loaders, saved["loaders"]):
            if loader is not None:
                loader.set_state_dict(state)
        generators.set_states(saved["generators"])
        vars(self.position).update(saved["position"])
        model.stop_training = saved["stop_training"]


def _metric_state(metric: Any) -> Any:
    if hasattr(metric, "state_dict"):
        return metric.state_dict()
    return {name: value for name, value in vars(metric).items() if is_plain(value)}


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
