"""What the checkpoint of `Model.train` holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from proa._engine.core.tensor import Tensor as Core
from proa._lib import trees
from proa._lib.generators import Generator
from proa._lib.training.checkpoint import Checkpoint, Position, plain_entries
from proa.compat.mindspore import _seed
from proa.compat.mindspore._tensor import Tensor, as_core, shell
from proa.compat.mindspore.dataset import Dataset, config
from proa.compat.mindspore.ops._table import _Operator

_FIELDS = "cur_epoch_num cur_step_num net_outputs train_dataset_element latest_ckpt_file last_save_ckpt_step"


class TrainCheckpoint(Checkpoint):
    caller, format = "Model.train", "proa.train"

    def __init__(self, path: Any, freq: int | None, model: Any, helper: Any, run: Any, **settings: Any) -> None:
        if not isinstance(data := helper.dataset, Dataset):
            raise TypeError(f"Model.train: checkpoint needs a Dataset to find its place in, got {type(data).__name__}.")
        self.model, self.walk, self.run, self.fields = model, helper._passes._walk, run, run.original_args()
        self.cells = dict(model.train_network.cells_and_names())
        settings |= {
            "cells": len(self.cells),
            "steps": self.fields.batch_num,
            "sink_size": helper._size,
            "batch_size": data.get_batch_size(),
            "pipeline": [type(stage).__name__ for stage in self.walk.stages.values()],
            "seed": config._chosen_seed(),
            "optimizer": type(model._optimizer).__name__,
            "amp_level": model._amp_level,
        }
        super().__init__(path, freq, self.fields.list_callback, settings)

    def tensors(self) -> dict[str, Core]:
        return {path: parameter._leaf for path, parameter in self.model.train_network.parameters_and_names()}

    def _seeded(self) -> dict[str, Generator]:
        """The streams of the cells' operators that have seeds of their own."""
        members = ((f"{path}.{name}", each) for path, cell in self.cells.items() for name, each in vars(cell).items())
        seeds = {path: each._settings.get("seed") for path, each in members if isinstance(each, _Operator)}
        return {path: seed for path, seed in seeds.items() if isinstance(seed, Generator)}

    def state(self, position: Position) -> dict[str, Any]:
        model, manager, held_out = self.model, self.model._loss_scale_manager, self.fields.valid_dataset
        stages = held_out._stage.all() if isinstance(held_out, Dataset) else ()
        fields = {name: _stored(self.fields.get(name)) for name in _FIELDS.split()}
        return {
            "callbacks": _stored(super().state(position)["callbacks"]),
            "fields": plain_entries(fields),
            "stop_requested": self.run.get_stop_requested(),
            "scaler": {} if manager is None else plain_entries(vars(manager)),
            "modes": [cell.training for cell in self.cells.values()],
            "graph_modes": [mode for _, mode in model._graph_modes],
            "has_evaluated": model._has_evaluated,
            "data": self.walk.state(),
            "has_counted": any(vars(stage).get("_size") for stage in stages),
            "streams": {seed: each.get_state() for seed, each in _seed._streams.items()},
            "operators": {path: each.get_state() for path, each in self._seeded().items()},
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        model, cells = self.model, self.cells.values()
        super().restore({"callbacks": _loaded(*saved["callbacks"])})
        self.fields.update({name: _loaded(*value) for name, value in saved["fields"].items()})
        self.run._stop_requested = saved["stop_requested"]
        if model._loss_scale_manager is not None:
            vars(model._loss_scale_manager).update(saved["scaler"])
        set_modes(zip(cells, saved["modes"]))
        model._graph_modes, model._has_evaluated = list(zip(cells, saved["graph_modes"])), saved["has_evaluated"]
        if saved["has_counted"] and self.fields.valid_dataset is not None:
            len(self.fields.valid_dataset)  # Counting a stream may draw numbers, and an unbroken run does it only once.
        self.walk.resume(saved["data"])
        _seed._streams = {seed: Generator() for seed in saved["streams"]}
        for streams, states in (_seed._streams, saved["streams"]), (self._seeded(), saved["operators"]):
            for key in streams.keys() & states.keys():
                streams[key].set_state(states[key])


def set_modes(modes: Iterable[tuple[Any, bool]]) -> None:
    """Give each cell, but not its children, a mode."""
    for cell, mode in modes:
        if cell.training != mode:
            vars(cell).update(training=mode, phase="train" if mode else "predict")


def _stored(tree: Any) -> tuple[Any, Any]:
    """`tree` for the file, and which of its leaves are tensors, since arrays come back as tensors too."""
    cores = trees.mapped(lambda leaf: leaf._stored() if isinstance(leaf, Tensor) else leaf, tree)
    return cores, trees.mapped(lambda leaf: isinstance(leaf, Tensor), tree)


def _loaded(tree: Any, kinds: Any) -> Any:
    def leaf(value: Any, is_tensor: bool) -> Any:
        return shell(as_core(value)) if is_tensor else value.numpy() if isinstance(value, Core) else value

    return trees.mapped(leaf, tree, kinds)
