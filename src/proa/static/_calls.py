"""The functions that a model file may call: public ones that only compute. Names are added, and never removed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from proa import metric, tensor
from proa._core.tensor import Tensor
from proa.nn import functional
from proa.static._mode import diversions

_TENSOR = """
    abs abs_ acos acos_ acosh acosh_ add add_ add_n addmm addmm_ all allclose any arange argmax argmin argsort asin
    asin_ asinh asinh_ assign atan atan2 atan_ atanh atanh_ bernoulli bernoulli_ bincount bitwise_and bitwise_and_
    bitwise_left_shift bitwise_left_shift_ bitwise_not bitwise_not_ bitwise_or bitwise_or_ bitwise_right_shift
    bitwise_right_shift_ bitwise_xor bitwise_xor_ bmm broadcast_tensors bucketize cast cast_ cdist ceil ceil_ chunk clip
    clip_ clone concat copy_ copysign copysign_ cos cos_ cosh cosh_ count_nonzero cross cummax cummin cumprod cumprod_
    cumsum cumsum_ deg2rad diag diag_embed diagflat diagonal diff dist div_ divide divide_ dot einsum equal equal_
    equal_all erf erf_ exp exp_ expand expand_as expm1 expm1_ exponential_ eye fill_ fill_diagonal_ flatten flatten_
    flip floor floor_ floor_divide floor_divide_ floor_mod_ fmax fmin frac frac_ full full_like gather gather_nd
    greater_equal greater_equal_ greater_than greater_than_ hstack hypot hypot_ increment index_add index_add_
    index_fill index_fill_ index_put index_put_ index_sample index_select inner isclose isfinite isinf isnan kron
    kthvalue lerp lerp_ less_equal less_equal_ less_than less_than_ linspace log log10 log10_ log1p log1p_ log2 log2_
    log_ logaddexp logcumsumexp logical_and logical_and_ logical_not logical_not_ logical_or logical_or_ logical_xor
    logical_xor_ logit logit_ logspace logsumexp masked_fill masked_fill_ masked_select matmul matrix_norm matrix_power
    matrix_transpose max maximum mean median meshgrid min minimum mm mod_ moveaxis mul_ multi_dot multinomial multiply
    multiply_ mv nan_to_num nan_to_num_ nanmean nansum neg neg_ nonzero norm normal normal_ not_equal not_equal_ numel
    ones ones_like outer permute pow pow_ prod put_along_axis put_along_axis_ rad2deg rand rand_like randint
    randint_like randn randn_like randperm rank reciprocal reciprocal_ remainder remainder_ repeat_interleave reshape
    reshape_ roll rot90 round round_ rsqrt rsqrt_ scale scale_ scatter scatter_ scatter_nd scatter_nd_add searchsorted
    set_value shape sigmoid sigmoid_ sign sin sin_ sinh sinh_ slice sort split sqrt sqrt_ square square_ squeeze
    squeeze_ stack std strided_slice sub_ subtract subtract_ sum swapaxes t t_ take take_along_axis tan tan_ tanh tanh_
    tensordot tile to_tensor topk trace transpose transpose_ tril tril_ triu triu_ trunc trunc_ unbind unflatten uniform
    uniform_ unique unique_consecutive unsqueeze unsqueeze_ unstack var vector_norm view view_as vstack where where_
    zero_ zeros zeros_like
"""
_METHODS = """
    __abs__ __add__ __and__ __eq__ __floordiv__ __ge__ __getitem__ __gt__ __invert__ __le__ __lshift__ __lt__ __matmul__
    __mod__ __mul__ __ne__ __neg__ __or__ __pos__ __pow__ __radd__ __rand__ __rfloordiv__ __rlshift__ __rmatmul__
    __rmod__ __rmul__ __ror__ __rpow__ __rrshift__ __rshift__ __rsub__ __rtruediv__ __rxor__ __setitem__ __sub__
    __truediv__ __xor__ astype bfloat16 bool byte char cuda detach double float half int long short to type_as
"""
_FUNCTIONAL = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d
    adaptive_max_pool3d alpha_dropout avg_pool1d avg_pool2d avg_pool3d batch_norm bilinear binary_cross_entropy
    binary_cross_entropy_with_logits celu channel_shuffle conv1d conv1d_transpose conv2d conv2d_transpose conv3d
    conv3d_transpose cosine_embedding_loss cosine_similarity cross_entropy dropout dropout1d dropout2d dropout3d elu
    elu_ embedding feature_alpha_dropout gelu glu group_norm gumbel_softmax hardshrink hardsigmoid hardswish hardtanh
    hardtanh_ hinge_embedding_loss instance_norm interpolate kl_div l1_loss label_smooth layer_norm leaky_relu
    leaky_relu_ linear local_response_norm log_loss log_sigmoid log_softmax margin_ranking_loss max_pool1d max_pool2d
    max_pool3d maxout mish mse_loss nll_loss normalize one_hot pad pairwise_distance pixel_shuffle pixel_unshuffle prelu
    relu relu6 relu_ rrelu scaled_dot_product_attention selu sequence_mask sigmoid sigmoid_focal_loss silu
    smooth_l1_loss soft_margin_loss softmax softmax_ softmax_with_cross_entropy softplus softshrink softsign
    square_error_cost swish tanh tanh_ tanhshrink thresholded_relu thresholded_relu_ triplet_margin_loss upsample
    zeropad2d
"""

FUNCTIONS: dict[str, Callable[..., Any]] = {
    prefix + name: getattr(owner, name)
    for prefix, owner, names in (
        ("metric.", metric, "accuracy"),
        ("", tensor, _TENSOR),
        ("Tensor.", Tensor, _METHODS),
        ("nn.functional.", functional, _FUNCTIONAL),
    )
    for name in names.split()
}


@functools.cache
def _names() -> dict[Any, str]:
    names: dict[Any, str] = {function: name for name, function in FUNCTIONS.items()}
    return names | {each.real: names[each.function] for each in diversions().values() if each.function in names}


def public_name(function: Any) -> str | None:
    """The name in `FUNCTIONS` of what a program recorded, if it has one."""
    return _names().get(function)
