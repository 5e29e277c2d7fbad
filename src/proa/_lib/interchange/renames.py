"""The names that operators had in Paddle 1.x and 2.x, where they are otherwise those of Paddle 3."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from proa._engine.ir import dtypes
from proa._lib.files.variables import DTYPES
from proa._lib.interchange import table

# A row is: old names > the new one, if it differs | inputs | outputs | attributes.
# An input is the first that is there of some slots, lists of slots (*), attributes and a default (=).
# An attribute is renamed as old:new, or has no effect as -old.
_ROWS = """
abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh digamma erf erfinv exp expm1 floor lgamma | X | Out |
log log10 log1p log2 logical_not reciprocal rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc round | X | Out |
relu silu softsign logsigmoid tanh_shrink celu elu selu gelu leaky_relu softplus thresholded_relu stanh | X | Out |
log_softmax maxout logit flip assign share_data is_empty | X | Out |
isnan_v2 > isnan | X | Out |
isinf_v2 > isinf | X | Out |
isfinite_v2 > isfinite | X | Out |
inverse | Input | Output |
relu6 | X | Out | -threshold
swish | X | Out | -beta
mish | X | Out | -threshold
hard_swish > hardswish | X | Out | -threshold -scale -offset
hard_sigmoid > hardsigmoid | X | Out |
hard_shrink > hardshrink | X | Out |
softshrink | X | Out | lambda:threshold
brelu > hardtanh | X | Out |
softmax | X | Out | -data_format
elementwise_add > add | X Y | Out |
elementwise_sub > subtract | X Y | Out |
elementwise_mul > multiply | X Y | Out |
elementwise_div > divide | X Y | Out |
elementwise_max > maximum | X Y | Out |
elementwise_min > minimum | X Y | Out |
elementwise_mod > remainder | X Y | Out |
elementwise_floordiv > floor_divide | X Y | Out |
elementwise_pow equal not_equal less_than less_equal greater_than greater_equal logical_and logical_or | X Y | Out |
logical_xor bitwise_and bitwise_or bitwise_xor bmm dot kron equal_all remainder | X Y | Out |
elementwise_fmax > fmax | X Y | Out |
elementwise_fmin > fmin | X Y | Out |
atan2 | X1 X2 | Out |
mv | X Vec | Out |
lerp | X Y Weight | Out |
cross | X Y | Out | dim:axis
dist | X Y | Out |
addmm | Input X Y | Out | Alpha:alpha Beta:beta
isclose allclose | Input Other Rtol/rtol Atol/atol | Out |
pow | X | Out | factor:y
scale | X ScaleTensor/scale=1 | Out |
increment | X | Out | step:value
clip | X Min/min Max/max | Out |
sum > add_n | X* | Out |
where | Condition X Y | Out |
matmul_v2 > matmul | X Y | Out | trans_x:transpose_x trans_y:transpose_y
einsum | Operands* | Out |
reduce_sum > sum | X dim | Out | keep_dim:keepdim out_dtype:dtype -in_dtype
reduce_mean > mean | X dim | Out | keep_dim:keepdim -out_dtype -in_dtype
reduce_max > max | X dim | Out | keep_dim:keepdim -out_dtype -in_dtype
reduce_min > min | X dim | Out | keep_dim:keepdim -out_dtype -in_dtype
reduce_prod > prod | X dim | Out | keep_dim:keepdim -out_dtype -in_dtype
frobenius_norm | X dim | Out | -out_dtype -in_dtype
reduce_all > all | X | Out | dim:axis keep_dim:keepdim -out_dtype -in_dtype
reduce_any > any | X | Out | dim:axis keep_dim:keepdim -out_dtype -in_dtype
reduce_amax > amax | X | Out | dim:axis keep_dim:keepdim -out_dtype -in_dtype
reduce_amin > amin | X | Out | dim:axis keep_dim:keepdim -out_dtype -in_dtype
logsumexp p_norm cumprod | X | Out |
trace diagonal | Input | Out |
arg_max > argmax | X axis | Out |
arg_min > argmin | X axis | Out |
cumsum | X axis=-1 | Out |
cummax cummin | x | out indices |
argsort kthvalue | X | Out Indices |
top_k_v2 > topk | X K/k | Out Indices |
searchsorted | SortedSequence Values | Out |
bincount | X Weights minlength | Out |
unique | X | Out Indices Index Counts |
fill_constant > full_with_tensor | ValueTensor/value ShapeTensor/ShapeTensorList*/shape | Out |
fill_any_like > full_like | X value=0 | Out |
fill_zeros_like > full_like | X value=0 | Out |
fill_constant_batch_size_like > full_batch_size_like | Input | Out |
empty | ShapeTensor/ShapeTensorList*/shape | Out |
assign_value | | Out |
range > arange | Start End Step | Out |
linspace | Start Stop Num | Out |
eye | num_rows num_columns | Out |
one_hot_v2 > one_hot | X depth_tensor/depth | Out | -dtype
sequence_mask | X MaxLenTensor/maxlen | Y |
uniform_random > uniform | ShapeTensor/ShapeTensorList*/shape min max | Out | -diag_val
gaussian_random > gaussian | ShapeTensor/ShapeTensorList*/shape | Out |
randint | ShapeTensor/ShapeTensorList*/shape | Out |
multinomial | X num_samples | Out |
shape | Input | Out |
size > numel | Input | Out |
cast | X | Out | out_dtype:dtype -in_dtype
reshape2 > reshape | X ShapeTensor*/Shape/shape | Out |
flatten_contiguous_range > flatten | X | Out |
squeeze2 > squeeze | X axes | Out |
unsqueeze2 > unsqueeze | X AxesTensorList*/AxesTensor/axes | Out |
transpose2 > transpose | X | Out | axis:perm -data_format
expand_v2 > expand | X Shape/expand_shapes_tensor*/shape | Out |
expand_as_v2 > expand_as | X Y | Out |
tile | X RepeatTimes/repeat_times_tensor*/repeat_times | Out |
repeat_interleave | X | Out | Repeats:repeats dim:axis
meshgrid broadcast_tensors | X* | Out* |
concat | X* AxisTensor/axis | Out |
stack | X* | Y |
split | X SectionsTensorList*/sections AxisTensor/axis | Out* |
unbind | X | Out* |
unstack | X | Y* |
roll | X ShiftsTensor/shifts | Out |
tril_triu > tril | X | Out |
diag_v2 > diag | X | Out |
pad | X pad_value=0 | Out |
pad3d | X Paddings/paddings | Out | value:pad_value
slice | Input StartsTensor/StartsTensorList*/starts EndsTensor/EndsTensorList*/ends | Out |
set_value | Input StartsTensorList*/starts EndsTensorList*/ends StepsTensorList*/steps | Out | -dtype
gather | X Index Axis/axis=0 | Out | -overwrite
index_select | X Index | Out | dim:axis
gather_nd index_sample | X Index | Out |
take_along_axis | Input Index | Result | Axis:axis
put_along_axis | Input Index Value | Result | Axis:axis Reduce:reduce Include_self:include_self
scatter | X Ids Updates | Out |
scatter_nd_add | X Index Updates | Out |
index_add | X Index AddValue | Out |
index_put | x indices* value | out |
masked_select | X Mask | Y |
where_index > nonzero | Condition | Out |
gather_tree | Ids Parents | Out |
conv2d depthwise_conv2d conv3d | Input Filter | Output |
conv2d_transpose depthwise_conv2d_transpose | Input Filter output_size | Output |
conv3d_transpose | Input Filter | Output |
pool2d | X ksize | Out |
pool3d | X | Out | ksize:kernel_size
max_pool2d_with_index | X | Out Mask | ksize:kernel_size
nearest_interp_v2 > nearest_interp | X OutSize SizeTensor* Scale | Out | data_layout:data_format
linear_interp_v2 > linear_interp | X OutSize SizeTensor* Scale | Out | data_layout:data_format
bilinear_interp_v2 > bilinear_interp | X OutSize SizeTensor* Scale | Out | data_layout:data_format
bicubic_interp_v2 > bicubic_interp | X OutSize SizeTensor* Scale | Out | data_layout:data_format
trilinear_interp_v2 > trilinear_interp | X OutSize SizeTensor* Scale | Out | data_layout:data_format
batch_norm sync_batch_norm > batch_norm | X Mean Variance Scale Bias | Y | data_layout:data_format
layer_norm instance_norm | X Scale Bias | Y |
group_norm | X Scale Bias | Y | data_layout:data_format
prelu | X Alpha | Out |
dropout | X Seed dropout_prob | Out | dropout_implementation:mode
lookup_table_v2 > embedding | Ids W | Out | is_sparse:sparse -remote_prefetch
bilinear_tensor_product > bilinear | X Y Weight Bias | Out |
rnn | Input PreState* WeightList* SequenceLength None | Out None State* |
grid_sampler > grid_sample | X Grid | Output |
affine_grid | Theta OutputShape/output_shape | Output |
pixel_shuffle pixel_unshuffle channel_shuffle temporal_shift | X | Out |
unfold fold | X | Y |
roi_align roi_pool | X ROIs RoisNum | Out |
nms | Boxes | KeepBoxesIdxs | iou_threshold:threshold
multiclass_nms3 | BBoxes Scores RoisNum | Out Index NmsRoisNum |
matrix_nms | BBoxes Scores | Out Index RoisNum |
generate_proposals_v2 > generate_proposals | Scores BboxDeltas ImShape Anchors Variances | RpnRois RpnRoiProbs
    RpnRoisNum | pre_nms_topN:pre_nms_top_n post_nms_topN:post_nms_top_n
