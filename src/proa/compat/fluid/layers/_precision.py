"""The mean average precision of detections, as in PASCAL VOC."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor, from_array
from proa._lib.ops.support import check_choice
from proa._lib.programs.op import op
from proa._lib.programs.results import declares, detached
from proa.compat.fluid.layers._by_image import by_image, overlaps

__all__ = ["detection_map"]


class Tally:
    """By class, the number of true boxes and the score of each detection with whether it was right."""

    def __init__(self, background: int, threshold: float, counts_difficult: bool, version: str) -> None:
        check_choice("detection_map", "ap_version", version, ("integral", "11point"))
        self.background, self.threshold, self.counts_difficult = background, threshold, counts_difficult
        self.version, self.wanted = version, Counter[int]()
        self.guesses: dict[int, list[tuple[float, bool]]] = defaultdict(list)

    def add(self, detections: Tensor, truth: Tensor) -> None:
        """Rows of (label, score, box) against rows of (label, box) or (label, difficult, box)."""
        is_nothing = detections.shape[1] == 1  # what `multiclass_nms` gives then
        for true, *found in by_image("detection_map", None, *([truth] if is_nothing else [truth, detections])):
            counts = (true[:, 1] == 0) | (true.shape[1] == 5 or self.counts_difficult)
            self.wanted.update(true[counts, 0].astype(int).tolist())
            for rows in found:
                self._match(rows[np.argsort(-rows[:, 1], kind="stable")], true, counts)

    def _match(self, rows: np.ndarray, true: np.ndarray, counts: np.ndarray) -> None:
        overlap, taken = overlaps(rows[:, 2:].clip(0, 1), true[:, -4:], 0) * (rows[:, :1] == true[:, 0]), set()
        for (label, score), own in zip(rows[:, :2].tolist(), overlap):
            if own.max(initial=0) <= self.threshold:
                self.guesses[int(label)].append((score, False))
            elif counts[nearest := own.argmax()]:
                self.guesses[int(label)].append((score, nearest not in taken))
                taken.add(nearest)

    def _average_precision(self, label: int) -> float:
        is_right = np.array([right for _, right in sorted(self.guesses[label], key=lambda guess: -guess[0])], bool)
        hits = is_right.cumsum()
        precision = hits / np.arange(1, len(hits) + 1)
        if self.version == "integral":
            return float(precision[is_right].sum() / self.wanted[label])
        recall = (hits / self.wanted[label]).astype(np.float32).astype(float)
        return float(np.mean([precision[recall >= tenths / 10].max(initial=0) for tenths in range(11)]))

    def mean(self) -> Tensor:
        each = [self._average_precision(label) for label in self.wanted if label != self.background]
        return from_array(np.array([sum(each) / max(len(each), 1)], np.float32))


@op
@declares(lambda given: detached([1], "float32"))
def _detection_map(detections: Tensor, truth: Tensor, *rules: Any) -> Tensor:
    tally = Tally(*rules)
    tally.add(detections, truth)
    return tally.mean()


def detection_map(
    detect_res: Tensor, label: Tensor, class_num: int, background_label: int = 0, overlap_threshold: float = 0.3,
    evaluate_difficult: bool = True, has_state: None = None, input_states: None = None, out_states: None = None,
    ap_version: str = "integral",
) -> Tensor:  # fmt: skip
    """The mean average precision of one batch, against rows of (label, box) or (label, difficult, box)."""
    if any(state is not None for state in (has_state, input_states, out_states)):
        raise NotImplementedError("detection_map: states are not supported; use fluid.metrics.DetectionMAP.")
    return _detection_map(detect_res, label, background_label, overlap_threshold, evaluate_difficult, ap_version)
