"""Calls of layers, whose results and gradients `layer_cases.json` holds. Running this on Paddle 1.8.5 writes that.

A case is an expression in the layers and in the makers of inputs below. Floats from `f` and `p` get gradients;
those from `c` do not, and stand in where 1.8's gradient is wrong.
"""
# ruff: noqa: E501

import re

import numpy as np
import recorded
from compat.fluid.foundation_cases import apart

DENSE = """
one_hot(i(4, 3, 1), 4); one_hot(i(6, 2, 3, 1), 4, True); fluid.one_hot(i(4, 3, 1), 4); fluid.one_hot(i(4, 3), 5)
one_hot(lod(i(4, 5, 1), 2, 3), 4); gather_nd(f(3, 4, 2), i(3, 5, 2)); gather_nd(f(3, 4), i(3, 2, 1))
scatter(c(4, 2), a([3, 0]), f(2, 2)); scatter(c(4, 2), a([1, 0, 1]), f(3, 2), overwrite=False)
scatter_nd_add(f(3, 4), i(3, 5, 1), f(5, 4)); scatter_nd(i(3, 5, 2), f(5), [3, 3]); index_select(f(3, 4), i(4, 5), 1)
index_sample(f(3, 4), i(4, 3, 2)); multiplex([f(4, 2), f(4, 2), f(4, 2)], i32(3, 4, 1)); where(c(3, 4) > 0)
nonzero(c(3, 4) > 0, True); argsort(c(3, 4)); argsort(c(3, 4, 2), 1, True); unique(i(4, 9))
unique_with_counts(i(4, 9), "int64"); shard_index(i(20, 6, 1), 20, 3, 1); gather_tree(i(9, 4, 2, 3), i(3, 4, 2, 3))
pad(f(2, 3), [0, 1, 2, 3], 0.5); pad(f(2, 3, 2, 2), [0, 0, 1, 0, 0, 2, 1, 1]); pad(lod(f(5, 2), 2, 3), [0, 0, 1, 0])
pad2d(f(2, 2, 4, 5), [0, 1, 2, 3], pad_value=2.0); pad2d(f(2, 2, 4, 5), [1, 2, 3, 0], "reflect")
pad2d(f(2, 4, 5, 2), [1, 2, 3, 0], "edge", data_format="NHWC"); pad_constant_like(c(3, 4), f(2, 2), 1.5)
crop(f(3, 5), [2, 3], [1, 2]); crop(f(3, 5), c(2, 2)); crop_tensor(f(3, 5), [-1, 2], [1, 2])
strided_slice(f(4, 6), [0, 1], [3, 0], [0, 9], [-1, 2]); reverse(f(2, 3), 1); reverse(f(2, 3), [0, 1])
flip(f(2, 3), [0]); roll(f(2, 3), 1); roll(f(2, 3), [1, -1], [0, 1]); expand_as(f(2, 1), c(4, 3))
log1p(p(3)); logsumexp(f(2, 3)); logsumexp(f(2, 3), 1, True); log_softmax(f(2, 3)); mish(f(2, 3) * 5)
clamp(f(2, 3), -0.2, 0.5); clip_by_norm(c(3, 4), 1.0); clip_by_norm(c(3), 9.0); l2_normalize(f(2, 3, 2), 1)
l2_normalize(f(2, 3), -1, 0.5); l2_normalize(f(3), 1); cos_sim(f(3, 4), f(3, 4)); cos_sim(f(3, 4), f(1, 4))
cos_sim(lod(f(5, 4), 2, 3), lod(f(5, 4), 2, 3)); cumsum(f(2, 3)); cumsum(f(4, 3), 0, True, True); cumsum(i32(4, 5), reverse=True)
addmm(f(2, 2), f(2, 3), f(3, 2), 0.5, 2.0); addcmul(f(2, 3), f(2, 3), f(2, 3), 0.5); bmm(f(2, 2, 3), f(2, 3, 2))
dot(f(2, 3), f(2, 3)); dot(f(3), f(3)); t(f(2, 3)); cross(f(3, 3), f(3, 3)); dist(f(2, 3), f(2, 3), 3)
kron(f(2, 2), f(2, 3)); trace(f(3, 4), 1); tril(f(3, 4), -1); triu(f(3, 4), 1); diag(c(3)); diag_embed(c(2, 2), 1)
meshgrid([c(2), c(3)]); allclose(c(3), c(3)); elementwise_equal(i(2, 5), i(2, 5)); has_inf(c(3)); has_nan(log(c(9)))
isfinite(c(3)); size(c(2, 3)); is_empty(c(2)); arange(1, 7, 2); linspace(0, 1, 5, "float32")
eye(2, 3, [2]); full([2], 3); full_like(c(2), 2.0); sampling_id(a(np.eye(4, dtype="float32")[[2, 0, 3]]))
group_norm(c(2, 4, 3, 3), 2); group_norm(f(2, 4, 3, 3), 2, 0.1, "w", "b", "tanh")
group_norm(f(2, 3, 3, 4), 2, 0.1, "w", "b", data_layout="NHWC"); instance_norm(f(2, 3, 4, 4))
spectral_norm(c(3, 4, 2), 1, 2); data_norm(c(4, 3)); inplace_abn(c(3, 2, 2, 2) * 1, "leaky_relu", act_alpha=0.2)
prelu(f(2, 3, 2, 2), "all"); prelu(f(2, 3, 2, 2), "channel"); prelu(f(2, 3, 2, 2), "element")
bilinear_tensor_product(f(3, 2), f(3, 4), 2, "tanh"); continuous_value_model(abs(c(3, 4)), c(3, 2))
log_loss(p(4, 1), c(4, 1)); log_loss(p(4, 1), c(4, 1), 0.1); smooth_l1(f(3, 4) * 2, f(3, 4))
smooth_l1(f(3, 2, 2), c(3, 2, 2), c(3, 2, 2), c(3, 2, 2), 3.0); huber_loss(f(6, 1), f(6, 1), 0.5)
mse_loss(f(3, 2), f(3, 2)); kldiv_loss(f(3, 4), c(3, 4)); kldiv_loss(f(3, 4), c(3, 4), "batchmean")
kldiv_loss(f(3, 4), c(3, 4), "none"); label_smooth(c(3, 4)); label_smooth(c(3, 4), c(1, 4), 0.3)
sigmoid_focal_loss(f(9, 3), i32(5, 9, 1) - 1, a([3], "int32")); sigmoid_focal_loss(f(4, 3), i32(4, 4, 1), a([0], "int32"), 1.5, 0.4)
dice_loss(p(2, 3, 4), i(4, 2, 3, 1)); npair_loss(f(4, 3), f(4, 3), a([0, 1, 0, 2], "float32"))
rank_loss(c(4, 1), f(4, 1), f(4, 1)); margin_rank_loss(sign(c(6, 1)), f(6, 1), f(6, 1)); bpr_loss(f(3, 4), i(4, 3, 1))
teacher_student_sigmoid_loss(f(4, 1), a([[-2], [-1], [0.3], [1.6]], "float32"))
center_loss(f(5, 3), i(3, 5, 1), 4, 0.5, None); mean_iou(i32(4, 3, 5), i32(3, 3, 5), 5)
hsigmoid(f(5, 3), i(6, 5, 1), 6); hsigmoid(f(5, 3), i(8, 5, 1), 8, bias_attr=False)
hsigmoid(f(2, 3), i(3, 2, 1), 3, None, None, None, a([[0, 2, -1], [1, 0, 2]]), a([[1, 0, -1], [0, 1, 1]]), True)
nce(f(3, 4), i(3, 3, 1), 3, num_neg_samples=2, sampler="custom_dist", custom_dist=[1e-7, 1 - 2e-7, 1e-7])
nce(f(3, 4), i(1, 3, 2), 2, c(3, 1), sampler="log_uniform"); nce(f(3, 4), i(1, 3, 1), 1)
sampled_softmax_with_cross_entropy(f(2, 5), a([[1], [3]]), 2, 1, True, True, a([[1, 0, 1], [3, 2, 4]]), abs(c(2, 3)))
add_position_encoding(f(2, 3, 6), 0.5, 2.0); add_position_encoding(c(2, 3, 2), 1.0, 1.0)
filter_by_instag(lod(c(5, 2), 2, 1, 2), lod(a([[1], [2], [3], [2]]), 2, 1, 1), a([2, 7]), True)
filter_by_instag(c(2, 2), lod(a([[1], [2], [3]]), 2, 1), a([7]), False, 3)
nets.glu(f(2, 4)); nets.scaled_dot_product_attention(f(2, 3, 4), f(2, 5, 4), f(2, 5, 6))
nets.scaled_dot_product_attention(f(2, 3, 4), f(2, 5, 4), f(2, 5, 6), 2); nets.sequence_conv_pool(lod(f(5, 2), 2, 3), 3, 3)
nets.simple_img_conv_pool(f(2, 2, 6, 6), 3, 3, 2, 2, act="relu")
nets.img_conv_group(f(2, 2, 4, 4), [3, 2], 2, conv_act="tanh", conv_with_batchnorm=[True, False], pool_stride=2)
contrib.partial_concat([f(2, 4), f(2, 4)], -3, 2); contrib.partial_sum([f(2, 4), f(2, 4)], 1, 2)
Normal(f(3), p(3)).log_prob(f(3)); Normal([0.0, 1.0], 2.0).entropy(); Normal(f(3), p(3)).kl_divergence(Normal(f(3), p(3)))
Uniform([-2.0, -3.0], 2.0).log_prob(c(2)); Categorical(f(2, 3)).entropy(); Categorical(f(3)).kl_divergence(Categorical(f(3)))
MultivariateNormalDiag(c(2), diag(abs(c(2)))).kl_divergence(MultivariateNormalDiag(c(2), diag(abs(c(2)))))
"""
COMMON = """
fc(f(2, 3, 4), 3, 2, act="softmax"); fc([f(2, 3), f(2, 2, 2)], 3, bias_attr=False); fc(f(2, 3, 4), 2, -1)
embedding(i(4, 6, 1), [4, 3], padding_idx=-1) * f(6, 3); fluid.embedding(i(4, 2, 3), [4, 2], padding_idx=1) * f(2, 3, 2)
batch_norm(f(4, 3), momentum=0.5); batch_norm(f(2, 2, 2, 3), "tanh", data_layout="NHWC")
batch_norm(f(2, 1, 2, 2), use_global_stats=True); layer_norm(f(2, 3, 4), True, False, 2, 0.001)
dropout(c(3, 4), 0.3, True); dropout(c(3, 4), 0.3, True, dropout_implementation="upscale_in_train")
swish(f(2, 3)); hard_sigmoid(f(9) * 4); relu6(f(9) * 9); elu(f(5), 0.2); gelu(f(5)); pow(p(4), 1.5)
leaky_relu(f(5)); hard_swish(f(9) * 5); selu(f(5)); stanh(f(4)); soft_relu(c(6), 0.5); softmax(f(2, 3, 2), axis=1)
elementwise_mul(f(2, 3, 4), f(2, 3), 0); elementwise_sub(f(2, 3, 4), f(3, 1), 1); elementwise_div(f(3), p(2, 3))
elementwise_pow(p(2, 3), f(3)); elementwise_max(f(2, 3), f(2), 0); elementwise_min(f(2, 3), f(1)); clip(f(9), -0.3, 0.4)
reduce_sum(f(2, 3, 4), [0, -1], True); reduce_mean(c(2, 3), keep_dim=True); reduce_min(f(2, 3), 1); softmax_with_cross_entropy(c(6, 3), i(3, 6, 1), ignore_index=1); reduce_prod(f(2, 3), 0)
reduce_mean(i32(9, 2, 3), 1); matmul(f(3), f(2, 3, 2)); matmul(f(2, 3, 2), f(3, 2), True, alpha=0.5); mul(f(2, 3, 2), f(6, 2))
concat([f(2, 1), f(2, 3)], -1); concat(split(f(2, 6), [1, -1, 2]), 1); stack([f(2), f(2)], -1); unstack(c(2, 3), 1)
squeeze(f(1, 3, 1), []); unsqueeze(f(2, 3), [0, -1]); flatten(f(2, 3, 2), 0); expand(f(2, 1), [2, 3]); transpose(f(2, 3), [1, 0])
slice(f(4, 5), [0, 1], [-3, 1], [99, -1]); gather(f(4, 2), a([[2], [0]])); topk(c(2, 5), 2); argmin(c(3, 4), -1)
cast(c(9) * 3, "int32"); scale(i(5, 3), 2.0, 1.0); range(0, 1, 0.3, "float32"); round(a([0.5, 1.5, -2.5], "float32"))
cross_entropy(p(4, 3), i(3, 4, 1), ignore_index=1); cross_entropy(p(2, 2, 3), abs(c(2, 2, 3)), True)
softmax_with_cross_entropy(c(2, 3, 2), i(3, 2, 1, 2), ignore_index=1, axis=1, return_softmax=True)
softmax_with_cross_entropy(f(2, 3), softmax(c(2, 3)), True); accuracy(c(9, 4), i(4, 9, 1), 2)
sigmoid_cross_entropy_with_logits(f(3, 4), cast(i(3, 3, 4), "float32"), 2, normalize=True)
"""
IMAGES = """
resize_bilinear(f(2, 2, 3, 5), [7, 4]); resize_bilinear(f(1, 2, 3, 5), [7, 4], align_corners=False)
resize_bilinear(f(1, 2, 3, 5), [7, 1], align_corners=False, align_mode=0); resize_bilinear(f(1, 2, 3, 5), scale=1.5)
resize_bilinear(f(1, 3, 5, 2), scale=1.7, align_corners=False, align_mode=0, data_format="NHWC")
resize_bilinear(f(1, 2, 3, 5), a([4, 6], "int32")); resize_bilinear(f(1, 2, 3, 5), [4, a([6], "int32")])
resize_bilinear(f(1, 2, 3, 5), [2, 2], actual_shape=a([4, 6], "int32")); resize_nearest(f(1, 2, 3, 5), scale=2.0)
resize_nearest(f(1, 2, 3, 5), [5, 9]); resize_nearest(f(1, 2, 7, 5), [3, 11], align_corners=False)
resize_nearest(f(1, 2, 3, 5), scale=a([2.0], "float32")); image_resize_short(f(1, 2, 4, 7), 6)
resize_trilinear(f(1, 2, 3, 2, 4), [4, 3, 3]); resize_trilinear(f(1, 2, 3, 2, 4), [1, 3, 7], None, None, None, False, 0)
interpolate(f(1, 2, 4, 5), [6, 7], resample="BICUBIC"); interpolate(f(1, 2, 4, 5), [6, 3], None, None, "BICUBIC", None, False)
adaptive_pool2d(f(2, 2, 5, 7), [2, 3], "avg"); adaptive_pool2d(f(2, 2, 5, 7), 3, require_index=True)
adaptive_pool3d(f(1, 2, 4, 5, 3), 2, "avg"); adaptive_pool3d(f(1, 2, 4, 5, 3), [3, 2, 1])
pool3d(f(1, 2, 4, 5, 3), 2, "max", 2, ceil_mode=True); pool3d(f(1, 2, 4, 5, 3), 3, "avg", 2, 1, exclusive=False)
pool3d(f(1, 4, 5, 3, 2), global_pooling=True, data_format="NDHWC"); pool3d(f(1, 2, 4, 5, 3), 2, "avg", 1, "SAME")
pool2d(f(1, 2, 6, 6), 3, "avg", 2, 1, ceil_mode=True, exclusive=False); pool2d(f(1, 2, 6, 7), 3, "max", 2, "SAME")
pool2d(f(1, 2, 6, 7), [2, 3], "avg", [1, 2], [0, 1, 2, 0]); conv2d(f(1, 4, 6, 5), 4, 3, 2, "SAME", groups=2)
conv2d(f(1, 5, 6, 2), 3, [1, 3], 1, [0, 1, 2, 0], 2, data_format="NHWC"); conv2d_transpose(f(1, 2, 3, 3), 4, None, 4, 1, 2, groups=2)
conv3d(f(1, 2, 4, 5, 3), 3, [3, 1, 2], [1, 2, 1], [1, 0, 0], act="tanh"); conv3d(f(1, 4, 3, 3, 3), 4, 3, 2, "SAME", groups=2)
conv3d_transpose(f(1, 2, 2, 3, 2), 3, None, 3, 1, 2); conv3d_transpose(f(1, 2, 2, 3, 2), 3, [5, 6, 4], stride=2)
affine_channel(f(2, 3, 2, 2), f(3), f(3), act="relu"); affine_channel(f(2, 2, 2, 3), f(3), f(3), "NHWC")
affine_channel(f(4, 3), f(3), f(3)); lrn(f(2, 6, 2, 2), 3, 2.0, 0.5); maxout(f(2, 6, 2, 2), 3)
pixel_shuffle(f(1, 8, 2, 3), 2); shuffle_channel(c(1, 6, 2, 2), 2); space_to_depth(f(2, 8, 4, 6), 2)
temporal_shift(f(6, 8, 2, 2), 3); unfold(f(2, 2, 4, 5), [2, 3], 2, [1, 0]); affine_grid(f(2, 2, 3), [2, 1, 3, 4])
grid_sampler(f(2, 2, 3, 4), f(2, 3, 4, 2) * 1.3); fsp_matrix(f(2, 3, 2, 2), f(2, 4, 2, 2))
similarity_focus(c(2, 3, 4, 5), 1, [0, 2]); similarity_focus(c(2, 3, 4, 5), 3, [1]); polygon_box_transform(c(2, 4, 2, 3))
deformable_conv(f(2, 2, 4, 4), f(2, 18, 4, 4), p(2, 9, 4, 4), 3, 3, 1, 1, 1, 1, 1, 1)
deformable_conv(f(2, 4, 5, 5), f(2, 16, 2, 2), None, 4, 2, 2, 0, 1, 2, 2, 1, modulated=False)
"""
DETECTION = """
prior_box(c(1, 1, 2, 3), c(1, 1, 20, 24), [4.0, 8.0], [6.0, 12.0], [2.0, 3.0], flip=True, clip=True)
prior_box(c(1, 1, 2, 3), c(1, 1, 20, 24), [4.0], [6.0], [2.0], steps=[5.0, 7.0], min_max_aspect_ratios_order=True)
density_prior_box(c(1, 1, 2, 3), c(1, 1, 22, 24), [2, 3], [4.0, 9.0], [1.0, 2.0])
density_prior_box(c(1, 1, 2, 3), c(1, 1, 22, 24), [2], [14.0], [1.0], clip=True, steps=[5.0, 8.0], flatten_to_2d=True)
anchor_generator(c(1, 1, 2, 3), [32.0, 50.0], [0.5, 1.0, 2.0], stride=[16.0, 8.0])
multi_box_head([f(2, 2, 3, 3), f(2, 2, 2, 2), f(2, 2, 1, 1)], c(2, 1, 30, 30), 30, 3, [[2.0], [2.0, 3.0], 2.0], 20, 90)
box_coder(boxes(1, 4), abs(c(4, 4)), boxes(1, 2, 1)); box_coder(boxes(9, 4), [0.1, 0.1, 0.2, 0.2], boxes(9, 3), box_normalized=False)
box_coder(boxes(1, 4), abs(c(4, 4)), c(2, 4, 4), "decode_center_size"); box_clip(boxes(40, 2, 3), info(2))
box_coder(boxes(9, 1, 2), [0.1, 0.1, 0.2, 0.2], c(3, 2, 4), "decode_center_size", False, axis=1)
iou_similarity(boxes(1, 2, 3), boxes(1, 4)); iou_similarity(boxes(9, 3), boxes(9, 4), False)
box_decoder_and_assign(boxes(20, 2, 3), abs(c(4)), c(5, 12), abs(c(5, 3)), 0.2)
yolo_box(c(2, 14, 3, 3), a([[90, 80], [70, 96]], "int32"), [10, 13, 30, 20], 2, 0.4, 32)
yolo_box(c(1, 14, 3, 3), a([[90, 80]], "int32"), [10, 13, 90, 70], 2, 0.1, 32, False, scale_x_y=1.2)
yolov3_loss(f(2, 14, 3, 3), abs(c(2, 2, 4)), i32(2, 2, 2), [10, 13, 30, 60, 70, 50], [1, 2], 2, 0.5, 32)
roi_pool(f(2, 2, 6, 7), boxes(12, 1, 2), 2, 3, 0.5); roi_align(f(2, 2, 6, 7), boxes(12, 1, 2), 2, 3, 0.5)
roi_align(f(2, 2, 6, 7), boxes(7, 2, 1), 2, 2, 1.0, 2); roi_align(c(2, 2, 6, 7), boxes(7, 3), rois_lod=a([0, 1, 3]))
deformable_roi_pooling(c(2, 2, 6, 7), boxes(14, 1, 2), c(3, 2, 2, 3), False, 0.5, [1, 1], 2, 3, None, 2)
deformable_roi_pooling(c(2, 2, 6, 7), boxes(16, 1, 2), c(3, 2, 1, 2), False, 0.5, [1, 1], 2, 2, [1, 2], 3, 0.5)
psroi_pool(f(2, 8, 6, 7), boxes(12, 1, 2), 2, 0.5, 2, 2); prroi_pool(c(2, 2, 6, 7), boxes(12, 1, 2), 0.5, 2, 3)
multiclass_nms(reshape(boxes(1, 16), [2, 8, 4]), c(2, 3, 8), 0.1, 5, 6); multiclass_nms(c(2, 3, 4), c(2, 2, 3), 2.0, 5, 6)
multiclass_nms(reshape(boxes(9, 16), [2, 8, 4]), c(2, 3, 8), -1.0, -1, -1, 0.6, False, 0.8, -1)
multiclass_nms(lod(a(corners(9, 21).reshape(7, 3, 4)), 3, 4), c(7, 3), -0.5, -1, 4, 0.3, False)
contrib.multiclass_nms2(reshape(boxes(1, 16), [2, 8, 4]), c(2, 3, 8), 0.1, 5, 6, return_index=True)
matrix_nms(reshape(boxes(1, 16), [2, 8, 4]), c(2, 3, 8), 0.1, 0.2, 5, 6, True, return_index=True)
detection_output(c(2, 8, 4), c(2, 8, 3), boxes(1, 8), abs(c(8, 4)), keep_top_k=5)
retinanet_detection_output([c(2, 6, 4), c(2, 3, 4)], [c(2, 6, 2), c(2, 3, 2)], [boxes(30, 6), boxes(30, 3)], info(2), 0.3, 4, 5)
generate_proposals(c(2, 2, 2, 3), c(2, 8, 2, 3), info(2), reshape(boxes(30, 12), [2, 3, 2, 4]), abs(c(2, 3, 2, 4)), 9, 4, 0.4, 6.0, return_rois_num=True)
distribute_fpn_proposals(boxes(90, 4, 5), 2, 3, 3, 32)
collect_fpn_proposals([boxes(9, 2, 3), boxes(9, 3, 1)], [lod(c(5, 1), 2, 3), lod(c(4, 1), 3, 1)], 2, 3, 6)
bipartite_match(lod(c(5, 6), 2, 3)); bipartite_match(lod(c(5, 6), 2, 3), "per_prediction", 0.3)
target_assign(lod(c(5, 3, 1), 2, 3), a([[1, -1, 0], [-1, 2, -1]], "int32"), lod(a([[1], [2]], "int32"), 1, 1), 7)
ssd_loss(f(2, 30, 4), f(2, 30, 3), boxes(1, 2, 1), lod(i32(2, 3, 1) + 1, 2, 1), boxes(1, 30), abs(c(30, 4)))
ssd_loss(f(2, 30, 4), f(2, 30, 3), boxes(1, 2, 3), lod(i32(2, 5, 1), 2, 3), boxes(1, 30), [0.1, 0.1, 0.2, 0.2], 2, 0.35, 1.5, 0.2, 2.0, 0.5, normalize=False)
rpn_target_assign(f(2, 40, 4), f(2, 40, 1), boxes(30, 40), c(40, 4), boxes(20, 2, 3), crowd(2, 3), info(2), 12, 2.0, 0.25, 0.4, 0.3, False)
rpn_target_assign(c(2, 9, 4), f(2, 9, 1), boxes(30, 9), c(9, 4), boxes(20, 2, 3), crowd(2, 3), info(2), 256, -1.0, 0.5, 0.7, 0.6, False)
retinanet_target_assign(f(2, 40, 4), f(2, 40, 3), boxes(30, 40), c(40, 4), boxes(20, 2, 3), lod(i32(3, 5, 1) + 1, 2, 3), crowd(2, 3), info(2), 3, 0.4, 0.2)
generate_proposal_labels(boxes(30, 20, 15), lod(i32(2, 5, 1) + 1, 2, 3), crowd(2, 3), boxes(20, 2, 3), info(2), 12, 0.4, 0.3, 0.3, class_nums=3, use_random=False)
generate_proposal_labels(boxes(30, 9, 8), lod(i32(2, 5, 1) + 1, 2, 3), crowd(2, 3), boxes(20, 2, 3), info(2), 64, 0.4, 0.3, 0.3, 0.0, [0.1, 0.2, 0.3, 0.4], 2, False, True, True)
generate_mask_labels(info(2), lod(i32(2, 3, 1) + 1, 2, 1), lod(i32(1, 3, 1), 2, 1), lod(a(corners(20, 10).reshape(20, 2)), [2, 1], [2, 1, 1], [4, 5, 6, 5]), boxes(30, 4, 3), lod(a([[1], [0], [2], [1], [2], [0], [1]], "int32"), 4, 3), 3, 7)
detection.detection_map(found(20, 15), truth(0, 4, 5), 3, 0, 0.2); detection.detection_map(found(20, 15), truth(1, 4, 5), 3, 0, 0.2, False, ap_version="11point")
metrics.DetectionMAP(found(20, 15), lod(i32(2, 7, 1) + 1, 3, 4), boxes(1, 3, 4), None, 3, 0, 0.2).get_map_var()
"""
CASES = [case for line in (COMMON + DENSE + IMAGES + DETECTION).splitlines() for case in line.split("; ") if case]


