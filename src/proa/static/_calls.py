"""The functions that a model file may call: public ones that only compute. Names are added, and never removed."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from proa import fft, linalg, metric, signal, tensor
from proa._engine.core.tensor import Tensor
from proa._lib.interchange import table
from proa._lib.ops.suppression import multiclass_nms3
from proa._lib.programs import hooks
from proa._lib.programs.backward import gradients_now
from proa.amp import auto_cast
from proa.nn import MultiHeadAttention, functional
from proa.static import _layer_data, _operators  # noqa: F401
from proa.static._mode import diversions, static_mode
from proa.vision import ops

_TENSOR = """
    BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor IntTensor LongTensor ShortTensor
    abs abs_ acos acos_ acosh acosh_ add add_ add_n addmm addmm_ all allclose amax amin angle any arange argmax argmin
    argsort argwhere as_complex as_real as_strided as_tensor asarray asin asin_ asinh asinh_ assign atan atan2 atan_
    atanh atanh_ atleast_1d atleast_2d atleast_3d baddbmm baddbmm_ bartlett_window bernoulli bernoulli_ bincount
    binomial bitwise_and bitwise_and_ bitwise_invert_ bitwise_left_shift bitwise_left_shift_ bitwise_not bitwise_not_
    bitwise_or bitwise_or_ bitwise_right_shift bitwise_right_shift_ bitwise_xor bitwise_xor_ blackman_window block_diag
    bmm broadcast_tensors bucketize cartesian_prod cast cast_ cauchy_ cdist ceil ceil_ cholesky chunk clamp_ clip clip_
    clone column_stack combinations complex concat conj copy_ copysign copysign_ cos cos_ cosh cosh_ count_nonzero crop
    cross cummax cummin cumprod cumprod_ cumsum cumsum_ cumulative_trapezoid deg2rad diag diag_embed diagflat diagonal
    diagonal_scatter diff digamma digamma_ dist div_ divide divide_ dot dsplit dstack eigvalsh einsum equal equal_
    equal_all erf erf_ erfinv erfinv_ exp exp_ expand expand_as expm1 expm1_ exponential_ eye fill_ fill_diagonal_
    fill_diagonal_tensor fill_diagonal_tensor_ flatten flatten_ flip floor floor_ floor_divide floor_divide_ floor_mod_
    fmax fmin frac frac_ frexp from_numpy full full_like gammainc gammainc_ gammaincc gammaincc_ gammaln_ gather
    gather_nd gcd gcd_ geometric_ greater_equal greater_equal_ greater_than greater_than_ hamming_window hann_window
    heaviside histogram histogram_bin_edges histogramdd hsplit hstack hypot hypot_ i0 i0_ i0e i1 i1e imag increment
    index_add index_add_ index_fill index_fill_ index_put index_put_ index_sample index_select inner inverse is_empty
    isclose isfinite isin isinf isnan isneginf isposinf isreal kaiser_window kron kthvalue lcm lcm_ ldexp ldexp_ lerp
    lerp_ less_ less_equal less_equal_ less_than less_than_ lgamma lgamma_ linspace log log10 log10_ log1p log1p_ log2
    log2_ log_ log_normal log_normal_ logaddexp logcumsumexp logical_and logical_and_ logical_not logical_not_
    logical_or logical_or_ logical_xor logical_xor_ logit logit_ logspace logsumexp masked_fill masked_fill_
    masked_scatter masked_scatter_ masked_select matmul matrix_norm matrix_power matrix_transpose max maximum mean
    median meshgrid min minimum mm mod_ mode moveaxis msort mul_ multi_dot multigammaln multigammaln_ multinomial
    multiplex multiply multiply_ mv nan_to_num nan_to_num_ nanmean nanmedian nanquantile nansum narrow neg neg_
    nextafter nonzero norm normal normal_ not_equal not_equal_ numel ones ones_like outer pdist permute poisson polar
    polygamma polygamma_ positive pow pow_ prod put_along_axis put_along_axis_ quantile rad2deg rand rand_like randint
    randint_like randn randn_like random_ randperm range rank ravel real reciprocal reciprocal_ reduce_as remainder
    remainder_ renorm renorm_ repeat_interleave reshape reshape_ resize_ roll rot90 round round_ rsqrt rsqrt_ scale
    scale_ scatter scatter_ scatter_add scatter_add_ scatter_nd scatter_nd_add scatter_reduce searchsorted
    select_scatter set_ set_value sgn shape shard_index sigmoid sigmoid_ sign signbit sin sin_ sinc sinc_ sinh sinh_
    slice slice_scatter softmax sort split split_with_sizes sqrt sqrt_ square square_ squeeze squeeze_ stack
    standard_gamma stanh std strided_slice sub_ subtract subtract_ sum swapaxes t t_ take take_along_axis tan tan_ tanh
    tanh_ tensor_split tensordot tile to_tensor topk trace transpose transpose_ trapezoid tril tril_ tril_indices triu
    triu_ triu_indices trunc trunc_ unbind unflatten unfold uniform uniform_ unique unique_consecutive unsqueeze
    unsqueeze_ unstack vander var vecdot vector_norm view view_as vsplit vstack where where_ zero_ zeros zeros_like
