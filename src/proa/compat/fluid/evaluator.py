"""Measures that add up inside the program. `metrics` took their place."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa import static
from proa._engine.core.tensor import Tensor
from proa.compat.fluid import layers, metrics
from proa.compat.fluid.metrics import DetectionMAP

__all__ = ["ChunkEvaluator", "EditDistance", "DetectionMAP"]


class _Totals:
    """Sums some variables over the runs. `metrics` lists what to fetch for one batch."""

    def __init__(self, terms: list[Tensor], fetches: list[Tensor]) -> None:
        self.states, self.metrics = [layers.create_global_var([1], 0, "float64", True) for _ in terms], fetches
        for total, term in zip(self.states, terms):
            layers.assign(total + layers.reduce_sum(layers.cast(term, "float64")), total)

    def _tensors(self) -> list[Any]:
        return [static.global_scope().var(total.name).get_tensor() for total in self.states]

    def _sums(self) -> list[float]:
        return [np.array(total).item() for total in self._tensors()]

    def reset(self, executor: Any, reset_program: static.Program | None = None) -> None:
        """Forget the batches so far."""
        for total in self._tensors():
            total.set(np.zeros(1), executor.place)


class ChunkEvaluator(_Totals):
    """`layers.chunk_eval` over many batches."""

    def __init__(
        self, input: Tensor, label: Tensor, chunk_scheme: str, num_chunk_types: int, excluded_chunk_types: Any = None
    ) -> None:
        results = list(layers.chunk_eval(input, label, chunk_scheme, num_chunk_types, excluded_chunk_types))
        super().__init__(results[3:], results[:3])

    def eval(self, executor: Any, eval_program: static.Program | None = None) -> tuple[np.ndarray, ...]:
        """Precision, recall and F1."""
        measure = metrics.ChunkEvaluator()
        measure.update(*self._sums())
        return tuple(np.array([share], np.float32) for share in measure.eval())


class EditDistance(_Totals):
    """`layers.edit_distance` over many batches."""

    def __init__(self, input: Tensor, label: Tensor, ignored_tokens: Any = None) -> None:
        distances, count = layers.edit_distance(input, label, ignored_tokens=ignored_tokens)
        sums = [layers.reduce_sum(distances), layers.reduce_sum(layers.cast(distances != 0, "int64"))]
        super().__init__([*sums, count], sums)

    def eval(self, executor: Any, eval_program: static.Program | None = None) -> tuple[np.ndarray, ...]:
        """The mean distance, and the share of the sequences that have an error."""
        *sums, count = self._sums()
        return tuple(np.array([total], np.float32) / np.float32(count) for total in sums)
