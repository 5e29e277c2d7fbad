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


def export(net: Any, *inputs: Any, file_name: Any, file_format: str = "AIR", **kwargs: Any) -> None:
    """Write `net`, out of training mode and for the shapes of `inputs`, as "MINDIR" or "ONNX"."""
    if file_format in ("AIR", "GEIR"):
        raise NotImplementedError(
            f"export: {file_format} needs Ascend's compiler. Pass file_format='MINDIR' or 'ONNX'."
        )
    if file_format not in ("MINDIR", "ONNX"):
        raise ValueError(f"export: file_format must be 'MINDIR' or 'ONNX', got {file_format!r}.")
    if kwargs:
        raise NotImplementedError(f"export: {', '.join(kwargs)} is not supported.")
    if isinstance(net, type) or not callable(net) or not flattened(inputs):
        raise TypeError("export: expected a Cell or a function, and then its inputs as tensors.")
    cells = [cell for _, cell in net.cells_and_names()] if isinstance(net, Cell) else []
    modes = [(cell.training, cell.phase) for cell in cells]
    parameters = list(net.get_parameters()) if cells else []
    values, outputs = [each._leaf._value for each in parameters], list[Any]()

    def forward(*cores: Core) -> list[Core]:
        fresh = iter(cores)
        given = mapped(lambda _: shell(next(fresh)), inputs)
        for parameter, core in zip(parameters, fresh):  # MindIR keeps them by name.
            parameter._leaf._value = core._value
            parameter._cast_again()
        before = [each._leaf._value for each in parameters]
        outputs[:] = [net(*given)]
        for each, value in zip(parameters, before):
            if each._leaf._value is not value and not each.name.endswith(("moving_mean", "moving_variance")):
                raise NotImplementedError(f"the network changes {each.name}, and an exported model has no state")
        return [each._tensor for each in flattened(outputs)]

    examples = dict(zip(_input_names(net, inputs), [wrap(each._tensor._value) for each in flattened(inputs)]))
    suffix = f".{file_format.lower()}"
    path = os.fspath(file_name).removesuffix(suffix) + suffix
    try:
        if cells:
            net.set_train(False)
        with unprotected(path):
            if file_format == "ONNX":
                writer("export").export_eager("export", forward, examples, path)
            else:
                _write_mindir(path, forward, examples, parameters, outputs)
    finally:
        for cell, (training, phase) in zip(cells, modes):
            vars(cell).update(training=training, phase=phase)
        for parameter, value in zip(parameters, values):
            if parameter._leaf._value is not value:
                views.write(parameter._leaf, value)
                parameter._cast_again()


def _write_mindir(
    path: str, forward: Any, examples: dict[str, Core], parameters: list[Any], outputs: list[Any]
) -> None:
    from proa._lib.interchange.lowering import lowered_eager
    from proa.compat.mindspore._mindir import writing

    def nested(results: list[Any]) -> Any:
        coming = iter(results)
        found = mapped(lambda _: next(coming), outputs[0])
        return tuple(found.values()) if isinstance(found, dict) else found

    keys = {f"{place}.{each.name}": each.name for place, each in enumerate(parameters)}
    examples = examples | {key: wrap(each._leaf._value) for key, each in zip(keys, parameters)}
    try:
        writing.write(path, lowered_eager(forward, examples, unrolls=True), list(examples.values()), keys, nested)
    except NotImplementedError as error:
        raise NotImplementedError(f"export: the model cannot be written as MindIR: {error}.") from error
