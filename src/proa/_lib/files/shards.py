"""The parts of Paddle's distributed checkpoint: a `.metadata` file says which `.distcp` file has which block."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from proa._engine.core.tensor import Tensor

HOMES = "paddle.distributed.flex_checkpoint.dcp.metadata", "paddle.distributed.checkpoint.metadata"


@dataclasses.dataclass(frozen=True)
class LocalTensorMetadata:
    """One block of a tensor, or with `is_flattened` a range of that block's elements."""

    global_offset: tuple[int, ...]
    local_shape: tuple[int, ...]
    dtype: str
    global_shape: tuple[int, ...] | None = None
    is_flattened: bool = False
    flattened_range: tuple[int, int] | None = None


@dataclasses.dataclass(frozen=True)
class LocalTensorIndex:
    """Names a block."""

    tensor_key: str
    global_offset: tuple[int, ...]
    is_flattened: bool = False
    flattened_range: tuple[int, int] | None = None
    replica_id: int | None = None
    local_shape: tuple[int, ...] | None = None


@dataclasses.dataclass
class Metadata:
    """The blocks of each tensor, the file of each block, and the path of each tensor in a nested dict."""

    state_dict_metadata: Any = None
    storage_metadata: Any = None
    flat_mapping: Any = None


RECORDS = {
    f"{home}.{kind.__name__}": kind for home in HOMES for kind in (LocalTensorMetadata, LocalTensorIndex, Metadata)
}


@dataclasses.dataclass
class ShardedWeight:
    """A rank's block of a tensor. In proa it is the whole."""

    key: str
    local_tensor: Tensor
    local_shape: tuple[int, ...]
    global_shape: tuple[int, ...]
    global_offset: tuple[int, ...]
    is_flattened: bool = False
    flattened_range: slice | None = None


def whole(key: str, tensor: Tensor) -> ShardedWeight:
    return ShardedWeight(key, tensor, shape := tuple(tensor.shape), shape, (0,) * len(shape))


def build_sharded_state_dict(
    state_dict: Mapping[str, Tensor], shard_rules: Mapping[str, int] | None = None, prefix: str = ""
) -> dict[str, ShardedWeight]:
    """Each tensor as one block, since the axes in `shard_rules` are split over one rank."""
    return {prefix + key: whole(prefix + key, tensor) for key, tensor in state_dict.items()}
