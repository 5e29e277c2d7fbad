"""The ops that mixed precision casts: proa's name for each, Paddle's names, and its precision by default."""

from __future__ import annotations

from typing import NamedTuple

LOW = "low"  # 16 bits at every level
FULL_AT_O1 = "full at O1"  # float32, but at O2 like the ops that follow their inputs
FULL = "full"  # float32 at every level
FOLLOWS = "follows"  # float32 if any operand is

ALL = 1 << 30


class Entry(NamedTuple):
    default: str
    operands: int  # how many are cast, from the first; those after them are settings, or stay in float32
    names: frozenset[str]  # any of which selects the op in a custom list


_PRODUCT = "matmul matmul_v2 mul"
_MEAN = "mean reduce_mean"
_CROSS_ENTROPY = "cross_entropy cross_entropy2 softmax_with_cross_entropy cross_entropy_with_softmax nll_loss"
_INTERPOLATION = " ".join(
    f"{mode}_interp {mode}_interp_v2" for mode in ("nearest", "linear", "bilinear", "bicubic", "trilinear")
)


def _same(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


_SECTIONS: list[tuple[str, int, dict[str, str]]] = [
    (LOW, ALL, {
        "matmul": f"{_PRODUCT} bmm",
        "linear": f"{_PRODUCT} linear linear_v2 fused_gemm_epilogue",
        "convolution": "conv2d conv3d depthwise_conv2d conv2d_transpose conv3d_transpose",
        "einsum": "einsum",
    }),
    (LOW, 3, {"attention": f"{_PRODUCT} flash_attn fused_attention"}),
    (FULL, 1, {"embedding": "embedding lookup_table lookup_table_v2", "interpolate": _INTERPOLATION}),
    (FULL, ALL, {"scatter_rows": "scatter"}),
    (FULL_AT_O1, ALL, {"pow": "pow elementwise_pow"}),
    (FULL_AT_O1, 1, {
        **_same("exp expm1 log log2 log10 square reciprocal rsqrt tan asin acos sinh cosh atanh softplus"),
        **_same("softmax log_softmax layer_norm log_loss triplet_margin_loss"),
        "power": "pow",
        "tanhshrink": "tanh_shrink",
        "sum": "sum reduce_sum",
        "prod": "prod reduce_prod",
        "mean": _MEAN,
        "var": _MEAN,
        "accumulate": "cumsum cumprod logcumsumexp",
        "norm": "p_norm pnorm frobenius_norm dist",
        "normalize": "p_norm pnorm",
        "pairwise_distance": "p_norm pnorm",
        "cosine_similarity": "reduce_sum cos_sim",
        "group_norm": "group_norm instance_norm",
        "hard_labels": _CROSS_ENTROPY,
        "soft_labels": _CROSS_ENTROPY,
        "smooth_l1_loss": "huber_loss",
        "binary_cross_entropy": "bce_loss",
        "binary_cross_entropy_with_logits": "sigmoid_cross_entropy_with_logits",
        "sigmoid_focal_loss": "sigmoid_cross_entropy_with_logits",
        "kl_div": "kldiv_loss",
        "distance_loss": _MEAN,
        "margin_ranking_loss": _MEAN,
        "hinge_embedding_loss": _MEAN,
        "soft_margin_loss": _MEAN,
        "cosine_embedding_loss": _MEAN,
        **dict.fromkeys(("dice_loss", "npair_loss", "poisson_nll_loss", "gaussian_nll_loss"), _MEAN),
        **dict.fromkeys(("multi_margin_loss", "multi_label_margin_loss", "multi_label_soft_margin_loss"), _MEAN),
        "rms_norm": "rms_norm layer_norm",
        "ctc_loss": "warpctc",
        "rnnt_loss": "warprnnt",
        "hsigmoid_loss": "hsigmoid_loss",
    }),
    (FOLLOWS, ALL, {
        **_same("concat stack add_n dot swiglu"),
        "add": "add elementwise_add",
        "subtract": "subtract elementwise_sub",
        "multiply": "multiply elementwise_mul",
        "divide": "divide elementwise_div",
        "maximum": "maximum elementwise_max",
        "minimum": "minimum elementwise_min",
        "input_gates": "rnn",
        "recurrence": "rnn",
        "cell_products": "rnn", "cell_gates": "rnn",
    }),
    (FOLLOWS, 2, {"prelu": "prelu"}),
    (FOLLOWS, 1, {
        **_same("relu relu6 leaky_relu elu gelu mish softsign sigmoid tanh erf sqrt log1p sin cos abs"),
        **_same("scale clip dropout logsumexp"),
        "silu": "silu swish",
        "log_sigmoid": "logsigmoid",
        "hardswish": "hardswish hard_swish",
        "hardsigmoid": "hardsigmoid hard_sigmoid",
        "max": "max reduce_max",
        "min": "min reduce_min",
        "batch_norm": "batch_norm sync_batch_norm",
        "batch_norm_training": "batch_norm sync_batch_norm",
        "max_pool": "pool2d pool3d max_pool2d_with_index",
        "lp_pool": "lp_pool2d",
        "avg_pool": "pool2d pool3d",
        "adaptive_avg_pool": "pool2d pool3d",
    }),
]  # fmt: skip

OPS = {
    name: Entry(default, operands, frozenset(names.split()))
    for default, operands, section in _SECTIONS
    for name, names in section.items()
}
