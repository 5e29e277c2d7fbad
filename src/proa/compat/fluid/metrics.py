"""Measures that add up, outside the program, what its runs fetch."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from proa import metric, static
from proa._engine.core.tensor import Tensor
from proa._lib.programs.op import op
from proa._lib.programs.results import declares, detached
from proa.compat.fluid import layers
from proa.compat.fluid.layers._precision import Tally, detection_map

__all__ = [
    "MetricBase", "CompositeMetric", "Precision", "Recall", "Accuracy", "ChunkEvaluator", "EditDistance", "Auc",
    "DetectionMAP",
]  # fmt: skip


class MetricBase:
    """A measure whose state is its public attributes."""

    def __init__(self, name: str | None = None) -> None:
        self._name = type(self).__name__ if name is None else str(name)

    def __str__(self) -> str:
        return self._name

    def _states(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def reset(self) -> None:
        """Set the numbers and arrays of the state to zero, and anything else to None."""
        for name, value in self._states().items():
            zero = type(value)() if isinstance(value, int | float | np.generic) else None
            setattr(self, name, np.zeros_like(value) if isinstance(value, np.ndarray) else zero)

    def get_config(self) -> dict[str, Any]:
        """The name, and a copy of the state."""
        return {"name": self._name, "states": copy.deepcopy(self._states())}

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch."""
        raise NotImplementedError(f"{type(self).__name__} must define update.")

    def eval(self) -> Any:
        """The measure of all batches since the last `reset`."""
        raise NotImplementedError(f"{type(self).__name__} must define eval.")


class CompositeMetric(MetricBase):
    """Several measures of the same predictions and labels."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self._metrics: list[MetricBase] = []

    def add_metric(self, metric: MetricBase) -> None:
        """Add one more."""
        if not isinstance(metric, MetricBase):
            raise ValueError(f"add_metric: expected a MetricBase, got {type(metric).__name__}.")
        self._metrics.append(metric)

    def reset(self) -> None:
        for each in self._metrics:
            each.reset()

    def update(self, preds: Any, labels: Any) -> None:
        for each in self._metrics:
            each.update(preds, labels)

    def eval(self) -> list[Any]:
        return [each.eval() for each in self._metrics]


class Precision(metric.Precision, MetricBase):
    """Of the samples whose prediction rounds to 1, the share labelled 1. A half rounds down."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name or "Precision")

    def update(self, preds: Any, labels: Any) -> None:
        super().update(np.rint(preds), labels)

    eval = metric.Precision.accumulate


class Recall(metric.Recall, MetricBase):
    """Of the samples labelled 1, the share whose prediction rounds to 1."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name or "Recall")

    eval = metric.Recall.accumulate


class Auc(metric.Auc, MetricBase):
    """The area under the ROC curve, from probabilities [N, 2]."""

    def __init__(self, name: str | None, curve: str = "ROC", num_thresholds: int = 4095) -> None:
        super().__init__(curve, num_thresholds, name or "Auc")

    def update(self, preds: Any, labels: Any) -> None:
        """Count a row of `preds` for each label. As in 1.8, further rows are passed over."""
        super().update(preds[: len(labels)], labels)

    eval = metric.Auc.accumulate


class Accuracy(MetricBase):
    """The weighted mean of the batches' accuracies."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.value = self.weight = 0.0

    def update(self, value: Any, weight: Any) -> None:
        if np.size(weight) != 1 or weight < 0:
            raise ValueError(f"Accuracy.update: weight must be one number that is not negative, got {weight!r}.")
        self.value, self.weight = self.value + value * weight, self.weight + weight

    def eval(self) -> Any:
        if not self.weight:
            raise ValueError("Accuracy.eval: there is no data; call update first.")
        return self.value / self.weight


class ChunkEvaluator(MetricBase):
    """Precision, recall and F1, from the counts that `layers.chunk_eval` gives."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.num_infer_chunks = self.num_label_chunks = self.num_correct_chunks = 0

    def update(self, num_infer_chunks: Any, num_label_chunks: Any, num_correct_chunks: Any) -> None:
        self.num_infer_chunks += num_infer_chunks
        self.num_label_chunks += num_label_chunks
        self.num_correct_chunks += num_correct_chunks

    def eval(self) -> tuple[Any, ...]:
        totals = self.num_infer_chunks, self.num_label_chunks, (self.num_infer_chunks + self.num_label_chunks) / 2
        return tuple(self.num_correct_chunks / total if total else 0 for total in totals)


class EditDistance(MetricBase):
    """The mean of the distances that `layers.edit_distance` gives, and the share of them that are not 0."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.total_distance, self.seq_num, self.instance_error = 0.0, 0, 0

    def update(self, distances: Any, seq_num: Any) -> None:
        self.total_distance += np.sum(distances)
        self.seq_num += seq_num
        self.instance_error += seq_num - np.sum(np.asarray(distances) == 0)

    def eval(self) -> tuple[Any, Any]:
        if not self.seq_num:
            raise ValueError("EditDistance.eval: there is no data; call update first.")
        return self.total_distance / self.seq_num, self.instance_error / self.seq_num


class DetectionMAP:
    """Adds two variables to the program: the mean average precision of a batch, and that of all since `reset`."""

    def __init__(
        self, input: Tensor, gt_label: Tensor, gt_box: Tensor, gt_difficult: Tensor | None = None,
        class_num: Any = None, background_label: int = 0, overlap_threshold: float = 0.5,
        evaluate_difficult: bool = True, ap_version: str = "integral",
    ) -> None:  # fmt: skip
        columns = [layers.cast(each, gt_box.dtype) for each in (gt_label, gt_difficult, gt_box) if each is not None]
        truth, rules = layers.concat(columns, 1), (background_label, overlap_threshold, evaluate_difficult)
        self.cur_map = detection_map(input, truth, class_num, *rules, ap_version=ap_version)
        self.has_state = layers.create_global_var([1], 0, "int32", True)
        tallies = [Tally(*rules, ap_version)]

        def accumulated_map(detections: Tensor, truth: Tensor, has_state: Tensor) -> Tensor:
            if not has_state.item():
                tallies[0] = Tally(*rules, ap_version)
            tallies[0].add(detections, truth)
            return tallies[0].mean()

        self.accum_map = op(declares(lambda _: detached([1], "float32"))(accumulated_map))(input, truth, self.has_state)
        # This write depends on the result, so that a run that does not fetch it still counts its batch.
        layers.assign(layers.cast(self.accum_map >= 0, "int32"), self.has_state)

    def get_map_var(self) -> tuple[Tensor, Tensor]:
        """The variables for one batch and for all."""
        return self.cur_map, self.accum_map

    def reset(self, executor: Any, reset_program: static.Program | None = None) -> None:
        """Forget the batches so far."""
        static.global_scope().var(self.has_state.name).get_tensor().set(np.zeros(1, np.int32), executor.place)
