"""Measures of a model's quality that add up over batches."""

from proa._lib import paths as _paths
from proa.metric._accuracy import Accuracy, accuracy
from proa.metric._binary import Auc, Precision, Recall
from proa.metric._metric import Metric

__all__ = ["Metric", "Accuracy", "Precision", "Recall", "Auc", "accuracy"]

_paths.provide(__name__, {"metrics": "proa.metric"})
