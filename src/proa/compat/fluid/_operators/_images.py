"""The operators that pad, resize and normalise images, and those of detection."""

from __future__ import annotations

import functools
from typing import Any

from proa import tensor
from proa._lib.ops.suppression import multiclass_nms3
from proa.compat.fluid import layers
from proa.compat.fluid._operators._networks import _format
from proa.compat.fluid._operators._table import rule
from proa.compat.fluid.layers import _detections, _resizing, _weighted
from proa.compat.fluid.layers._by_image import counts_of
from proa.compat.fluid.layers._support import integers
from proa.nn import functional
from proa.static.nn import spectral_norm_op
from proa.vision import ops


def _resize(
    is_later: bool, X: Any, interp_method: str = "bilinear", size: Any = None, scale: Any = None, out_d: int = -1,
    out_h: int = -1, out_w: int = -1, align_corners: bool = True, align_mode: int = 1, data_layout: str = "NCHW",
    Scale: Any = None, OutSize: Any = None,
) -> Any:  # fmt: skip
    """A list of tensors comes first, then a tensor of sizes, then a scale, and last the fixed sizes."""
    size, factors = OutSize if size is None else size, scale if Scale is None else Scale.numpy().ravel().tolist()
    factors = (
        []
        if size is not None
        else [each for each in (factors if isinstance(factors, list) else [factors]) if each and each > 0]
    )
    size = None if factors else [out_d, out_h, out_w][2 - X.ndim :] if size is None else integers(size)
    layout = _format(data_layout, X.ndim)
    if is_later and factors and not align_corners:  # Only from Paddle 2 on does a scale say where to sample.
        factor = factors if len(factors) > 1 else factors[0]
        return functional.interpolate(
            X, None, factor, interp_method, False, align_mode * (interp_method != "nearest"), layout
        )
    if len(factors) > 1:
        old = X.shape[2:] if layout[1] == "C" else X.shape[1:-1]
        size = [int(length * factor) for length, factor in zip(old, factors)]
    return _resizing._interp(
        X, size, factors[0] if factors else None, interp_method.upper(), align_corners, align_mode, layout
    )


for _method in ("nearest", "bilinear", "bicubic", "trilinear"):
    rule(f"{_method}_interp", functools.partial(_resize, False), "SizeTensor*:size")
    rule(f"{_method}_interp_v2", functools.partial(_resize, True), "SizeTensor*:size")


def _pad3d(X: Any, paddings: Any, mode: str = "constant", value: float = 0.0, data_format: str = "NCDHW") -> Any:
    return functional.pad(X, integers(paddings), mode, value, data_format)


def _prelu(X: Any, Alpha: Any, mode: str = "all", data_format: str = "NCHW") -> Any:
    if mode == "channel" and data_format[1] != "C":
        return functional.prelu(X, tensor.flatten(Alpha), data_format)
    return _weighted._prelu(X, Alpha, mode)


def _grid_sample(
    X: Any, Grid: Any, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = True
) -> Any:
    return functional.grid_sample(X, Grid, mode, padding_mode, align_corners)


def _deformable(Input: Any, Offset: Any, Filter: Any, Mask: Any = None, **options: Any) -> Any:
    return _weighted._deformable_conv(Input, Offset, Mask, Filter, **options)


rule("pad", layers.pad)
rule("pad2d", layers.pad2d, "X:input Paddings:paddings")
rule("pad3d", _pad3d, "Paddings:paddings")
rule("pad_constant_like", layers.pad_constant_like, "X:x Y:y")
rule("crop", layers.crop, "X:x Y:shape Offsets:offsets")
rule("crop_tensor", layers.crop_tensor, "X:x Shape:shape ShapeTensor*:shape Offsets:offsets OffsetsTensor*:offsets")
rule("prelu", _prelu, "")
rule("group_norm", _weighted._group_norm, "X:x Scale:weight Bias:bias", "Y")
rule("instance_norm", _weighted._instance_norm, "X:x Scale:weight Bias:bias", "Y")
rule(
    "spectral_norm",
    lambda Weight, U, V, dim=0, power_iters=1, eps=1e-12: spectral_norm_op(Weight, U, V, dim, power_iters, eps),
    "",
)
rule(
    "affine_channel",
    lambda X, Scale, Bias, data_layout="NCHW": layers.affine_channel(X, Scale, Bias, _format(data_layout)),
    "",
)
rule(
    "lrn",
    lambda X, n=5, k=2.0, alpha=1e-4, beta=0.75, data_format="NCHW": layers.lrn(
        X, n, k, alpha, beta, None, _format(data_format)
    ),
    "",
)
rule("pixel_shuffle", functional.pixel_shuffle)
rule("grid_sampler", _grid_sample, "", "Output")
rule("unfold", layers.unfold, outputs="Y")
for _name in ("maxout", "shuffle_channel", "space_to_depth"):
    rule(_name, getattr(layers, _name))
