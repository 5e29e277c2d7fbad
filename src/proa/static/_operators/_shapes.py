"""Making, moving and picking elements."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core import indexing
from proa._engine.core.tensor import Tensor, from_array
from proa._lib.interchange.table import rule
from proa._lib.programs.structured import TensorList, carried
from proa.nn import functional


def _full(shape: Sequence[int], value: Any, dtype: Any) -> Tensor:
    if dtype.is_integer:  # A file has a double, and the largest integer does not survive that.
        value = min(max(int(value), dtype.limits[0]), dtype.limits[1])
    return tensor.full(shape, value, dtype)


def _full_like(x: Tensor, value: Any = 0, dtype: Any = None) -> Tensor:
    return _filled_with(value, x.shape, dtype or x.dtype)


def _filled_with(value: Any, shape: Sequence[int], dtype: Any) -> Tensor:
    if not isinstance(value, Tensor):
        return _full(shape, value, dtype)
    return indexing.expanded(tensor.cast(tensor.reshape(value, []), dtype), tuple(shape))


def _like_batch(x: Tensor, shape: Any, dtype: Any, value: Any, input_dim_idx: int, output_dim_idx: int) -> Tensor:
    return _full([*shape[:output_dim_idx], x.shape[input_dim_idx], *shape[output_dim_idx + 1 :]], value, dtype)


def _constant(values: Sequence[Any], dtype: Any, shape: Sequence[int] = (-1,)) -> Tensor:
    return from_array(np.array(values).astype(dtype.numpy).reshape(shape))


def _seeded(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def draw(*args: Any, seed: int = 0, **options: Any) -> Tensor:
        if seed:
            raise NotImplementedError(f"An operator that draws with its own seed={seed} is not supported.")
        return function(*args, **options)

    return draw


rule("full", "", _full, "shape value! dtype -place")
rule("full_like", ".%", _full_like, "dtype -place")
rule("empty_like", ".", _full_like, "dtype -place")
rule("fill", ".%", _full_like)
rule("empty", "#", tensor.zeros, "dtype -place")
rule("full_with_tensor", "%#", _filled_with, "dtype")
rule("full_batch_size_like", ".", _like_batch, "shape dtype value! input_dim_idx output_dim_idx -place")
rule("full_int_array", "", _constant, "value:values! dtype -place")
rule("assign_value", "", _constant, "shape dtype values! -place")
rule("arange", "$$$", tensor.arange, "dtype -place")
rule("linspace", "$$$", tensor.linspace, "dtype -place")
rule("eye", "$$", lambda rows, columns, dtype: tensor.eye(int(rows), int(columns), dtype), "dtype -place")
rule("one_hot", ".$", lambda x, classes: functional.one_hot(x, int(classes)))
rule(
    "sequence_mask",
    ".$",
    lambda x, most, dtype: functional.sequence_mask(x, None if most < 0 else int(most), dtype),
    "out_dtype:dtype",
)
rule(
    "uniform",
    "#$$",
    _seeded(lambda shape, low, high, dtype: tensor.uniform(shape, dtype, low, high)),
    "dtype seed -place",
)
rule(
    "gaussian",
    "#",
    _seeded(lambda shape, mean, std, dtype: tensor.randn(shape, dtype) * std + mean),
    "mean std seed dtype -place",
)
rule("randint", "#", lambda shape, low, high, dtype: tensor.randint(low, high, shape, dtype), "low high dtype -place")
rule("multinomial", ".$", lambda x, count, replacement: tensor.multinomial(x, int(count), replacement), "replacement")
rule("shape", ".", lambda x: from_array(np.array(x.shape, np.int32)))
rule("shape64", ".", tensor.shape)
rule("numel", ".", tensor.numel)
rule("is_empty", ".", tensor.is_empty)
rule("assign share_data", ".", carried)
rule("memcpy", ".", carried, "-dst_place_type")
rule("cast", ".", tensor.cast, "dtype")


def _squeeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    return tensor.squeeze(x, axes or None)


def _index(rank: int, axes: Any, starts: Any, ends: Any, steps: Any, dropped: Any = (), added: Any = ()) -> Any:
    index: list[Any] = [slice(None)] * rank
    for axis, start, end, step in zip(axes, starts, ends, steps):
        index[axis] = start if axis in dropped else slice(start, end, step)
    for place, axis in enumerate(added):
        index.insert(axis + place, None)
    return tuple(index)


def _slice(x: Tensor, starts: Any, ends: Any, axes: Any, decrease_axis: Any = ()) -> Tensor:
    if isinstance(x, TensorList):
        return x.items[starts[0]] if decrease_axis else TensorList(x.items[starts[0] : ends[0]])
    return x[_index(x.ndim, axes, starts, ends, [1] * len(axes), decrease_axis)]


def _set(x: Tensor, value: Tensor, *bounds: Any, axes: Any, decrease_axes: Any = (), none_axes: Any = ()) -> Tensor:
    return indexing.assigned(x, _index(x.ndim, axes, *bounds, decrease_axes, none_axes), value)  # type: ignore[call-arg]


def _set_numbers(x: Tensor, *bounds: Any, shape: Any, values: Any, **axes: Any) -> Tensor:
    return _set(x, _constant(values, x.dtype, shape), *bounds, **axes)


def _gather(x: Tensor, index: Tensor, axis: int) -> Tensor:
    index = tensor.flatten(index) if index.ndim == 2 else index
    return x[(*[slice(None)] * (int(axis) % x.ndim), index)]


def _put_along_axis(
    x: Tensor, indices: Tensor, values: Tensor, axis: int, reduce: str, include_self: bool = True
) -> Any:
    return tensor.put_along_axis(x, indices, values, axis, reduce, include_self, broadcast=False)


def _pad3d(x: Tensor, paddings: Any, mode: str, value: float, data_format: str) -> Tensor:
    return functional.pad(x, paddings, mode, value if x.dtype.is_float else int(value), data_format)


_SET = "axes! decrease_axes! none_axes!"
rule("reshape", ".#", tensor.reshape)
rule("flatten", ".", tensor.flatten, "start_axis stop_axis")
rule("squeeze", ".#", _squeeze)
rule("unsqueeze", ".#", tensor.unsqueeze)
rule("transpose", ".", tensor.transpose, "perm")
rule("expand", ".#", tensor.expand)
rule("expand_as", "..", lambda x, y, shape: tensor.expand(x, shape if y is None else y.shape), "target_shape:shape!")
rule("broadcast_tensors", "*", tensor.broadcast_tensors)
rule("tile", ".#", tensor.tile)
rule("repeat_interleave", ".", tensor.repeat_interleave, "repeats axis -output_size!")
rule("repeat_interleave_with_tensor_index", "..", tensor.repeat_interleave, "axis -output_size!")
rule("meshgrid", "*", lambda xs: tensor.meshgrid(*xs))
rule("concat", "*$", lambda xs, axis: tensor.concat(xs, int(axis)))
rule("stack", "*", tensor.stack, "axis")
rule("split", ".#$", lambda x, sections, axis: tensor.split(x, sections, int(axis)))
rule("split_with_num", ".$", lambda x, axis, num: tensor.split(x, num, int(axis)), "num")
rule("unbind", ".", tensor.unbind, "axis")
rule("unstack", ".", tensor.unstack, "axis -num")
rule("flip", ".", tensor.flip, "axis")
rule("roll", ".#", lambda x, shifts, axis: tensor.roll(x, shifts, axis or None), "axis!")
rule("tril", ".", tensor.tril, "diagonal")
rule("triu", ".", tensor.triu, "diagonal")
rule("diag", ".", tensor.diag, "offset padding_value")
rule("diagonal", ".", tensor.diagonal, "offset axis1 axis2")
rule("pad", ".$", lambda x, value, paddings: functional.pad(x, paddings, value=value), "paddings")
rule("pad3d", ".#", _pad3d, "mode pad_value:value! data_format")
rule("slice", ".##", _slice, "axes! -infer_flags! decrease_axis!")
rule("strided_slice", ".###", lambda x, *bounds, axes: tensor.strided_slice(x, axes, *bounds), "axes")
rule("set_value", ".###", _set_numbers, f"{_SET} shape! values!")
rule("set_value_with_tensor", "..###", _set, _SET)
rule("gather", "..$", _gather)
rule("index_select", "..", _gather, "axis")
rule("gather_nd", "..", tensor.gather_nd)
rule("index_sample", "..", tensor.index_sample)
rule("take_along_axis", "..", functools.partial(tensor.take_along_axis, broadcast=False), "axis")
rule("put_along_axis", "...", _put_along_axis, "axis reduce include_self")
rule("scatter", "...", tensor.scatter, "overwrite")
rule("scatter_nd_add", "...", tensor.scatter_nd_add)
rule("index_add", "...", lambda x, index, value, axis: tensor.index_add(x, index, axis, value), "axis")
rule("index_put", ".*.", tensor.index_put, "accumulate")
rule("masked_select", "..", tensor.masked_select)
rule("nonzero", ".", tensor.nonzero)
rule("gather_tree", "..", functional.gather_tree)
