"""What the checkpoint of `fit` holds."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.layers.layer import Layer
from proa._lib.training.checkpoint import Checkpoint, Position, plain_entries
from proa.io import DataLoader


class FitCheckpoint(Checkpoint):
    caller, format, alike = "Model.fit", "proa.fit", ("stop_training", "optimizer", "learning_rate", "scaler")

    def __init__(self, path: Any, freq: int | None, model: Any, data: Any, callbacks: Any, **settings: Any) -> None:
        if not isinstance(data[0], DataLoader | Sequence):
            raise TypeError(
                "Model.fit: checkpoint needs data that can be entered in the middle: a Dataset, a DataLoader or a "
                f"list of batches, got {type(data[0]).__name__}."
            )
        self.model, self.loaders = model, [part if isinstance(part, DataLoader) else None for part in data]
        settings |= {
            "optimizer": type(model._optimizer).__name__,
            "precision": (model._steps.precision.level, str(model._steps.precision.dtype)),
            "metrics": model._metrics_name(),
            "loaders": [None if loader is None else loader._layout() for loader in self.loaders],
        }
        super().__init__(path, freq, callbacks, settings)

    def tensors(self) -> dict[str, Tensor]:
        """The network's state, and whatever else is trained."""
        model = self.model
        loss = model._loss.state_dict() if isinstance(model._loss, Layer) else {}
        named = dict(model.network.state_dict()) | {f"loss/{key}": tensor for key, tensor in loss.items()}
        known = set(map(id, named.values()))
        trained = model._optimizer._parameters() if hasattr(model._optimizer, "_parameters") else ()
        return named | {f"optimizer/{n}": tensor for n, tensor in enumerate(trained) if id(tensor) not in known}

    def state(self, position: Position) -> dict[str, Any]:
        model, rate = self.model, getattr(self.model._optimizer, "_learning_rate", None)
        loaders = [None if loader is None else loader.state_dict() for loader in self.loaders]
        for state, is_current in zip(loaders, (position.is_in_epoch, False)):
            if state is not None and not is_current:
                state["epoch"] = None
        return super().state(position) | {
            "stop_training": bool(model.stop_training),
            "optimizer": model._optimizer.state_dict(),
            "learning_rate": rate if isinstance(rate, float) else None,
            "scaler": None if model._scaler is None else model._scaler.state_dict(),
            "metrics": [m.state_dict() if hasattr(m, "state_dict") else plain_entries(vars(m)) for m in model._metrics],
            "loaders": loaders,
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        model = self.model
        model._optimizer.set_state_dict(saved["optimizer"])
        if saved["learning_rate"] is not None:
            model._optimizer.set_lr(saved["learning_rate"])
        if model._scaler is not None:
            model._scaler.load_state_dict(saved["scaler"])
        for metric, state in zip(model._metrics, copy.deepcopy(saved["metrics"])):
            metric.set_state_dict(state) if hasattr(metric, "state_dict") else vars(metric).update(state)
        super().restore(saved)
        for loader, state in zip(self.loaders, saved["loaders"]):
            if loader is not None:
                loader.set_state_dict(state)
        model.stop_training = saved["stop_training"]
