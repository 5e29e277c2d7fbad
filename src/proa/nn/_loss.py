"""Loss layers. Each takes the options of the function that it names."""

from typing import Any

from proa._engine.core.tensor import Tensor
from proa.nn import functional as F
from proa.nn._stateless import Stateless


class CrossEntropyLoss(Stateless, function=F.cross_entropy, inputs=2):
    """`functional.cross_entropy` as a layer."""

    weight: Any
    ignore_index: Any
    reduction: Any
    soft_label: Any
    axis: Any
    use_softmax: Any
    label_smoothing: Any

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        options = self.ignore_index, self.reduction, self.soft_label, self.axis, self.use_softmax, self.label_smoothing
        return F.cross_entropy(input, label, self.weight, *options)


class NLLLoss(Stateless, function=F.nll_loss, inputs=2, private=True):
    """`functional.nll_loss` as a layer."""


class MSELoss(Stateless, function=F.mse_loss, inputs=2):
    """`functional.mse_loss` as a layer."""


class L1Loss(Stateless, function=F.l1_loss, inputs=2):
    """`functional.l1_loss` as a layer."""


class SmoothL1Loss(Stateless, function=F.smooth_l1_loss, inputs=2):
    """`functional.smooth_l1_loss` as a layer."""


class BCELoss(Stateless, function=F.binary_cross_entropy, inputs=2):
    """`functional.binary_cross_entropy` as a layer."""


class BCEWithLogitsLoss(Stateless, function=F.binary_cross_entropy_with_logits, inputs=2):
    """`functional.binary_cross_entropy_with_logits` as a layer."""


class KLDivLoss(Stateless, function=F.kl_div, inputs=2):
    """`functional.kl_div` as a layer."""


class MarginRankingLoss(Stateless, function=F.margin_ranking_loss, inputs=3):
    """`functional.margin_ranking_loss` as a layer."""


class HingeEmbeddingLoss(Stateless, function=F.hinge_embedding_loss, inputs=2):
    """`functional.hinge_embedding_loss` as a layer."""


class CosineEmbeddingLoss(Stateless, function=F.cosine_embedding_loss, inputs=3):
    """`functional.cosine_embedding_loss` as a layer."""


class SoftMarginLoss(Stateless, function=F.soft_margin_loss, inputs=2):
    """`functional.soft_margin_loss` as a layer."""


class TripletMarginLoss(Stateless, function=F.triplet_margin_loss, inputs=3):
    """`functional.triplet_margin_loss` as a layer."""


class PoissonNLLLoss(Stateless, function=F.poisson_nll_loss, inputs=2, private=True):
    """`functional.poisson_nll_loss` as a layer."""


class GaussianNLLLoss(Stateless, function=F.gaussian_nll_loss, inputs=3):
    """`functional.gaussian_nll_loss` as a layer."""


class MultiMarginLoss(Stateless, function=F.multi_margin_loss, inputs=2):
    """`functional.multi_margin_loss` as a layer."""


class MultiLabelMarginLoss(Stateless, function=F.multi_label_margin_loss, inputs=2):
    """`functional.multi_label_margin_loss` as a layer."""


class MultiLabelSoftMarginLoss(Stateless, function=F.multi_label_soft_margin_loss, inputs=2):
    """`functional.multi_label_soft_margin_loss` as a layer."""


class TripletMarginWithDistanceLoss(Stateless, function=F.triplet_margin_with_distance_loss, inputs=3):
    """`functional.triplet_margin_with_distance_loss` as a layer."""


class RNNTLoss(Stateless, function=F.rnnt_loss, inputs=4):
    """`functional.rnnt_loss` as a layer."""


class CTCLoss(Stateless, function=F.ctc_loss, options="blank reduction zero_infinity"):
    """`functional.ctc_loss` as a layer."""

    def forward(
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        return super().forward(log_probs, labels, input_lengths, label_lengths, norm_by_times=norm_by_times)
