"""The parts of batch norm, on one rank and on several."""

from __future__ import annotations

from proa._engine.core.checks import check_float
from proa._engine.core.primitive import composite, composite_many
from proa._engine.core.primitives.elementwise import astype, commit, conform, relu, sqrt, widened
from proa._engine.core.primitives.movement import concat, reshaped, split
from proa._engine.core.primitives.reduction import count, sum_
from proa._engine.core.tensor import Tensor, filled, spec_of
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec
from proa._lib.ops.support import channels_first, in_format, number, per_channel


def affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> tuple[Tensor, Tensor]:
    return number(1, x) if weight is None else weight, number(0, x) if bias is None else bias


def by_channel(name: str, x: Tensor, **named: Tensor) -> list[Tensor]:
    check_float(name, spec_of(x), *map(spec_of, named.values()))
    return [astype(per_channel(name, what, values, x), widened(x).dtype) for what, values in named.items()]


@composite
def batch_norm(
    x: Tensor, weight: Tensor, bias: Tensor, centre: Tensor, variance: Tensor, *, epsilon: float, data_format: str
) -> Tensor:
    x = channels_first("batch_norm", x, data_format)
    weight, bias, centre, variance = by_channel(
        "batch_norm", x, weight=weight, bias=bias, running_mean=centre, running_var=variance
    )
    y = (widened(x) - centre) * (weight / sqrt(variance + epsilon)) + bias
    return in_format(conform(y, spec_of(x)), data_format)


@composite
def channel_moments(x: Tensor, *, data_format: str) -> Tensor:
    """Each channel's sum and sum of squares, and their count. In float64 they do not cancel."""
    exact, axes = astype(channels_first("SyncBatchNorm", x, data_format), dtypes.float64), (0, *range(2, x.ndim))
    sums = [reshaped(sum_(power, axes=axes), (exact.shape[1],)) for power in (exact, exact * exact)]
    return concat(*sums, filled(Spec((1,), dtypes.float64), count(exact, axes)), axis=0)


@composite_many
def statistics(moments: Tensor, *, dtype: dtypes.DType) -> list[Tensor]:
    first, second, total = split.many(moments, axis=0, sizes=(moments.size // 2, moments.size // 2, 1))
    mean = first / total
    return [astype(mean, dtype), astype(relu(second / total - mean * mean), dtype)]


@composite
def moved(old: Tensor, new: Tensor, momentum: Tensor) -> Tensor:
    return commit(old, widened(old) * momentum + new * (1 - momentum))
