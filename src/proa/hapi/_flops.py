"""Paddle's measure of a network's arithmetic, in which a multiply-add counts once."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from proa import nn
from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec
from proa.hapi._probe import examples, print_table, probe, shapes
from proa.tensor import to_tensor

__all__ = ["flops", "register_hooks", "count_parameters", "count_io_info", "Table"]


def _convolution(layer: Any, x: Tensor, y: Tensor) -> int:
    taps = layer._in_channels // layer._groups * math.prod(layer.weight.shape[2:])
    return y.size * (taps + (layer.bias is not None))


def _adaptive_pool(layer: Any, x: Tensor, y: Tensor) -> int:
    return y.size * (math.prod(before // after for before, after in zip(x.shape, y.shape)) + 1)


_RULES: list[tuple[Callable[[Any, Tensor, Tensor], int], tuple[type, ...]]] = [
    (_convolution, (nn.Conv1D, nn.Conv2D, nn.Conv3D, nn.Conv1DTranspose, nn.Conv2DTranspose, nn.Conv3DTranspose)),
    (lambda layer, x, y: y.size * layer.weight.shape[0], (nn.Linear,)),
    (lambda layer, x, y: 2 * x.size, (nn.BatchNorm, nn.BatchNorm2D)),
    (lambda layer, x, y: y.size, (nn.LeakyReLU, nn.AvgPool1D, nn.AvgPool2D, nn.AvgPool3D)),
    (_adaptive_pool, (nn.AdaptiveAvgPool1D, nn.AdaptiveAvgPool2D, nn.AdaptiveAvgPool3D)),
    (lambda layer, x, y: 0, (nn.ReLU, nn.ReLU6, nn.Dropout)),
]
_RULE_OF = {kind: rule for rule, kinds in _RULES for kind in kinds}


def _hook(rule: Callable[[Any, Tensor, Tensor], int]) -> Callable[..., None]:
    def count(layer: Any, inputs: Any, output: Tensor) -> None:
        layer.total_ops += rule(layer, inputs[0], output)

    return count


# The rules as forward hooks, for programs that walk a network themselves, or add to them.
register_hooks = {kind: _hook(rule) for kind, rule in _RULE_OF.items()}
_OWN_HOOKS = dict(register_hooks)


def count_parameters(m: Any, x: Any, y: Any) -> None:
    """A forward hook that puts the layer's number of parameters in its buffer `total_params`."""
    m.total_params[0] = _size(m)


def count_io_info(m: nn.Layer, x: Any, y: Any) -> None:
    """A forward hook that keeps the shapes of the first input and output as `input_shape` and `output_shape`."""
    m.register_buffer("input_shape", to_tensor(x[0].shape))
    m.register_buffer("output_shape", to_tensor((y[0] if isinstance(y, list | tuple) else y).shape))


class Table:
    """Rows to print under `table_heads`."""

    def __init__(self, table_heads: Sequence[str]) -> None:
        self.table_heads, self.data = table_heads, list[Sequence[Any]]()

    def add_row(self, row_str: Sequence[Any]) -> None:
        """Add a row, with a cell for each head."""
        if len(row_str) != len(self.table_heads):
            raise ValueError(f"Table.add_row: expected {len(self.table_heads)} cells, got {len(row_str)}.")
        self.data.append(row_str)

    def print_table(self) -> None:
        """Print the heads and the rows."""
        print_table(self.table_heads, self.data)


def _counted_by_user(count: Callable[..., Any], layer: nn.Layer, inputs: Any, output: Any) -> int:
    layer.total_ops = filled(Spec((1,), dtypes.int64), 0)
    try:
        count(layer, inputs, output)
        return int(layer.total_ops)  # type: ignore[attr-defined]
    finally:
        delattr(layer, "total_ops")


def flops(
    net: nn.Layer,
    input_size: Any,
    custom_ops: Mapping[type, Callable[..., Any]] | None = None,
    print_detail: bool = False,
) -> int:
    """The multiply-adds of the convolutions, linear layers, batch norms and average pools in one call of `net`.

    The other kinds of layer count as 0, and are named. `custom_ops` maps a layer's class to a function
    `count(layer, inputs, output)` that adds to `layer.total_ops`.
    """
    calls: list[tuple[nn.Layer, Any, Any, int]] = []
    unknown: set[str] = set()
    added = {kind: hook for kind, hook in register_hooks.items() if hook is not _OWN_HOOKS.get(kind)}
    custom = {**added, **(custom_ops or {})}

    def observe(layer: nn.Layer, inputs: Any, output: Any) -> None:
        kind, count = type(layer), 0
        if kind in custom:
            count = _counted_by_user(custom[kind], layer, inputs, output)
        elif kind in _RULE_OF and inputs:
            count = _RULE_OF[kind](layer, inputs[0], output)
        elif {called for called, *_ in calls}.isdisjoint(layer.sublayers()):
            unknown.add(kind.__name__)
        else:
            return
        calls.append((layer, shapes(inputs[0] if len(inputs) == 1 else inputs), shapes(output), count))

    probe("flops", net, examples("flops", input_size, None), observe)
    if print_detail:
        rows = [(layer.full_name(), given, made, _size(layer), count) for layer, given, made, count in calls]
        print_table(["Layer Name", "Input Shape", "Output Shape", "Params", "Flops"], rows)
    if unknown:
        print(f"Counted as 0, for want of an entry in custom_ops: {', '.join(sorted(unknown))}")
    total = sum(count for *_, count in calls)
    print(f"Total Flops: {total}     Total Params: {_size(net)}")
    return total


def _size(layer: nn.Layer) -> int:
    return sum(parameter.size for parameter in layer.parameters())
