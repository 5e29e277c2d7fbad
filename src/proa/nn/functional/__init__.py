"""The operations of neural networks, as functions of tensors."""

from proa._lib.paths import provide
from proa.nn.functional._activation import (
    celu,
    elu,
    elu_,
    gelu,
    glu,
    gumbel_softmax,
    hardshrink,
    hardsigmoid,
    hardswish,
    hardtanh,
    hardtanh_,
    leaky_relu,
    leaky_relu_,
    log_sigmoid,
    log_softmax,
    logsigmoid,
    maxout,
    mish,
    prelu,
    relu,
    relu6,
    relu_,
    rrelu,
    selu,
    sigmoid,
    silu,
    softmax,
    softmax_,
    softplus,
    softshrink,
    softsign,
    swiglu,
    swish,
    tanh,
    tanh_,
    tanhshrink,
    thresholded_relu,
    thresholded_relu_,
)
from proa.nn.functional._alignment import ctc_loss, rnnt_loss
from proa.nn.functional._attention import scaled_dot_product_attention
from proa.nn.functional._classification import cross_entropy, nll_loss, softmax_with_cross_entropy
from proa.nn.functional._common import (
    bilinear,
    cosine_similarity,
    embedding,
    embedding_renorm_,
    label_smooth,
    linear,
    normalize,
    one_hot,
    pairwise_distance,
    sequence_mask,
)
from proa.nn.functional._conv import conv1d, conv1d_transpose, conv2d, conv2d_transpose, conv3d, conv3d_transpose
from proa.nn.functional._dropout import alpha_dropout, dropout, dropout1d, dropout2d, dropout3d, feature_alpha_dropout
from proa.nn.functional._flash import flash_attn_qkvpacked, flashmask_attention
from proa.nn.functional._flash import sdp_kernel as sdp_kernel
from proa.nn.functional._hierarchies import (
    adaptive_log_softmax_with_loss,
    class_center_sample,
    gather_tree,
    hsigmoid_loss,
)
from proa.nn.functional._loss import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cosine_embedding_loss,
    hinge_embedding_loss,
    kl_div,
    l1_loss,
    log_loss,
    margin_ranking_loss,
    mse_loss,
    sigmoid_focal_loss,
    smooth_l1_loss,
    soft_margin_loss,
    square_error_cost,
    triplet_margin_loss,
)
from proa.nn.functional._margins import (
    dice_loss,
    gaussian_nll_loss,
    margin_cross_entropy,
    multi_label_margin_loss,
    multi_label_soft_margin_loss,
    multi_margin_loss,
    npair_loss,
    poisson_nll_loss,
    triplet_margin_with_distance_loss,
)
from proa.nn.functional._norm import batch_norm, group_norm, instance_norm, layer_norm, local_response_norm, rms_norm
from proa.nn.functional._padding import pad, zeropad2d
from proa.nn.functional._patches import fold, max_unpool1d, max_unpool2d, max_unpool3d, temporal_shift, unfold
from proa.nn.functional._pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    fractional_max_pool2d,
    fractional_max_pool3d,
    lp_pool1d,
    lp_pool2d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from proa.nn.functional._sampling import affine_grid, grid_sample
from proa.nn.functional._vision import channel_shuffle, interpolate, pixel_shuffle, pixel_unshuffle, upsample
from proa.tensor import diag_embed, pdist

__all__ = [
    "relu", "sigmoid", "tanh", "relu6", "leaky_relu", "prelu", "rrelu", "elu", "celu", "selu", "gelu", "silu", "swish",
    "mish", "softplus", "log_sigmoid", "softsign", "tanhshrink", "hardtanh", "hardsigmoid", "hardswish", "hardshrink",
    "softshrink", "thresholded_relu", "glu", "maxout", "softmax", "log_softmax", "gumbel_softmax", "relu_", "tanh_",
    "elu_", "leaky_relu_", "hardtanh_", "thresholded_relu_", "softmax_",
    "cross_entropy", "softmax_with_cross_entropy", "nll_loss",
    "linear", "bilinear", "embedding", "one_hot", "sequence_mask", "label_smooth", "normalize", "cosine_similarity",
    "pairwise_distance",
    "conv1d", "conv2d", "conv3d", "conv1d_transpose", "conv2d_transpose", "conv3d_transpose",
    "dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout",
    "mse_loss", "square_error_cost", "l1_loss", "smooth_l1_loss", "binary_cross_entropy",
    "binary_cross_entropy_with_logits", "sigmoid_focal_loss", "log_loss", "kl_div", "margin_ranking_loss",
    "hinge_embedding_loss", "soft_margin_loss", "cosine_embedding_loss", "triplet_margin_loss",
    "batch_norm", "layer_norm", "group_norm", "instance_norm", "local_response_norm",
    "pad", "zeropad2d",
    "max_pool1d", "max_pool2d", "max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d",
    "interpolate", "upsample", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle",
    "scaled_dot_product_attention",
    "logsigmoid", "swiglu", "ctc_loss", "rnnt_loss", "embedding_renorm_", "flash_attn_qkvpacked",
    "adaptive_log_softmax_with_loss", "class_center_sample", "gather_tree", "hsigmoid_loss", "dice_loss",
    "gaussian_nll_loss", "margin_cross_entropy", "multi_label_margin_loss", "multi_label_soft_margin_loss",
    "multi_margin_loss", "npair_loss", "poisson_nll_loss", "triplet_margin_with_distance_loss", "rms_norm", "fold",
    "max_unpool1d", "max_unpool2d", "max_unpool3d", "temporal_shift", "unfold", "fractional_max_pool2d",
    "fractional_max_pool3d", "lp_pool1d", "lp_pool2d", "affine_grid", "grid_sample",
    "diag_embed", "pdist", "flashmask_attention",]  # fmt: skip

provide(__name__, {
    "activation common conv distance extension input loss norm pooling sdpa vision": __name__,
    "flash_attention": f"{__name__}._flash",
})  # fmt: skip
