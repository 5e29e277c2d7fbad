"""Layers that fluid kept apart as contributed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa import tensor
from proa._engine.core.primitives.lookup import take
from proa._engine.core.tensor import Tensor, from_array
from proa._lib import paths
from proa._lib.ops.support import check_choice
from proa._lib.programs.op import op
from proa._lib.programs.ragged import like
from proa._lib.programs.results import Result, declares
from proa._lib.trees import listed
from proa.compat.fluid import layers
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.contrib._click_metrics import ctr_metric_bundle
from proa.compat.fluid.contrib._trees import tdm_child, tdm_sampler
from proa.compat.fluid.layers._dense import lookup_table
from proa.compat.fluid.layers._detections import multiclass_nms2
from proa.compat.fluid.layers._stacked_rnn import basic_gru, basic_lstm
from proa.compat.fluid.layers._support import numpy_generator, owner
from proa.compat.fluid.layers._units import BasicGRUUnit, BasicLSTMUnit

__all__ = ["shuffle_batch", "partial_concat", "partial_sum", "fused_embedding_seq_pool", "multiclass_nms2"]
__all__ += ["basic_lstm", "basic_gru", "BasicLSTMUnit", "BasicGRUUnit", "tdm_child", "tdm_sampler", "index_sample"]
__all__ += ["ctr_metric_bundle"]

index_sample = layers.index_sample


@op
@declares(lambda given: Result(given.x.shape, given.x.dtype, given.x.lod_level), draws=1)
def shuffle_batch(x: Tensor, seed: Any = None) -> Tensor:
    """The vectors along the last axis in a random order, which is new in each run even with a `seed`."""
    rows = x.reshape([-1, x.shape[-1]])
    order = numpy_generator(seed, repeats=False).permutation(rows.shape[0])
    return like(take(rows, from_array(order), axis=0).reshape(x.shape), x)


def _columns(inputs: Any, start: int, length: int) -> list[Tensor]:
    return [x[:, start:] if length < 0 else x[:, start:][:, :length] for x in listed(inputs)]


@op(rows=1)
def partial_concat(input: Any, start_index: int = 0, length: int = -1) -> Tensor:
    """So many columns from `start_index` on of each matrix, side by side."""
    return tensor.concat(_columns(input, start_index, length), 1)


@op(rows=1)
def partial_sum(input: Any, start_index: int = 0, length: int = -1) -> Tensor:
    """The sum of so many columns from `start_index` on of each matrix."""
    return layers.sums(_columns(input, start_index, length))


def fused_embedding_seq_pool(
    input: Tensor, size: Sequence[int], is_sparse: bool = False, padding_idx: int | None = None, combiner: str = "sum",
    param_attr: Any = None, dtype: Any = "float32",
) -> Tensor:  # fmt: skip
    """The sum of the embeddings of each sequence."""
    check_choice("fused_embedding_seq_pool", "combiner", combiner, ("sum",))
    table = parameter(owner("fused_embedding_seq_pool", None), size, dtype, param_attr)
    return layers.sequence_pool(lookup_table(input, table, padding_idx, is_sparse), "sum")


paths.provide(__name__, {"nn rnn_impl metric_op": __name__})
__path__: list[str] = []  # so that those can be imported
