"""Measures of a network's outputs."""
# ruff: noqa: F403, F405

from typing import Any as _Any

from proa._lib.paths import provide as _provide
from proa.compat.mindspore.train.metrics import _base, _classes, _likeness
from proa.compat.mindspore.train.metrics._base import *
from proa.compat.mindspore.train.metrics._classes import *
from proa.compat.mindspore.train.metrics._likeness import *

__all__ = ["names", "get_metric_fn", *_base.__all__, *_classes.__all__, *_likeness.__all__]

_BY_NAME: dict[str, _Any] = {
    "accuracy": Accuracy, "acc": Accuracy, "precision": Precision, "recall": Recall, "F1": F1, "dice": Dice, "roc": ROC,
    "auc": auc, "bleu_score": BleuScore, "cosine_similarity": CosineSimilarity, "topk": TopKCategoricalAccuracy,
    "top_1_accuracy": Top1CategoricalAccuracy, "top_5_accuracy": Top5CategoricalAccuracy, "mae": MAE, "mse": MSE,
    "loss": Loss, "hausdorff_distance": HausdorffDistance, "mean_surface_distance": MeanSurfaceDistance,
    "root_mean_square_distance": RootMeanSquareDistance, "perplexity": Perplexity, "confusion_matrix": ConfusionMatrix,
    "confusion_matrix_metric": ConfusionMatrixMetric,
}  # fmt: skip


def names() -> list[str]:
    """The names that stand for metrics."""
    return sorted(_BY_NAME)


def get_metric_fn(name: str, *args: _Any, **kwargs: _Any) -> Metric:
    """A new metric, by its name."""
    if name not in _BY_NAME:
        raise KeyError(f"There is no metric {name!r}. Choose from {names()}.")
    return _BY_NAME[name](*args, **kwargs)


def get_metrics(metrics: _Any) -> dict[str, Metric] | None:
    """A dict of metrics from one, or from a set of their names."""
    if metrics is None:
        return None
    if isinstance(metrics, set | list | tuple):
        return {name: get_metric_fn(name) for name in (sorted(metrics) if isinstance(metrics, set) else metrics)}
    if not isinstance(metrics, dict) or not all(isinstance(each, Metric) for each in metrics.values()):
        raise TypeError(f"metrics must be a set of names, or a dict of Metric objects, got {metrics!r:.200}.")
    return metrics


_provide(__name__, {"metric accuracy topk loss": __name__})
