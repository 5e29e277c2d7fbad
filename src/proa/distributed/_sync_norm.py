"""Batch norm over the batches of all ranks."""

from __future__ import annotations

import functools
from typing import Any

from proa._core import views
from proa._core.primitive import composite, composite_many
from proa._core.primitives.elementwise import astype, commit, relu, widened
from proa._core.primitives.movement import concat, reshaped, split
from proa._core.primitives.reduction import count, sum_
from proa._core.tensor import Tensor, filled, wrap
from proa._ir import dtypes
from proa._ir.spec import Spec
from proa.distributed._collectives import in_either_mode
from proa.distributed._communicator import Communicator, world
from proa.nn import functional as F
from proa.nn._layer import Layer
from proa.nn._norm import _BatchNormBase
from proa.nn.functional._norm import _affine, _batch_norm
from proa.nn.functional._support import channels_first, check_rank, number


@composite
def _moments(x: Tensor, *, data_format: str) -> Tensor:
    """Each channel's sum and sum of squares, and their count. In float64 they do not cancel."""
    exact, axes = astype(channels_first("SyncBatchNorm", x, data_format), dtypes.float64), (0, *range(2, x.ndim))
    sums = [reshaped(sum_(power, axes=axes), (exact.shape[1],)) for power in (exact, exact * exact)]
    return concat(*sums, filled(Spec((1,), dtypes.float64), count(exact, axes)), axis=0)


@composite_many
def _statistics(moments: Tensor, *, dtype: dtypes.DType) -> list[Tensor]:
    first, second, total = split.many(moments, axis=0, sizes=(moments.size // 2, moments.size // 2, 1))
    mean = first / total
    return [astype(mean, dtype), astype(relu(second / total - mean * mean), dtype)]


@composite
def _moved(old: Tensor, new: Tensor, momentum: Tensor) -> Tensor:
    return commit(old, widened(old) * momentum + new * (1 - momentum))


def sync_batch_norm(
    x: Tensor, running_mean: Tensor, running_var: Tensor, weight: Tensor | None, bias: Tensor | None, *,
    peers: Communicator, momentum: float, epsilon: float, data_format: str,
) -> Tensor:  # fmt: skip
    """`batch_norm` in training, with the statistics of all ranks. Their batches may differ in size."""
    (moments,) = peers.combine([_moments(x, data_format=data_format)], "sum", "SyncBatchNorm")
    statistics = _statistics.many(moments, dtype=dtypes.accumulator(x.dtype))
    y = _batch_norm(x, *_affine(x, weight, bias), *statistics, epsilon=epsilon, data_format=data_format)
    running, keep = (running_mean, running_var), number(momentum, x)
    moved = [_moved(wrap(old._value), wrap(new._value), keep)._value for old, new in zip(running, statistics)]
    views.move_statistics(running, moved)
    return y


class SyncBatchNorm(_BatchNormBase):
    """Batch norm whose statistics in training are those of all ranks' batches. Every rank must call it alike."""

    def __init__(
        self, num_features: int, momentum: float = 0.9, epsilon: float = 1e-5, weight_attr: Any = None,
        bias_attr: Any = None, data_format: str = "NCHW", name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, None, name)

    def forward(self, x: Tensor) -> Tensor:
        own = vars(self)  # A converted `BatchNorm` has more settings.
        training = (self.training and not own.get("_is_test")) or own.get("_trainable_statistics", False)
        uses_batch = training if self._use_global_stats is None else not self._use_global_stats
        if uses_batch and (peers := world()).size > 1:
            check_rank("SyncBatchNorm", x, *self._ranks)
            function = functools.partial(
                sync_batch_norm, peers=peers, momentum=self._momentum, epsilon=self._epsilon,
                data_format=self._data_format,
            )  # fmt: skip
            y = in_either_mode("sync_batch_norm", function, x, self._mean, self._variance, self.weight, self.bias)
        else:
            y = self._normalized(x, training)
        return getattr(F, self._act)(y) if own.get("_act") else y

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """`layer` with every batch norm in it replaced by one of these, with the same parameters and settings."""
        if isinstance(layer, _BatchNormBase) and not isinstance(layer, SyncBatchNorm):
            twin = cls.__new__(cls)
            twin.__setstate__(vars(layer))
            layer = twin
        for name, child in list(layer._sub_layers.items()):
            if child is not None:
                layer._sub_layers[name] = cls.convert_sync_batchnorm(child)
        return layer
