"""Retrieval through a tree of items, whose tables are parameters that the program fills. Node 0 is padding."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._engine.core.primitives.elementwise import astype, masked
from proa._engine.core.primitives.lookup import checked, take
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir import dtypes
from proa._lib.programs.op import op
from proa._lib.programs.results import Result, declares
from proa.compat.fluid import layers
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.initializer import Constant
from proa.compat.fluid.layers._support import numpy_generator, owner


def _table(stem: str, shape: Sequence[int], dtype: Any, attr: Any) -> Tensor:
    table: Tensor = parameter(stem, shape, dtype, attr, default=Constant(0))
    table.stop_gradient = True
    return table


@op(stops=True)
def _tdm_child(x: Tensor, info: Tensor, dtype: str) -> tuple[Tensor, Tensor]:
    children = take(info[:, 3:], checked("tdm_child: x", x, info.shape[0]), axis=0)
    is_parent = (x.unsqueeze(-1) != 0) & (children[..., :1] != 0)
    is_item = is_parent & (take(info[:, 0], astype(children, dtypes.int64), axis=0) != 0)
    kind = dtypes.as_dtype(dtype)
    return astype(masked(is_parent, children), kind), astype(is_item, kind)


def tdm_child(x: Tensor, node_nums: int, child_nums: int, param_attr: Any = None, dtype: Any = "int32") -> Any:
    """The children of each node, and 1 for those that are items. Table rows: item, level, parent, children."""
    info = _table(owner("tdm_child", None), [node_nums, 3 + child_nums], dtype, param_attr)
    return _tdm_child(x, info, dtypes.as_dtype(dtype).name)


def _sampled(given: Any) -> list[Result]:
    return [Result([-1, sum(1 + count - given.skip for count in given.counts)], given.dtype) for _ in range(3)]


@op
@declares(_sampled, draws=1)
def _tdm_sampler(
    x: Tensor, travel: Tensor, nodes: Tensor, counts: list[int], sizes: list[int], skip: int, seed: int, dtype: str
) -> list[Tensor]:
    paths = take(travel, checked("tdm_sampler: x", x.reshape([x.size]), travel.shape[0]), axis=0).numpy()
    generator, levels = numpy_generator(seed), np.split(nodes.numpy().ravel(), np.cumsum(sizes)[:-1])
    parts = []
    for level, count, positives in zip(levels, counts, paths.T):
        part = np.zeros((3, len(paths), 1 + count), dtype)  # nodes, labels and mask
        for row in np.flatnonzero(positives):
            drawn = generator.choice(level, 1 + count, replace=False)
            part[0, row] = [positives[row], *drawn[drawn != positives[row]][:count]]
            part[1, row, 0] = part[2, row] = 1
        parts.append(part[..., skip:])
    return list(map(from_array, np.concatenate(parts, 2)))


def tdm_sampler(
    x: Tensor, neg_samples_num_list: Sequence[int], layer_node_num_list: Sequence[int], leaf_node_num: int,
    tree_travel_attr: Any = None, tree_layer_attr: Any = None, output_positive: bool = True, output_list: bool = True,
    seed: int = 0, tree_dtype: Any = "int32", dtype: Any = "int32",
) -> tuple[Any, ...]:  # fmt: skip
    """At each level, the node on the path to each item and others at random; their labels; and 0 beyond a path's end.

    With `output_list`, each of the three is a list with a [batch, samples, 1] for each level.
    """
    counts, sizes, skip = list(neg_samples_num_list), list(layer_node_num_list), int(not output_positive)
    if len(counts) != len(sizes) or any(count >= size for count, size in zip(counts, sizes)):
        raise ValueError(f"tdm_sampler: cannot draw {counts} other nodes from levels of {sizes}.")
    stem, name = owner("tdm_sampler", None), dtypes.as_dtype(dtype).name
    travel = _table(stem, [leaf_node_num, len(sizes)], tree_dtype, tree_travel_attr)
    nodes = _table(stem, [sum(sizes), 1], tree_dtype, tree_layer_attr)
    widths = [1 + count - skip for count in counts]
    results = _tdm_sampler(x, travel, nodes, counts, sizes, skip, seed, name)
    if not output_list:
        return tuple(results)
    spans = list(itertools.pairwise([0, *itertools.accumulate(widths)]))
    return tuple([layers.unsqueeze(result[:, start:end], [2]) for start, end in spans] for result in results)
