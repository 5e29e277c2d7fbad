"""Metrics of classifiers. Scores have the classes along their second axis, and labels may be one-hot."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from proa.compat.mindspore.train.metrics._base import Score, Summed

__all__ = [
    "Accuracy", "TopKCategoricalAccuracy", "Top1CategoricalAccuracy", "Top5CategoricalAccuracy", "Precision", "Recall",
    "Fbeta", "F1", "ConfusionMatrix", "ConfusionMatrixMetric", "ROC", "auc",
]  # fmt: skip


def _share(part: Any, whole: Any, otherwise: float = 0.0) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.shape(part), otherwise), where=whole != 0)


class _Classifying(Summed):
    def __init__(self, eval_type: str = "classification") -> None:
        super().__init__()
        self._require(eval_type in ("classification", "multilabel"), f"there is no eval_type {eval_type!r}")
        self._is_multilabel = eval_type == "multilabel"

    def _labels(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The class of each sample."""
        self._require(scores.ndim > 1, f"scores need an axis of classes, got the shape {scores.shape}")
        shape = (len(scores), *scores.shape[2:])
        if labels.shape == scores.shape and scores.shape[1] > 1:
            self._require(np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all(), "the labels are not one-hot")
            return labels.argmax(1)
        fits = labels.shape in (shape, (len(scores), 1, *shape[1:]))
        self._require(fits, f"labels of the shape {labels.shape} do not fit scores of {scores.shape}")
        return labels.reshape(shape)

    def _marks(self, scores: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
        """The predictions and the truth, each with a row of bools for a sample."""
        if self._is_multilabel:
            is_right = scores.shape == labels.shape and scores.ndim > 1 and np.isin([scores, labels], (0, 1)).all()
            self._require(is_right, "multilabel inputs must have one shape, and hold only 0 and 1")
            return [np.moveaxis(each, 1, -1).reshape(-1, scores.shape[1]) == 1 for each in (scores, labels)]
        truth, classes = self._labels(scores, labels), np.arange(scores.shape[1])
        self._require(np.isin(truth, classes).all(), f"a label is outside [0, {len(classes)})")
        return [each.reshape(-1, 1) == classes for each in (scores.argmax(1), truth)]


class Accuracy(_Classifying):
    """The share of samples whose best score is the label's; for "multilabel", whose marks are all right."""

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        if self._is_multilabel:
            hits = np.equal(*self._marks(*arrays)).all(1)
        else:
            hits = self._labels(*arrays) == arrays[0].argmax(1)
        return hits.sum(), hits.size


class TopKCategoricalAccuracy(_Classifying):
    """The share of samples whose label is among the `k` best scores."""

    def __init__(self, k: int) -> None:
        super().__init__()
        self._require(k >= 1, f"k must be positive, got {k}")
        self.k = k

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        labels, best = self._labels(*arrays), np.argsort(-arrays[0].astype(float), 1, kind="stable")[:, : self.k]
        return (best == labels[:, None]).sum(), labels.size


class Top1CategoricalAccuracy(TopKCategoricalAccuracy):
    """With k = 1."""

    def __init__(self) -> None:
        super().__init__(1)


class Top5CategoricalAccuracy(TopKCategoricalAccuracy):
    """With k = 5."""

    def __init__(self) -> None:
        super().__init__(5)


class Precision(_Classifying):
    """For each class, the share of its predictions that are right; for "multilabel", for each sample."""

    _weights = (1.0, 0.0)  # of the predicted and of the true in the denominator

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        predicted, truth = self._marks(*arrays)
        counts = np.array([predicted & truth, predicted, truth]).sum(2 if self._is_multilabel else 1)
        return ([counts] if self._is_multilabel else counts,)

    def eval(self, average: bool = False) -> Any:
        (counts,) = self._totals()
        hits, predicted, true = np.concatenate(counts, 1) if self._is_multilabel else counts
        shares = _share(hits * sum(self._weights), self._weights[0] * predicted + self._weights[1] * true)
        return Score(shares.mean()) if average else shares


class Recall(Precision):
    """For each class, the share of its samples that are found; for "multilabel", for each sample."""

    _weights = (0.0, 1.0)


class Fbeta(Precision):
    """For each class, the harmonic mean of precision and recall, in which recall weighs beta² times as much."""

    def __init__(self, beta: float) -> None:
        super().__init__()
        self._require(beta > 0, f"beta must be positive, got {beta}")
        self.beta, self._weights = beta, (1.0, beta**2)


class F1(Fbeta):
    """With beta = 1."""

    def __init__(self) -> None:
        super().__init__(1.0)


class ConfusionMatrix(Summed):
    """Counts with a row for each true class and a column for each predicted one, or their shares."""

    _AXES: Any = {"no_norm": (), "target": 1, "prediction": 0, "all": None}  # noqa: RUF012

    def __init__(self, num_classes: int, normalize: str = "no_norm", threshold: float = 0.5) -> None:
        super().__init__()
        self._require(normalize in self._AXES, f"normalize must be one of {list(self._AXES)}, got {normalize!r}")
        self.num_classes, self.normalize, self.threshold = num_classes, normalize, threshold

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        (predicted, truth), counts = arrays, np.zeros((self.num_classes, self.num_classes))
        if predicted.ndim > truth.ndim:
            predicted = predicted.argmax(1)
        elif predicted.dtype.kind == "f":
            predicted = predicted >= self.threshold
        self._require(predicted.shape == truth.shape, f"the shapes {arrays[0].shape} and {truth.shape} do not fit")
        cells = np.array([truth, predicted], np.int64)
        self._require(np.isin(cells, range(self.num_classes)).all(), f"a class is outside [0, {self.num_classes})")
        np.add.at(counts, tuple(cells), 1)
        return (counts,)

    def eval(self) -> np.ndarray:
        (counts,) = self._totals()
        if self.normalize == "no_norm":
            return counts.copy()
        return _share(counts, counts.sum(self._AXES[self.normalize], keepdims=True))


# Of the true and false positives, then the true and false negatives.
_RATES: dict[str, Callable[..., Any]] = {
    "tpr sensitivity recall hit_rate true_positive_rate": lambda a, b, c, d: a / (a + d),
    "tnr specificity selectivity true_negative_rate": lambda a, b, c, d: c / (b + c),
    "ppv precision positive_predictive_value": lambda a, b, c, d: a / (a + b),
    "npv negative_predictive_value": lambda a, b, c, d: c / (c + d),
    "fnr miss_rate false_negative_rate": lambda a, b, c, d: d / (a + d),
    "fpr fall_out false_positive_rate": lambda a, b, c, d: b / (b + c),
    "fdr false_discovery_rate": lambda a, b, c, d: b / (a + b),
    "for false_omission_rate": lambda a, b, c, d: d / (c + d),
    "pt prevalence_threshold": lambda a, b, c, d: 1 / (1 + np.sqrt(a * (b + c) / (b * (a + d)))),
    "ts csi threat_score critical_success_index": lambda a, b, c, d: a / (a + b + d),
    "acc accuracy": lambda a, b, c, d: (a + c) / (a + b + c + d),
    "ba balanced_accuracy": lambda a, b, c, d: (a / (a + d) + c / (b + c)) / 2,
    "f1 f1_score": lambda a, b, c, d: 2 * a / (2 * a + b + d),
    "mcc matthews_correlation_coefficient":
        lambda a, b, c, d: (a * c - b * d) / np.sqrt((a + b) * (a + d) * (c + b) * (c + d)),
    "fm fowlkes_mallows_index": lambda a, b, c, d: a / np.sqrt((a + b) * (a + d)),
    "bm informedness bookmaker_informedness": lambda a, b, c, d: a / (a + d) + c / (b + c) - 1,
    "mk markedness deltap": lambda a, b, c, d: a / (a + b) + c / (c + d) - 1,
}  # fmt: skip


class ConfusionMatrixMetric(Summed):
    """A rate of binary masks [N, C, ...]: over all pixels, or with `calculation_method` the mean of each mask's.

    As in the original, the first channel counts only with `skip_channel`.
    """

    def __init__(
        self, skip_channel: bool = True, metric_name: str = "sensitivity", calculation_method: bool = False,
        decrease: str = "mean",
    ) -> None:  # fmt: skip
        super().__init__()
        found = [rate for names, rate in _RATES.items() if metric_name.lower().replace(" ", "_") in names.split()]
        self._require(found, f"there is no metric_name {metric_name!r}")
        if calculation_method and decrease != "mean":
            raise NotImplementedError(f"ConfusionMatrixMetric: decrease={decrease!r} is not supported.")
        self._rate, self.skip_channel, self.calculation_method = found[0], skip_channel, calculation_method

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        self._require(arrays[0].shape == arrays[1].shape and arrays[0].ndim > 1, "the masks must be [N, C, ...] alike")
        x, y = (each.reshape(*each.shape[:2], -1).astype(float) for each in arrays)
        if not self.skip_channel and x.shape[1] > 1:
            x, y = x[:, 1:], y[:, 1:]
        hits, passes = (x + y == 2).sum(2), (x + y == 0).sum(2)
        counts = np.array([hits, (1 - y).sum(2) - passes, passes, y.sum(2) - hits])
        if not self.calculation_method:
            return (counts.sum((1, 2)),)
        with np.errstate(all="ignore"):
            means = np.ma.masked_invalid(self._rate(*counts)).mean(1).compressed()
        return means.sum(), len(means)

    def eval(self) -> Any:
        with np.errstate(all="ignore"):
            return super().eval() if self.calculation_method else self._rate(*self._totals()[0][:, None])


class ROC(Summed):
    """The false and true positive rates at each threshold, and the thresholds; lists of them for several classes."""

    def __init__(self, class_num: int | None = None, pos_label: int | None = None) -> None:
        super().__init__()
        self.class_num, self.pos_label = class_num, pos_label

    def _terms(self, *arrays: Any) -> tuple[Any, ...]:
        scores, labels = arrays
        classes = scores.shape[1] if scores.ndim > labels.ndim else 1
        self._require(classes == (self.class_num or 1), f"class_num={self.class_num} does not fit {scores.shape}")
        return [(np.moveaxis(scores, 1, -1) if classes > 1 else scores).reshape(-1, classes)], [labels.reshape(-1)]

    def eval(self) -> tuple[Any, ...]:
        scores, labels = map(np.concatenate, self._totals())
        if scores.shape[1] == 1:
            return self._curve(scores[:, 0], labels == (1 if self.pos_label is None else self.pos_label))
        return tuple(map(list, zip(*[self._curve(own, labels == label) for label, own in enumerate(scores.T)])))

    def _curve(self, scores: np.ndarray, is_true: np.ndarray) -> tuple[np.ndarray, ...]:
        self._require(is_true.any() and not is_true.all(), "the curve needs positive and negative samples")
        thresholds = np.append(scores.max() + 1, np.unique(scores)[::-1])
        groups = np.sort(scores[~is_true]), np.sort(scores[is_true])
        return *(1 - group.searchsorted(thresholds) / len(group) for group in groups), thresholds


def auc(x: Any, y: Any, reorder: bool = False) -> Any:
    """The area under the line through the points (x, y). Unless `reorder`, x must only rise or only fall."""
    x, y = np.ravel(x), np.ravel(y)
    if len(x) != len(y) or len(x) < 2:
        raise ValueError(f"auc: x and y must be equally long, with two points at least; got {len(x)} and {len(y)}.")
    order = np.lexsort((y, x)) if reorder else slice(None)
    steps, heights = np.diff(x[order]), y[order]
    if steps.min() < 0 < steps.max():
        raise ValueError("auc: x both rises and falls. Pass reorder=True to sort it.")
    return (abs(steps) * (heights[1:] + heights[:-1])).sum() / 2
