"""Classifiers for very many classes, which score only a few of them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine.core import old_rules, random
from proa._engine.core.primitive import composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked, take, take_along
from proa._engine.core.primitives.movement import concat, positions, reshaped, take_slice
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor, from_array, read
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.losses import reduced
from proa._lib.ops.numbers import select, smooth_relu
from proa._lib.ops.support import before_first, check_rank, number
from proa.nn.functional._activation import clamped, log_softmax
from proa.nn.functional._common import linear
from proa.nn.functional._loss import loss_function


@old_rules.current
def _complete_tree(label: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """The nodes above each leaf of a heap, -1 past the root, and the turn taken at each."""
    shape = [label.size, (classes - 1).bit_length()]
    below = e.shift_right(reshaped(label, [label.size, 1]) + classes, positions(shape, 1))
    return below // 2 - 1, below % 2


@composite
def _hsigmoid_loss(x: Tensor, nodes: Tensor, turns: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
    scores = reshaped(
        sum_(e.widened(weights) * reshaped(e.widened(x), [x.shape[0], 1, x.shape[1]]), axes=(2,)), nodes.shape
    )
    # As in Paddle, each place that a short path leaves empty scores 0 and so adds the constant log(2).
    scores = e.masked(nodes >= 0, clamped(scores + biases, -40, 40))
    return e.astype(sum_(smooth_relu(scores) - e.masked(turns != 0, scores), axes=(1,)), x.dtype)


def hsigmoid_loss(
    input: Tensor, label: Tensor, num_classes: int, weight: Tensor, bias: Tensor | None = None,
    path_table: Tensor | None = None, path_code: Tensor | None = None, is_sparse: bool = False, name: str | None = None,
) -> Tensor:  # fmt: skip
    """The logistic losses [N, 1] of the turns down a binary tree to each label; `weight` has a row for each inner node.

    The tree is complete, unless `path_table` lists each sample's nodes, ended by -1, and `path_code` its turns.
    """
    what = "hsigmoid_loss"
    if input.ndim != 2 or weight.shape[1:] != input.shape[1:] or label.size != input.shape[0]:
        raise ShapeError(f"{what}: input {input.shape}, label {label.shape} and weight {weight.shape} do not fit.")
    if (path_table is None) != (path_code is None):
        raise ValueError(f"{what}: give both path_table and path_code, or neither.")
    if path_table is None or path_code is None:
        if not 2 <= num_classes <= weight.shape[0] + 1:
            raise ValueError(
                f"{what}: weight {weight.shape} fits 2 to {weight.shape[0] + 1} classes, not {num_classes}."
            )
        nodes, turns = _complete_tree(checked(f"{what}: label", label, num_classes), num_classes)
    elif path_table.ndim != 2 or path_table.shape != path_code.shape or path_table.shape[0] != input.shape[0]:
        raise ShapeError(f"{what}: paths {path_table.shape} and {path_code.shape} must both be [{label.size}, length].")
    else:
        listed = select(~before_first(path_table < 0), -1, path_table)
        nodes, turns = checked(f"{what}: node", listed, weight.shape[0], ignore=-1), path_code
    if bias is not None and bias.size != weight.shape[0]:
        raise ShapeError(f"{what}: bias {bias.shape} needs one element for each row of weight {weight.shape}.")
    biases = number(0, input) if bias is None else take(reshaped(bias, [bias.size]), nodes, axis=0)
    return _hsigmoid_loss(input, nodes, turns, take(weight, nodes, axis=0), biases)


def clustered_log_softmax(x: Tensor, head: tuple[Tensor, Any], tails: Sequence[Sequence[Tensor]]) -> Tensor:
    """The log-probabilities of all classes. The head's last columns score the clusters."""
    logs = log_softmax(linear(x, *head))
    frequent = logs.shape[1] - len(tails)
    parts = [take_slice(logs, {1: range(frequent)})]
    for column, (narrowing, widening) in zip(itertools.count(frequent), tails):
        parts.append(
            log_softmax(linear(linear(x, narrowing), widening)) + take_slice(logs, {1: range(column, column + 1)})
        )
    return concat(*parts, axis=1)


@loss_function
def adaptive_log_softmax_with_loss(
    input: Tensor, label: Tensor, head_weight: Tensor, tail_weights: Sequence[Sequence[Tensor]],
    cutoffs: Sequence[int], head_bias: Tensor | None = None, name: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Each label's log-probability under an adaptive softmax (Grave et al., 2017), and minus their mean.

    `cutoffs` end the frequent classes and then each cluster, which has two matrices in `tail_weights`.
    """
    what = "adaptive_log_softmax_with_loss"
    check_rank(what, input, 1, 2)
    ends = list(
        itertools.accumulate([head_weight.shape[1] - len(tail_weights), *(w.shape[1] for _, w in tail_weights)])
    )
    if label.shape != input.shape[:-1] or list(cutoffs) not in (ends, ends[:-1]):
        raise ShapeError(
            f"{what}: expected labels {input.shape[:-1]} and cutoffs {ends}, got {label.shape} and {cutoffs}."
        )
    logs = clustered_log_softmax(reshaped(input, [label.size, input.shape[-1]]), (head_weight, head_bias), tail_weights)
    picked = take_along(logs, reshaped(checked(f"{what}: label", label, ends[-1]), [label.size, 1]), 1)
    return reshaped(picked, label.shape), reduced(what, -picked, "mean")


def class_center_sample(label: Tensor, num_classes: int, num_samples: int, group: Any = None) -> tuple[Tensor, Tensor]:
    """The labels as positions among some classes, and those: all that occur, then random ones up to `num_samples`."""
    what = "class_center_sample"
    if getattr(group, "nranks", 1) > 1:
        raise NotImplementedError(f"{what}: a group, over which the classes would be divided, is not supported.")
    if num_samples > num_classes:
        raise ValueError(f"{what}: num_samples {num_samples} is more than num_classes {num_classes}.")
    check_rank(what, label, 1)
    present, places = np.unique(read(checked(f"{what}: label", label, num_classes)), return_inverse=True)
    order = np.argsort(read(random.uniform(*random.default_stream.draw(), (num_classes,), dtypes.float64)))
    others = order[~np.isin(order, present)][: max(num_samples - present.size, 0)]
    return from_array(places.astype(label.dtype.numpy)), from_array(
        np.append(present, others).astype(label.dtype.numpy)
    )


@composite
def _traced_back(ids: Tensor, parents: Tensor, *, rounds: int) -> Tensor:
    """Each round doubles how many later steps a row has followed, so that many lengths share one structure."""
    steps, own = positions(ids.shape[:1], 0), positions(ids.shape, 2)

    def later(beams: Tensor, distance: int) -> Tensor:
        """Past the last step, a beam stays where it is."""
        exists = steps + distance < ids.shape[0]
        rows = take(beams, e.where(exists, steps + distance, steps), axis=0)
        return e.where(reshaped(exists, [ids.shape[0], 1, 1]), rows, own)

    beams = later(parents, 1)
    for power in range(rounds):
        beams = take_along(beams, later(beams, 1 << power), 2)
    return take_along(ids, beams, 2)


def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """The whole sequences of a beam search, from the `ids` and `parents` [steps, batch, beams] of each step."""
    check_rank("gather_tree", ids, 3)
    if parents.shape != ids.shape:
        raise ShapeError(f"gather_tree: ids {ids.shape} and parents {parents.shape} must have the same shape.")
    parents, steps = checked("gather_tree: parent", parents, ids.shape[2]), ids.shape[0]
    return _traced_back(ids, parents, rounds=max(steps - 2, 0).bit_length()) if steps else ids
