"""The dialect's calls that a model file may hold, each as "fluid.<name>".

Names and the order of their arguments are a stored format: add to them, and never remove or reorder.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
from collections.abc import Callable
from typing import Any

from proa._engine.core.operators import swapped
from proa._lib.programs.op import OPS
from proa._lib.programs.program import Operator
from proa._lib.programs.record import declared
from proa._lib.programs.results import Result
from proa.compat.fluid import _stored_writes
from proa.compat.fluid._operators._graph import operator
from proa.compat.fluid.layers import _steps
from proa.compat.fluid.layers._elementwise import _divided, _remainder, _towards_zero

# Functions under `op`, whose results are probed.
_PROBED = """
    abs accuracy acos adaptive_pool2d adaptive_pool3d add_position_encoding addcmul addmm affine_channel affine_grid
    allclose anchor_generator argmax argmin argsort asin assign at_least_1d atan batch_norm bilinear_tensor_product
    bipartite_match bmm box_clip box_coder box_decoder_and_assign bpr_loss brelu by_anchor cast ceil center_loss clamp
    clip clip_by_norm collect_fpn_proposals concat continuous_value_model conv2d conv2d_transpose cos cos_sim crop
    crop_tensor cross cross_entropy cumsum data_norm deformable_conv deformable_roi_pooling density_prior_box diag
    diag_embed dice_loss dist distribute_fpn_proposals dot dropout elementwise_add elementwise_div elementwise_equal
    elementwise_floordiv elementwise_max elementwise_min elementwise_mod elementwise_mul elementwise_pow elementwise_sub
    elu equal erf exp expand expand_as eye fc fill_any_like fill_constant fill_constant_batch_size_like filter_by_instag
    flatten floor fsp_matrix gather gather_nd gather_tree gaussian_random gaussian_random_batch_size_like gelu
    generate_mask_labels generate_proposal_labels generate_proposals greater_equal greater_than grid_sampler group_norm
    gru_unit hard_shrink hard_sigmoid hard_swish has_inf has_nan hierarchical_sigmoid huber_loss image_resize_short
    increment index_sample index_select instance_norm interp iou_similarity is_empty isfinite kldiv_loss kron
    l2_normalize label_smooth layer_norm leaky_relu less_equal less_than linspace log log1p log_loss log_softmax
    logical_and logical_not logical_or logical_xor logsigmoid logsumexp lookup_table lookup_table_v2 lrn lstm_unit
    margin_rank_loss matmul matrix_nms maxout mean mean_iou meshgrid mish mul multiclass_nms2 multiplex not_equal
    npair_loss one_hot one_hot_v2 ones_like pad pad2d pad_constant_like pixel_shuffle polygon_box_transform pool2d
    pool3d pow prelu prior_box prroi_pool psroi_pool randint random_crop randperm range rank rank_loss reciprocal
    reduce_all reduce_any reduce_max reduce_mean reduce_min reduce_prod reduce_sum relu relu6 reshape
    retinanet_detection_output retinanet_target_assign reverse roi_align roi_pool roll round row_conv rpn_target_assign
    rsqrt sampled_softmax_with_cross_entropy sampling_id scale scatter scatter_nd scatter_nd_add selu sequence_mask
    sequence_pool shape shard_index shuffle_channel sigmoid sigmoid_cross_entropy_with_logits sigmoid_focal_loss sign
    similarity_focus sin size slice smooth_l1 soft_relu softmax softmax_with_cross_entropy softplus softshrink softsign
    space_to_depth spectral_norm split sqrt square square_error_cost squeeze ssd_loss stack stanh strided_slice sums
    swish t tanh tanh_shrink target_assign tdm_child teacher_student_sigmoid_loss temporal_shift thresholded_relu topk
    trace transpose tril triu unfold uniform_random uniform_random_batch_size_like unique_with_counts unsqueeze unstack
    weight_norm where yolo_box yolov3_loss zeros_like
    first_beams next_beams merge_beams sampled held running
