"""A model's files under Paddle's names: weights, optimizer state and loss scale side by side."""

from __future__ import annotations

import contextlib
import functools
import os
import warnings
from collections.abc import Mapping
from typing import Any

from proa import jit
from proa._engine.core import views
from proa._lib.files import folders, journal
from proa._lib.files.api import load, save
from proa._lib.programs.input_spec import InputSpec
from proa.hapi._steps import Steps

_SUFFIXES = (".pdparams", ".pdopt", ".pdscaler")


def _prefix(caller: str, path: Any) -> str:
    if not os.path.basename(prefix := os.fsdecode(path)):
        raise ValueError(f"{caller}: path is a prefix such as 'folder/name', got {prefix!r}.")
    return prefix


def save_training(steps: Steps, path: Any) -> None:
    writers: dict[str, folders.Writer | None] = {}
    for suffix, part in zip(_SUFFIXES, (steps.network, steps.optimizer, steps.precision.scaler)):
        state = None if part is None else part.state_dict()
        # What an earlier save had and this one lacks must go, or it would be loaded with these weights.
        writers[suffix] = functools.partial(save, state) if state or part is steps.network else None
    folders.write_under(_prefix("Model.save", path), writers)


def save_inference(steps: Steps, inputs: list[InputSpec], path: Any) -> None:
    seen = [InputSpec([None, *spec.shape[1:]][: spec.ndim], spec.dtype) for spec in steps.latest_inputs]
    if not (inputs or seen):
        raise RuntimeError("Model.save: training=False needs the inputs' shapes. Give Model inputs, or run a batch.")
    modes = [(layer, layer.training) for layer in steps.network.sublayers(include_self=True)]
    try:
        steps.network.eval()
        with steps.precision.region(training=False):
            jit.save(steps.network, _prefix("Model.save", path), input_spec=inputs or seen)
    finally:
        for layer, was_training in modes:
            layer.training = was_training


def load_training(steps: Steps, path: Any, skip_mismatch: bool, reset_optimizer: bool) -> None:
    prefix = _prefix("Model.load", path)
    stem, suffix = os.path.splitext(prefix)
    prefix = stem if suffix in _SUFFIXES else prefix
    source = prefix if suffix == ".safetensors" else prefix + ".pdparams"
    slots_path, scale_path, scaler = prefix + ".pdopt", prefix + ".pdscaler", steps.precision.scaler

    def read() -> tuple[Any, Any, Any]:
        has_slots = steps.optimizer is not None and not reset_optimizer and journal.is_file(slots_path)
        has_scale = scaler is not None and journal.is_file(scale_path)
        return (
            load(source),
            load(slots_path) if has_slots else None,
            load(scale_path, return_numpy=True) if has_scale else None,
        )

    weights, slots, scale = folders.read(os.path.dirname(prefix), [source, slots_path, scale_path], read)
    targets = steps.network.state_dict()
    if not isinstance(weights, Mapping):
        raise ValueError(f"Model.load: {source} holds a {type(weights).__name__}, not a state dict.")
    kept = {}
    for key, target in targets.items():
        shape = getattr(weights.get(key), "shape", None)
        if shape is not None and list(shape) == target.shape:
            kept[key] = weights[key]
            continue
        problem = f"{source} lacks {key}" if shape is None else f"{key} is {shape} in {source}, not {target.shape}"
        if not skip_mismatch:
            raise ValueError(f"Model.load: {problem}. Pass skip_mismatch=True to load the rest.")
        warnings.warn(f"Model.load: {problem}, so it keeps its value.", stacklevel=4)
        slots = None
    with contextlib.ExitStack() as undo:
        for target in targets.values():
            undo.callback(views.write, target, target._value)
        steps.network.set_state_dict(dict(targets) | kept)
        if scaler is not None and scale:
            undo.callback(scaler.load_state_dict, scaler.state_dict())
            scaler.load_state_dict(scale)
        if slots is not None:
            steps.optimizer.set_state_dict(slots)
        undo.pop_all()
