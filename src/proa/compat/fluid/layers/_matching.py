"""SSD's matching of priors to true boxes, and its loss."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.primitives.elementwise import masked
from proa._engine.core.tensor import Tensor, from_array
from proa._lib.ops.boxes import check_shape
from proa._lib.ops.support import check_choice
from proa._lib.programs.op import op
from proa._lib.programs.results import Result, declares, detached
from proa.compat.fluid.layers._by_image import by_image, deltas, overlaps
from proa.nn import functional

__all__ = ["bipartite_match", "target_assign", "ssd_loss"]

_LEAST = 1e-6  # A smaller similarity is no match.


def _matched(similarity: np.ndarray, match_type: str | None, threshold: float | None) -> tuple[np.ndarray, np.ndarray]:
    """For each column its row or -1, and their similarity or 0."""
    check_choice("bipartite_match", "match_type", match_type, (None, "bipartite", "per_prediction"))
    left, width = similarity.copy(), similarity.shape[1]
    rows, values = np.full(width, -1, np.int32), np.zeros(width, similarity.dtype)
    for _ in range(min(left.shape)):
        row, column = divmod(int(left.argmax()), width)
        if left[row, column] < _LEAST:
            break
        rows[column], values[column], left[row], left[:, column] = row, left[row, column], 0, 0
    if match_type == "per_prediction" and len(left):
        best = similarity.max(0)
        is_added = (rows < 0) & (best >= max(0.5 if threshold is None else threshold, _LEAST))
        rows[is_added], values[is_added] = similarity.argmax(0)[is_added], best[is_added]
    return rows, values


@op
@declares(lambda given: tuple(detached(given.dist_matrix.shape, dtype) for dtype in ("int32", given.dist_matrix.dtype)))
def bipartite_match(
    dist_matrix: Tensor, match_type: str | None = None, dist_threshold: float | None = None, name: str | None = None
) -> tuple[Tensor, ...]:
    """[images, columns]: the row that greedy matching gives each column, or -1, and their similarity.

    With "per_prediction", any other column gets its best row if that reaches `dist_threshold`.
    """
    found = [_matched(own, match_type, dist_threshold) for (own,) in by_image("bipartite_match", None, dist_matrix)]
    return tuple(from_array(np.stack(side)) for side in zip(*found))


def _targets(given: Any) -> Any:
    shape = given.matched_indices.shape
    return detached([*shape, given.input.shape[-1]], given.input.dtype), detached([*shape, 1], "float32")


@op
@declares(_targets)
def target_assign(
    input: Tensor, matched_indices: Tensor, negative_indices: Tensor | None = None, mismatch_value: Any = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """[N, M, K]: from `input` [rows, M or 1, K] what each column is matched to, or `mismatch_value`; and weights.

    A weight is 1 for a match, and for the columns in `negative_indices`.
    """
    matches = matched_indices.numpy()
    targets = np.full([*matches.shape, input.shape[-1]], mismatch_value or 0, input.dtype.numpy)
    weights = (matches[..., None] >= 0).astype(np.float32)
    for image, (own,) in enumerate(by_image("target_assign", len(matches), input)):
        columns = np.flatnonzero(matches[image] >= 0)
        targets[image, columns] = own[matches[image, columns], columns % own.shape[1]]
    if negative_indices is not None:
        for image, (columns,) in enumerate(by_image("target_assign", len(matches), negative_indices)):
            targets[image, columns], weights[image, columns] = mismatch_value or 0, 1
    return from_array(targets), from_array(weights)


@op
@declares(lambda given: Result([given.location.shape[0], 1], given.location.dtype))
def ssd_loss(
    location: Tensor, confidence: Tensor, gt_box: Tensor, gt_label: Tensor, prior_box: Tensor,
    prior_box_var: Any = None, background_label: int = 0, overlap_threshold: float = 0.5, neg_pos_ratio: float = 3.0,
    neg_overlap: float = 0.5, loc_loss_weight: float = 1.0, conf_loss_weight: float = 1.0,
    match_type: str = "per_prediction", mining_type: str = "max_negative", normalize: bool = True,
    sample_size: int | None = None,
) -> Tensor:  # fmt: skip
    """[N, 1]: smooth L1 on the matched priors' offsets, and cross-entropy on those and the hardest of the others.

    With `normalize`, it is divided by the number of matches in the whole batch (Liu et al., 2016).
    """
    check_choice("ssd_loss", "mining_type", mining_type, ("max_negative",))
    batch, count, _ = confidence.shape
    check_shape("ssd_loss", "location", location, batch, count, 4)
    check_shape("ssd_loss", "prior_box", prior_box, count, 4)
    priors, labels = prior_box.numpy(), np.full((batch, count, 1), background_label, np.int64)
    codes, (is_match, is_far) = np.zeros(location.shape, location.dtype.numpy), np.zeros((2, batch, count), bool)
    for image, (boxes, classes) in enumerate(by_image("ssd_loss", batch, gt_box, gt_label)):
        rows, similarity = _matched(overlaps(boxes, priors, 0), match_type, overlap_threshold)
        is_match[image], is_far[image] = (own := rows >= 0), (rows < 0) & (similarity < neg_overlap)
        labels[image, own, 0], codes[image, own] = classes.ravel()[rows[own]], deltas(priors[own], boxes[rows[own]], 0)
    codes /= 1 if prior_box_var is None else np.asarray(prior_box_var)
    surprise = functional.softmax_with_cross_entropy(confidence, from_array(labels)).squeeze(-1)
    ranks = np.argsort(np.where(is_far, -surprise.numpy(), np.inf), kind="stable").argsort()
    is_hard = is_far & (ranks < (is_match.sum(1, keepdims=True) * neg_pos_ratio).astype(int))
    misses = tensor.sum(functional.smooth_l1_loss(location, from_array(codes), "none"), 2)
    losses = masked(from_array(is_match | is_hard), surprise) * conf_loss_weight
    total = tensor.sum(losses + masked(from_array(is_match), misses) * loc_loss_weight, 1, keepdim=True)
    return total / max(int(is_match.sum()), 1) if normalize else total