def makers(fluid, feeds, wanted):
    """The names that cases use."""
    random = np.random.RandomState(1)

    def a(values, dtype=None):
        array = np.array(values, dtype)
        feeds[f"x{len(feeds)}"] = array
        return fluid.data(f"x{len(feeds) - 1}", array.shape, array.dtype.name)

    def lod(x, *lengths):
        levels = list(lengths) if isinstance(lengths[0], list) else [list(lengths)]
        if x.name not in feeds:
            return fluid.layers.lod_reset(x, lod(c(x.shape[0], 1), *lengths))
        made = fluid.data(f"{x.name}s", [None, *x.shape[1:]], x.dtype, len(levels))
        feeds[made.name] = fluid.create_lod_tensor(feeds[x.name], levels, fluid.CPUPlace())
        made.stop_gradient, wanted[:] = x.stop_gradient, [made if each is x else each for each in wanted]
        return made

    def c(*shape, low=-1):
        return a(random.uniform(low, 1, shape), "float32")

    def f(*shape, low=-1):
        wanted.append(c(*shape, low=low))
        wanted[-1].stop_gradient = False
        return wanted[-1]

    def corners(side, count):
        low = random.uniform(0, 0.5, (count, 2))
        return (np.hstack([low, low + random.uniform(0.2, 0.5, (count, 2))]) * side).astype("float32")

    def boxes(side, *counts, before=()):
        x = a(np.column_stack([*before, corners(side, sum(counts))]), "float32")
        return lod(x, *counts) if len(counts) > 1 else x

    def found(*counts):
        return boxes(1, *counts, before=[random.randint(1, 3, sum(counts)), random.rand(sum(counts))])

    def truth(has_difficult, *counts):
        columns = [random.randint(1, 3, sum(counts)), np.arange(sum(counts)) % 3 == 0]
        return boxes(1, *counts, before=columns[: 1 + has_difficult])

    names = {name: getattr(fluid.layers, name) for name in dir(fluid.layers)}
    names.update(locals(), np=np, nets=fluid.nets, contrib=fluid.contrib, metrics=fluid.metrics)
    names.update(
        p=lambda *shape: f(*shape, low=0.1),
        i=lambda high, *shape: a(random.randint(0, high, shape), "int64"),
        i32=lambda high, *shape: a(random.randint(0, high, shape), "int32"),
        info=lambda count: a([[28, 25, 1.5], [24, 30, 1.2]][:count], "float32"),
        crowd=lambda *counts: lod(a(np.arange(sum(counts))[:, None] == sum(counts) - 1, "int32"), *counts),
    )
    return names


