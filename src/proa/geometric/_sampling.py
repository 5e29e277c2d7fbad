"""Picks a part of a graph and numbers its nodes. This reads its operands, since they decide the sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.recorder import peek
from proa._engine.core.tensor import Tensor, from_array, read
from proa._engine.ir.errors import RangeError, ShapeError
from proa._lib.arguments import public


def _sampled(
    name: str, row: Tensor, colptr: Tensor, nodes: Tensor, size: int, eids: Tensor | None, return_eids: bool,
    weights: Tensor | None,
) -> tuple[Tensor, ...]:  # fmt: skip
    if return_eids and eids is None:
        raise ValueError(f"{name}: return_eids=True needs eids.")
    bounds, wanted = read(colptr).ravel(), read(nodes).ravel()
    if outside := wanted[(wanted < 0) | (wanted >= len(bounds) - 1)].tolist():
        raise RangeError(f"{name}: node {outside[0]} is out of range [0, {len(bounds) - 1}).")
    degrees = bounds[wanted + 1] - bounds[wanted]
    owners = np.repeat(np.arange(len(wanted)), degrees)
    ranks = np.arange(len(owners)) - (np.cumsum(degrees) - degrees)[owners]
    edges = bounds[wanted][owners] + ranks
    if size >= 0:  # The edges whose exponential clocks ring first are a draw without replacement.
        rates = 1 if weights is None else peek(weights._value).ravel()[edges]
        with np.errstate(divide="ignore"):
            clocks = -np.log1p(-read(tensor.rand([len(edges)], "float64"))) / rates
        edges = edges[np.lexsort((np.where(degrees[owners] > size, clocks, 0), owners))][ranks < size]
        degrees = np.minimum(degrees, size)
    found = [peek(row._value).ravel()[edges], degrees.astype(np.int32)]
    return tuple(
        map(from_array, [*found, peek(eids._value).ravel()[edges]] if return_eids and eids is not None else found)
    )


@public
def sample_neighbors(
    row: Tensor, colptr: Tensor, input_nodes: Tensor, sample_size: int = -1, eids: Tensor | None = None,
    return_eids: bool = False, perm_buffer: Any = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """At most `sample_size` neighbours of each node, and their counts. Those of node i are row[colptr[i]:colptr[i+1]].

    `perm_buffer` is working memory for a GPU, and is not needed.
    """
    return _sampled("sample_neighbors", row, colptr, input_nodes, sample_size, eids, return_eids, None)


@public
def weighted_sample_neighbors(
    row: Tensor, colptr: Tensor, edge_weight: Tensor, input_nodes: Tensor, sample_size: int = -1,
    eids: Tensor | None = None, return_eids: bool = False,
) -> tuple[Tensor, ...]:  # fmt: skip
    """`sample_neighbors`, with chances in proportion to `edge_weight`."""
    return _sampled("weighted_sample_neighbors", row, colptr, input_nodes, sample_size, eids, return_eids, edge_weight)


@public
def reindex_heter_graph(
    x: Tensor, neighbors: Sequence[Tensor], count: Sequence[Tensor], value_buffer: Any = None, index_buffer: Any = None
) -> tuple[Tensor, ...]:
    """`reindex_graph` of several kinds of edge, which share the numbers."""
    nodes = read(x).ravel()
    counts, others = ([read(part).ravel() for part in parts] for parts in (count, neighbors))
    if any(len(own) != len(nodes) or own.sum() != len(part) for own, part in zip(counts, others, strict=True)):
        raise ShapeError("reindex_graph: count must say how many of the neighbors each node of x has.")
    ids, first, inverse = np.unique(np.concatenate([nodes, *others]), return_index=True, return_inverse=True)
    order = np.argsort(first)
    numbers = np.argsort(order)[inverse]
    targets = np.concatenate([np.repeat(numbers[: len(nodes)], own) for own in counts])
    return tuple(from_array(array.astype(nodes.dtype)) for array in (numbers[len(nodes) :], targets, ids[order]))


@public
def reindex_graph(
    x: Tensor, neighbors: Tensor, count: Tensor, value_buffer: Any = None, index_buffer: Any = None
) -> tuple[Tensor, ...]:
    """The sources and targets of the sampled edges, in numbers that go by first appearance; and each number's node."""
    return reindex_heter_graph(x, [neighbors], [count])
