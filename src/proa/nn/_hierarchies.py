"""Output layers for very many classes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._lib.layers.layer import Layer
from proa.nn import functional as F
from proa.nn.functional._hierarchies import clustered_log_softmax


class HSigmoidLoss(Layer):
    """`functional.hsigmoid_loss` with learnt nodes. With `is_custom`, `num_classes` counts the inner nodes."""

    def __init__(
        self, feature_size: int, num_classes: int, weight_attr: Any = None, bias_attr: Any = None,
        is_custom: bool = False, is_sparse: bool = False, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        nodes = num_classes if is_custom else num_classes - 1
        if nodes < 1:
            raise ValueError(f"HSigmoidLoss: num_classes={num_classes} gives a tree without inner nodes.")
        self._feature_size, self._num_classes = feature_size, num_classes
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(self, input: Tensor, label: Tensor, path_table: Any = None, path_code: Any = None) -> Tensor:
        return F.hsigmoid_loss(input, label, self._num_classes, self.weight, self.bias, path_table, path_code)


class AdaptiveLogSoftmaxWithLoss(Layer):
    """`functional.adaptive_log_softmax_with_loss`. Each cluster is `div_value` times narrower than the one before."""

    def __init__(
        self, in_features: int, n_classes: int, cutoffs: Sequence[int], weight_attr: Any = None, bias_attr: Any = None,
        div_value: float = 4.0, head_bias: bool = False, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.in_features, self.n_classes, self.div_value = in_features, n_classes, div_value
        self.cutoffs, self.n_clusters = [*cutoffs, n_classes], len(cutoffs)
        sizes = [end - start for start, end in itertools.pairwise([0, *self.cutoffs])]
        if min(sizes) < 1:
            raise ValueError(f"AdaptiveLogSoftmaxWithLoss: cutoffs must rise between 0 and {n_classes}, got {cutoffs}.")
        self.shortlist_size, self.head_size = sizes[0], sizes[0] + self.n_clusters
        self.head_weight = self.create_parameter([in_features, self.head_size], weight_attr)
        self.head_bias = self.create_parameter([self.head_size], bias_attr if head_bias else False, is_bias=True)
        for index, size in enumerate(sizes[1:]):
            width = int(in_features // div_value ** (index + 1))
            for part, shape in enumerate(([in_features, width], [width, size])):
                self.add_parameter(f"tail_{index}_{part}", self.create_parameter(shape, weight_attr))

    @property
    def tail_weights(self) -> list[list[Tensor]]:
        """The two matrices of each cluster."""
        return [[getattr(self, f"tail_{index}_{part}") for part in (0, 1)] for index in range(self.n_clusters)]

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        return F.adaptive_log_softmax_with_loss(
            input, label, self.head_weight, self.tail_weights, self.cutoffs, self.head_bias
        )

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities [N, n_classes]."""
        return clustered_log_softmax(input, (self.head_weight, self.head_bias), self.tail_weights)

    def predict(self, input: Tensor) -> Tensor:
        """The most likely class of each row."""
        return tensor.argmax(self.log_prob(input), 1)
