"""A graph in a MindRecord file, as MindSpore had it until 2.0. Each row is a node or an edge, with its features."""

from __future__ import annotations

import collections
import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa.compat.mindspore.mindrecord._reading import Shards

_NOBODY = -1


class SamplingStrategy(enum.IntEnum):
    """How `get_sampled_neighbors` draws."""

    RANDOM, EDGE_WEIGHT = range(2)


def _ids(items: Any) -> list[int]:
    return np.asarray(items).reshape(-1).tolist()


class GraphData:
    """Nodes and edges by type, their features, and samples of neighbours. A list that is short is filled with -1."""

    def __init__(self, dataset_file: Any, num_parallel_workers: int | None = None, working_mode: str = "local") -> None:
        if working_mode != "local":
            raise NotImplementedError("GraphData: only working_mode='local' is supported.")
        shards = Shards(dataset_file)
        self._rows: dict[str, dict[int, Any]] = {"node": {}, "edge": {}}
        self._edges: dict[int, list[Any]] = collections.defaultdict(list)
        shards.columns(["first_id", "second_id", "third_id", "type", "attribute"])
        for row in shards.every(shards.columns(None)):
            self._rows["node" if row["attribute"] == "n" else "edge"][row["first_id"]] = row
            if row["attribute"] != "n":
                self._edges[row["second_id"]].append(row)

    def _all(self, kind: str, wanted: int) -> np.ndarray:
        if not (found := [number for number, row in self._rows[kind].items() if row["type"] == wanted]):
            raise RuntimeError(f"GraphData: there is no {kind} of the type {wanted}.")
        return np.array(found, np.int32)

    def get_all_nodes(self, node_type: int) -> np.ndarray:
        """Their ids."""
        return self._all("node", node_type)

    def get_all_edges(self, edge_type: int) -> np.ndarray:
        """Their ids."""
        return self._all("edge", edge_type)

    def get_nodes_from_edges(self, edge_list: Any) -> np.ndarray:
        """The source and the target of each."""
        rows = [self._rows["edge"][number] for number in _ids(edge_list)]
        return np.array([[row["second_id"], row["third_id"]] for row in rows], np.int32)

    def _leaving(self, node: int, kind: int) -> list[Any]:
        if node != _NOBODY and node not in self._rows["node"]:
            raise RuntimeError(f"GraphData: there is no node {node}.")
        return [edge for edge in self._edges.get(node, ()) if self._rows["node"][edge["third_id"]]["type"] == kind]

    def get_all_neighbors(self, node_list: Any, neighbor_type: int) -> np.ndarray:
        """For each node a row of itself and its neighbours."""
        rows = [[node, *(edge["third_id"] for edge in self._leaving(node, neighbor_type))] for node in _ids(node_list)]
        widest = max(map(len, rows))
        return np.array([row + [_NOBODY] * (widest - len(row)) for row in rows], np.int32)

    def _sample(self, node: int, count: int, kind: int, strategy: SamplingStrategy) -> list[int]:
        if not (edges := self._leaving(node, kind)):
            return [_NOBODY] * count
        targets, weights = np.array([[edge["third_id"], edge.get("weight", 1)] for edge in edges], float).T
        if strategy is SamplingStrategy.EDGE_WEIGHT:
            return _ids(np.random.choice(targets, count, p=weights / weights.sum()).astype(int))
        return _drawn(targets.astype(int), count)

    def get_sampled_neighbors(
        self, node_list: Any, neighbor_nums: Sequence[int], neighbor_types: Sequence[int],
        strategy: SamplingStrategy = SamplingStrategy.RANDOM,
    ) -> np.ndarray:  # fmt: skip
        """For each node a row of itself, some of its neighbours, some of each of theirs, and so on."""
        rows = []
        for node in _ids(node_list):
            rows.append(list(level := [node]))
            for count, kind in zip(neighbor_nums, neighbor_types, strict=True):
                level = [each for own in level for each in self._sample(own, count, kind, strategy)]
                rows[-1] += level
        return np.array(rows, np.int32)

    def get_neg_sampled_neighbors(self, node_list: Any, neg_neighbor_num: int, neg_neighbor_type: int) -> np.ndarray:
        """For each node a row of itself and of nodes that are not its neighbours."""
        every = self.get_all_nodes(neg_neighbor_type)
        others = ((row[0], np.setdiff1d(every, row)) for row in self.get_all_neighbors(node_list, neg_neighbor_type))
        return np.array(
            [[node, *_drawn(own if own.size else [_NOBODY], neg_neighbor_num)] for node, own in others], "i"
        )

    def _features(self, kind: str, items: Any, types: Sequence[int]) -> list[np.ndarray]:
        rows, results = self._rows[kind], []
        for number in types:
            name, index = f"{kind}_feature_{number}", f"{kind}_feature_index"
            if (model := next((row[name] for row in rows.values() if number in row[index]), None)) is None:
                raise RuntimeError(f"GraphData: no {kind} has the feature {number}.")
            own = [
                rows[n][name] if n != _NOBODY and number in rows[n][index] else np.zeros_like(model)
                for n in _ids(items)
            ]
            results.append(np.reshape(own, (*np.shape(items), -1)).squeeze())
        return results

    def get_node_feature(self, node_list: Any, feature_types: Sequence[int]) -> list[np.ndarray]:
        """An array for each type of feature, without axes of the size 1."""
        return self._features("node", node_list, feature_types)

    def get_edge_feature(self, edge_list: Any, feature_types: Sequence[int]) -> list[np.ndarray]:
        """As `get_node_feature`."""
        return self._features("edge", edge_list, feature_types)

    def graph_info(self) -> dict[str, Any]:
        """The types of nodes, edges and features, and how many nodes and edges each has."""
        info: dict[str, Any] = {}
        for kind, rows in self._rows.items():
            counts = dict(sorted(collections.Counter(row["type"] for row in rows.values()).items()))
            features = {n for row in rows.values() for n in _ids(row.get(f"{kind}_feature_index", [])) if n != _NOBODY}
            info |= {f"{kind}_type": list(counts), f"{kind}_num": counts, f"{kind}_feature_type": sorted(features)}
        return info


def _drawn(items: Any, count: int) -> list[int]:
    """None comes again before all have come."""
    return _ids([np.random.permutation(items) for _ in range(math.ceil(count / len(items)))])[:count]
