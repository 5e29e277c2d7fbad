"""Metrics of how alike sentences, vectors and shapes are."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa.compat.mindspore.train.metrics._base import Summed

__all__ = ["BleuScore", "CosineSimilarity", "HausdorffDistance", "MeanSurfaceDistance", "RootMeanSquareDistance"]

_NORMS = {"euclidean": 2, "chessboard": np.inf, "taxicab": 1}


def _grams(words: Sequence[Any], size: int) -> collections.Counter[Any]:
    return collections.Counter(zip(*[words[start:] for start in range(size)]))


class BleuScore(Summed):
    """BLEU (Papineni et al., 2002) of translations, each against a list of references."""

    def __init__(self, n_gram: int = 4, smooth: bool = False) -> None:
        super().__init__()
        self._require(1 <= n_gram <= 4, f"n_gram must lie in [1, 4], got {n_gram}")
        self.n_gram, self.smooth = n_gram, smooth

    def _taken(self, data: Any) -> Any:
        return data

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        counts, lengths = np.zeros((2, self.n_gram)), np.zeros(2)
        for words, references in zip(*arrays, strict=True):
            own = len(words)
            lengths += own, min(map(len, references), key=lambda length: abs(length - own))
            for size in range(1, self.n_gram + 1):
                allowed = functools.reduce(operator.or_, [_grams(each, size) for each in references])
                counts[:, size - 1] += (_grams(words, size) & allowed).total(), _grams(words, size).total()
        return counts, lengths

    def eval(self) -> Any:
        (found, written), (length, expected) = self._totals()
        if not found.all():
            return np.array(0.0)
        return np.exp(np.log((found + self.smooth) / (written + self.smooth)).mean() + min(1 - expected / length, 0))


class _OfLatest(Summed):
    """A metric of the latest batch alone."""

    def update(self, *inputs: Any) -> None:
        self.clear()
        super().update(*inputs)


class CosineSimilarity(_OfLatest):
    """The cosine or the dot product of each pair of rows, or their sum or mean for each row."""

    _inputs = 1

    def __init__(self, similarity: str = "cosine", reduction: str = "none", zero_diagonal: bool = True) -> None:
        super().__init__()
        self._require(similarity in ("cosine", "dot"), f"there is no similarity {similarity!r}")
        self._require(reduction in ("none", "sum", "mean"), f"there is no reduction {reduction!r}")
        self.similarity, self.reduction, self.zero_diagonal = similarity, reduction, zero_diagonal

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        return arrays

    def eval(self) -> np.ndarray:
        (x,) = self._totals()
        x = x / np.linalg.norm(x, axis=1, keepdims=True) if self.similarity == "cosine" else x
        pairs = np.where(np.eye(len(x), dtype=bool) & self.zero_diagonal, 0, x @ x.T)
        return pairs if self.reduction == "none" else getattr(pairs, self.reduction)(1)


def _outline(mask: np.ndarray) -> np.ndarray:
    """The coordinates of the marked pixels that have an unmarked neighbour."""
    framed = np.pad(mask, 1)
    neighbours = [np.roll(framed, step, axis) for axis in range(mask.ndim) for step in (-1, 1)]
    return np.argwhere(framed & ~np.all(neighbours, 0))


class MeanSurfaceDistance(_OfLatest):
    """How far, on average, the outline of a predicted label is from the true one; with `symmetric`, both ways."""

    _inputs = 3

    def __init__(self, symmetric: bool = False, distance_metric: str = "euclidean") -> None:
        super().__init__()
        self._require(distance_metric in _NORMS, f"there is no distance_metric {distance_metric!r}")
        self.symmetric, self.distance_metric = symmetric, distance_metric

    def _taken(self, data: Any) -> Any:
        return np.asarray(data)

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        *images, label = arrays
        self._require(images[0].shape == images[1].shape, f"the shapes {[each.shape for each in images]} must be equal")
        return tuple(_outline(each if each.dtype == bool else each == label) for each in images)

    def _distances(self) -> list[np.ndarray]:
        """For each direction, from each point of one outline to the nearest of the other."""
        predicted, true = self._totals()
        if not len(predicted) or not len(true):
            return [np.array([np.inf])]
        norm = functools.partial(np.linalg.norm, ord=_NORMS[self.distance_metric], axis=1)
        directions = [(predicted, true), (true, predicted)][: 1 + self.symmetric]
        return [np.array([norm(goals - point).min() for point in points]) for points, goals in directions]

    def eval(self) -> Any:
        return np.mean([each.mean() for each in self._distances()])


class RootMeanSquareDistance(MeanSurfaceDistance):
    """The mean square of those distances; as in the original, its root is taken only with `symmetric`."""

    def eval(self) -> Any:
        return np.mean([(each**2).mean() for each in self._distances()]) ** (0.5 if self.symmetric else 1)


class HausdorffDistance(MeanSurfaceDistance):
    """The largest of those distances, or a `percentile` of them; unless `directed`, both ways."""

    def __init__(
        self, distance_metric: str = "euclidean", percentile: float | None = None, directed: bool = False,
        crop: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(not directed, distance_metric)
        self.percentile = percentile

    def eval(self) -> Any:
        return max(
            np.percentile(each, self.percentile) if self.percentile else each.max() for each in self._distances()
        )
