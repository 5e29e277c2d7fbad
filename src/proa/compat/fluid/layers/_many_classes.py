"""Losses that look at only a few of many classes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core import old_rules
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked, take
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir import dtypes
from proa._lib.ops.support import check_choice
from proa._lib.programs.op import op
from proa._lib.programs.ragged import like
from proa._lib.programs.results import Result, declares
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.initializer import _seeded
from proa.compat.fluid.layers._support import numpy_generator, owner
from proa.nn import functional

__all__ = ["hsigmoid", "nce", "sampled_softmax_with_cross_entropy"]


@op(rows=4)
def _hierarchical_sigmoid(
    x: Tensor, label: Tensor, path_table: Tensor | None, path_code: Tensor | None, weight: Tensor, bias: Tensor | None,
    num_classes: int,
) -> Tensor:  # fmt: skip
    return functional.hsigmoid_loss(x, label, num_classes, weight, bias, path_table, path_code)


def hsigmoid(
    input: Tensor, label: Tensor, num_classes: int, param_attr: Any = None, bias_attr: Any = None,
    name: str | None = None, path_table: Tensor | None = None, path_code: Tensor | None = None, is_custom: bool = False,
    is_sparse: bool = False,
) -> Tensor:  # fmt: skip
    """[N, 1]: the logistic losses of the turns down a binary tree to each label. The gradient is row-sparse.

    With `is_custom` the tree has `num_classes` inner nodes; `path_table` lists those above each sample, ended by -1,
    and `path_code` the turns.
    """
    if any((path is not None) != bool(is_custom) for path in (path_table, path_code)):
        raise ValueError("hsigmoid: give path_table and path_code with is_custom=True, and neither without.")
    if num_classes is None or num_classes < 2 - is_custom:
        raise ValueError(f"hsigmoid: num_classes={num_classes} is too few for a tree.")
    stem, nodes = owner("hierarchical_sigmoid", name), num_classes if is_custom else num_classes - 1
    weight = parameter(stem, [nodes, input.shape[1]], input.dtype, param_attr)
    bias = parameter(stem, [nodes, 1], input.dtype, bias_attr, True)
    return _hierarchical_sigmoid(input, label, path_table, path_code, weight, bias, num_classes)


def _zipf(ids: Tensor, classes: int, dtype: dtypes.DType) -> Tensor:
    """The probability of each id when log(id + 1) is uniform."""
    return tensor.log1p(1 / (e.astype(ids, dtype) + 1)) / math.log(classes + 1)


class Noise:
    """The distribution from which `nce` draws classes: "uniform", "log_uniform" or "custom_dist"."""

    def __init__(self, sampler: str, classes: int, custom_dist: Sequence[float] | None = None) -> None:
        check_choice("nce", "sampler", sampler, ("uniform", "log_uniform", "custom_dist"))
        self.sampler, self.classes, self.table = sampler, classes, np.asarray(custom_dist, float)
        if sampler == "custom_dist" and self.table.shape != (classes,):
            raise ValueError(f"nce: custom_dist must have a probability for each of the {classes} classes.")
        self.ends = np.cumsum(self.table) / self.table.sum()

    @old_rules.current
    def draw(self, shape: list[int]) -> Tensor:
        if self.sampler == "uniform":
            return tensor.randint(0, self.classes, shape)
        if self.sampler == "custom_dist":
            return from_array(np.searchsorted(self.ends[:-1], numpy_generator().random(shape), "right"))
        # As in 1.8, the last class is never drawn.
        ids = e.astype(tensor.exp(tensor.uniform(shape, "float64", 0.0, math.log(self.classes))), dtypes.int64)
        return (ids - 1) % (self.classes - 1)

    def probability(self, ids: Tensor, dtype: dtypes.DType) -> Tensor:
        if self.sampler == "custom_dist":
            return take(from_array(self.table.astype(dtype.numpy)), ids, axis=0)
        if self.sampler == "uniform":
            return tensor.full(ids.shape, 1 / self.classes, dtype)
        return _zipf(ids, self.classes - 1, dtype)


@op(rows=3)
def _nce(
    x: Tensor, label: Tensor, sample_weight: Tensor | None, weight: Tensor, bias: Tensor | None, noise: Noise,
    samples: int, seed: int,
) -> Tensor:  # fmt: skip
    (rows, width), true = x.shape, math.prod(label.shape[1:])
    with _seeded(seed):
        ids = checked("nce: label", reshaped(label, [rows, true]), noise.classes)
        ids = tensor.concat([ids, noise.draw([rows, samples])], 1)
    logits = tensor.sum(take(weight, ids, axis=0) * reshaped(x, [rows, 1, width]), 2)
    if bias is not None:
        logits = logits + reshaped(take(bias, ids, axis=0), ids.shape)
    # 1.8 takes the sigmoid, and not exp, as the model's probability.
    odds = functional.log_sigmoid(logits) - tensor.log(noise.probability(ids, x.dtype) * samples)
    cost = tensor.sum(functional.softplus(tensor.concat([-odds[:, :true], odds[:, true:]], 1)), 1, keepdim=True)
    return (cost if sample_weight is None else cost * reshaped(sample_weight.detach(), [rows, 1])) / (samples + 1)


def nce(
    input: Tensor, label: Tensor, num_total_classes: int, sample_weight: Tensor | None = None, param_attr: Any = None,
    bias_attr: Any = None, num_neg_samples: int | None = None, name: str | None = None, sampler: str = "uniform",
    custom_dist: Sequence[float] | None = None, seed: int = 0, is_sparse: bool = False,
) -> Tensor:  # fmt: skip
    """[N, 1]: the loss of telling each label from `num_neg_samples`, by default 10, classes that `sampler` draws."""
    stem, noise = owner("nce", name), Noise(sampler, num_total_classes, custom_dist)
    weight = parameter(stem, [num_total_classes, input.shape[1]], input.dtype, param_attr)
    bias = parameter(stem, [num_total_classes, 1], input.dtype, bias_attr, True)
    samples = 10 if num_neg_samples is None else int(num_neg_samples)
    return _nce(input, label, sample_weight, weight, bias, noise, samples, seed)


def _distinct_samples(generator: np.random.Generator, classes: int, count: int) -> tuple[np.ndarray, int]:
    """`count` different log-uniform classes, and how many draws that took."""
    if count > classes:
        raise ValueError(f"sampled_softmax_with_cross_entropy: cannot draw {count} samples from {classes} classes.")
    drawn = firsts = np.zeros(0, np.int64)
    while len(firsts) < count:
        more = np.exp(generator.uniform(0, math.log(classes + 1), len(drawn) + count)).astype(np.int64)
        drawn = np.concatenate([drawn, (more - 1) % classes])
        firsts = np.sort(np.unique(drawn, return_index=True)[1])
    return drawn[firsts[:count]], int(firsts[count - 1]) + 1


@op
@declares(lambda given: Result([given.logits.shape[0], 1], given.logits.dtype), draws=1)
def sampled_softmax_with_cross_entropy(
    logits: Tensor, label: Tensor, num_samples: int, num_true: int = 1, remove_accidental_hits: bool = True,
    use_customized_samples: bool = False, customized_samples: Tensor | None = None,
    customized_probabilities: Tensor | None = None, seed: int = 0,
) -> Tensor:  # fmt: skip
    """[N, 1]: the cross-entropy among the labels and `num_samples` log-uniform classes, corrected for the sampling.

    Customized samples, and their probabilities, have the labels in their first `num_true` columns.
    """
    (rows, classes), generator = logits.shape, numpy_generator(seed)
    if not use_customized_samples:
        drawn, tries = _distinct_samples(generator, classes, num_samples)
        ids = tensor.concat([reshaped(label, [rows, num_true]), tensor.tile(from_array(drawn), [rows, 1])], 1)
        once = _zipf(ids, classes, logits.dtype)
        chances = once * tries if tries == num_samples else -tensor.expm1(tensor.log1p(-once) * tries)
    elif customized_samples is None or customized_probabilities is None:
        raise ValueError("use_customized_samples needs customized_samples and customized_probabilities.")
    else:
        ids, chances = customized_samples, customized_probabilities.detach()
    scores = tensor.index_sample(logits, ids) - tensor.log(chances)
    if remove_accidental_hits:
        is_hit = tensor.any(ids[:, num_true:, None] == ids[:, None, :num_true], 2)
        scores = tensor.concat([scores[:, :num_true], tensor.masked_fill(scores[:, num_true:], is_hit, -1e20)], 1)
    return like(-tensor.mean(functional.log_softmax(scores)[:, :num_true], 1, keepdim=True), logits)
