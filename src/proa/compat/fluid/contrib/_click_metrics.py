"""Running sums from which the errors of predicted click rates follow."""

from __future__ import annotations

from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.programs.parameters import create_global_var
from proa.compat.fluid import layers
from proa.utils import unique_name


def ctr_metric_bundle(input: Tensor, label: Tensor) -> tuple[Tensor, ...]:
    """Sums over all runs: of squared errors, absolute errors, predictions, their sigmoids, labels, and rows."""
    if input.shape != label.shape:
        raise ShapeError(f"ctr_metric_bundle: the shapes of input and label differ: {input.shape} and {label.shape}.")
    error, ones = input - label, layers.fill_constant_batch_size_like(label, [-1, 1], "float32", 1.0)
    totals = []
    for terms in (error * error, layers.abs(error), input, layers.sigmoid(input), label, ones):
        total = create_global_var([1], 0.0, "float32", name=unique_name.generate("ctr_metric_bundle.tmp"))
        totals.append(layers.assign(total + layers.reduce_sum(terms), total))
    return tuple(totals)