rule("temporal_shift", functional.temporal_shift)
rule(
    "deformable_conv deformable_conv_v1", _deformable,
    "strides:stride paddings:padding dilations:dilation groups:groups deformable_groups:deformable_groups", "Output",
    "im2col_step",
)  # fmt: skip


def _priors(function: Any, Input: Any, Image: Any, step_w: float = 0.0, step_h: float = 0.0, **options: Any) -> Any:
    return function(Input, Image, steps=[step_w, step_h], **options)


def _own(names: str) -> str:
    return " ".join(f"{name}:{name}" for name in names.split())


def _box_coder(PriorBox: Any, TargetBox: Any, PriorBoxVar: Any = None, variance: Any = None, **options: Any) -> Any:
    return layers.box_coder(PriorBox, (variance or None) if PriorBoxVar is None else PriorBoxVar, TargetBox, **options)


def _roi_align(
    X: Any, ROIs: Any, pooled_height: int = 1, pooled_width: int = 1, spatial_scale: float = 1.0,
    sampling_ratio: int = -1, RoisLod: Any = None, RoisNum: Any = None, aligned: bool = False,
) -> Any:  # fmt: skip
    if RoisNum is None and not aligned:
        return layers.roi_align(X, ROIs, pooled_height, pooled_width, spatial_scale, sampling_ratio, rois_lod=RoisLod)
    counts = tensor.to_tensor(counts_of(ROIs), "int32") if RoisNum is None else RoisNum
    return ops.roi_align(X, ROIs, counts, (pooled_height, pooled_width), spatial_scale, sampling_ratio, aligned)


def _matrix_nms(BBoxes: Any, Scores: Any, **options: Any) -> Any:
    found, index = layers.matrix_nms(BBoxes, Scores, return_index=True, **options)
    return found, index, tensor.to_tensor(counts_of(found), "int32")


def _distributed(
    FpnRois: Any, min_level: int, max_level: int, refer_level: int, refer_scale: int, pixel_offset: bool = True
) -> Any:
    if not pixel_offset:
        raise NotImplementedError("The operator 'distribute_fpn_proposals' is not supported with pixel_offset=False.")
    return layers.distribute_fpn_proposals(FpnRois, min_level, max_level, refer_level, refer_scale)


_NMS, _PRIORS = "BBoxes:bboxes Scores:scores", "variances:variance clip:clip offset:offset"
rule(
    "prior_box", functools.partial(_priors, layers.prior_box),
    f"{_PRIORS} {_own('min_sizes max_sizes aspect_ratios flip min_max_aspect_ratios_order')}", "Boxes Variances",
)  # fmt: skip
rule(
    "density_prior_box", functools.partial(_priors, layers.density_prior_box),
    f"{_PRIORS} {_own('densities fixed_sizes fixed_ratios flatten_to_2d')}", "Boxes Variances",
)  # fmt: skip
rule("anchor_generator", layers.anchor_generator, "Input:input variances:variance", "Anchors Variances")
rule("box_coder", _box_coder, _own("code_type box_normalized axis"), "OutputBox")
rule("box_clip", layers.box_clip, "Input:input ImInfo:im_info", "Output")
rule("iou_similarity", layers.iou_similarity, "X:x Y:y")
rule("yolo_box", ops.yolo_box, "X:x ImgSize:img_size", "Boxes Scores")
rule("multiclass_nms", layers.multiclass_nms, _NMS)
rule("multiclass_nms2", functools.partial(_detections.multiclass_nms2, return_index=True), _NMS, "Out Index")
rule(
    "multiclass_nms3", functools.partial(multiclass_nms3, rois_num=None), f"{_NMS} RoisNum:rois_num",
    "Out Index NmsRoisNum",
)  # fmt: skip
rule(
    "matrix_nms", _matrix_nms,
    _own("score_threshold post_threshold nms_top_k keep_top_k use_gaussian gaussian_sigma background_label normalized"),
    "Out Index RoisNum",
)  # fmt: skip
rule(
    "generate_proposals", functools.partial(layers.generate_proposals, return_rois_num=True),
    "Scores:scores BboxDeltas:bbox_deltas ImInfo:im_info Anchors:anchors Variances:variances "
    "pre_nms_topN:pre_nms_top_n post_nms_topN:post_nms_top_n", "RpnRois RpnRoiProbs RpnRoisLod",
)  # fmt: skip
rule("distribute_fpn_proposals", _distributed, "", "MultiFpnRois* RestoreIndex")
rule(
    "collect_fpn_proposals",
    lambda rois, scores, post_nms_topN: layers.collect_fpn_proposals(rois, scores, 1, len(rois), post_nms_topN),
    "MultiLevelRois*:rois MultiLevelScores*:scores", "FpnRois",
)  # fmt: skip
rule("roi_align", _roi_align, "")
rule("roi_pool", layers.roi_pool, "X:input ROIs:rois RoisLod:rois_lod")
rule("psroi_pool", layers.psroi_pool, "X:input ROIs:rois")
