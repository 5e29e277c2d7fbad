"""Linear layers, embeddings and dropout."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.support import check_choice
from proa._lib.programs.op import op
from proa._lib.trees import listed
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid._training import is_evaluating
from proa.compat.fluid.initializer import _seeded
from proa.compat.fluid.layers._activations import activate
from proa.compat.fluid.layers._support import owner
from proa.nn import functional

__all__ = ["fc", "embedding", "dropout"]


@op(rows=1)
def _fc(inputs: list[Tensor], weights: list[Tensor], bias: Tensor | None, leading: int, act: Any) -> Tensor:
    terms: list[Tensor] = []
    for x, weight in zip(inputs, weights):
        kept = leading % x.ndim if leading < 0 else leading
        flat = reshaped(x, [*x.shape[:kept], math.prod(x.shape[kept:])])
        terms.append(functional.linear(flat, weight, bias if len(terms) == len(inputs) - 1 else None))
    return activate(functools.reduce(operator.add, terms), act)


def fc(
    input: Any, size: int, num_flatten_dims: int = 1, param_attr: Any = None, bias_attr: Any = None,
    act: str | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """A linear layer on all but the first `num_flatten_dims` axes. Several inputs get a weight each, and are summed."""
    inputs, stem, attrs = listed(input), owner("fc", name), listed(param_attr) or [None]
    if not inputs or len(attrs) not in (1, len(inputs)):
        raise ValueError(f"fc: got {len(attrs)} parameter attributes for {len(inputs)} inputs.")
    weights = []
    for index, x in enumerate(inputs):
        if not isinstance(x, Tensor):
            raise TypeError(f"fc: the input must be a variable or a list of them, got {type(x).__name__}.")
        if -1 in (sizes := x.shape[num_flatten_dims:]):
            raise ShapeError(f"fc: the axes after the first {num_flatten_dims} need fixed sizes, got {x.shape}.")
        weights.append(parameter(stem, [math.prod(sizes), size], x.dtype, attrs[index % len(attrs)]))
    bias = parameter(stem, [size], inputs[0].dtype, bias_attr, True)
    if act == "sequence_softmax":  # It mixes rows, so it needs the LoD, which `_fc` does not see.
        return activate(_fc(inputs, weights, bias, num_flatten_dims, None), act)
    return _fc(inputs, weights, bias, num_flatten_dims, act)


@op(rows=1)
def lookup_table_v2(ids: Tensor, table: Tensor, padding_idx: int | None = None, is_sparse: bool = False) -> Tensor:
    return functional.embedding(ids, table, padding_idx, sparse=is_sparse)


@op(rows=1)
def lookup_table(ids: Tensor, table: Tensor, padding_idx: int | None = None, is_sparse: bool = False) -> Tensor:
    if ids.shape[-1:] != [1]:
        raise ShapeError(f"layers.embedding: the last size of the ids must be 1, got {ids.shape}. Use fluid.embedding.")
    return lookup_table_v2(reshaped(ids, ids.shape[:-1]), table, padding_idx, is_sparse)


def _embedding(lookup: Any, doc: str) -> Any:
    def embedding(
        input: Tensor, size: Sequence[int], is_sparse: bool = False, is_distributed: bool = False,
        padding_idx: int | None = None, param_attr: Any = None, dtype: Any = "float32",
    ) -> Tensor:  # fmt: skip
        if is_distributed:
            raise NotImplementedError(
                "embedding: is_distributed=True needs a parameter server, which is not supported."
            )
        return lookup(input, parameter(owner("embedding", None), size, dtype, param_attr), padding_idx, is_sparse)

    embedding.__doc__ = f"The rows `input` of a new table of `size`. {doc}"
    return embedding


embedding = _embedding(lookup_table, "They replace the last axis of `input`, which has size 1.")
embedding_v2 = _embedding(lookup_table_v2, "They add an axis.")


@op(rows=1)
def _dropout(x: Tensor, probability: float, training: bool, seed: int | None, mode: str) -> Tensor:
    with _seeded(seed):
        return functional.dropout(x, probability, training=training, mode=mode)


def dropout(
    x: Tensor, dropout_prob: float, is_test: bool = False, seed: int | None = None, name: str | None = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Tensor:  # fmt: skip
    """Zero each element with `dropout_prob`. By default a test multiplies by the share that training keeps."""
    check_choice(
        "dropout", "dropout_implementation", dropout_implementation, ("downgrade_in_infer", "upscale_in_train")
    )
    return _dropout(x, dropout_prob, not (is_test or is_evaluating()), seed, dropout_implementation)
