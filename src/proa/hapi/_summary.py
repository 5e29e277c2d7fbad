"""A table of a network's layers, shapes and parameters."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from proa._engine.core.tensor import Tensor
from proa._lib.trees import flattened
from proa.hapi._probe import examples, print_table, probe, shapes
from proa.nn import Layer, Sequential


def summary(net: Layer, input_size: Any = None, dtypes: Any = None, input: Any = None) -> dict[str, int]:
    """Print a row for each layer that is called, and return the counts "total_params" and "trainable_params".

    `input_size` is a shape or an `InputSpec`, or a list with one for each argument; None stands for 1.
    Or `input` is the network's one argument itself.
    """
    if input_size is None and input is None:
        raise ValueError("summary: give input_size or input.")
    inputs = examples("summary", input_size, dtypes) if input is None else [input]
    calls: dict[Layer, tuple[Any, Any]] = {}
    output_bytes: list[int] = []

    def observe(layer: Layer, arguments: Any, output: Any) -> None:
        is_frame = layer is net or isinstance(layer, Sequential)
        if not is_frame or layer._parameters or not calls:
            calls[layer] = shapes(arguments), shapes(output)
            output_bytes.append(_nbytes(output))

    probe("summary", net, inputs, observe)
    rows = [(_title(layer), *seen, _own_size(layer, calls)) for layer, seen in calls.items()]
    print_table(["Layer (type)", "Input Shape", "Output Shape", "Param #"], rows)
    parameters = net.parameters()
    total = sum(parameter.size for parameter in parameters)
    trainable = sum(parameter.size for parameter in parameters if not parameter.stop_gradient)
    print(f"Total params: {total:,}\nTrainable params: {trainable:,}\nNon-trainable params: {total - trainable:,}")
    for what, nbytes in ("Input", _nbytes(inputs)), ("Outputs", sum(output_bytes)), ("Params", _nbytes(parameters)):
        print(f"{what} size (MB): {nbytes / 2**20:.2f}")
    return {"total_params": total, "trainable_params": trainable}


def _nbytes(nest: Any) -> int:
    return sum(item.size * item.dtype.itemsize for item in flattened(nest, Tensor))


def _title(layer: Layer) -> str:
    number = layer.full_name().rpartition("_")[2]
    return f"{type(layer).__name__}-{int(number) + 1}" if number.isdigit() else type(layer).__name__


def _own_size(layer: Layer, called: Container[Layer]) -> int:
    """The parameters of `layer` and of the layers below it that have no row of their own."""
    elsewhere = {p for below in layer.sublayers() if below in called for p in below.parameters()}
    return sum(parameter.size for parameter in layer.parameters() if parameter not in elsewhere)
