"""Linear-chain conditional random fields. The parameter's rows are the start and end scores, then the transitions."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked, take
from proa._engine.core.primitives.movement import positions, reshaped, split
from proa._engine.core.primitives.recurrent import Product, Tensors, scan, sweep
from proa._engine.core.primitives.reduction import max_, min_, sum_
from proa._engine.core.tensor import Tensor, filled, from_array, scalar
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.programs.program import default_main_program
from proa._lib.programs.ragged import LoD, Ragged, sequences, with_lod
from proa._lib.programs.record import declared
from proa._lib.programs.results import Result, rows_like
from proa._lib.programs.sequence import sequence_pool
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.layers._grid import grid_of
from proa.compat.fluid.layers._sequence_layout import unpadded
from proa.compat.fluid.layers._support import owner
from proa.compat.fluid.param_attr import ParamAttr

__all__ = ["linear_chain_crf", "crf_decoding"]


def _kept(reduce: Any, x: Tensor, axis: int) -> Tensor:
    return reshaped(reduce(x, axes=(axis,)), [*x.shape[:axis], 1, *x.shape[axis + 1 :]])


def _scores(name: str, input: Tensor, weight: Tensor, length: Tensor | None) -> tuple[LoD, Tensor, Tensor]:
    """The LoD, the emissions with the start and end scores added, and the transitions."""
    x, tags = sequences(name, input) if length is None else unpadded(name, input, length), weight.shape[1]
    if x.shape[1:] != [tags]:
        raise ShapeError(f"{name}: expected scores for {tags} tags at each step, got {input.shape}.")
    start, end, moves = split.many(weight, axis=0, sizes=(1, 1, tags))
    lod = x.lod
    is_first, is_last = (
        from_array((lod.places == place)[:, None]) for place in (0, np.repeat(lod.lengths - 1, lod.lengths))
    )
    return lod, x + e.masked(is_first, start) + e.masked(is_last, end), moves


def _tags(name: str, label: Tensor, lod: LoD, length: Tensor | None) -> Tensor:
    rows = with_lod(label, lod) if length is None else unpadded(name, label, length)
    return reshaped(rows, [lod.rows, 1])


def _forward(product: Product, states: Tensors, slices: Tensors, constants: Tensors) -> Tensors:
    """The forward algorithm. Its states are the tags' shares, and the sum that they were divided by."""
    begins, weights = slices
    reached = e.where(begins, scalar(1, weights.dtype), product(states[0])) * weights
    total = _kept(sum_, reached, 1)
    return [reached / total, total]


def _linear_chain_crf(input: Tensor, weight: Tensor, label: Tensor, length: Tensor | None) -> Tensor:
    lod, scores, moves = _scores("linear_chain_crf", input, weight, length)
    grid, tags = grid_of(lod), moves.shape[0]
    label = checked("linear_chain_crf: label", _tags("linear_chain_crf", label, lod, length), tags)
    # A shift of all of a step's scores, or of all transitions, changes no probability and keeps exp in range.
    scores = scores - _kept(max_, scores.detach(), 1)
    moves = moves - max_(moves.detach(), axes=(0, 1))
    weights = e.exp(grid.spread(scores))
    first = [filled(Spec((grid.lanes, width), scores.dtype), 1) for width in (tags, 1)]
    zeros = filled(Spec(weights.shape, scores.dtype), 0)
    _, totals = sweep(_forward, first, [grid.begins, weights], [zeros], [e.exp(moves)])
    earlier = from_array(np.where(lod.places > 0, np.arange(lod.rows) - 1, -1))
    move = e.where(
        reshaped(earlier, label.shape) < 0, scalar(-1, label.dtype), take(label, earlier, axis=0) * tags + label
    )
    chosen = _kept(sum_, e.masked(positions(scores.shape, 1) == label, scores), 1)
    costs = e.log(grid.collect(totals)) - chosen - take(reshaped(moves, [moves.size]), move, axis=0)
    return with_lod(sequence_pool(Ragged(lod, costs), "sum"), None)


def costs_with(input: Tensor, weight: Tensor, label: Tensor, length: Tensor | None = None) -> Tensor:
    """`linear_chain_crf` on a given parameter."""
    return declared(_linear_chain_crf, (input, weight, label, length), Result([-1, 1], input.dtype))


def linear_chain_crf(input: Tensor, label: Tensor, param_attr: Any = None, length: Tensor | None = None) -> Tensor:
    """Minus the log-likelihood of each sequence's tags. With `length`, the inputs are padded and have no LoD."""
    tags = input.shape[-1]
    weight = parameter(owner("linear_chain_crf", None), [tags + 2, tags], input.dtype, param_attr)
    return costs_with(input, weight, label, length)


def _best(x: Tensor) -> tuple[Tensor, Tensor]:
    """The maximum along axis 1, and where it first is."""
    top = _kept(max_, x, 1)
    return top, _kept(min_, e.where(x == top, positions(x.shape, 1), scalar(x.shape[1] - 1, dtypes.int64)), 1)


def _advance(reached: Tensor, begins: Tensor, scores: Tensor, moves: Tensor) -> list[Tensor]:
    top, source = (reshaped(x, reached.shape) for x in _best(reshaped(reached, [*reached.shape, 1]) + moves))
    return [e.masked(~begins, top) + scores, source]


def _retreat(pointed: Tensor, ends: Tensor, reached: Tensor, sources: Tensor) -> list[Tensor]:
    tag = e.where(ends, _best(reached)[1], pointed)
    return [_kept(sum_, e.masked(positions(sources.shape, 1) == tag, sources), 1), tag]


def _crf_decoding(input: Tensor, weight: Tensor, label: Tensor | None, length: Tensor | None) -> Tensor:
    lod, scores, moves = _scores("crf_decoding", input, weight, length)
    grid, first = grid_of(lod), Spec((grid_of(lod).lanes, moves.shape[0]), scores.dtype)
    inputs = filled(first, 0), grid.begins, grid.spread(scores.detach()), moves.detach()
    stacks = scan.many(*inputs, body=_advance, carries=1, sequences=2, reverse=False)
    last = filled(Spec((grid.lanes, 1), dtypes.int64), 0)
    _, tags = scan.many(last, grid.ends(), *stacks, body=_retreat, carries=1, sequences=3, reverse=True)
    path: Tensor = grid.collect(tags)
    if label is not None:
        path = e.astype(path == e.astype(_tags("crf_decoding", label, lod, length), path.dtype), path.dtype)
    if length is None:
        return Ragged(lod, path)
    return take(reshaped(path, [path.size]), from_array(lod.steps(input.shape[1])), axis=0)


def decoding_with(input: Tensor, weight: Tensor, label: Tensor | None = None, length: Tensor | None = None) -> Tensor:
    """`crf_decoding` on a given parameter."""
    out = rows_like(input, 1, dtype="int64") if length is None else Result(input.shape[:2], "int64")
    return declared(_crf_decoding, (input, weight, label, length), out)


def crf_decoding(input: Tensor, param_attr: Any, label: Tensor | None = None, length: Tensor | None = None) -> Tensor:
    """The likeliest tags under the parameter that `param_attr` names; with `label`, 1 where they are right."""
    name, known = ParamAttr._to_attr(param_attr).name, default_main_program().global_block().vars
    if name not in known:
        raise ValueError(f"crf_decoding: the program has no parameter {name!r}. Give linear_chain_crf that name.")
    return decoding_with(input, known[name], label, length)
