"""Group norm for channels-last images, where a group's few channels would make every inner loop short."""

from __future__ import annotations

from proa._engine.core.primitives.elementwise import astype, conform, sqrt, widened
from proa._engine.core.primitives.movement import broadcast, reshaped
from proa._engine.core.primitives.normalization import normalize
from proa._engine.core.primitives.reduction import mean
from proa._engine.core.tensor import Tensor, scalar, spec_of


def normalized_by_channel(x: Tensor, weight: Tensor, bias: Tensor, groups: int, epsilon: float) -> Tensor:
    """Takes each channel's moments and pools them. `weight` and `bias` broadcast against `x` [N, C, *spatial]."""
    wide, (batch, channels, *space) = widened(x), x.shape
    plain = scalar(1, wide.dtype), scalar(0, wide.dtype)
    _, *moments = normalize.many(x, *plain, axes=tuple(range(2, x.ndim)), epsilon=epsilon)
    shape = (batch, groups, channels // groups)
    means, variances = (reshaped(moment, shape) for moment in moments)
    centre = mean(means, (2,))
    scale = 1 / sqrt(mean(variances + (means - centre) * (means - centre), (2,)) + epsilon)
    centre, scale = (reshaped(broadcast(s, shape=shape), [batch, channels] + [1] * len(space)) for s in (centre, scale))
    return conform((wide - centre) * (scale * astype(weight, wide.dtype)) + astype(bias, wide.dtype), spec_of(x))
