"""Batch norm over the batches of all ranks."""

from __future__ import annotations

import functools
from typing import Any

from proa._engine.core import views
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.ir import dtypes
from proa._lib.communication.communicator import Communicator, in_either_mode, world
from proa._lib.layers.layer import Layer
from proa._lib.ops import norms
from proa._lib.ops.norms import affine, batch_norm, channel_moments
from proa._lib.ops.support import check_rank, number
from proa.nn import functional as F
from proa.nn._norm import _BatchNormBase


def sync_batch_norm(
    x: Tensor, running_mean: Tensor, running_var: Tensor, weight: Tensor | None, bias: Tensor | None, *,
    peers: Communicator, momentum: float, epsilon: float, data_format: str,
) -> Tensor:  # fmt: skip
    """`batch_norm` in training, with the statistics of all ranks. Their batches may differ in size."""
    (moments,) = peers.combine([channel_moments(x, data_format=data_format)], "sum", "SyncBatchNorm")
    statistics = norms.statistics.many(moments, dtype=dtypes.accumulator(x.dtype))
    y = batch_norm(x, *affine(x, weight, bias), *statistics, epsilon=epsilon, data_format=data_format)
    running, keep = (running_mean, running_var), number(momentum, x)
    moved = [norms.moved(wrap(old._value), wrap(new._value), keep)._value for old, new in zip(running, statistics)]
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
        return getattr(F, own["_act"])(y) if own.get("_act") else y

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
