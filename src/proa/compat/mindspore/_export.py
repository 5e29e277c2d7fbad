"""Writes a network for other runtimes."""

from __future__ import annotations

import inspect
import os
from typing import Any

from proa._engine.core import views
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import wrap
from proa._lib.files.atomic import unprotected
from proa._lib.onnx.loading import writer
from proa.compat.mindspore._tensor import flattened, mapped, shell
from proa.compat.mindspore.nn._cell import Cell

__all__ = ["export"]


def _input_names(net: Any, inputs: tuple[Any, ...]) -> list[str]:
    parameters = inspect.signature(net.construct if isinstance(net, Cell) else net).parameters.values()
    stems = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    stems += [f"input_{place}" for place in range(len(stems), len(inputs))]
    counts = zip(stems, [len(flattened(each)) for each in inputs])
    return [stem if count == 1 else f"{stem}_{index}" for stem, count in counts for index in range(count)]


def export(net: Any, *inputs: Any, file_name: Any, file_format: str, **kwargs: Any) -> None:
    """Write `net`, out of training mode and for the shapes of `inputs`, to `file_name`.onnx. The format is "ONNX"."""
    if file_format in ("MINDIR", "AIR", "GEIR"):
        raise NotImplementedError(
            f"export: the format {file_format} is not supported, as only MindSpore and Ascend tools run it. Pass "
            "file_format='ONNX', or save a checkpoint, which MindSpore can load and export."
        )
    if file_format != "ONNX":
        raise ValueError(f"export: file_format must be 'ONNX', got {file_format!r}.")
    if kwargs:
        raise NotImplementedError(f"export: {', '.join(kwargs)} is not supported.")
    if isinstance(net, type) or not callable(net) or not flattened(inputs):
        raise TypeError("export: expected a Cell or a function, and then its inputs as tensors.")
    cells = [cell for _, cell in net.cells_and_names()] if isinstance(net, Cell) else []
    modes = [(cell.training, cell.phase) for cell in cells]
    parameters = list(net.get_parameters()) if cells else []
    values = [each._leaf._value for each in parameters]

    def forward(*cores: Core) -> list[Core]:
        fresh = iter(cores)
        results = flattened(net(*mapped(lambda _: shell(next(fresh)), inputs)))
        if changed := [each.name for each, value in zip(parameters, values) if each._leaf._value is not value]:
            raise NotImplementedError(f"export: the network changes {changed[0]}, and an ONNX model has no state.")
        return [each._tensor for each in results]

    examples = dict(zip(_input_names(net, inputs), [wrap(each._tensor._value) for each in flattened(inputs)]))
    try:
        if cells:
            net.set_train(False)
        with unprotected(os.fspath(file_name).removesuffix(".onnx") + ".onnx"):
            writer("export").export_eager("export", forward, examples, os.fspath(file_name))
    finally:
        for cell, (training, phase) in zip(cells, modes):
            vars(cell).update(training=training, phase=phase)
        for parameter, value in zip(parameters, values):
            if parameter._leaf._value is not value:
                views.write(parameter._leaf, value)