"""
# Functions whose results the file declares, by their modules in `layers`.
_DECLARED = {
    "_beam_search": "beam_search beam_search_decode",
    "_decoders": "split_beams input_at",
    "_dynamic_rnn": "merge_rows",
    "_crf": "crf_decoding linear_chain_crf",
    "_sequence_layout": "lod_append lod_reset sequence_concat sequence_expand sequence_expand_as sequence_pad "
    "sequence_reshape sequence_reverse sequence_scatter sequence_slice sequence_unpad",
    "_sequence_recurrent": "gru lstm",
    "_sequence_windows": "im2sequence sequence_conv sequence_enumerate sequence_softmax",
    "_transcripts": "chunk_eval ctc_align edit_distance warpctc",
    "_units": "recurrent",
    "_stacked_rnn": "cudnn_lstm",
}
_OVERLOADS = {"truediv": _divided, "rtruediv": swapped(_divided), "floordiv": _towards_zero, "mod": _remainder}
_CELLS = {"Lstm": _steps.Lstm, "Gru": _steps.Gru}


def _cell_as_data(item: Any) -> Any:
    """A recurrent cell as its kind and its fields, in which an activation is a list of its name."""
    if type(item) not in _CELLS.values():
        return item
    names = {function: [name] for name, function in _steps._ACTIVATIONS.items()}
    fields = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    return {"kind of cell": type(item).__name__} | {key: names.get(value, value) for key, value in fields.items()}


def _cell_from_data(item: Any) -> Any:
    if type(item) is not dict or "kind of cell" not in item:
        return item
    fields: dict[str, Any] = {
        key: _steps.named("cell", *value) if type(value) is list else value for key, value in item.items()
    }
    return _CELLS[fields.pop("kind of cell")](**fields)


def _probed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*map(_cell_from_data, args), **kwargs)


def _with_results(function: Callable[..., Any], /, *args: Any, results: list[list[Any]]) -> Any:
    return declared(function, list(map(_cell_from_data, args)), *(Result(*result) for result in results))


@functools.cache
def _table() -> dict[str, tuple[Callable[..., Any], Callable[..., Any]]]:
    """By name, what a program records and what makes that call again."""
    table: dict[str, Any] = {"operator": (operator, operator)}
    table |= {name: (function, function) for name, function in _OVERLOADS.items()}
    table |= {name: (maker, maker) for name, maker in _stored_writes.MAKERS.items()}
    importlib.import_module("proa.compat.fluid.contrib._trees")  # whose ops `layers` does not bring
    for run, call in OPS.items():
        if (name := run.__name__.lstrip("_")) in _PROBED.split() and run.__module__.startswith("proa."):
            assert name not in table, f"two ops are named {name}"
            table[name] = run, functools.partial(_probed, call)
    for module, names in _DECLARED.items():
        for name in names.split():
            function = getattr(importlib.import_module(f"proa.compat.fluid.layers.{module}"), f"_{name}")
            table[name] = function, functools.partial(_with_results, function)
    return table


def named(name: str) -> Callable[..., Any] | None:
    return _table()[name][1] if name in _table() else None


def stored_form(op: Operator) -> tuple[str, list[Any], dict[str, Any]] | None:
    """The name, arguments and keywords that a file has for `op`, if it can hold that."""
    if (form := _stored_writes.stored_form(op)) is not None:
        return f"fluid.{form[0]}", form[1], {}
    for name, (recorded, maker) in _table().items():
        if recorded is op.function or recorded is getattr(op.function, "__wrapped__", None):
            results = [[list(v._shape), v.dtype.name, v.lod_level] for v in op.outputs]
            more = {"results": results} if getattr(maker, "func", None) is _with_results else {}
            return f"fluid.{name}", list(map(_cell_as_data, op.args)), op.kwargs | more
    return None