def flat(results):
    return [x for each in results for x in flat(each)] if isinstance(results, (list, tuple)) else [results]


def weights(shape, seed):
    return np.random.RandomState(seed).uniform(0.2, 1, shape) * np.random.RandomState(seed + 1).choice([-1, 1], shape)


def run(fluid, case):
    """The results and their LoD, the gradients of inputs and parameters, and the parameters that a run changes."""
    feeds, wanted, layers = {}, [], fluid.layers
    results = flat(eval(case, makers(fluid, feeds, wanted)))
    count = len(results)
    program, executor = fluid.default_main_program(), fluid.Executor(fluid.CPUPlace())
    params = [param for param in program.all_parameters() if not re.match(r"nce_0.w_[123]|dn\.", param.name)]
    if wanted:
        first = results[:2] if "target_assign" in case or "head" in case else results[:1]
        loss = layers.sums([layers.reduce_sum(layers.sin(x + 0.3)) for x in first])
        results += fluid.gradients(loss, wanted + [each for each in params if not each.stop_gradient])
    executor.run(fluid.default_startup_program())
    stored = [fluid.global_scope().find_var(param.name).get_tensor() for param in params]
    for param, tensor in zip(params, stored):
        value = weights(param.shape, len(param.name)).astype("float32")
        tensor.set(abs(value) if param.name == "batch_norm_0.w_2" else value, fluid.CPUPlace())
    fetched = executor.run(program, feeds, results, return_numpy=False)
    changed = [tensor for param, tensor in zip(params, stored) if param.stop_gradient]
    return [*map(np.array, fetched + changed), [tensor.lod() for tensor in fetched[:count]]]


if __name__ == "__main__":
    from paddle import fluid

    recorded.write(__file__, {case: apart(fluid, run, case) for case in CASES})
