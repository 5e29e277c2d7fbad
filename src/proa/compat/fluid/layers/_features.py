"""Layers for recommenders and for the inputs of a Transformer."""

from __future__ import annotations

import numpy as np

from proa._engine.core.primitives.lookup import take
from proa._engine.core.tensor import Tensor, filled, from_array
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.programs.op import op
from proa._lib.programs.ragged import LoD, Ragged, row_wise, with_lod
from proa._lib.programs.results import Result, declares, detached
from proa._lib.unsupported import unsupported
from proa.compat.fluid.layers._by_image import by_image, counts_of
from proa.compat.fluid.layers._creation import assign

__all__ = [
    "add_position_encoding", "filter_by_instag", "merge_selected_rows", "get_tensor_from_selected_rows", "hash", "load",
]  # fmt: skip

hash = unsupported("paddle.fluid.layers.hash", "hash the ids in the reader.")
load = unsupported("paddle.fluid.layers.load", "use fluid.io.load_vars.")


@op
def add_position_encoding(input: Tensor, alpha: float, beta: float, name: str | None = None) -> Tensor:
    """alpha * input + beta * the sines, then the cosines, of each step of [batch, steps, width] or of a sequence."""
    half, is_odd = divmod(input.shape[-1], 2)
    if is_odd or input.ndim != (2 if type(input) is Ragged else 3):
        raise ShapeError(f"add_position_encoding: {input.shape} must be steps of an even width, in a batch or a LoD.")
    lengths = counts_of(input) if type(input) is Ragged else [input.shape[1]]
    steps = np.concatenate([np.arange(length) for length in lengths])
    angles = steps[:, None] / 1e4 ** (np.arange(half) / (half - 1) if half > 1 else np.ones(1))
    waves = from_array((np.hstack([np.sin(angles), np.cos(angles)]) * beta).astype(input.dtype.numpy))
    return row_wise(lambda x, y: x * alpha + y, 2, input, waves)


@op
@declares(lambda given: [Result([-1, given.ins.shape[1]], given.ins.dtype, 1), detached([-1, 1], "float32", 1)])
def filter_by_instag(
    ins: Tensor, ins_tag: Tensor, filter_tag: Tensor, is_lod: bool, out_val_if_empty: float = 0
) -> list[Tensor]:
    """The sequences, or rows, that have a tag in `filter_tag`, and a weight of 1 for each.

    If none has, it gives one row of `out_val_if_empty` with the weight 0.
    """
    lengths = np.array(counts_of(ins) if is_lod else [1] * ins.shape[0])
    tags = by_image("filter_by_instag", len(lengths), ins_tag)
    is_kept = np.array([np.isin(own, filter_tag.numpy()).any() for (own,) in tags])
    if is_kept.any():
        rows, lengths = take(ins, from_array(np.flatnonzero(is_kept.repeat(lengths))), axis=0), lengths[is_kept]
    else:
        rows, lengths = filled(Spec((1, ins.shape[1]), ins.dtype), out_val_if_empty), np.ones(1, int)
    weights = from_array(np.full((len(lengths), 1), is_kept.any(), np.float32))
    return [with_lod(rows, LoD.of_lengths([lengths.tolist()])), with_lod(weights, LoD([range(len(lengths) + 1)]))]


def merge_selected_rows(x: Tensor, name: str | None = None) -> Tensor:
    """A copy of a sparse gradient, which a program sees as the whole table, with zeros in the other rows."""
    return assign(x)


get_tensor_from_selected_rows = merge_selected_rows