"""
_METHODS = """
    __abs__ __add__ __and__ __eq__ __floordiv__ __ge__ __getitem__ __gt__ __invert__ __le__ __lshift__ __lt__ __matmul__
    __mod__ __mul__ __ne__ __neg__ __or__ __pos__ __pow__ __radd__ __rand__ __rfloordiv__ __rlshift__ __rmatmul__
    __rmod__ __rmul__ __ror__ __rpow__ __rrshift__ __rshift__ __rsub__ __rtruediv__ __rxor__ __setitem__ __sub__
    __truediv__ __xor__ _copy_to _to astype bfloat16 bool byte cdouble cfloat char cholesky_inverse cholesky_solve
    complex128 complex64 cond corrcoef cov cuda detach double eig eigvals float float16 float32 float64 half
    householder_product int int16 int32 int64 int8 istft long lstsq lu lu_unpack new_empty new_full new_ones new_zeros
    ormqr pca_lowrank pin_memory pinv qr short slogdet solve stft svd_lowrank to to_dense type_as uint8
"""
_FUNCTIONAL = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_log_softmax_with_loss adaptive_max_pool1d
    adaptive_max_pool2d adaptive_max_pool3d affine_grid alpha_dropout avg_pool1d avg_pool2d avg_pool3d batch_norm
    bilinear binary_cross_entropy binary_cross_entropy_with_logits celu channel_shuffle class_center_sample conv1d
    conv1d_transpose conv2d conv2d_transpose conv3d conv3d_transpose cosine_embedding_loss cosine_similarity
    cross_entropy ctc_loss dice_loss dropout dropout1d dropout2d dropout3d elu elu_ embedding embedding_renorm_
    feature_alpha_dropout flash_attn_qkvpacked fold fractional_max_pool2d fractional_max_pool3d gather_tree
    gaussian_nll_loss gelu glu grid_sample group_norm gumbel_softmax hardshrink hardsigmoid hardswish hardtanh hardtanh_
    hinge_embedding_loss hsigmoid_loss instance_norm interpolate kl_div l1_loss label_smooth layer_norm leaky_relu
    leaky_relu_ linear local_response_norm log_loss log_sigmoid log_softmax lp_pool1d lp_pool2d margin_cross_entropy
    margin_ranking_loss max_pool1d max_pool2d max_pool3d max_unpool1d max_unpool2d max_unpool3d maxout mish mse_loss
    multi_label_margin_loss multi_label_soft_margin_loss multi_margin_loss nll_loss normalize npair_loss one_hot pad
    pairwise_distance pixel_shuffle pixel_unshuffle poisson_nll_loss prelu relu relu6 relu_ rms_norm rnnt_loss rrelu
    scaled_dot_product_attention selu sequence_mask sigmoid sigmoid_focal_loss silu smooth_l1_loss soft_margin_loss
    softmax softmax_ softmax_with_cross_entropy softplus softshrink softsign square_error_cost swiglu swish tanh tanh_
    tanhshrink temporal_shift thresholded_relu thresholded_relu_ triplet_margin_loss triplet_margin_with_distance_loss
    unfold upsample zeropad2d
"""
_LINALG = """
    cholesky_inverse cholesky_solve cond corrcoef cov det eig eigh eigvals householder_product lstsq lu lu_solve
    lu_unpack matrix_exp matrix_rank ormqr pca_lowrank pinv qr slogdet solve svd svd_lowrank svdvals triangular_solve
"""
_FFT = """
    fft fft2 fftfreq fftn fftshift hfft hfft2 hfftn ifft ifft2 ifftn ifftshift ihfft ihfft2 ihfftn irfft irfft2 irfftn
    rfft rfft2 rfftfreq rfftn
"""
_DETECTION = """
    box_coder decode_jpeg deform_conv2d distribute_fpn_proposals generate_proposals matrix_nms nms prior_box psroi_pool
    roi_align roi_pool yolo_box yolo_loss
"""

FUNCTIONS: dict[str, Callable[..., Any]] = {
    prefix + name: getattr(owner, name)
    for prefix, owner, names in (
        ("metric.", metric, "accuracy"),
        ("", tensor, _TENSOR),
        ("Tensor.", Tensor, _METHODS),
        ("nn.functional.", functional, _FUNCTIONAL),
        ("linalg.", linalg, _LINALG),
        ("fft.", fft, _FFT),
        ("signal.", signal, "frame istft overlap_add stft"),
        ("vision.ops.", ops, _DETECTION),
    )
    for name in names.split()
} | {"multiclass_nms3": multiclass_nms3, "gradients": gradients_now, "operator": table.operator}


@functools.cache
def _names() -> dict[Any, str]:
    names: dict[Any, str] = {function: name for name, function in FUNCTIONS.items()}
    return names | {each.real: names[each.function] for each in diversions().values() if each.function in names}


def public_name(function: Any) -> str | None:
    """The name in `FUNCTIONS` of what a program recorded, if it has one."""
    return _names().get(inspect.unwrap(function, stop=_names().__contains__))  # It is wrapped if it keeps a LoD.


def named(name: str) -> Callable[..., Any] | None:
    """The function that a model file means by `name`, if it may call it."""
    if name.startswith("fluid."):
        return hooks.borrowed("_stored_calls").named(name.removeprefix("fluid."))
    return FUNCTIONS.get(name)


_CACHES = {"Cache": MultiHeadAttention.Cache, "StaticCache": MultiHeadAttention.StaticCache}
API = hooks.Api(static_mode, named, public_name, auto_cast, _CACHES, _layer_data)