distribute_fpn_proposals | FpnRois RoisNum | MultiFpnRois* MultiLevelRoIsNum* RestoreIndex |
box_coder | PriorBox PriorBoxVar TargetBox | OutputBox |
prior_box | Input Image | Boxes Variances |
yolo_box | X ImgSize | Boxes Scores |
deformable_conv deformable_conv_v1 > deformable_conv | Input Offset Filter Mask | Output |
write_to_array > array_write_ | Array X I | Out |
read_from_array > array_read | X I | Out |
lod_array_length > array_length | X | Out |
tensor_array_to_tensor > array_to_tensor | X | Out OutIndex |
select_input | Mask First Second | Out |
quantize_linear dequantize_linear | X Scale ZeroPoint InAccum InState | Y | -moving_rate
fake_quantize_dequantize_abs_max fake_channel_wise_quantize_dequantize_abs_max | X | Out |
fake_quantize_dequantize_moving_average_abs_max | X InScale InAccum InState | Out |
moving_average_abs_max_scale > assign | X | Out | -moving_rate
strided_slice | Input StartsTensor/StartsTensorList*/starts EndsTensor/EndsTensorList*/ends
    StridesTensor/StridesTensorList*/strides | Out | -infer_flags
"""
_NUMBERS = ("values", "bool_values", "int32_values", "int64_values", "fp16_values", "fp32_values", "fp64_values")
_BROADCASTING = ("elementwise_", "equal", "not_equal", "less_", "greater_", "remainder", "bitwise_")


class _Row(NamedTuple):
    kind: str
    inputs: list[str]
    outputs: list[str]
    attrs: list[str]


def _rows() -> dict[str, _Row]:
    rows: dict[str, _Row] = {}
    for line in _ROWS.replace("\n    ", " ").strip().splitlines():
        names, *rest = line.split("|")
        old, _, new = names.partition(">")
        rows |= {name: _Row(new.strip() or name, *map(str.split, rest)) for name in old.split()}
    return rows


ROWS = _rows()


class Renamed(NamedTuple):
    kind: str
    inputs: list[Any]
    attrs: dict[str, Any]
    slots: list[str]  # of the outputs, with * for a list


def dtype_of(attribute: Any) -> dtypes.DType | None:
    """The dtype that an attribute gives, perhaps by its number in a file, where -1 is none."""
    if isinstance(attribute, int):
        return None if attribute < 0 else dtypes.as_dtype(DTYPES.get(attribute, attribute))
    return dtypes.as_dtype(attribute)


def renamed(old: str, slots: Mapping[str, Sequence[Any]], attributes: Mapping[str, Any]) -> Renamed | None:
    """None unless the table has such an operator, with all the inputs and attributes that this one has."""
    if (row := ROWS.get(old)) is None:
        return None
    given = {slot: list(items) for slot, items in slots.items() if len(items)}
    attrs, kind, inputs = dict(attributes), row.kind, list[Any]()
    if text := attrs.pop("str_value", None):  # which has all the digits
        attrs["value"] = int(text) if text.lstrip("-").isdigit() else float(text)
    if old == "select_input" and len(given.get("X", ())) == 2:
        given["First"], given["Second"] = ([item] for item in given.pop("X"))
    if old in ("isclose", "allclose"):
        attrs |= {name: float(attrs[name]) for name in ("rtol", "atol") if name in attrs}
    if attrs.get("reduce_all") and "dim" in attrs:
        attrs["dim"] = []
    if old.startswith("reduce_") and kind != "prod":
        attrs.pop("reduce_all", None)
    for entry in row.inputs:
        names, _, default = entry.partition("=")
        found = []
        for name in names.split("/"):
            if (items := given.pop(name.rstrip("*"), None)) is not None:
                found.append(items if name.endswith("*") or len(items) > 1 else items[0])
            found += [attrs.pop(name)] if name in attrs else []
        inputs.append(found[0] if found else int(default) if default else None)
    for entry in row.attrs:
        name, _, new = entry.lstrip("-").partition(":")
        if (item := attrs.pop(name, None)) is not None and new:
            attrs[new] = item
    attrs |= {name: dtype_of(attrs[name]) for name in ("dtype", "out_dtype") if name in attrs}
    if old in ("assign_value", "set_value"):
        attrs["values"] = next(filter(None, [attrs.pop(name, None) for name in _NUMBERS]), [])
    if old.startswith(_BROADCASTING) and attrs.get("axis", -1) == -1:
        attrs.pop("axis", None)
    elif old.startswith(_BROADCASTING) and attrs["axis"] == abs(inputs[0].ndim - inputs[1].ndim):
        del attrs["axis"]
    elif old.startswith(_BROADCASTING):  # 0 too must count as unknown.
        return None
    if (
        old == "fill_constant"
        and isinstance(inputs[0], int | float)
        and isinstance(inputs[1], list)
        and all(type(n) is int for n in inputs[1])
    ):
        kind, inputs, attrs = "full", [], attrs | {"value": inputs[0], "shape": inputs[1]}
    elif old == "set_value" and "ValueTensor" in given:
        kind, inputs = "set_value_with_tensor", [inputs[0], *given.pop("ValueTensor"), *inputs[1:]]
        attrs = {name: item for name, item in attrs.items() if name not in ("shape", "values")}
    elif old == "split" and attrs.get("num"):
        kind, inputs = "split_with_num", [inputs[0], inputs[2]]
    elif old == "repeat_interleave" and "RepeatsTensor" in given:
        kind, inputs = "repeat_interleave_with_tensor_index", [*inputs, *given.pop("RepeatsTensor")]
    elif old == "strided_slice" and all(isinstance(each, list) for each in inputs[2:]):  # Backwards, -1 was no end.
        inputs[2] = [
            -(2**31) if end == -1 and isinstance(step, int) and step < 0 else end for end, step in zip(*inputs[2:])
        ]
    elif old == "tril_triu":
        kind = "tril" if attrs.pop("lower", True) else "triu"
    elif old == "range":
        attrs["dtype"] = inputs[0].dtype
    elif old == "eye" and inputs[1] == -1:
        inputs[1] = inputs[0]
    table.rules()
    return None if given or table.unknown_attributes(kind, attrs) else Renamed(kind, inputs, attrs, row.outputs)
